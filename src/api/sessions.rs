//! Sessions, and what became of a slot.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use tickd_actors::Handle;
use tickd_actors::ledger::{Page, SessionFilter};
use tickd_actors::records::{Exposure, Mode, RequestError, Session, Status, Step};
use tickd_actors::rules::journal;
use tickd_actors::util::markdown;
use tickd_config::moment;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;
use uuid::Uuid;

use super::alerts::{DeliveryView, deliveries};
use super::extract::{self, Paging, Path, Query};
use super::transcript::{Message, Speaker, messages};
use super::views::{Paged, SessionView};
use super::{Answer, ApiError, Routes, Shared};

pub fn routes() -> Routes {
    let all = Routes::new().routes(routes!(list_sessions)).routes(routes!(get_session)).routes(routes!(cancel_session));
    all.routes(routes!(get_recording)).routes(routes!(get_slot))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// A name, or a glob.
    agent: Option<String>,
    #[param(inline)]
    pub mode: Option<Mode>,
    #[param(inline)]
    status: Option<Status>,
    /// Idle, skipped and missed ones too.
    all: Option<bool>,
    /// Only those made at this time or later: RFC 3339, or a date or time in the workspace's zone.
    from: Option<String>,
    /// Likewise or earlier. A date alone takes in all of its day.
    to: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sessions {
    pub sessions: Vec<SessionView>,
    pub next_cursor: Option<String>,
}

impl Paged for Sessions {
    type Item = SessionView;

    fn into_page(self) -> Page<SessionView> {
        Page { records: self.sessions, next: self.next_cursor }
    }
}

pub async fn page(handle: &Handle, filter: Filter, paging: Paging) -> Result<Sessions, ApiError> {
    let agents = filter.agent.as_ref().and_then(|text| handle.workspace().glob(text));
    let agent = match filter.agent.filter(|_| agents.is_none()) {
        Some(name) => Some(extract::known_name(handle, &name).await?),
        None => None,
    };
    let zone = &handle.workspace().settings.zone;
    let from = filter.from.map(|text| moment::parse(&text, zone)).transpose().map_err(extract::invalid)?;
    let to = filter.to.map(|text| moment::parse_end(&text, zone)).transpose().map_err(extract::invalid)?;
    let filter = SessionFilter {
        agent,
        agents,
        from,
        to,
        mode: filter.mode,
        status: filter.status,
        all: filter.all == Some(true),
    };
    let page = handle.ledger().sessions(&filter, paging.or_first(100)?).await?;
    let mut sessions = Vec::from_iter(page.records.iter().map(SessionView::listed));
    for open in sessions.iter_mut().filter(|session| session.status.is_open() && session.started_at.is_some()) {
        open.usage = journal::usage(&handle.ledger().journal(open.id).await?);
    }
    Ok(Sessions { sessions, next_cursor: page.next })
}

/// List sessions, newest first
#[utoipa::path(get, path = "/sessions", params(Filter, Paging), responses((status = 200, body = Sessions)))]
async fn list_sessions(
    State(handle): Shared,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Answer<Sessions> {
    page(&handle, filter, paging).await.map(Json)
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Transcript {
    #[serde(flatten)]
    pub session: SessionView,
    /// What was refused, each with the key that would allow it.
    pub denials: Vec<String>,
    /// How it came to read outside text, if it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exposure: Option<Exposure>,
    /// Of its result, under `deliver.to`.
    pub deliveries: Vec<DeliveryView>,
    pub messages: Vec<Message>,
    /// The events that it was given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub event_ids: Vec<Uuid>,
    /// With `html=true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_html: Option<String>,
}

pub async fn transcript(handle: &Handle, stored: &Session) -> Answer<Transcript> {
    let mut session = SessionView::from(stored);
    let steps = handle.ledger().masked_journal(stored.id).await?;
    if stored.status().is_open() {
        session.usage = journal::usage(&steps);
    }
    let messages = messages(&steps, &handle.ledger().printouts(stored.id).await?);
    Ok(Json(Transcript {
        session,
        denials: messages
            .iter()
            .flat_map(|message| &message.denial)
            .flat_map(|all| all.lines())
            .map(Into::into)
            .collect(),
        exposure: journal::exposure(&steps).cloned(),
        event_ids: journal::leased(&steps).events.into(),
        result_html: None,
        deliveries: deliveries(handle, stored.id).await?,
        messages,
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Rendering {
    /// Adds the result and the agent's messages as HTML.
    html: Option<bool>,
}

/// JSON keeps its layout, and so does what a plain command has printed.
fn as_html(text: &str, is_markdown: bool) -> String {
    match serde_json::from_str::<serde_json::Value>(text) {
        Ok(json) if json.is_object() => format!("<pre>{}</pre>", markdown::escaped(&format!("{json:#}"))),
        _ if is_markdown => markdown::html(text),
        _ => format!("<pre>{}</pre>", markdown::escaped(text)),
    }
}

/// Show a session with its messages
#[utoipa::path(
    get,
    path = "/sessions/{id}",
    params(("id" = String, Path), Rendering),
    responses((status = 200, body = Transcript)),
)]
async fn get_session(
    State(handle): Shared,
    Path(id): Path<String>,
    Query(rendering): Query<Rendering>,
) -> Answer<Transcript> {
    let Json(mut transcript) = transcript(&handle, &extract::record(&handle, "session", &id).await?).await?;
    if rendering.html == Some(true) {
        let mut has_spoken = false;
        for said in transcript
            .messages
            .iter_mut()
            .filter(|message| message.role == Speaker::Assistant && !message.content.is_empty())
        {
            said.html = Some(as_html(&said.content, true));
            has_spoken = true;
        }
        transcript.result_html = transcript.session.result.as_deref().map(|result| as_html(result, has_spoken));
    }
    Ok(Json(transcript))
}

/// Cancel an open session
#[utoipa::path(
    post,
    path = "/sessions/{id}/cancel",
    params(("id" = String, Path)),
    responses((status = 200, body = Transcript)),
)]
async fn cancel_session(State(handle): Shared, Path(id): Path<String>) -> Answer<Transcript> {
    let session: Session = extract::record(&handle, "session", &id).await?;
    handle.requests().cancel(&session).await?;
    transcript(&handle, &handle.ledger().get(session.id).await?.unwrap_or(session)).await
}

#[derive(Serialize, Deserialize)]
pub struct Recording {
    pub steps: Vec<Step>,
    pub session: Session,
}

/// A session and its steps as stored, in the backup's record format
#[utoipa::path(
    get,
    path = "/sessions/{id}/recording",
    params(("id" = String, Path)),
    responses((status = 200, body = Object)),
)]
async fn get_recording(State(handle): Shared, Path(id): Path<String>) -> Answer<Recording> {
    let session: Session = extract::record(&handle, "session", &id).await?;
    Ok(Json(Recording { steps: handle.ledger().masked_journal(session.id).await?, session }))
}

/// The record that accounts for the slot at an RFC 3339 time, with its backfill
#[utoipa::path(
    get,
    path = "/agents/{name}/slots/{time}",
    params(("name" = String, Path), ("time" = String, Path, format = DateTime)),
    responses((status = 200, body = SessionView)),
)]
async fn get_slot(State(handle): Shared, Path((name, time)): Path<(String, String)>) -> Answer<SessionView> {
    let at = time
        .parse()
        .map_err(|_| extract::invalid(format!("`{time}` is not a time; write it as in 2026-01-31T09:00:00Z")))?;
    let agent = extract::known_name(&handle, &name).await?;
    let backfill = handle.ledger().backfill_of(&agent, at).await?;
    // A slot from before the agent's first has no record but that of its backfill.
    let session = handle.ledger().slot(&agent, at).await?.or(backfill.clone());
    let none = || {
        RequestError::NotFound(format!(
            "no record covers {at}: it is no slot of `{name}`, is still to come, or is past retention"
        ))
    };
    let backfill = backfill.as_ref().map(|backfill| Box::new(backfill.into()));
    Ok(Json(SessionView { backfill, ..SessionView::from(&session.ok_or_else(none)?) }))
}
