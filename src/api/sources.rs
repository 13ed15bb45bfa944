//! Sources, and the attachments that they bring.

use axum::{
    Json,
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use tickd_actors::{
    ports::sources_of,
    records::{Blob, RequestError},
};
use tickd_config::duration;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Answer, ApiError, Routes, Shared,
    extract::{self, Path},
    views::Time,
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_sources)).routes(routes!(get_attachment))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Source)]
pub struct SourceView {
    pub agent: String,
    pub name: String,
    pub kind: String,
    pub every: String,
    /// The latest that went well. It may be up to 30 s behind.
    pub last_look_at: Option<Time>,
    pub last_event_at: Option<Time>,
    /// Of the latest look.
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Sources {
    pub sources: Vec<SourceView>,
}

/// List an agent's sources
#[utoipa::path(get, path = "/agents/{name}/sources", params(("name" = String, Path)), responses((status = 200, body = Sources)))]
async fn list_sources(State(handle): Shared, Path(name): Path<String>) -> Answer<Sources> {
    let agent = extract::agent(&handle, &name)?;
    let mut sources = Vec::new();
    for source in sources_of(&agent, &handle.workspace()) {
        let state = handle.ledger().source_state(&agent.name, source.settings).await?;
        sources.push(SourceView {
            agent: state.agent,
            name: state.name,
            kind: state.kind,
            every: duration::show(source.pause()),
            last_look_at: state.looked_at.map(Time),
            last_event_at: state.event_at.map(Time),
            error: state.error,
        });
    }
    Ok(Json(Sources { sources }))
}

/// Download an attachment
#[utoipa::path(
    get,
    path = "/attachments/{id}",
    params(("id" = String, Path)),
    responses((status = 200, content_type = "application/octet-stream", body = String)),
)]
async fn get_attachment(State(handle): Shared, Path(id): Path<String>) -> Result<Response, ApiError> {
    let is_an_id = id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let blob = if is_an_id { handle.ledger().get::<Blob>(&id).await? } else { None };
    let blob = blob.ok_or_else(|| RequestError::NotFound(format!("there is no attachment {id}")))?;
    // A stranger has made it, so no browser may show it as a page of ours.
    let headers = [(header::CONTENT_DISPOSITION, "attachment"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((headers, blob.bytes()).into_response())
}
