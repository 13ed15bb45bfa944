//! The record of a tick, task, chat or delegation.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tickd_config::Slots;
use uuid::Uuid;

use super::{Exposure, Failure, Hint, Kind, MakesUp, Reason, Record, Thread, Topic, Usage, keys, words};

words!(Mode { Daemon "daemon", Task "task", Chat "chat", Subagent "subagent" });
words!(Trigger { Schedule "schedule", Manual "manual", Event "event", Alert "alert", Delegation "delegation", Backfill "backfill" });
words!(Status {
    Queued "queued",
    Running "running",
    Waiting "waiting",
    Succeeded "succeeded",
    Failed "failed",
    TimedOut "timed_out",
    Cancelled "cancelled",
    Interrupted "interrupted",
    Idle "idle",
    Skipped "skipped",
    Missed "missed",
});

impl Status {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Queued | Self::Running | Self::Waiting)
    }

    /// It accounts for a slot or a trigger that did no work.
    pub fn is_quiet(self) -> bool {
        matches!(self, Self::Idle | Self::Skipped | Self::Missed)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Succeeded(String),
    #[serde(rename = "otherwise")]
    NotSucceeded(Failure),
}

impl Outcome {
    pub fn ended(reason: Reason, error: impl Into<String>) -> Self {
        Self::NotSucceeded(Failure::new(reason, error))
    }

    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Succeeded(_) => None,
            Self::NotSucceeded(failure) => Some(failure),
        }
    }

    pub fn status(&self) -> Status {
        self.failure().map_or(Status::Succeeded, |failure| failure.reason.status())
    }
}

/// `rules::phase` has the moves between these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Behind another tick, or launched and waiting for a permit.
    Queued,
    Running,
    AwaitingApproval,
    AwaitingRetry {
        at: Timestamp,
        failure: Failure,
    },
    Ended {
        at: Timestamp,
        outcome: Outcome,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    pub id: Uuid,
    pub agent: String,
    pub mode: Mode,
    pub trigger: Trigger,
    pub phase: Phase,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    /// The first and the last of the slots that it accounts for.
    pub slots: Option<(Timestamp, Timestamp)>,
    pub count: u64,
    /// Where the cursor stood before its first slot. It tells whether two records are consecutive.
    pub after_slot: Option<Timestamp>,
    /// Of a backfill's tick, which has no `slots`: the slot keeps its own record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub makes_up: Option<Box<MakesUp>>,
    /// Under `inbox.parallel`: the one event that it was opened for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub for_event: Option<Uuid>,
    /// What came with its trigger.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// Of a chat.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<Box<Topic>>,
    /// Of a chat whose latest message came from a sink.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<Box<Thread>>,
    pub parent: Option<Uuid>,
    pub model: Option<String>,
    /// Of the agent's definition that it last ran with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definition: Option<u32>,
    /// Set when it ends. Until then the journal has it.
    pub usage: Usage,
    /// Likewise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exposure: Option<Exposure>,
    /// The fence of its journal. It grows whenever the session gets a new writer, and when it ends.
    pub attempt: u64,
    pub crashes: u32,
    pub retries: u32,
}

impl Session {
    pub fn new(id: Uuid, agent: &str, mode: Mode, trigger: Trigger, now: Timestamp) -> Self {
        Self {
            id,
            agent: agent.into(),
            mode,
            trigger,
            phase: Phase::Queued,
            created_at: now,
            started_at: None,
            slots: None,
            count: 1,
            after_slot: None,
            makes_up: None,
            for_event: None,
            input: None,
            topic: None,
            thread: None,
            parent: None,
            model: None,
            definition: None,
            usage: Usage::default(),
            exposure: None,
            attempt: 0,
            crashes: 0,
            retries: 0,
        }
    }

    pub fn for_slots(self, slots: Slots, after_slot: Option<Timestamp>) -> Self {
        Self { slots: Some((slots.first, slots.last)), count: slots.count, after_slot, ..self }
    }

    pub fn status(&self) -> Status {
        match &self.phase {
            Phase::Queued => Status::Queued,
            Phase::Running => Status::Running,
            Phase::AwaitingApproval | Phase::AwaitingRetry { .. } => Status::Waiting,
            Phase::Ended { outcome, .. } => outcome.status(),
        }
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        match &self.phase {
            Phase::Ended { outcome, .. } => Some(outcome),
            _ => None,
        }
    }

    pub fn finished_at(&self) -> Option<Timestamp> {
        match &self.phase {
            Phase::Ended { at, .. } => Some(*at),
            _ => None,
        }
    }

    pub fn scheduled_for(&self) -> Option<Timestamp> {
        self.slots.map(|(first, _)| first)
    }

    /// The slot whose work it does, in its time or afterwards.
    pub fn slot(&self) -> Option<Timestamp> {
        self.scheduled_for().or(self.makes_up.as_ref().map(|makes_up| makes_up.slot.at))
    }
}

impl Record for Session {
    const KIND: Kind = Kind::Session;

    fn id(&self) -> String {
        self.id.to_string()
    }

    fn indexes(&self) -> Vec<String> {
        let mut prefixes =
            vec![keys::sessions_with(self.status(), None), keys::sessions_with(self.status(), Some(&self.agent))];
        if let Some(first) = self.scheduled_for() {
            prefixes.push(keys::slots_of(&self.agent) + &keys::time(first));
        }
        if let Some(makes_up) = &self.makes_up {
            prefixes.push(keys::backfills_of(&self.agent) + &keys::time(makes_up.slot.at));
        }
        prefixes.into_iter().map(|prefix| prefix + &self.id()).collect()
    }

    fn version(&self) -> u64 {
        self.attempt
    }

    fn hint(&self) -> Option<Hint> {
        Some(Hint::Session { id: self.id, agent: self.agent.clone(), status: self.status() })
    }
}
