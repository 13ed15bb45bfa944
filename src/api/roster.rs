//! All agents as an operator wants them: those in trouble first, and a family as one row.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use tickd_actors::ledger::TroubleKind;
use tickd_config::AgentFile;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::agents::{DaemonView, daemon_view, search_for};
use super::extract::{self, Query};
use super::{Answer, Routes, Shared, digest};

const MAX_ROWS: usize = 200;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_roster))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Wanted {
    /// As for the digest.
    since: Option<String>,
    /// Only names that hold this text, or that this glob matches. A family's agents then have a row each.
    q: Option<String>,
    offset: Option<usize>,
    #[param(minimum = 1, maximum = 200)]
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct RosterRow {
    name: String,
    /// How many agents a family has.
    members: Option<usize>,
    /// How many of the row's agents are in the digest.
    troubled: usize,
    /// The digest's counts, by kind.
    #[schema(value_type = Object)]
    troubles: BTreeMap<TroubleKind, u64>,
    loaded: bool,
    scripted: bool,
    daemon: Option<DaemonView>,
}

#[derive(Serialize, ToSchema)]
struct Roster {
    rows: Vec<RosterRow>,
    total: usize,
}

#[derive(Clone, Default)]
struct Troubles {
    counts: BTreeMap<TroubleKind, u64>,
    is_open: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RowName<'a> {
    name: &'a str,
    is_a_family: bool,
}

/// A row before its daemon is looked up, which is done only for the page.
struct Draft<'a> {
    first: &'a AgentFile,
    agents: usize,
    troubled: usize,
    troubles: Troubles,
}

/// List agents and families, those in trouble first
#[utoipa::path(get, path = "/roster", params(Wanted), responses((status = 200, body = Roster)))]
async fn get_roster(State(handle): Shared, Query(wanted): Query<Wanted>) -> Answer<Roster> {
    let limit = Some(wanted.limit.unwrap_or(50)).filter(|limit| (1..=MAX_ROWS).contains(limit));
    let limit = limit.ok_or_else(|| extract::invalid(format!("`limit` is from 1 to {MAX_ROWS}")))?;
    let workspace = handle.workspace();
    let mut by_agent = BTreeMap::<String, Troubles>::new();
    for trouble in handle.ledger().digest(digest::since(&handle, wanted.since)?).await?.troubles() {
        let own = by_agent.entry(trouble.agent).or_default();
        *own.counts.entry(trouble.kind).or_default() += trouble.count;
        own.is_open |= trouble.is_open;
    }
    let text = wanted.q.unwrap_or_default();
    let is_meant = search_for(&workspace, &text);
    let mut drafts = BTreeMap::new();
    for (name, entry) in workspace.entries.iter().filter(|(name, _)| is_meant(name)) {
        let family = entry.family.as_deref().filter(|_| text.is_empty());
        let draft = Draft { first: entry, agents: 0, troubled: 0, troubles: Troubles::default() };
        let draft =
            drafts.entry(RowName { name: family.unwrap_or(name), is_a_family: family.is_some() }).or_insert(draft);
        draft.agents += 1;
        if let Some(own) = by_agent.remove(name) {
            draft.troubled += 1;
            draft.troubles.is_open |= own.is_open;
            own.counts.into_iter().for_each(|(kind, count)| *draft.troubles.counts.entry(kind).or_default() += count);
        }
    }
    let mut drafts = Vec::from_iter(drafts);
    drafts.sort_by_key(|(_, draft)| (!draft.troubles.is_open, draft.troubled == 0));
    let total = drafts.len();
    let mut rows = Vec::new();
    for (RowName { name, is_a_family }, draft) in drafts.into_iter().skip(wanted.offset.unwrap_or(0)).take(limit) {
        let agent = draft.first.agent.as_deref();
        let daemon = match agent.filter(|agent| agent.daemon && !is_a_family) {
            Some(agent) => Some(daemon_view(&handle, agent).await?),
            None => None,
        };
        rows.push(RosterRow {
            name: name.into(),
            members: is_a_family.then_some(draft.agents),
            troubled: draft.troubled,
            troubles: draft.troubles.counts,
            loaded: agent.is_some(),
            scripted: agent.and_then(|agent| agent.model()).is_some_and(|options| options.primary.is_scripted()),
            daemon,
        });
    }
    Ok(Json(Roster { rows, total }))
}
