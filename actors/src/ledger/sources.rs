//! What each source has seen, and how it is doing.

use jiff::Timestamp;
use serde_json::Value;
use tickd_config::SourceSettings;

use super::{Ledger, Tx, Written};
use crate::{
    ports::store::{Change, Scan, StoreError},
    records::{Kind, Seen, SourceState, keys},
};

/// The items that a source remembers. No kind lists more than half as many at once.
const REMEMBERED: u64 = 100_000;

impl Ledger {
    /// A new one, with no revision, if none is stored.
    pub async fn source_state(&self, agent: &str, source: &SourceSettings) -> Result<SourceState, StoreError> {
        let kind = source.adapter.kind.to_owned();
        Ok(match self.get::<SourceState>(keys::source(agent, &source.name)).await? {
            Some(state) if state.kind == kind => state,
            Some(state) => SourceState { kind, cursor: Value::Null, ..state },
            None => SourceState {
                agent: agent.into(),
                name: source.name.clone(),
                kind,
                cursor: Value::Null,
                began_at: self.now(),
                looked_at: None,
                event_at: None,
                error: None,
                sightings: 0,
                revision: 0,
                written_at: self.now(),
            },
        })
    }

    /// Stores its next revision, together with `with`.
    pub(crate) async fn write_source(&self, state: &mut SourceState, with: Tx) -> Result<Written, StoreError> {
        let id = keys::source(&state.agent, &state.name);
        let mut own = Tx::default();
        own.expect::<SourceState>(&id, Some(state.revision).filter(|revision| *revision > 0));
        state.revision += 1;
        state.written_at = self.now();
        own.put(state);
        // Before `with`, which may be renewing one of these.
        if state.sightings > REMEMBERED {
            for oldest in self.list::<Seen>(Scan::index(keys::seen_by(&id), 500)).await? {
                if oldest.number <= state.sightings - REMEMBERED {
                    own.delete(&oldest);
                }
            }
        }
        self.commit_as_writer(own, with).await
    }

    pub(crate) async fn seen(&self, state: &SourceState, item: &str) -> Result<Option<Seen>, StoreError> {
        self.get(keys::seen_by(&keys::source(&state.agent, &state.name)) + item).await
    }

    /// Remembers an item, or keeps it from being forgotten. Returns what was known of it.
    pub(crate) async fn sight(
        &self,
        tx: &mut Tx,
        state: &mut SourceState,
        item: &str,
        keyed_by: &[String],
    ) -> Result<Option<Seen>, StoreError> {
        let earlier = self.seen(state, item).await?;
        let is_stale =
            |earlier: &Seen| earlier.number + REMEMBERED / 2 < state.sightings || earlier.keyed_by != keyed_by;
        if earlier.as_ref().is_none_or(is_stale) {
            state.sightings += 1;
            let source = keys::source(&state.agent, &state.name);
            tx.put(&Seen { source, item: item.into(), number: state.sightings, keyed_by: keyed_by.into() });
        }
        Ok(earlier)
    }

    /// Forgets the sources that no file has had since `cutoff`.
    pub(super) async fn sweep_sources(
        &self,
        cutoff: Timestamp,
        knows: impl Fn(&str) -> bool,
    ) -> Result<(), StoreError> {
        let workspace = self.workspace();
        let mut scan = Scan::ids("", 200);
        loop {
            let page = self.page::<SourceState>(scan.clone()).await?;
            for state in page.records.iter().filter(|state| state.written_at < cutoff) {
                let is_gone = match workspace.agent(&state.agent) {
                    Some(agent) => agent.sources.iter().all(|source| source.name != state.name),
                    None => !knows(&state.agent),
                };
                if is_gone {
                    let mut tx = Tx::default();
                    let seen = keys::seen_by(&keys::source(&state.agent, &state.name));
                    tx.unchanged(state).delete(state).change(Change::DeleteUnder(Kind::Seen, seen));
                    self.try_commit(tx).await?;
                }
            }
            if page.next.is_none() {
                return Ok(());
            }
            scan = scan.after(page.next);
        }
    }
}
