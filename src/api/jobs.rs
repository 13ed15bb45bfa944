//! Tasks, chat and approvals.

use std::time::Duration;

use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use tickd_actors::{
    Refusal, World,
    daemon::{self, Order},
    records::{Approval, Mode, Outcome, Session, Verdict},
    store::{Hint, Scan},
};
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use super::{
    Accepted, Answer, ApiError, Routes, Shared, accepted,
    extract::{self, Body, Paging, Path, Query},
    sessions::{self, Filter, Transcript},
    views::SessionView,
};

pub fn routes() -> Routes {
    let all = Routes::new()
        .routes(routes!(create_task))
        .routes(routes!(list_tasks))
        .routes(routes!(get_task))
        .routes(routes!(chat));
    all.routes(routes!(list_approvals)).routes(routes!(decide_approval))
}

fn said(key: &str, text: String) -> Result<String, ApiError> {
    if text.trim().is_empty() {
        Err(extract::invalid(format!("`{key}` is empty; say what the agent should do")))
    } else {
        Ok(text)
    }
}

#[derive(Deserialize, ToSchema)]
struct NewTask {
    #[schema(pattern = r"\S")]
    input: String,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct TaskId {
    task_id: Uuid,
}

/// Start a task; its id is its session's
#[utoipa::path(post, path = "/agents/{name}/tasks", params(("name" = String, Path)), request_body = NewTask, responses((status = 202, body = TaskId)))]
async fn create_task(State(world): Shared, Path(name): Path<String>, Body(task): Body<NewTask>) -> Accepted<TaskId> {
    let agent = extract::agent(&world, &name)?;
    accepted(TaskId { task_id: daemon::open(&world, &agent.name, Order::Task(said("input", task.input)?)).await?.1 })
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Tasks {
    tasks: Vec<SessionView>,
    next_cursor: Option<String>,
}

/// List tasks, newest first
#[utoipa::path(get, path = "/tasks", params(Filter, Paging), responses((status = 200, body = Tasks)))]
async fn list_tasks(
    State(world): Shared,
    Query(mut filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Answer<Tasks> {
    filter.mode = Some(Mode::Task);
    let page = sessions::page(&world, filter, paging).await?;
    Ok(Json(Tasks { tasks: page.sessions, next_cursor: page.next_cursor }))
}

/// Show a task
#[utoipa::path(get, path = "/tasks/{id}", params(("id" = String, Path)), responses((status = 200, body = Transcript)))]
async fn get_task(State(world): Shared, Path(id): Path<String>) -> Answer<Transcript> {
    let session =
        Some(extract::record::<Session>(&world, "task", &id).await?).filter(|session| session.mode == Mode::Task);
    sessions::transcript(&world, &session.ok_or(Refusal::NotFound(format!("{id} is not a task; see /sessions/{id}")))?)
        .await
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Chat {
    #[schema(pattern = r"\S")]
    message: String,
    /// An earlier chat to go on with.
    session_id: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ChatReply {
    session_id: Uuid,
    reply: String,
}

/// Send a chat message and wait for the reply; 502 if the turn fails
#[utoipa::path(post, path = "/agents/{name}/chat", params(("name" = String, Path)), request_body = Chat, responses((status = 200, body = ChatReply)))]
async fn chat(State(world): Shared, Path(name): Path<String>, Body(chat): Body<Chat>) -> Answer<ChatReply> {
    let agent = extract::agent(&world, &name)?;
    let session = match &chat.session_id {
        Some(id) => Some(extract::record::<Session>(&world, "session", id).await?.id),
        None => None,
    };
    let (_, session_id) =
        daemon::open(&world, &agent.name, Order::Chat { message: said("message", chat.message)?, session }).await?;
    match outcome(&world, session_id).await? {
        Outcome::Succeeded(reply) => Ok(Json(ChatReply { session_id, reply })),
        Outcome::Otherwise(failure) => Err(ApiError(
            StatusCode::BAD_GATEWAY,
            format!("session {session_id} ended with {}: {}", failure.reason, failure.error),
        )),
    }
}

async fn outcome(world: &World, session: Uuid) -> Result<Outcome, ApiError> {
    let mut hints = world.subscribe();
    loop {
        let stored = world
            .db
            .get::<Session>(session)
            .await?
            .ok_or(Refusal::NotFound(format!("there is no session {session}")))?;
        if let Some(outcome) = stored.outcome() {
            return Ok(outcome.clone());
        }
        let hinted = async { while !matches!(hints.recv().await, Ok(Hint::Session { id, .. }) if id == session) {} };
        let _ = tokio::time::timeout(Duration::from_secs(2), hinted).await;
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Approvals {
    approvals: Vec<Approval>,
    next_cursor: Option<String>,
}

/// List the calls that wait for a person
#[utoipa::path(get, path = "/approvals", params(Paging), responses((status = 200, body = Approvals)))]
async fn list_approvals(State(world): Shared, Query(paging): Query<Paging>) -> Answer<Approvals> {
    let mut page = world.db.page::<Approval>(Scan::ids("", paging.limit_or(100)?).after(paging.cursor)).await?;
    page.records.retain(|approval| approval.decision.is_none());
    let mask = &world.workspace().mask;
    let approvals = page.records.into_iter().map(|approval| approval.masked(mask)).collect();
    Ok(Json(Approvals { approvals, next_cursor: page.next }))
}

#[derive(Deserialize, ToSchema)]
struct Decision {
    decision: Verdict,
}

/// Approve or deny a call
#[utoipa::path(post, path = "/approvals/{id}", params(("id" = String, Path)), request_body = Decision, responses((status = 200, body = Approval)))]
async fn decide_approval(State(world): Shared, Path(id): Path<String>, Body(body): Body<Decision>) -> Answer<Approval> {
    Ok(Json(
        tickd_actors::decide(&world, extract::record(&world, "waiting approval", &id).await?, body.decision)
            .await?
            .masked(&world.workspace().mask),
    ))
}
