//! Tasks and chat.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use tickd_actors::records::{DaemonRequest, Mode, Outcome, RequestError, Session};
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use super::extract::{self, Body, Paging, Path, Query};
use super::sessions::{self, Filter, Transcript};
use super::views::SessionView;
use super::{Accepted, Answer, ApiError, Routes, Shared, accepted};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_task))
        .routes(routes!(list_tasks))
        .routes(routes!(get_task))
        .routes(routes!(chat))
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
    /// For a new chat: a session, such as a tick, that it knows all about.
    from_session_id: Option<String>,
    /// With false, the answer is a 202 with only the `sessionId`.
    wait: Option<bool>,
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
    responses((status = 200, body = ChatReply), (status = 202, description = "With `wait: false`", body = Object)),
)]
async fn chat(State(handle): Shared, Path(name): Path<String>, Body(chat): Body<Chat>) -> Result<Response, ApiError> {
    let agent = extract::agent(&handle, &name)?;
    let message = said("message", chat.message)?;
    let find = async |id: &str| extract::record::<Session>(&handle, "session", id).await.map(|session| session.id);
    let request = match (&chat.session_id, &chat.from_session_id) {
        (None, None) => DaemonRequest::Chat { message, session: None },
        (Some(id), None) => DaemonRequest::Chat { message, session: Some(find(id).await?) },
        (None, Some(id)) => DaemonRequest::ChatFrom { message, from: find(id).await? },
        (Some(_), Some(_)) => return Err(extract::invalid("`fromSessionId` begins a new chat; leave out `sessionId`")),
    };
    let session_id = handle.requests().open(&agent.name, request).await?.session;
    if chat.wait == Some(false) {
        return Ok(accepted(serde_json::json!({"sessionId": session_id})).into_response());
    }
    match handle.ledger().outcome(session_id).await? {
        Outcome::Succeeded(reply) => Ok(Json(ChatReply { session_id, reply }).into_response()),
        Outcome::NotSucceeded(failure) => Err(ApiError(
            StatusCode::BAD_GATEWAY,
            format!("session {session_id} ended with {}: {}", failure.reason, failure.error),
        )),
    }
}
