//! Reading requests, with refusals in the API's own error format.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use futures_util::StreamExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tickd_actors::records::{Daemon, Record, RequestError};
use tickd_actors::{Handle, ledger};
use tickd_config::Agent;
use utoipa::IntoParams;

use super::ApiError;

const MAX_BODY_BYTES: usize = 1 << 20;
/// An event, and its attachments in base64.
const MAX_EVENT_BODY_BYTES: usize = 35 << 20;
/// A body that is too large is read this much further, so that its sender gets the 413 and not a broken pipe.
const DRAINED_BYTES: usize = 16 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PAGE: usize = 1000;

pub fn invalid(message: impl ToString) -> ApiError {
    RequestError::Invalid(message.to_string()).into()
}

pub async fn limit_body(request: Request, next: Next) -> Result<Response, ApiError> {
    let (parts, body) = request.into_parts();
    let is_an_event = parts.uri.path().starts_with("/agents/") && parts.uri.path().ends_with("/inbox");
    let most = if is_an_event { MAX_EVENT_BODY_BYTES } else { MAX_BODY_BYTES };
    let mut chunks = body.into_data_stream();
    let mut kept = Vec::new();
    let mut total = 0;
    let read = async {
        while let Some(chunk) =
            chunks.next().await.transpose().map_err(invalid)?.filter(|_| total <= most + DRAINED_BYTES)
        {
            total += chunk.len();
            if total <= most {
                kept.extend(chunk);
            }
        }
        Ok::<_, ApiError>(())
    };
    tokio::time::timeout(BODY_TIMEOUT, read)
        .await
        .map_err(|_| ApiError(StatusCode::REQUEST_TIMEOUT, "the body took over 30 s to arrive".into()))??;
    if total > most {
        return Err(RequestError::TooLarge(format!("a request body holds at most {} MiB", most >> 20)).into());
    }
    Ok(next.run(Request::from_parts(parts, kept.into())).await)
}

/// A JSON object, whatever the `Content-Type`, since plain `curl -d` sends another. No body is an empty object.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let bytes = Bytes::from_request(request, state).await.map_err(invalid)?;
        let json = match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii() {
            [] => b"{}",
            json @ [b'{', ..] => json,
            _ => return Err(invalid("the body must be a JSON object")),
        };
        serde_json::from_slice(json)
            .map(Self)
            .map_err(|error| invalid(format!("the body is not the JSON that this route takes: {error}")))
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        axum::extract::Query::try_from_uri(&parts.uri).map(|query| Self(query.0)).map_err(|error| {
            invalid(
                error
                    .body_text()
                    .trim_start_matches("Failed to deserialize query string: ")
                    .replace("variant", "value"),
            )
        })
    }
}

pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        axum::extract::Path::from_request_parts(parts, state)
            .await
            .map(|path| Self(path.0))
            .map_err(|error| invalid(error.body_text()))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
    /// The `nextCursor` of the page before.
    pub cursor: Option<String>,
}

impl Paging {
    pub fn or_first(self, default: usize) -> Result<ledger::Paging, ApiError> {
        Ok(ledger::Paging { limit: self.limit_or(default)?, cursor: self.cursor })
    }

    pub fn limit_or(&self, default: usize) -> Result<usize, ApiError> {
        Some(self.limit.unwrap_or(default))
            .filter(|limit| (1..=MAX_PAGE).contains(limit))
            .ok_or_else(|| invalid(format!("`limit` is from 1 to {MAX_PAGE}")))
    }
}

pub fn agent(handle: &Handle, name: &str) -> Result<Arc<Agent>, ApiError> {
    let workspace = handle.workspace();
    let refusal = if workspace.may_define(name) { RequestError::Conflict } else { RequestError::NotFound };
    Ok(workspace.find(name).map_err(refusal)?.clone())
}

pub fn require_daemon(agent: &Agent) -> Result<(), RequestError> {
    let fix = "set `type: daemon`, or enable `modes.daemon` in agent.json";
    if agent.daemon { Ok(()) } else { Err(RequestError::Conflict(format!("`{}` is not a daemon; {fix}", agent.name))) }
}

/// The name to look history up under. An agent that was removed still has one.
pub async fn known_name(handle: &Handle, name: &str) -> Result<String, ApiError> {
    match agent(handle, name) {
        Ok(agent) => Ok(agent.name.clone()),
        Err(error) if error.0 == StatusCode::NOT_FOUND && handle.ledger().get::<Daemon>(name).await?.is_none() => {
            Err(error)
        }
        Err(_) => Ok(name.into()),
    }
}

/// By its whole id or its short one.
pub async fn record<R: Record>(handle: &Handle, what: &str, id: &str) -> Result<R, ApiError> {
    let mut found = handle.ledger().by_id::<R>(id).await?;
    match (found.pop(), found.is_empty()) {
        (Some(record), true) => Ok(record),
        (Some(_), false) => {
            Err(RequestError::Conflict(format!("{id} fits more than one {what}; give the whole id")).into())
        }
        (None, _) => Err(RequestError::NotFound(format!("there is no {what} {id}")).into()),
    }
}
