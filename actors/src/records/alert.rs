//! Incidents, the alerts that tell of them, and the outbox.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{time_key, words};
use crate::store::{Hint, Kind, Record};

/// Something that is wrong now. It is removed on recovery.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Incident {
    pub agent: String,
    pub key: String,
    /// The alert that opened it.
    pub alert: Uuid,
    /// The latest.
    pub message: String,
    pub to: Vec<String>,
    pub hops: u32,
    pub opened_at: Timestamp,
    pub count: u64,
    pub reminders: u32,
    pub remind_at: Timestamp,
    pub revision: u64,
    /// The provider or model at fault, if other agents use it too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_cause: Option<String>,
}

impl Incident {
    pub fn id_of(agent: &str, key: &str) -> String {
        format!("{agent}/{key}")
    }
}

impl Record for Incident {
    const KIND: Kind = Kind::Incident;

    fn id(&self) -> String {
        Self::id_of(&self.agent, &self.key)
    }

    fn listings(&self) -> Vec<String> {
        vec![format!("{}/{}", time_key(self.remind_at), self.id())]
    }

    fn token(&self) -> u64 {
        self.revision
    }
}

words!(AlertKind { Opened "opened", Reminder "reminder", Recovered "recovered" });

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Alert {
    pub id: Uuid,
    pub agent: String,
    pub key: String,
    pub kind: AlertKind,
    pub message: String,
    pub session: Option<Uuid>,
    pub at: Timestamp,
}

impl Record for Alert {
    const KIND: Kind = Kind::Alert;

    fn id(&self) -> String {
        self.id.to_string()
    }

    fn listings(&self) -> Vec<String> {
        vec![format!("{}/{}", self.agent, self.id)]
    }

    fn hint(&self) -> Option<Hint> {
        Some(Hint::Alert { id: self.id })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Sink(String),
    Agent(String),
    /// The cloud inbox, where the event with this id is to be archived.
    Cloud(String),
}

impl Target {
    pub fn name(&self) -> &str {
        match self {
            Self::Sink(name) | Self::Agent(name) => name,
            Self::Cloud(_) => super::WORKSPACE,
        }
    }
}

/// What a delivery says.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Letter {
    pub agent: String,
    /// `alert`, `reminder`, `recovery`, `result` or `test`.
    pub kind: String,
    pub key: Option<String>,
    pub session: Option<Uuid>,
    pub text: String,
    pub hops: u32,
    /// Letters to a sink that share a cause are sent as one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_cause: Option<String>,
}

words!(DeliveryStatus { Pending "pending", Delivered "delivered", Failed "failed" });

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    /// The same on every attempt, so that a receiver can drop repeats.
    pub id: Uuid,
    /// The alert, the session or the event that it is about.
    pub about: Uuid,
    pub to: Target,
    pub letter: Letter,
    /// Its number, and how many parts the text was split into.
    pub part: (usize, usize),
    pub created_at: Timestamp,
    pub status: DeliveryStatus,
    pub attempts: u32,
    pub error: Option<String>,
}

impl Delivery {
    pub const PENDING: &str = "pending/";

    pub fn new(about: Uuid, to: Target, letter: Letter, created_at: Timestamp) -> Self {
        let status = DeliveryStatus::Pending;
        Self { id: Uuid::now_v7(), about, to, letter, part: (1, 1), created_at, status, attempts: 0, error: None }
    }

    /// The queue that it waits in. Letters that are being gathered have their own, and so hold up no others.
    pub fn lane_name(&self) -> String {
        match (&self.to, &self.letter.shared_cause) {
            (Target::Sink(sink), Some(cause)) => format!("{sink} ({})", cause.replace('/', " ").escape_debug()),
            (to, _) => to.name().into(),
        }
    }

    /// The listing of what waits for one target, in order.
    pub fn lane(target: &str) -> String {
        format!("{}{target}/", Self::PENDING)
    }

    pub fn about(id: Uuid) -> String {
        format!("about/{id}/")
    }
}

impl Record for Delivery {
    const KIND: Kind = Kind::Delivery;

    fn id(&self) -> String {
        self.id.to_string()
    }

    fn listings(&self) -> Vec<String> {
        let lane = (self.status == DeliveryStatus::Pending).then(|| Self::lane(&self.lane_name()));
        [Self::about(self.about)].into_iter().chain(lane).map(|prefix| format!("{prefix}{}", self.id)).collect()
    }

    fn token(&self) -> u64 {
        self.attempts.into()
    }

    fn hint(&self) -> Option<Hint> {
        (self.attempts == 0).then(|| Hint::Outbox { lane: self.lane_name() })
    }
}
