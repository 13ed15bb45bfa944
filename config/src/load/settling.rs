//! When a change to an agent's file counts. Half a file may be valid, and allow more than the whole.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant, SystemTime},
};

const QUIET_FOR: Duration = Duration::from_secs(1);
/// Editors and git take a file away for a moment.
const GONE_FOR: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Change {
    /// With the times, so that the same half, met in two different saves, is not taken for one quiet file.
    Written {
        digest: u64,
        modified: Vec<SystemTime>,
    },
    Removed,
}

#[derive(Clone)]
struct Waiting {
    change: Change,
    until: Instant,
}

/// The changes that one reading of the files has found, and that do not count yet.
#[derive(Clone)]
pub struct Settling {
    now: Instant,
    earlier: BTreeMap<String, Waiting>,
    waiting: BTreeMap<String, Waiting>,
}

impl Settling {
    pub fn new(now: Instant) -> Self {
        Self { now, earlier: BTreeMap::new(), waiting: BTreeMap::new() }
    }

    /// For the next reading. A change that it does not find again is forgotten.
    pub fn at(&self, now: Instant) -> Self {
        Self { now, earlier: self.waiting.clone(), waiting: BTreeMap::new() }
    }

    /// When to read again, even if nothing more happens.
    pub fn next_look(&self) -> Option<Instant> {
        self.waiting.values().map(|waiting| waiting.until).min()
    }

    pub(super) fn counts(&mut self, file: &str, change: Change) -> bool {
        let wait = if change == Change::Removed { GONE_FOR } else { QUIET_FOR };
        let same = self.earlier.get(file).filter(|earlier| earlier.change == change);
        let until = same.map_or(self.now + wait, |earlier| earlier.until);
        if until > self.now {
            self.waiting.insert(file.into(), Waiting { change, until });
        }
        until <= self.now
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which of these readings, each at its millisecond, finds that the change counts.
    fn counted(readings: &[(u64, Option<Change>)]) -> Vec<u64> {
        let start = Instant::now();
        let mut settling = Settling::new(start);
        let mut counted = Vec::new();
        for (at, change) in readings {
            settling = settling.at(start + Duration::from_millis(*at));
            if change.clone().is_some_and(|change| settling.counts("a", change)) {
                counted.push(*at);
            }
        }
        counted
    }

    #[test]
    fn a_change_counts_once_it_has_stood_still() {
        let written = |digest, second| {
            Some(Change::Written { digest, modified: vec![SystemTime::UNIX_EPOCH + Duration::from_secs(second)] })
        };
        assert_eq!(counted(&[(0, written(1, 0)), (999, written(1, 0)), (1000, written(1, 0))]), [1000]);
        assert_eq!(counted(&[(0, written(1, 0)), (1000, written(2, 0)), (2000, written(2, 0))]), [2000]);
        assert_eq!(counted(&[(0, written(1, 0)), (1000, written(1, 1)), (2000, written(1, 1))]), [2000]);
        let gone = || Some(Change::Removed);
        assert_eq!(counted(&[(0, gone()), (4000, None), (5000, gone()), (9999, gone()), (10_000, gone())]), [10_000]);
    }
}
