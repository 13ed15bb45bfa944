//! The notes for a prompt: the best matches for its topic, then the newest.

use std::{collections::HashSet, time::Duration};

use tickd_config::Agent;

use super::Needs;
use crate::{
    ports::store::StoreError,
    records::{Note, WORKSPACE},
};

/// A prompt does not wait longer than this for the index; it takes the newest notes instead.
const TIMEOUT: Duration = Duration::from_secs(5);
/// A prompt may be built from an index this old. Its newest notes come from the store anyway.
const STALENESS: Duration = Duration::from_secs(5);
/// How many more notes are looked at if the exposed ones are left out.
const MOST_LEFT_OUT: usize = 200;

pub(super) async fn recall(
    needs: &Needs,
    agent: &Agent,
    topic: &str,
    unexposed_only: bool,
) -> Result<Vec<Note>, StoreError> {
    let limit = agent.memory.retrieval_limit;
    let scopes = [agent.name.as_str(), WORKSPACE];
    if !agent.memory.recall || limit == 0 {
        return Ok(Vec::new());
    }
    let looked_at = if unexposed_only { limit + MOST_LEFT_OUT } else { limit };
    let is_wanted = |note: &Note| !unexposed_only || note.exposure.is_none();
    let mut recent = needs.ledger.newest_notes(&scopes, looked_at + 1).await?;
    let has_seen_all = recent.len() <= looked_at;
    recent.retain(is_wanted);
    if has_seen_all && recent.len() <= limit {
        return Ok(recent);
    }
    let best =
        tokio::time::timeout(TIMEOUT, needs.requests.search_notes_as_of(&scopes, topic, looked_at, STALENESS)).await;
    let best = best.ok().and_then(Result::ok).unwrap_or_default();
    // A quarter of the room is the newest notes', which the index may not have yet and which no topic may match.
    let ranked = best.iter().filter(|note| is_wanted(note)).take(limit - limit / 4);
    let mut seen = HashSet::new();
    Ok(ranked.chain(&recent).filter(|note| seen.insert(note.id)).take(limit).cloned().collect())
}
