//! Running past slots that did not succeed.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Kind, Record};

/// What was asked for. It never changes; how far it has got is in its daemon's record. An agent has at most one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Backfill {
    pub agent: String,
    /// Oldest first, and at least one.
    pub slots: Vec<PastSlot>,
    pub deliver: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PastSlot {
    pub at: Timestamp,
    /// The slot before it, which stands in for the last success.
    pub previous: Option<Timestamp>,
}

/// What makes a session part of a backfill.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MakesUp {
    pub slot: PastSlot,
    pub deliver: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackfillProgress {
    pub slots: usize,
    /// It grows in the commit that opens a slot's session, which is why none runs twice.
    pub begun: usize,
    pub failures_in_a_row: u32,
}

/// Spans all the slots that backfills were ever asked to run, and outlasts their sessions.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backfilled {
    pub first: Timestamp,
    pub last: Timestamp,
    pub first_asked_at: Timestamp,
}

impl Record for Backfill {
    const KIND: Kind = Kind::Backfill;

    fn id(&self) -> String {
        self.agent.clone()
    }
}
