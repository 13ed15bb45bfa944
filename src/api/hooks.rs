//! Receiving webhooks.

use axum::{
    Json,
    body::Bytes,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use tickd_actors::{
    Handle,
    records::{NewEvent, RequestError},
    rules::shaping,
};
use utoipa_axum::routes;
use uuid::Uuid;

use super::{ApiError, Routes, Shared, accepted, extract::Path, inbox::EventId};
use crate::hooks::{Hook, Incoming, Rejection};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(receive_hook))
}

/// Receive a webhook; its signature stands in for the token
#[utoipa::path(
    post,
    path = "/hooks/{name}",
    params(("name" = String, Path)),
    security(()),
    request_body = Object,
    responses((status = 202, body = EventId), (status = 200, description = "Slack's URL challenge, or nothing for a slash command", body = Object)),
)]
async fn receive_hook(
    State(handle): Shared,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, ApiError> {
    let workspace = handle.workspace();
    let unknown = || RequestError::NotFound("there is no such hook; see `hooks` in tickd.yaml".into());
    let hook = workspace.settings.hooks.get(&name).ok_or_else(unknown)?;
    let sender = hook.sender.port::<dyn Hook>().ok_or_else(unknown)?;
    let secret = hook.secret.as_ref().ok_or(RequestError::Unavailable("this hook's `secret_env` is not set".into()))?;
    let request = Incoming { hook: &name, headers: &headers, body: &body, now: handle.ledger().now() };
    match sender.verify(secret, &request) {
        Ok(()) => {}
        Err(Rejection::UnusableSecret(fix)) => return Err(RequestError::Unavailable(fix.into()).into()),
        Err(Rejection::Unproven(why)) => {
            tracing::warn!(agent = %hook.agents.join(","), "the hook {name} refused a request: {why}");
            return Err(ApiError(StatusCode::UNAUTHORIZED, why.into()));
        }
    }
    let mut payload = request.payload();
    if let Some(answer) = sender.handshake(&payload) {
        return Ok(Json(answer).into_response());
    }
    let shows_the_reply = sender.shows_the_reply(&payload);
    sender.scrub(&mut payload);
    // Before a summary is cut from it, so that the cut cannot leave half a secret.
    workspace.mask.json(&mut payload);
    let event = request.event(sender, payload);
    let id = if shaping::accepts(&hook.shaping, &event) {
        deliver(&handle, &hook.agents, shaping::shaped(&hook.shaping, &format!("hook {name}"), event)).await?
    } else {
        tracing::debug!(agent = %hook.agents.join(","), "the filters of the hook {name} kept out: {}", event.summary);
        handle.metrics().drop_event(&name);
        None
    };
    Ok(if shows_the_reply {
        StatusCode::OK.into_response()
    } else {
        accepted(EventId { id, not_before: None }).into_response()
    })
}

/// Gives the id of the first agent's event. Every agent is tried, so that one's full inbox costs the others nothing.
async fn deliver(handle: &Handle, agents: &[String], event: NewEvent) -> Result<Option<Uuid>, RequestError> {
    let accepted = agents.iter().map(|agent| handle.requests().accept_event(agent, event.clone()));
    let ids: Result<Vec<_>, _> = futures_util::future::join_all(accepted).await.into_iter().collect();
    match ids {
        Ok(ids) => Ok(ids.first().copied()),
        // Senders try again after a 503, and some, such as Alertmanager, give up after a 429.
        Err(RequestError::Full(why)) => Err(RequestError::Unavailable(why)),
        Err(error) => Err(error),
    }
}
