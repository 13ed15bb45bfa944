//! An item in an agent's inbox.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::{Attachment, Hint, InboxLoad, Kind, NewAttachment, Origin, Record, ReplyPath, keys, words};

words!(EventStatus { Pending "pending", Leased "leased", Archived "archived", Dead "dead" });

words!(
    /// Where an event is listed. Delayed ones are apart, so that a lease never has to step over them.
    EventShelf { Pending "pending", Delayed "returned", Leased "leased", Archived "archived", Dead "dead" }
);

impl EventShelf {
    pub fn status(self) -> EventStatus {
        match self {
            Self::Pending | Self::Delayed => EventStatus::Pending,
            Self::Leased => EventStatus::Leased,
            Self::Archived => EventStatus::Archived,
            Self::Dead => EventStatus::Dead,
        }
    }
}

/// An event as its sender gives it.
#[derive(Clone, Debug, Default)]
pub struct NewEvent {
    pub kind: String,
    pub source: String,
    pub summary: String,
    pub payload: Value,
    /// A second event with the same key is the same event.
    pub key: Option<String>,
    pub wakes: bool,
    pub hops: u32,
    pub origin: Origin,
    pub remote: Option<Remote>,
    pub not_before: Option<Timestamp>,
    pub follow_up: Option<FollowUp>,
    /// Where it waited before, if that counts. Otherwise now.
    pub received_at: Option<Timestamp>,
    pub attachments: Vec<NewAttachment>,
    pub reply_path: Option<Box<ReplyPath>>,
    pub group: Option<Group>,
    pub cause: Option<Cause>,
}

/// What an event's tick is linked to in traces.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The W3C header that came with it.
    Traceparent(String),
    Session(Uuid),
}

impl Cause {
    pub fn of_header(value: &[u8]) -> Option<Self> {
        str::from_utf8(value).ok().filter(|text| text.len() <= 200).map(|text| Self::Traceparent(text.into()))
    }
}

/// Events that are told as one.
#[derive(Clone, Debug)]
pub struct Group {
    /// A digest.
    pub key: String,
    pub wait: Duration,
    pub cooldown: Duration,
}

/// Marks the first event of a group, which stands for those that came after it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gathered {
    pub key: String,
    /// When it was first due. The cooldown runs from here.
    pub due_at: Timestamp,
    /// Itself included.
    pub count: u64,
    pub latest: Option<Latest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Latest {
    pub id: Uuid,
    pub received: Timestamp,
    pub summary: String,
    /// As text, cut, if it is large.
    pub payload: Value,
}

/// Marks an event that an agent has left for itself, with `wake_me`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FollowUp {
    /// A later one with the same key replaces it.
    pub key: Option<String>,
}

/// The source that wants to hear when an event has been handled, and what it calls the event.
#[derive(Clone, Debug)]
pub struct Remote {
    pub source: String,
    pub id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventState {
    Pending,
    /// Pending, but not to be leased before its time, at which it wakes its agent. Every delay is this.
    #[serde(rename = "returned")]
    Delayed {
        until: Timestamp,
    },
    Leased {
        session: Uuid,
    },
    Archived {
        at: Timestamp,
    },
    Dead,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub id: Uuid,
    pub agent: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub source: String,
    pub summary: String,
    pub payload: Value,
    pub received_at: Timestamp,
    /// The time that its sender or a model asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follow_up: Option<FollowUp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gathered: Option<Box<Gathered>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_path: Option<Box<ReplyPath>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    pub state: EventState,
    /// It starts a tick by itself, whatever `wake_on_event` says.
    pub wakes: bool,
    pub hops: u32,
    #[serde(default, skip_serializing_if = "Origin::is_outside")]
    pub origin: Origin,
    pub attempts: u32,
    /// How often it came back, at a cost or not. The delay grows with it.
    pub returns: u32,
    /// The latest that have leased it, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ticks: Vec<Uuid>,
    /// How many of its returns a model asked for.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub deferrals: u32,
    pub error: Option<String>,
    /// What earlier ticks did while they held it.
    pub earlier: Option<String>,
    /// Its id at its source.
    pub remote_id: Option<String>,
    /// Format 1 had one source, and did not name it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remote_source: Option<String>,
    pub bytes: u64,
    pub revision: u64,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Event {
    pub const MAX_BYTES: usize = 1 << 20;
    /// What `source` starts with when an agent sent the event.
    pub const FROM_AGENT: &str = "agent:";

    pub fn shelf(&self) -> EventShelf {
        match self.state {
            EventState::Pending => EventShelf::Pending,
            EventState::Delayed { .. } => EventShelf::Delayed,
            EventState::Leased { .. } => EventShelf::Leased,
            EventState::Archived { .. } => EventShelf::Archived,
            EventState::Dead => EventShelf::Dead,
        }
    }

    pub fn status(&self) -> EventStatus {
        self.shelf().status()
    }

    /// What it adds to its inbox.
    pub fn load(&self) -> InboxLoad {
        match self.state {
            EventState::Archived { .. } => InboxLoad::default(),
            _ => InboxLoad { events: 1, bytes: self.bytes as i64, dead: (self.state == EventState::Dead).into() },
        }
    }

    pub fn group(&self) -> Option<&str> {
        self.gathered.as_ref().map(|gathered| gathered.key.as_str())
    }

    /// A wait that somebody asked for does not count.
    pub fn waits_since(&self) -> Timestamp {
        self.received_at.max(self.not_before.unwrap_or(self.received_at))
    }

    pub fn due_at(&self) -> Option<Timestamp> {
        match self.state {
            EventState::Pending if self.wakes => Some(self.received_at),
            EventState::Delayed { until } => Some(until),
            _ => None,
        }
    }
}

impl Record for Event {
    const KIND: Kind = Kind::Event;

    fn id(&self) -> String {
        self.id.to_string()
    }

    fn indexes(&self) -> Vec<String> {
        let mut prefixes = vec![keys::events_on(self.shelf(), &self.agent)];
        if let EventState::Archived { at } = self.state {
            prefixes.push(keys::ARCHIVED_EVENTS.to_owned() + &keys::time(at));
        }
        if let Some(at) = self.due_at() {
            prefixes.push(keys::events_due(&self.agent) + &keys::time(at));
        }
        if self.follow_up.is_some() && self.shelf() == EventShelf::Delayed {
            prefixes.push(keys::follow_ups_of(&self.agent));
        }
        prefixes.extend(self.group().map(|group| keys::heads_of(&self.agent, group)));
        prefixes.into_iter().map(|prefix| prefix + &self.id()).collect()
    }

    fn version(&self) -> u64 {
        self.revision
    }

    fn hint(&self) -> Option<Hint> {
        (self.status() == EventStatus::Pending).then(|| Hint::Event { agent: self.agent.clone() })
    }
}

/// An idempotency key that an agent's inbox has seen.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EventKey {
    pub agent: String,
    pub key: String,
    pub event: Uuid,
    pub at: Timestamp,
}

impl Record for EventKey {
    const KIND: Kind = Kind::EventKey;

    fn id(&self) -> String {
        keys::event_key(&self.agent, &self.key)
    }

    fn indexes(&self) -> Vec<String> {
        vec![keys::time(self.at) + &self.id()]
    }
}
