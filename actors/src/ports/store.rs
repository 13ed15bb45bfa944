//! The store holds records and no policy. It applies commits atomically and answers paged reads.

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::records::{Counters, FORMAT, Hint, Kind, RequestError, Row};

/// A scan stops early once its values add up to this.
pub const PAGE_BYTES: usize = 8 << 20;

/// One condition of a commit's fence.
#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    /// The record has this version; with `None`, there is no such record.
    Version(Kind, String, Option<u64>),
    AtMost(String, Counters),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    Put(Kind, Row),
    Delete(Kind, String),
    /// Every record whose id starts with this.
    DeleteUnder(Kind, String),
    Add(String, Counters),
}

#[derive(Clone, Debug, Default)]
pub struct Commit {
    pub fence: Vec<Condition>,
    pub changes: Vec<Change>,
    pub hints: Vec<Hint>,
}

#[derive(Clone, Debug, Default)]
pub struct Scan {
    /// Over the indexes of a kind, and not its ids.
    pub indexed: bool,
    pub prefix: String,
    /// A whole key; the scan starts just beyond it, in its direction.
    pub after: Option<String>,
    pub reverse: bool,
    pub limit: usize,
}

impl Scan {
    pub fn ids(prefix: impl Into<String>, limit: usize) -> Self {
        Self { prefix: prefix.into(), limit, ..Self::default() }
    }

    pub fn index(prefix: impl Into<String>, limit: usize) -> Self {
        Self { indexed: true, ..Self::ids(prefix, limit) }
    }

    pub fn reversed(self) -> Self {
        Self { reverse: true, ..self }
    }

    /// Starts beyond the key that is the prefix and then `rest`.
    pub fn after(self, rest: Option<impl std::fmt::Display>) -> Self {
        Self { after: rest.map(|rest| format!("{}{rest}", self.prefix)), ..self }
    }

    /// The keys wanted are at least the first bound and less than the second, in byte order.
    pub fn bounds(&self) -> (String, String) {
        let low = self.prefix.clone();
        let high = format!("{}{}", self.prefix, char::MAX);
        match self.after.clone() {
            // Keys hold no control characters, so nothing lies between a key and this.
            Some(after) if !self.reverse => (low.max(after + "\u{1}").min(high.clone()), high),
            Some(after) => (low.clone(), after.clamp(low, high)),
            None => (low, high),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// The condition at this place in the fence did not hold, and nothing was applied.
    #[error("another writer came first")]
    Stale(usize),
    /// A commit that ends this way may or may not have been applied.
    #[error("the store is not working: {0}")]
    Unavailable(String),
    #[error("a stored record cannot be read: {0}")]
    Damaged(String),
    #[error(
        "the store has format {0}, which this tickd only reads; run `tickd start` once, which saves a backup and \
         upgrades it"
    )]
    Outdated(u64),
}

impl From<StoreError> for RequestError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Stale(_) => Self::Conflict("it changed meanwhile; try again".into()),
            other => Self::Unavailable(other.to_string()),
        }
    }
}

/// A record as a backup has it.
#[derive(Clone, Debug)]
pub struct Exported {
    pub kind: Kind,
    pub id: String,
    pub value: String,
}

pub type Listen = Box<dyn Fn(&Hint) + Send + Sync>;

#[async_trait]
pub trait Store: Send + Sync {
    /// If it is lower than [`FORMAT`], the store can be read but takes no commit.
    fn format(&self) -> u64 {
        FORMAT
    }
    /// Applies all the changes, durably, if the whole fence holds; then passes on the hints.
    async fn commit(&self, commit: std::sync::Arc<Commit>) -> Result<(), StoreError>;
    /// A value that the store knows to be damaged comes as a JSON string of whatever is left, here and below.
    async fn get(&self, kind: Kind, id: &str) -> Result<Option<String>, StoreError>;
    /// Keys with their values. Fewer than the limit means the end, unless they fill [`PAGE_BYTES`].
    async fn scan(&self, kind: Kind, scan: &Scan) -> Result<Vec<(String, String)>, StoreError>;
    /// Sends the id and value of every record, as of one instant.
    async fn export(&self, to: mpsc::Sender<Exported>) -> Result<(), StoreError>;
    /// Sets the one receiver of hints. It must not block.
    fn listen(&self, listener: Listen);
    /// The time at a store that several servers share; `None` from one that is a single server's.
    async fn shared_time(&self) -> Result<Option<Timestamp>, StoreError>;
}
