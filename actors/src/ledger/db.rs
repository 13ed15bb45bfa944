//! The ledger itself: the store, the clock and the workspace in force, and whether the store is working.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use tickd_config::Workspace;
use tokio::sync::{Mutex, OnceCell};
use tokio::time::Instant;
use uuid::Uuid;

use super::Tx;
use super::hints::Hints;
use crate::ports::Clock;
use crate::ports::store::{Change, Commit, Store, StoreError};
use crate::records::{Counters, FORMAT, Kind, Record};
use crate::util::time::doubled;
use crate::util::watched::Watched;

#[derive(Clone)]
pub struct Ledger {
    shared: Arc<Shared>,
    retries: bool,
}

struct Shared {
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    workspace: Watched<Arc<Workspace>>,
    /// The last commit's error, if it had one.
    fault: Watched<Option<String>>,
    wrote_at: Watched<Option<Instant>>,
    hints: Arc<Hints>,
    repairs: Mutex<()>,
    billed: OnceCell<()>,
    groups: [Mutex<()>; 16],
}

/// What became of a commit by the one writer of some record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Written {
    Done,
    /// Some other record had changed since it was read. Draft the commit again.
    Contested,
    /// The writer's own record has another writer now.
    Deposed,
}

pub(super) fn decode<T: DeserializeOwned>(kind: Kind, key: &str, value: &str) -> Result<T, StoreError> {
    serde_json::from_str(value).map_err(|error| StoreError::Damaged(format!("{} {key}: {error}", kind.table())))
}

impl Ledger {
    pub fn new(store: Arc<dyn Store>, clock: Arc<dyn Clock>, workspace: Workspace) -> Self {
        let hints = Arc::new(Hints::default());
        let heard = hints.clone();
        store.listen(Box::new(move |hint| heard.pass_on(hint)));
        let outdated = (store.format() < FORMAT).then(|| StoreError::Outdated(store.format()).to_string());
        let workspace = Watched::new(Arc::new(workspace));
        let shared = Shared {
            store,
            clock,
            workspace,
            fault: Watched::new(outdated),
            wrote_at: Watched::default(),
            hints,
            repairs: Mutex::default(),
            billed: OnceCell::new(),
            groups: Default::default(),
        };
        Self { shared: Arc::new(shared), retries: false }
    }

    /// The same ledger, for callers that would rather wait out a fault of the store than hear of it.
    ///
    /// Such a caller's commit must fence the first record that it puts, and be that record's only writer: finding the
    /// record is how it learns that an attempt which reported a fault was applied after all.
    pub fn retrying(&self) -> Self {
        Self { shared: self.shared.clone(), retries: true }
    }

    pub fn store(&self) -> &Arc<dyn Store> {
        &self.shared.store
    }

    pub fn clock(&self) -> &dyn Clock {
        &*self.shared.clock
    }

    pub fn now(&self) -> Timestamp {
        self.shared.clock.now()
    }

    /// In the workspace's zone.
    pub fn today(&self) -> jiff::civil::Date {
        self.workspace().settings.zone.to_datetime(self.now()).date()
    }

    pub fn new_id(&self) -> Uuid {
        self.shared.clock.new_id()
    }

    pub fn workspace(&self) -> Arc<Workspace> {
        self.shared.workspace.get()
    }

    /// Returns the one that was in force.
    pub(crate) fn replace_workspace(&self, workspace: Workspace) -> Arc<Workspace> {
        self.shared.workspace.set(Arc::new(workspace))
    }

    pub(super) fn hints(&self) -> &Arc<Hints> {
        &self.shared.hints
    }

    pub(super) fn repairs(&self) -> &Mutex<()> {
        &self.shared.repairs
    }

    pub(super) fn billed(&self) -> &OnceCell<()> {
        &self.shared.billed
    }

    /// So that a storm's events queue up, and do not all draft their commits again and again.
    pub(super) fn turn_of_group(&self, key: &str) -> &Mutex<()> {
        &self.shared.groups[key.bytes().map(usize::from).sum::<usize>() % self.shared.groups.len()]
    }

    pub fn fault(&self) -> Option<String> {
        self.shared.fault.get()
    }

    pub(crate) async fn until_failing(&self) -> String {
        self.shared.fault.wait_for(Option::clone).await
    }

    pub(crate) async fn until_working(&self) {
        self.shared.fault.wait_for(|fault| fault.is_none().then_some(())).await;
    }

    pub(crate) fn wrote_within(&self, span: Duration) -> bool {
        self.shared.wrote_at.get().is_some_and(|at| at.elapsed() < span)
    }

    /// Whether to try again after this result, having waited if so. `faults` counts the tries so far.
    pub(super) async fn goes_on<T>(&self, result: &Result<T, StoreError>, faults: &mut u32) -> bool {
        let again = self.retries && matches!(result, Err(StoreError::Unavailable(_)));
        if again {
            tokio::time::sleep(doubled(Duration::from_millis(100), *faults, Duration::from_secs(2))).await;
            *faults += 1;
        }
        again
    }

    pub async fn commit(&self, tx: Tx) -> Result<(), StoreError> {
        let commit = Arc::new(tx.commit);
        let mut faults = 0;
        let mut result = self.commit_once(&commit).await;
        while self.goes_on(&result, &mut faults).await {
            result = self.commit_once(&commit).await;
        }
        let is_own_echo =
            faults > 0 && matches!(result, Err(StoreError::Stale(_))) && self.was_applied(&commit).await?;
        if !is_own_echo {
            result?;
        }
        for line in tx.log {
            tracing::warn!(parent: None, agent = %line.agent, "{}", line.text);
        }
        Ok(())
    }

    async fn commit_once(&self, commit: &Arc<Commit>) -> Result<(), StoreError> {
        let result = self.shared.store.commit(commit.clone()).await;
        match &result {
            Ok(()) => {
                self.shared.wrote_at.set(Some(Instant::now()));
                if self.shared.fault.read(Option::is_some) {
                    self.shared.fault.set(None);
                }
            }
            Err(StoreError::Stale(_)) => {}
            Err(error) => drop(self.shared.fault.set(Some(error.to_string()))),
        }
        result
    }

    async fn was_applied(&self, commit: &Commit) -> Result<bool, StoreError> {
        let Some(Change::Put(kind, row)) = commit.changes.iter().find(|change| matches!(change, Change::Put(..)))
        else {
            return Ok(false);
        };
        Ok(self.read_text(*kind, &row.id).await?.as_ref() == Some(&row.value))
    }

    /// Whether it was applied: false if another writer came first.
    pub async fn try_commit(&self, tx: Tx) -> Result<bool, StoreError> {
        match self.commit(tx).await {
            Err(StoreError::Stale(_)) => Ok(false),
            result => result.map(|()| true),
        }
    }

    /// Commits `own`, whose fence says that the caller is still the writer, together with `rest`.
    pub(super) async fn commit_as_writer(&self, mut own: Tx, rest: Tx) -> Result<Written, StoreError> {
        let own_conditions = own.commit.fence.len();
        own.append(rest);
        match self.commit(own).await {
            Ok(()) => Ok(Written::Done),
            Err(StoreError::Stale(place)) if place < own_conditions => Ok(Written::Deposed),
            Err(StoreError::Stale(_)) => Ok(Written::Contested),
            Err(error) => Err(error),
        }
    }

    pub(super) async fn read_text(&self, kind: Kind, id: &str) -> Result<Option<String>, StoreError> {
        let mut faults = 0;
        loop {
            let result = self.shared.store.get(kind, id).await;
            if !self.goes_on(&result, &mut faults).await {
                return result;
            }
        }
    }

    /// For a record whose id is a name or a UUID. Those with an id of several parts have methods of their own.
    pub async fn get<R: Record>(&self, id: impl ToString) -> Result<Option<R>, StoreError> {
        self.read(R::KIND, &id.to_string()).await
    }

    async fn read<T: DeserializeOwned>(&self, kind: Kind, id: &str) -> Result<Option<T>, StoreError> {
        let Some(value) = self.read_text(kind, id).await? else { return Ok(None) };
        if let Ok(record) = decode(kind, id, &value) {
            return Ok(Some(record));
        }
        self.set_aside(kind, id, &value).await?;
        self.read_text(kind, id).await?.map(|value| decode(kind, id, &value)).transpose()
    }

    pub(super) async fn counters<T: From<Counters>>(&self, id: &str) -> Result<T, StoreError> {
        Ok(self.read::<Counters>(Kind::Counters, id).await?.unwrap_or_default().into())
    }
}
