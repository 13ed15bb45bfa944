//! Inboxes.

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tickd_actors::Handle;
use tickd_actors::ledger::{EventAction, EventFilter, Page};
use tickd_actors::records::{Attachment, Cause, Event, EventState, EventStatus, NewAttachment, NewEvent, RequestError};
use tickd_config::moment;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;
use uuid::Uuid;

use super::extract::{self, Body, Paging, Path, Query};
use super::views::{Paged, Time};
use super::{Accepted, Answer, Routes, Shared, accepted};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(send_event, list_events))
        .routes(routes!(get_event))
        .routes(routes!(archive_event))
        .routes(routes!(retry_event))
        .routes(routes!(purge_events))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Sent {
    #[serde(rename = "type")]
    kind: Option<String>,
    source: Option<String>,
    summary: Option<String>,
    payload: Option<Value>,
    /// It wakes the agent at this time, and no tick gets it before. RFC 3339, or a time in the agent's zone.
    #[serde(rename = "notBefore")]
    not_before: Option<String>,
    attachments: Option<Vec<SentFile>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SentFile {
    name: String,
    /// In base64.
    data: String,
}

async fn attachments_of(files: Vec<SentFile>) -> Result<Vec<NewAttachment>, RequestError> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let read = |SentFile { name, data }| {
        let bytes = BASE64_STANDARD
            .decode(data)
            .map_err(|_| RequestError::Invalid("an attachment's `data` must be base64".into()))?;
        NewAttachment::new(&name, &bytes).map_err(RequestError::TooLarge)
    };
    let all =
        tokio::task::spawn_blocking(move || files.into_iter().take(Attachment::MAX_COUNT + 1).map(read).collect())
            .await;
    all.map_err(|panic| RequestError::Unavailable(panic.to_string()))?
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct EventId {
    /// Null if a hook's filters kept the event out.
    pub id: Option<Uuid>,
    /// Its time as it was understood, or the opening of the agent's hours after that.
    #[serde(rename = "notBefore", skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Time>,
}

/// Put an event in an inbox
#[utoipa::path(
    post,
    path = "/agents/{name}/inbox",
    params(
        ("name" = String, Path),
        ("Idempotency-Key" = Option<String>, Header, nullable = false, min_length = 1, max_length = 256),
    ),
    request_body = Sent,
    responses((status = 202, body = EventId)),
)]
async fn send_event(
    State(handle): Shared,
    Path(name): Path<String>,
    headers: HeaderMap,
    Body(sent): Body<Sent>,
) -> Accepted<EventId> {
    let agent = extract::agent(&handle, &name)?;
    extract::require_daemon(&agent)?;
    let coming = |text: String| moment::parse_coming(&text, &agent.schedule.zone, handle.ledger().now());
    let not_before = sent.not_before.map(coming).transpose().map_err(extract::invalid)?;
    let event = NewEvent {
        attachments: attachments_of(sent.attachments.unwrap_or_default()).await?,
        not_before,
        kind: sent.kind.unwrap_or("message".into()),
        source: sent.source.unwrap_or("api".into()),
        summary: sent.summary.unwrap_or_default(),
        payload: sent.payload.unwrap_or_default(),
        cause: headers.get("traceparent").and_then(|value| Cause::of_header(value.as_bytes())),
        key: headers.get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()).into()),
        ..NewEvent::default()
    };
    let id = handle.requests().accept_event(&agent.name, event).await?;
    // With a key that is known, the earlier event keeps its own time.
    let stored = if not_before.is_some() { handle.ledger().get::<Event>(id).await? } else { None };
    let opening =
        |time: Timestamp| Time(if time > handle.ledger().now() { agent.schedule.opening(time) } else { time });
    accepted(EventId { id: Some(id), not_before: stored.and_then(|event| event.not_before).map(opening) })
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Event)]
pub struct EventView {
    pub id: Uuid,
    pub agent: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub source: String,
    pub summary: String,
    pub payload: Value,
    pub attachments: Vec<Attachment>,
    /// How many events it stands for, which is more than 1 for the first of a group.
    pub count: u64,
    pub status: EventStatus,
    pub attempts: u32,
    pub hops: u32,
    pub error: Option<String>,
    pub received_at: Time,
    /// The time that its sender or a model asked for.
    pub not_before: Option<Time>,
    /// When an event that is delayed, or came back, may be leased.
    pub retry_at: Option<Time>,
    /// The tick that holds it.
    pub session_id: Option<Uuid>,
    /// The latest ten ticks that have had it, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub session_ids: Vec<Uuid>,
}

impl From<Event> for EventView {
    fn from(event: Event) -> Self {
        Self {
            status: event.status(),
            retry_at: if let EventState::Delayed { until } = event.state { Some(Time(until)) } else { None },
            session_id: if let EventState::Leased { session } = event.state { Some(session) } else { None },
            count: event.gathered.map_or(1, |gathered| gathered.count),
            attachments: event.attachments,
            session_ids: event.ticks,
            id: event.id,
            agent: event.agent,
            kind: event.kind,
            source: event.source,
            summary: event.summary,
            payload: event.payload,
            attempts: event.attempts,
            hops: event.hops,
            error: event.error,
            received_at: Time(event.received_at),
            not_before: event.not_before.map(Time),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    #[param(inline)]
    status: Option<EventStatus>,
    #[serde(rename = "type")]
    kind: Option<String>,
    source: Option<String>,
    /// Only those that are not archived.
    open: Option<bool>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Events {
    pub events: Vec<EventView>,
    pub next_cursor: Option<String>,
}

impl Paged for Events {
    type Item = EventView;

    fn into_page(self) -> Page<EventView> {
        Page { records: self.events, next: self.next_cursor }
    }
}

/// List an inbox, oldest first
#[utoipa::path(
    get,
    path = "/agents/{name}/inbox",
    params(("name" = String, Path), Filter, Paging),
    responses((status = 200, body = Events)),
)]
async fn list_events(
    State(handle): Shared,
    Path(name): Path<String>,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Answer<Events> {
    let wanted = |status: &EventStatus| {
        filter.status.map_or(filter.open != Some(true) || *status != EventStatus::Archived, |only| only == *status)
    };
    let filter = EventFilter {
        statuses: EventStatus::ALL.iter().copied().filter(wanted).collect(),
        kind: filter.kind,
        source: filter.source,
    };
    let agent = extract::known_name(&handle, &name).await?;
    let page = handle.ledger().events(&agent, &filter, paging.or_first(100)?).await?;
    Ok(Json(Events { events: page.records.into_iter().map(EventView::from).collect(), next_cursor: page.next }))
}

/// Show an event
#[utoipa::path(
    get,
    path = "/agents/{name}/inbox/{id}",
    params(("name" = String, Path), ("id" = String, Path)),
    responses((status = 200, body = EventView)),
)]
async fn get_event(State(handle): Shared, Path((name, id)): Path<(String, String)>) -> Answer<EventView> {
    let event: Event = extract::record(&handle, "event", &id).await?;
    if event.agent != extract::known_name(&handle, &name).await? {
        return Err(RequestError::NotFound(format!("`{name}` has no event {id}")).into());
    }
    Ok(Json(event.into()))
}

async fn act(handle: &Handle, (name, id): (String, String), action: EventAction) -> Answer<EventView> {
    let event: Event = extract::record(handle, "event", &id).await?;
    let agent = extract::known_name(handle, &name).await?;
    Ok(Json(handle.ledger().act_on_event(&agent, event, action).await?.into()))
}

/// Archive an event
#[utoipa::path(
    post,
    path = "/agents/{name}/inbox/{id}/archive",
    params(("name" = String, Path), ("id" = String, Path)),
    responses((status = 200, body = EventView)),
)]
async fn archive_event(State(handle): Shared, Path(path): Path<(String, String)>) -> Answer<EventView> {
    act(&handle, path, EventAction::Archive).await
}

/// Make an event pending again, with fresh attempts
#[utoipa::path(
    post,
    path = "/agents/{name}/inbox/{id}/retry",
    params(("name" = String, Path), ("id" = String, Path)),
    responses((status = 200, body = EventView)),
)]
async fn retry_event(State(handle): Shared, Path(path): Path<(String, String)>) -> Answer<EventView> {
    act(&handle, path, EventAction::Retry).await
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Purged {
    pub purged: usize,
}

/// Remove an inbox's dead events
#[utoipa::path(
    post,
    path = "/agents/{name}/inbox/purge",
    params(("name" = String, Path)),
    responses((status = 200, body = Purged)),
)]
async fn purge_events(State(handle): Shared, Path(name): Path<String>) -> Answer<Purged> {
    Ok(Json(Purged { purged: handle.ledger().purge_dead_events(&extract::known_name(&handle, &name).await?).await? }))
}
