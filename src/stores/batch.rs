//! The net effect of commits that follow each other, so that a store writes each record once for all of them.

use std::collections::{BTreeMap, BTreeSet};

use tickd_actors::{
    ports::store::{Change, Commit, Condition, StoreError},
    records::{Counters, Kind, Row},
};

use super::writer::Answer;

/// What the batch has done to one record.
enum Fate {
    Put(Row),
    Deleted,
    /// To whatever the store has.
    Added(Counters),
}

enum Verdict {
    Known(bool),
    /// It holds if this holds of the store as it was before the batch.
    Ask(Condition),
}

#[derive(Default)]
pub struct Batch {
    /// Prefixes of ids. They are deleted before any of `fates` is applied.
    cleared: BTreeSet<(Kind, String)>,
    fates: BTreeMap<(Kind, String), Fate>,
    /// One for each commit.
    pub answers: Vec<Answer>,
    /// What must be true of the store for the commits that were taken in.
    pub relies_on: Vec<Condition>,
}

impl Batch {
    /// Takes in each commit whose fence holds. `holds` speaks of the store as it was before the batch.
    pub fn of<'a>(
        commits: impl IntoIterator<Item = &'a Commit>,
        mut holds: impl FnMut(&Condition) -> anyhow::Result<bool>,
    ) -> anyhow::Result<Self> {
        let mut batch = Self::default();
        for commit in commits {
            let answer = batch.take_in(commit, &mut holds)?;
            batch.answers.push(answer);
        }
        Ok(batch)
    }

    fn take_in(
        &mut self,
        commit: &Commit,
        holds: &mut impl FnMut(&Condition) -> anyhow::Result<bool>,
    ) -> anyhow::Result<Answer> {
        let mut asked = Vec::new();
        for (place, condition) in commit.fence.iter().enumerate() {
            match self.check(condition) {
                Verdict::Known(true) => {}
                Verdict::Ask(of_store) if holds(&of_store)? => asked.push(of_store),
                Verdict::Known(false) | Verdict::Ask(_) => return Ok(Err(StoreError::Stale(place))),
            }
        }
        self.relies_on.append(&mut asked);
        commit.changes.iter().for_each(|change| self.apply(change));
        Ok(Ok(()))
    }

    fn fate(&self, kind: Kind, id: &str) -> Option<&Fate> {
        let is_cleared = || self.cleared.iter().any(|(of, prefix)| *of == kind && id.starts_with(prefix));
        self.fates.get(&(kind, id.into())).or_else(|| is_cleared().then_some(&Fate::Deleted))
    }

    fn check(&self, condition: &Condition) -> Verdict {
        match condition {
            Condition::Version(kind, id, version) => match self.fate(*kind, id) {
                Some(Fate::Put(row)) => Verdict::Known(*version == Some(row.version)),
                Some(Fate::Deleted) => Verdict::Known(version.is_none()),
                Some(Fate::Added(_)) => Verdict::Known(*version == Some(0)),
                None => Verdict::Ask(condition.clone()),
            },
            Condition::AtMost(id, most) => match self.fate(Kind::Counters, id) {
                Some(Fate::Put(row)) => Verdict::Known(counters_in(row).within(*most)),
                Some(Fate::Deleted) => Verdict::Known(Counters::default().within(*most)),
                Some(Fate::Added(sum)) => Verdict::Ask(Condition::AtMost(id.clone(), *most - *sum)),
                None => Verdict::Ask(condition.clone()),
            },
        }
    }

    fn apply(&mut self, change: &Change) {
        let (kind, id, fate) = match change {
            Change::Put(kind, row) => (*kind, &row.id, Fate::Put(row.clone())),
            Change::Delete(kind, id) => (*kind, id, Fate::Deleted),
            Change::Add(id, amount) => (Kind::Counters, id, self.after_adding(id, *amount)),
            Change::DeleteUnder(kind, prefix) => {
                self.fates.retain(|(of, id), _| of != kind || !id.starts_with(prefix));
                self.cleared.insert((*kind, prefix.clone()));
                return;
            }
        };
        self.fates.insert((kind, id.clone()), fate);
    }

    fn after_adding(&self, id: &str, amount: Counters) -> Fate {
        match self.fate(Kind::Counters, id) {
            Some(Fate::Put(row)) => Fate::Put((counters_in(row) + amount).row(id)),
            Some(Fate::Deleted) => Fate::Put(amount.row(id)),
            Some(Fate::Added(sum)) => Fate::Added(*sum + amount),
            None => Fate::Added(amount),
        }
    }

    /// First what is cleared, and then at most one change for each record. The batch is left with none.
    pub fn take_changes(&mut self) -> Vec<Change> {
        let cleared = std::mem::take(&mut self.cleared).into_iter();
        let cleared = cleared.map(|(kind, prefix)| Change::DeleteUnder(kind, prefix));
        let each = std::mem::take(&mut self.fates).into_iter().map(|((kind, id), fate)| match fate {
            Fate::Put(row) => Change::Put(kind, row),
            Fate::Deleted => Change::Delete(kind, id),
            Fate::Added(sum) => Change::Add(id, sum),
        });
        cleared.chain(each).collect()
    }
}

fn counters_in(row: &Row) -> Counters {
    serde_json::from_str(&row.value).unwrap_or_default()
}
