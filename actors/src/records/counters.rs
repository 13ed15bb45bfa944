//! Sums that commits add to without reading them first.

use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

use super::Row;

/// As a store keeps them. The types below say what the three mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters(pub [i64; 3]);

impl Counters {
    pub fn within(self, most: Self) -> bool {
        self.0.iter().zip(most.0).all(|(value, most)| *value <= most)
    }

    pub fn row(self, id: &str) -> Row {
        Row { id: id.into(), version: 0, indexes: Vec::new(), value: format!("{:?}", self.0) }
    }
}

impl Add for Counters {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self([0, 1, 2].map(|i| self.0[i].saturating_add(other.0[i])))
    }
}

impl Sub for Counters {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self([0, 1, 2].map(|i| self.0[i].saturating_sub(other.0[i])))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spend {
    pub tokens: i64,
    pub nanodollars: i64,
    pub calls_of_unknown_cost: i64,
}

impl Spend {
    pub fn known_dollars(self) -> f64 {
        self.nanodollars as f64 / 1e9
    }
}

impl From<Spend> for Counters {
    fn from(spend: Spend) -> Self {
        Self([spend.tokens, spend.nanodollars, spend.calls_of_unknown_cost])
    }
}

impl From<Counters> for Spend {
    fn from(Counters([tokens, nanodollars, calls_of_unknown_cost]): Counters) -> Self {
        Self { tokens, nanodollars, calls_of_unknown_cost }
    }
}

/// What an inbox holds: all its events that are not archived.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InboxLoad {
    pub events: i64,
    pub bytes: i64,
    pub dead: i64,
}

impl InboxLoad {
    pub fn alive(self) -> i64 {
        self.events - self.dead
    }
}

impl From<InboxLoad> for Counters {
    fn from(load: InboxLoad) -> Self {
        Self([load.events, load.bytes, load.dead])
    }
}

impl From<Counters> for InboxLoad {
    fn from(Counters([events, bytes, dead]): Counters) -> Self {
        Self { events, bytes, dead }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NoteCount(pub i64);

impl From<NoteCount> for Counters {
    fn from(NoteCount(notes): NoteCount) -> Self {
        Self([notes, 0, 0])
    }
}

impl From<Counters> for NoteCount {
    fn from(Counters([notes, ..]): Counters) -> Self {
        Self(notes)
    }
}
