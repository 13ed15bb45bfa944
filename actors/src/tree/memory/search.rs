//! Keeping the index up with the store. It is built on the first search, one scope at a time.

use std::collections::HashSet;

use ractor::ActorProcessingErr;
use tokio::time::Instant;
use uuid::Uuid;

use super::index::Index;
use crate::{ledger::Ledger, messages::NoteQuery, records::Note};

/// Past this many unindexed changes the index is dropped, to be built again when it is next needed.
const MAX_BACKLOG: usize = 10_000;

#[derive(Default)]
pub struct Search {
    index: Option<Index>,
    scopes: HashSet<String>,
    backlog: HashSet<Uuid>,
    refreshed: Option<Instant>,
}

impl Search {
    pub fn note_changed(&mut self, id: Uuid) {
        if self.backlog.len() >= MAX_BACKLOG {
            *self = Self::default();
        } else if self.index.is_some() {
            self.backlog.insert(id);
        }
    }

    pub async fn find(&mut self, ledger: &Ledger, query: NoteQuery) -> Result<Vec<Uuid>, String> {
        self.update_and_search(ledger, query).await.map_err(|error| {
            *self = Self::default();
            error.to_string()
        })
    }

    async fn update_and_search(&mut self, ledger: &Ledger, query: NoteQuery) -> Result<Vec<Uuid>, ActorProcessingErr> {
        let mut added = Vec::new();
        let mut removed = Vec::new();
        if self.refreshed.is_none_or(|at| at.elapsed() >= query.staleness) {
            self.refreshed = Some(Instant::now());
            for id in self.backlog.drain() {
                removed.push(id);
                added.extend(ledger.get::<Note>(id).await?.filter(|note| self.scopes.contains(note.scope())));
            }
        }
        for scope in &query.scopes {
            if self.scopes.insert(scope.clone()) {
                added.extend(ledger.all_notes(scope).await?);
            }
        }
        let index = self.index.take();
        let searched = tokio::task::spawn_blocking(move || {
            let mut index = index.unwrap_or_default();
            removed.into_iter().for_each(|id| index.remove(id));
            added.iter().for_each(|note| index.add(note));
            let ids = index.search(&query.scopes, &query.text, query.limit);
            (index, ids)
        });
        let (index, ids) = searched.await?;
        if index.is_mostly_holes() {
            *self = Self::default();
        } else {
            self.index = Some(index);
        }
        Ok(ids)
    }
}
