//! What a daemon must remember. Only its actor writes it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tickd_config::Timing;
use uuid::Uuid;

use super::{BackfillProgress, Backfilled, Kind, Record, Session, Status, keys};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Daemon {
    pub agent: String,
    /// The fence of everything that its actor commits.
    pub revision: u64,
    /// On a shared store, the server that runs it.
    pub owner: Option<Uuid>,
    pub stopped: bool,
    /// The schedule that the cursor walks.
    pub timing: Option<std::sync::Arc<Timing>>,
    /// Every slot up to here has its record. It only moves forward.
    pub cursor: Option<Timestamp>,
    /// The first cursor. No slot up to here has run in its time. Format 1 did not keep it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_cursor: Option<Timestamp>,
    /// A point on an interval's grid.
    pub anchor: Timestamp,
    pub tick: Option<Uuid>,
    pub queue: Vec<Uuid>,
    /// Under `inbox.parallel`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub event_ticks: Vec<EventTick>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backfill: Option<BackfillProgress>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backfilled: Option<Box<Backfilled>>,
    /// Open tasks and chats.
    #[serde(rename = "jobs")]
    pub side_sessions: Vec<Uuid>,
    /// The latest record of slots that did not run, which the next such slot may join.
    #[serde(rename = "fold")]
    pub last_unrun: Option<Box<Session>>,
    /// The latest tick that did work.
    pub last_session: Option<Uuid>,
    pub last_success: Option<Uuid>,
    /// When that tick began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_success_at: Option<Timestamp>,
    /// Since when `expect_every` has been set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expects_since: Option<Timestamp>,
    /// Of the precheck's output in the last tick that succeeded.
    pub precheck_digest: Option<String>,
    /// How the latest records ended, oldest first.
    pub recent: Vec<Status>,
}

/// A tick that has one event to itself, and runs beside the others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EventTick {
    pub session: Uuid,
    pub group: Option<String>,
}

impl Daemon {
    const RECENT: usize = 20;

    pub fn open_sessions(&self) -> impl Iterator<Item = Uuid> {
        self.launched().chain(self.queue.iter().copied())
    }

    /// Those that are open, and not in its queue.
    pub fn launched(&self) -> impl Iterator<Item = Uuid> {
        self.ticks().chain(self.side_sessions.iter().copied())
    }

    pub fn ticks(&self) -> impl Iterator<Item = Uuid> {
        self.tick.into_iter().chain(self.event_ticks.iter().map(|tick| tick.session))
    }

    pub fn forget_session(&mut self, id: Uuid) {
        self.tick = self.tick.filter(|tick| *tick != id);
        self.queue.retain(|queued| *queued != id);
        self.event_ticks.retain(|tick| tick.session != id);
        self.side_sessions.retain(|open| *open != id);
    }

    pub fn next_slot(&self) -> Option<Timestamp> {
        self.timing.as_ref()?.next_after(self.cursor?, self.anchor)
    }

    pub fn remember(&mut self, status: Status) {
        self.recent.drain(..self.recent.len().saturating_sub(Self::RECENT - 1));
        self.recent.push(status);
    }
}

impl Record for Daemon {
    const KIND: Kind = Kind::Daemon;

    fn id(&self) -> String {
        self.agent.clone()
    }

    fn indexes(&self) -> Vec<String> {
        let mut indexes = Vec::new();
        if self.open_sessions().next().is_some() {
            indexes.push(keys::OPEN_DAEMONS.to_owned() + &self.agent);
        }
        if self.stopped {
            indexes.push(keys::STOPPED_DAEMONS.to_owned() + &self.agent);
        }
        indexes
    }

    fn version(&self) -> u64 {
        self.revision
    }
}
