//! Every id and index that is made of parts. Records are stored under these, and only the ledger looks them up.
//!
//! A function that gives a prefix ends it with a slash. In an index, the record's id follows.

use jiff::Timestamp;
use jiff::civil::Date;
use uuid::Uuid;

use super::{EventShelf, Status, WORKSPACE};

pub const OPEN_DAEMONS: &str = "open/";
pub const STOPPED_DAEMONS: &str = "stopped/";
/// Followed by the time of archiving.
pub const ARCHIVED_EVENTS: &str = "expiry/";
/// Followed by the lane.
pub const PENDING_DELIVERIES: &str = "pending/";
pub const INBOX_LOADS: &str = "inbox/";
/// Followed by the day.
pub const SPENDING: &str = "spend/";
/// Followed by the day.
pub const MAILS_SENT: &str = "mails/";
/// Of posts and conversations. Followed by their time.
pub const BY_AGE: &str = "age/";

/// The bill's totals, each followed by its day or month, and then by a line.
pub const BILL_BY_DAY: &str = "bill-day/";
pub const BILL_BY_MONTH: &str = "bill-month/";
/// With all agents and models in one line.
pub const BILL_IN_ALL: &str = "bill-all/";
pub const BILL_ESTIMATES: &str = "bill-estimate/";

/// It sorts as the time does.
pub fn time(at: Timestamp) -> String {
    format!("{:015}/", at.as_millisecond().max(0))
}

/// What the ids that are made in this millisecond begin with.
pub fn ids_at(at: Timestamp) -> String {
    let milliseconds = at.as_millisecond().max(0);
    format!("{:08x}-{:04x}", milliseconds >> 16, milliseconds & 0xffff)
}

/// Of an agent's incidents, alerts, notes and extractions.
pub fn owned_by(agent: &str) -> String {
    format!("{agent}/")
}

/// Sorts after every key under `name/`.
pub fn past(name: &str) -> String {
    format!("{name}/{}", char::MAX)
}

pub fn steps_of(session: Uuid) -> String {
    format!("{session}/")
}

pub fn step(session: Uuid, index: usize) -> String {
    format!("{session}/{index:06}")
}

pub fn sessions_with(status: Status, agent: Option<&str>) -> String {
    format!("{status}/{}/", agent.unwrap_or(WORKSPACE))
}

/// Followed by the time of the first slot.
pub fn slots_of(agent: &str) -> String {
    format!("slot/{agent}/")
}

/// Of the sessions that make up for a slot. Followed by its time.
pub fn backfills_of(agent: &str) -> String {
    format!("backfill/{agent}/")
}

pub fn events_on(shelf: EventShelf, agent: &str) -> String {
    format!("{shelf}/{agent}/")
}

/// Of the events that wake their agent. Followed by the time at which they do.
pub fn events_due(agent: &str) -> String {
    format!("due/{agent}/")
}

/// Of the events from `wake_me` that wait.
pub fn follow_ups_of(agent: &str) -> String {
    format!("follow-up/{agent}/")
}

/// Of the events that stand for a group.
pub fn heads_of(agent: &str, group: &str) -> String {
    format!("group/{agent}/{group}/")
}

/// Counts the commits to an inbox that must not cross.
pub fn inbox_turns(agent: &str) -> String {
    format!("turns/{agent}")
}

pub fn source(agent: &str, name: &str) -> String {
    format!("{agent}/{name}")
}

pub fn seen_by(source: &str) -> String {
    format!("{source}/")
}

pub fn blob_uses(blob: &str) -> String {
    format!("blob/{blob}")
}

pub fn event_key(agent: &str, key: &str) -> String {
    format!("{agent}/{}", key.escape_debug())
}

pub fn incident(agent: &str, key: impl std::fmt::Display) -> String {
    format!("{agent}/{key}")
}

pub fn deliveries_in(lane: &str) -> String {
    format!("{PENDING_DELIVERIES}{lane}/")
}

pub fn deliveries_about(id: Uuid) -> String {
    format!("about/{id}/")
}

pub fn inbox_load(agent: &str) -> String {
    format!("{INBOX_LOADS}{agent}")
}

pub fn note_count(scope: &str) -> String {
    format!("notes/{scope}")
}

pub fn on_day(prefix: &str, day: Date) -> String {
    format!("{prefix}{day}/")
}

pub fn mails_sent(day: Date, agent: &str, address: &str) -> String {
    on_day(MAILS_SENT, day) + &owned_by(agent) + &address.to_lowercase()
}

pub fn posts_of(approval: Uuid) -> String {
    format!("approval/{approval}/")
}

pub fn conversations_waiting_for(agent: &str) -> String {
    format!("waiting/{agent}/")
}
