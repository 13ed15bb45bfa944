//! Incidents, and the alerts that tell of them.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Hint, Kind, Reason, Record, keys, words};

/// What an incident is about. An agent has at most one open under each key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum IncidentKey {
    Failure(Reason),
    Parked,
    NotLoaded,
    Clock,
    DeadEvent,
    HopLimit,
    /// Nobody answered a call that waited for a person.
    Unanswered,
    BudgetWarning,
    /// An agent's file went, and took waiting work with it.
    Removed,
    Damaged,
    /// A key that is not known has left a daemon on the default interval.
    DefaultSchedule,
    BackfillStopped,
    /// With the name of a source that cannot be read; for the workspace, of a sink that cannot be listened to.
    Source(String),
    /// With the name of a source that had an item which could not be taken whole.
    BadItem(String),
    /// `expect_every` has passed with no success; or with a source's name, with no event.
    Silent(Option<String>),
    /// With the sink or agent that results do not reach.
    Undelivered(String),
    Approval(Uuid),
    /// A model chose it, so it is about what the agent watches and not about the agent.
    Watched(String),
}

impl IncidentKey {
    const PLAIN: [Self; 12] = [
        Self::Parked,
        Self::NotLoaded,
        Self::Clock,
        Self::DeadEvent,
        Self::HopLimit,
        Self::Unanswered,
        Self::BudgetWarning,
        Self::Removed,
        Self::Damaged,
        Self::DefaultSchedule,
        Self::BackfillStopped,
        Self::Silent(None),
    ];

    /// It tells of something that has happened, so it gets no reminder and no recovery. It lapses when a reminder
    /// would be due, and until then gathers more of the same.
    pub fn is_news(&self) -> bool {
        matches!(self, Self::Removed | Self::Damaged | Self::DefaultSchedule | Self::BackfillStopped | Self::BadItem(_))
    }

    /// Each occasion is another loss, so those after the first are told of together when it lapses.
    pub fn tells_of_each(&self) -> bool {
        matches!(self, Self::BadItem(_))
    }

    /// The source that must work again for it to end.
    pub fn source(&self) -> Option<&str> {
        match self {
            Self::Source(name) | Self::Silent(Some(name)) => Some(name),
            _ => None,
        }
    }

    /// Never one of tickd's own, whose alert it would otherwise swallow.
    pub fn chosen_by_a_model(text: String) -> Self {
        match Self::from(text) {
            watched @ Self::Watched(_) => watched,
            own => Self::Watched(format!("watched:{own}")),
        }
    }
}

impl fmt::Display for IncidentKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failure(reason) => reason.fmt(f),
            Self::Parked => f.write_str("parked"),
            Self::NotLoaded => f.write_str("not_loaded"),
            Self::Clock => f.write_str("clock"),
            Self::DeadEvent => f.write_str("dead_event"),
            Self::HopLimit => f.write_str("hop_limit"),
            Self::Unanswered => f.write_str("approval_expired"),
            Self::BudgetWarning => f.write_str("budget_warning"),
            Self::Removed => f.write_str("agent_removed"),
            Self::Damaged => f.write_str("damaged_record"),
            Self::DefaultSchedule => f.write_str("default_schedule"),
            Self::BackfillStopped => f.write_str("backfill_stopped"),
            Self::Source(name) => write!(f, "source_down:{name}"),
            Self::BadItem(name) => write!(f, "bad_item:{name}"),
            Self::Silent(None) => f.write_str("gone_silent"),
            Self::Silent(Some(name)) => write!(f, "gone_silent:{name}"),
            Self::Undelivered(target) => write!(f, "undelivered:{target}"),
            Self::Approval(id) => write!(f, "approval:{id}"),
            Self::Watched(key) => f.write_str(key),
        }
    }
}

impl From<String> for IncidentKey {
    fn from(text: String) -> Self {
        let detail = text.split_once(':').map_or("", |(_, detail)| detail);
        let mut candidates = Vec::from(Self::PLAIN);
        candidates.extend([Self::Undelivered, Self::Source, Self::BadItem].map(|with| with(detail.into())));
        candidates.push(Self::Silent(Some(detail.into())));
        candidates.extend(detail.parse().ok().map(Self::Approval));
        candidates.extend(Reason::from_word(&text).map(Self::Failure));
        candidates.into_iter().find(|key| key.to_string() == text).unwrap_or(Self::Watched(text))
    }
}

impl From<IncidentKey> for String {
    fn from(key: IncidentKey) -> Self {
        key.to_string()
    }
}

/// Something that is wrong now. It is removed on recovery.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Incident {
    pub agent: String,
    pub key: IncidentKey,
    /// The alert that opened it.
    pub alert: Uuid,
    /// The latest.
    pub message: String,
    /// That of `message`. Format 1 did not keep it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latest_session: Option<Uuid>,
    pub to: Vec<String>,
    pub hops: u32,
    pub opened_at: Timestamp,
    pub count: u64,
    pub reminders: u32,
    pub remind_at: Timestamp,
    pub revision: u64,
    /// The provider or model at fault, if other agents use it too, or else its family and its key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_cause: Option<String>,
}

impl Record for Incident {
    const KIND: Kind = Kind::Incident;

    fn id(&self) -> String {
        keys::incident(&self.agent, &self.key)
    }

    fn indexes(&self) -> Vec<String> {
        vec![keys::time(self.remind_at) + &self.id()]
    }

    fn version(&self) -> u64 {
        self.revision
    }
}

words!(AlertKind { Opened "opened", Reminder "reminder", Recovered "recovered" });

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Alert {
    pub id: Uuid,
    pub agent: String,
    pub key: IncidentKey,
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

    fn indexes(&self) -> Vec<String> {
        vec![keys::owned_by(&self.agent) + &self.id()]
    }

    fn hint(&self) -> Option<Hint> {
        Some(Hint::Alert { id: self.id })
    }
}
