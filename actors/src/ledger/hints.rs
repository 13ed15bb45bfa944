//! Hearing of commits: the tree hears of all, clients of those they subscribe to, and a waiter of its one record.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::sync::{Notify, broadcast};
use uuid::Uuid;

use super::Ledger;
use crate::{ports::store::Listen, records::Hint, util::watched::Watched};

pub(super) struct Hints {
    tree: OnceLock<Listen>,
    feed: broadcast::Sender<Hint>,
    waiters: Watched<BTreeMap<Uuid, Vec<Arc<Notify>>>>,
}

impl Default for Hints {
    fn default() -> Self {
        Self { tree: OnceLock::new(), feed: broadcast::Sender::new(1024), waiters: Watched::default() }
    }
}

impl Hints {
    pub fn pass_on(&self, hint: &Hint) {
        if let Some(tree) = self.tree.get() {
            tree(hint);
        }
        if let Hint::Session { id, .. } | Hint::Approval { id } | Hint::ForwardedRequest { id } = hint {
            self.waiters.read(|all| all.get(id).into_iter().flatten().for_each(|waiter| waiter.notify_one()));
        }
        if self.feed.receiver_count() > 0 {
            let _ = self.feed.send(hint.clone());
        }
    }
}

/// Begin it before reading the record, so that no change falls between the two.
pub(crate) struct Watch {
    hints: Arc<Hints>,
    id: Uuid,
    changed: Arc<Notify>,
}

impl Watch {
    /// Returns when the record may have changed: at a hint, or after `longest` in case that was lost.
    pub async fn changed(&self, longest: Duration) {
        let _ = tokio::time::timeout(longest, self.changed.notified()).await;
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.hints.waiters.update(|all| {
            let others = all.entry(self.id).or_default();
            others.retain(|waiter| !Arc::ptr_eq(waiter, &self.changed));
            if others.is_empty() {
                all.remove(&self.id);
            }
        });
    }
}

impl Ledger {
    /// Every hint from now on. A reader that falls behind loses some.
    pub fn subscribe(&self) -> broadcast::Receiver<Hint> {
        self.hints().feed.subscribe()
    }

    /// For a session, an approval or a forwarded request.
    pub(crate) fn watch(&self, id: Uuid) -> Watch {
        let changed = Arc::new(Notify::new());
        self.hints().waiters.update(|all| all.entry(id).or_default().push(changed.clone()));
        Watch { hints: self.hints().clone(), id, changed }
    }

    pub(crate) fn route_hints(&self, tree: Listen) {
        let _ = self.hints().tree.set(tree);
    }

    /// Has everybody read the store again.
    pub(crate) fn resync(&self) {
        self.hints().pass_on(&Hint::Resync);
    }
}
