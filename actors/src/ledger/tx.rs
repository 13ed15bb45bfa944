//! A commit in the making.

use crate::{
    ports::store::{Change, Commit, Condition},
    records::{Counters, Hint, Record, Row},
};

#[derive(Clone, Debug, Default)]
pub struct Tx {
    pub(super) commit: Commit,
    /// Alerts, which are logged once they are stored.
    pub(super) log: Vec<LogLine>,
}

#[derive(Clone, Debug)]
pub(super) struct LogLine {
    pub agent: String,
    pub text: String,
}

impl Tx {
    /// Holds only if the record has this version; with `None`, if there is no such record.
    pub(super) fn expect<R: Record>(&mut self, id: impl ToString, version: Option<u64>) -> &mut Self {
        self.commit.fence.push(Condition::Version(R::KIND, id.to_string(), version));
        self
    }

    /// Holds only if the record's version is still what it was when it was read.
    pub fn unchanged<R: Record>(&mut self, record: &R) -> &mut Self {
        self.expect::<R>(record.id(), Some(record.version()))
    }

    pub(super) fn at_most(&mut self, counters: String, most: impl Into<Counters>) -> &mut Self {
        self.commit.fence.push(Condition::AtMost(counters, most.into()));
        self
    }

    pub fn put<R: Record>(&mut self, record: &R) -> &mut Self {
        if let Some(hint) = record.hint() {
            self.hint(hint);
        }
        self.change(Change::Put(R::KIND, Row::of(record)))
    }

    /// Holds only if there is no such record yet.
    pub fn insert<R: Record>(&mut self, record: &R) -> &mut Self {
        self.expect::<R>(record.id(), None).put(record)
    }

    pub fn delete<R: Record>(&mut self, record: &R) -> &mut Self {
        self.delete_by_id::<R>(record.id())
    }

    pub(super) fn delete_by_id<R: Record>(&mut self, id: impl ToString) -> &mut Self {
        self.change(Change::Delete(R::KIND, id.to_string()))
    }

    pub(super) fn add(&mut self, counters: String, amount: impl Into<Counters>) -> &mut Self {
        self.change(Change::Add(counters, amount.into()))
    }

    pub(super) fn subtract(&mut self, counters: String, amount: impl Into<Counters>) -> &mut Self {
        self.add(counters, Counters::default() - amount.into())
    }

    pub(super) fn change(&mut self, change: Change) -> &mut Self {
        self.commit.changes.push(change);
        self
    }

    pub(super) fn hint(&mut self, hint: Hint) {
        if self.commit.hints.last() != Some(&hint) {
            self.commit.hints.push(hint);
        }
    }

    pub(crate) fn append(&mut self, other: Self) {
        self.commit.fence.extend(other.commit.fence);
        self.commit.changes.extend(other.commit.changes);
        self.commit.hints.extend(other.commit.hints);
        self.log.extend(other.log);
    }

    /// What it adds to these counters.
    pub(super) fn added_to(&self, counters: &str) -> Counters {
        let amounts = self.commit.changes.iter().filter_map(|change| match change {
            Change::Add(id, amount) if id == counters => Some(*amount),
            _ => None,
        });
        amounts.fold(Counters::default(), |sum, amount| sum + amount)
    }

    /// It neither changes nor depends on anything.
    pub(crate) fn is_blank(&self) -> bool {
        self.is_empty() && self.commit.fence.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.commit.changes.is_empty()
    }
}
