//! Sessions, and what became of a slot.

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tickd_actors::{
    Refusal, World, daemon,
    queries::{self, SessionFilter},
    records::{Mode, Session, Status, Step},
    rules::journal,
};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Answer, ApiError, Routes, Shared,
    alerts::{DeliveryView, deliveries},
    extract::{self, Paging, Path, Query},
    views::{Message, SessionView, messages},
};

pub fn routes() -> Routes {
    let all = Routes::new().routes(routes!(list_sessions)).routes(routes!(get_session)).routes(routes!(cancel_session));
    all.routes(routes!(get_recording)).routes(routes!(get_slot))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    agent: Option<String>,
    #[param(inline)]
    pub mode: Option<Mode>,
    #[param(inline)]
    status: Option<Status>,
    /// Idle, skipped and missed ones too.
    all: Option<bool>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sessions {
    pub sessions: Vec<SessionView>,
    pub next_cursor: Option<String>,
}

pub async fn page(world: &World, filter: Filter, paging: Paging) -> Result<Sessions, ApiError> {
    let agent = match filter.agent {
        Some(name) => Some(extract::known_name(world, &name).await?),
        None => None,
    };
    let filter = SessionFilter { agent, mode: filter.mode, status: filter.status, all: filter.all == Some(true) };
    let page = queries::sessions(&world.db, &filter, paging.cursor.clone(), paging.limit_or(100)?).await?;
    Ok(Sessions { sessions: page.records.iter().map(SessionView::from).collect(), next_cursor: page.next })
}

/// List sessions, newest first
#[utoipa::path(get, path = "/sessions", params(Filter, Paging), responses((status = 200, body = Sessions)))]
async fn list_sessions(
    State(world): Shared,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Answer<Sessions> {
    page(&world, filter, paging).await.map(Json)
}

#[derive(Serialize, ToSchema)]
pub struct Transcript {
    #[serde(flatten)]
    session: SessionView,
    /// What was refused, each with the key that would allow it.
    denials: Vec<String>,
    /// Of its result, under `deliver.to`.
    deliveries: Vec<DeliveryView>,
    messages: Vec<Message>,
}

async fn shown_steps(world: &World, session: &Session) -> Result<Vec<Step>, ApiError> {
    let mask = &world.workspace().mask;
    Ok(queries::journal(&world.db, session.id).await?.into_iter().map(|step| step.masked(mask)).collect())
}

pub async fn transcript(world: &World, stored: &Session) -> Answer<Transcript> {
    let mut session = SessionView::from(stored);
    let steps = shown_steps(world, stored).await?;
    if stored.status().is_open() {
        session.usage = journal::usage(&steps);
    }
    let messages = messages(&steps);
    Ok(Json(Transcript {
        session,
        denials: messages.iter().filter_map(|message| message.denial.clone()).collect(),
        deliveries: deliveries(world, stored.id).await?,
        messages,
    }))
}

/// Show a session with its messages
#[utoipa::path(get, path = "/sessions/{id}", params(("id" = String, Path)), responses((status = 200, body = Transcript)))]
async fn get_session(State(world): Shared, Path(id): Path<String>) -> Answer<Transcript> {
    transcript(&world, &extract::record(&world, "session", &id).await?).await
}

/// Cancel an open session
#[utoipa::path(post, path = "/sessions/{id}/cancel", params(("id" = String, Path)), responses((status = 200, body = Transcript)))]
async fn cancel_session(State(world): Shared, Path(id): Path<String>) -> Answer<Transcript> {
    let session: Session = extract::record(&world, "session", &id).await?;
    daemon::cancel(&world, &session).await?;
    transcript(&world, &world.db.get(session.id).await?.unwrap_or(session)).await
}

/// A session and its steps as stored, in the backup's record format
#[utoipa::path(get, path = "/sessions/{id}/recording", params(("id" = String, Path)), responses((status = 200, body = Object)))]
async fn get_recording(State(world): Shared, Path(id): Path<String>) -> Answer<Value> {
    let session: Session = extract::record(&world, "session", &id).await?;
    Ok(Json(serde_json::json!({"steps": shown_steps(&world, &session).await?, "session": session})))
}

/// The record that accounts for the slot at an RFC 3339 time
#[utoipa::path(get, path = "/agents/{name}/slots/{time}", params(("name" = String, Path), ("time" = String, Path, format = DateTime)), responses((status = 200, body = SessionView)))]
async fn get_slot(State(world): Shared, Path((name, time)): Path<(String, String)>) -> Answer<SessionView> {
    let at = time
        .parse()
        .map_err(|_| extract::invalid(format!("`{time}` is not a time; write it as in 2026-01-31T09:00:00Z")))?;
    let session = queries::slot(&world.db, &extract::known_name(&world, &name).await?, at).await?;
    let none = || {
        Refusal::NotFound(format!(
            "no record covers {at}: it is no slot of `{name}`, is still to come, or is past retention"
        ))
    };
    Ok(Json(SessionView::from(&session.ok_or_else(none)?)))
}
