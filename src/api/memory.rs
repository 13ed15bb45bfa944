//! Memory.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tickd_actors::Handle;
use tickd_actors::ledger::{self, Page};
use tickd_actors::records::{Note, RequestError, WORKSPACE};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{self, Body, Paging, Path, Query};
use super::views::Paged;
use super::{Accepted, Answer, ApiError, Routes, Shared};

const MOST_READ_THROUGH: usize = 5000;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_notes, add_note)).routes(routes!(import_notes)).routes(routes!(forget_note))
}

async fn scope(handle: &Handle, agent: Option<String>) -> Result<String, ApiError> {
    match agent {
        Some(name) => extract::known_name(handle, &name).await,
        None => Ok(WORKSPACE.into()),
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// Without it, global memory.
    agent: Option<String>,
    /// Words to search for. The best matches come first, on one page.
    q: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Notes {
    pub entries: Vec<Note>,
    pub next_cursor: Option<String>,
}

impl Paged for Notes {
    type Item = Note;

    fn into_page(self) -> Page<Note> {
        Page { records: self.entries, next: self.next_cursor }
    }
}

/// For a word that is half typed, which no index of whole words has.
async fn holding(handle: &Handle, scope: &str, query: &str, limit: usize) -> Result<Vec<Note>, ApiError> {
    let query = query.to_lowercase();
    let holds = |note: &Note| {
        let text = format!("{} {}", note.subject.as_deref().unwrap_or_default(), note.content).to_lowercase();
        query
            .split_whitespace()
            .all(|part| text.split(|c: char| !c.is_alphanumeric()).any(|word| word.starts_with(part)))
    };
    let newest = handle.ledger().notes(scope, ledger::Paging::first(MOST_READ_THROUGH)).await?.records;
    Ok(newest.into_iter().filter(holds).take(limit).collect())
}

/// List notes, newest first, or search them
#[utoipa::path(get, path = "/memory", params(Filter, Paging), responses((status = 200, body = Notes)))]
async fn list_notes(
    State(handle): Shared,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Answer<Notes> {
    let scope = scope(&handle, filter.agent).await?;
    if let Some(query) = filter.q.filter(|query| !query.trim().is_empty()) {
        let limit = paging.limit_or(20)?;
        let mut entries = handle.requests().search_notes(&[&scope], &query, limit).await?;
        if entries.is_empty() {
            entries = holding(&handle, &scope, &query, limit).await?;
        }
        return Ok(Json(Notes { entries, next_cursor: None }));
    }
    let page = handle.ledger().notes(&scope, paging.or_first(100)?).await?;
    Ok(Json(Notes { entries: page.records, next_cursor: page.next }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewNote {
    /// Up to 8,000 bytes.
    #[schema(pattern = r"\S")]
    content: String,
    agent: Option<String>,
    /// Up to 200 bytes.
    subject: Option<String>,
}

/// Add a note
#[utoipa::path(post, path = "/memory", request_body = NewNote, responses((status = 201, body = Note)))]
async fn add_note(State(handle): Shared, Body(new): Body<NewNote>) -> Accepted<Note> {
    let scope = scope(&handle, new.agent).await?;
    let new = ledger::NewNote {
        scope: &scope,
        author: "operator",
        subject: new.subject.as_deref(),
        content: &new.content,
        exposure: None,
    };
    let note = handle.ledger().save_note(&new).await?;
    Ok((StatusCode::CREATED, Json(note)))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Import {
    pub agent: String,
    /// Up to 10.
    pub notes: Vec<ImportedNote>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImportedNote {
    /// A key that this memory has had before adds nothing.
    pub key: String,
    pub subject: Option<String>,
    pub content: String,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub created_at: Option<Timestamp>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Imported {
    pub added: usize,
}

impl Import {
    pub const MAX_NOTES: usize = 10;
}

/// Add notes from elsewhere, each once
#[utoipa::path(post, path = "/memory/import", request_body = Import, responses((status = 200, body = Imported)))]
async fn import_notes(State(handle): Shared, Body(import): Body<Import>) -> Answer<Imported> {
    if import.notes.len() > Import::MAX_NOTES {
        return Err(RequestError::Invalid(format!("send at most {} notes at a time", Import::MAX_NOTES)).into());
    }
    let scope = scope(&handle, Some(import.agent)).await?;
    let mut added = 0;
    for ImportedNote { key, subject, content, created_at } in &import.notes {
        let new =
            ledger::NewNote { scope: &scope, author: "import", subject: subject.as_deref(), content, exposure: None };
        added += usize::from(handle.ledger().import_note(key, &new, *created_at).await?);
    }
    Ok(Json(Imported { added }))
}

/// Remove a note
#[utoipa::path(delete, path = "/memory/{id}", params(("id" = String, Path)), responses((status = 200, body = Note)))]
async fn forget_note(State(handle): Shared, Path(id): Path<String>) -> Answer<Note> {
    let note = extract::record(&handle, "note", &id).await?;
    handle.ledger().forget_note(&note).await?;
    Ok(Json(note))
}
