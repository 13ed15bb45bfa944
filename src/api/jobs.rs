//! Tasks, chat and approvals.

use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use tickd_actors::{
    ledger::Page,
    records::{Approval, DaemonRequest, Mode, Outcome, RequestError, Session, Verdict},
};
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use super::{
    Accepted, Answer, ApiError, Routes, Shared, accepted,
    extract::{self, Body, Paging, Path, Query},
    sessions::{self, Filter, Transcript},
    views::{Paged, SessionView},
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

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskId {
    pub task_id: Uuid,
}

/// Start a task; its id is its session's
#[utoipa::path(
    post,
    path = "/agents/{name}/tasks",
    params(("name" = String, Path)),
    request_body = NewTask,
    responses((status = 202, body = TaskId)),
)]
async fn create_task(State(handle): Shared, Path(name): Path<String>, Body(task): Body<NewTask>) -> Accepted<TaskId> {
    let agent = extract::agent(&handle, &name)?;
    let request = DaemonRequest::Task(said("input", task.input)?);
    accepted(TaskId { task_id: handle.requests().open(&agent.name, request).await?.session })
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
    State(handle): Shared,
    Query(mut filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Answer<Tasks> {
    filter.mode = Some(Mode::Task);
    let page = sessions::page(&handle, filter, paging).await?;
    Ok(Json(Tasks { tasks: page.sessions, next_cursor: page.next_cursor }))
}

/// Show a task
#[utoipa::path(get, path = "/tasks/{id}", params(("id" = String, Path)), responses((status = 200, body = Transcript)))]
async fn get_task(State(handle): Shared, Path(id): Path<String>) -> Answer<Transcript> {
    let session: Session = extract::record(&handle, "task", &id).await?;
    if session.mode != Mode::Task {
        return Err(RequestError::NotFound(format!("{id} is not a task; see /sessions/{id}")).into());
    }
    sessions::transcript(&handle, &session).await
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Chat {
    #[schema(pattern = r"\S")]
    message: String,
    /// An earlier chat to go on with.
    session_id: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChatReply {
    pub session_id: Uuid,
    pub reply: String,
}

/// Send a chat message and wait for the reply; 502 if the turn fails
#[utoipa::path(
    post,
    path = "/agents/{name}/chat",
    params(("name" = String, Path)),
    request_body = Chat,
    responses((status = 200, body = ChatReply)),
)]
async fn chat(State(handle): Shared, Path(name): Path<String>, Body(chat): Body<Chat>) -> Answer<ChatReply> {
    let agent = extract::agent(&handle, &name)?;
    let session = match &chat.session_id {
        Some(id) => Some(extract::record::<Session>(&handle, "session", id).await?.id),
        None => None,
    };
    let request = DaemonRequest::Chat { message: said("message", chat.message)?, session };
    let session_id = handle.requests().open(&agent.name, request).await?.session;
    match handle.ledger().outcome(session_id).await? {
        Outcome::Succeeded(reply) => Ok(Json(ChatReply { session_id, reply })),
        Outcome::NotSucceeded(failure) => Err(ApiError(
            StatusCode::BAD_GATEWAY,
            format!("session {session_id} ended with {}: {}", failure.reason, failure.error),
        )),
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Approvals {
    pub approvals: Vec<Approval>,
    pub next_cursor: Option<String>,
}

impl Paged for Approvals {
    type Item = Approval;

    fn into_page(self) -> Page<Approval> {
        Page { records: self.approvals, next: self.next_cursor }
    }
}

/// List the calls that wait for a person
#[utoipa::path(get, path = "/approvals", params(Paging), responses((status = 200, body = Approvals)))]
async fn list_approvals(State(handle): Shared, Query(paging): Query<Paging>) -> Answer<Approvals> {
    let page = handle.ledger().waiting_approvals(paging.or_first(100)?).await?;
    let mask = &handle.workspace().mask;
    let approvals = page.records.into_iter().map(|approval| approval.masked(mask)).collect();
    Ok(Json(Approvals { approvals, next_cursor: page.next }))
}

#[derive(Deserialize, ToSchema)]
struct Decision {
    decision: Verdict,
}

/// Approve or deny a call
#[utoipa::path(
    post,
    path = "/approvals/{id}",
    params(("id" = String, Path)),
    request_body = Decision,
    responses((status = 200, body = Approval)),
)]
async fn decide_approval(
    State(handle): Shared,
    Path(id): Path<String>,
    Body(body): Body<Decision>,
) -> Answer<Approval> {
    let waiting = extract::record(&handle, "waiting approval", &id).await?;
    let decided = handle.ledger().decide(waiting, body.decision).await?;
    Ok(Json(decided.masked(&handle.workspace().mask)))
}
