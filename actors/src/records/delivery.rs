//! The outbox.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tickd_config::StableHash;
use uuid::Uuid;

use super::{Envelope, Hint, Kind, Origin, Record, Thread, WORKSPACE, keys, words};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Sink(String),
    Agent(String),
    /// The source that an event came from, which knows it by this id and is told that it has been handled.
    #[serde(rename = "cloud")]
    Source(String),
}

impl Target {
    pub fn name(&self) -> &str {
        match self {
            Self::Sink(name) | Self::Agent(name) => name,
            Self::Source(_) => WORKSPACE,
        }
    }
}

words!(NotificationKind {
    Alert "alert",
    Reminder "reminder",
    Recovery "recovery",
    Result "result",
    Test "test",
    /// What became of an approval that was sent before.
    Settled "settled",
    /// An agent's, in a thread.
    Answer "answer",
    /// tickd's own, in a thread.
    Notice "notice",
    Mail "mail",
    /// For a source, and with no text.
    Receipt "",
});

impl NotificationKind {
    pub const OF_INCIDENTS: [Self; 3] = [Self::Alert, Self::Reminder, Self::Recovery];

    /// An agent has made it, so somebody must hear if it does not arrive.
    pub fn is_work(self) -> bool {
        matches!(self, Self::Result | Self::Mail)
    }
}

/// What a delivery says.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notification {
    pub agent: String,
    pub kind: NotificationKind,
    /// The incident's; of a receipt, the source's name.
    pub key: Option<String>,
    pub session: Option<Uuid>,
    pub text: String,
    /// The text is JSON that fits the agent's schema.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_json: bool,
    pub hops: u32,
    #[serde(default, skip_serializing_if = "Origin::is_outside")]
    pub origin: Origin,

    /// Notifications to a sink that share a cause are sent as one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_cause: Option<String>,
    /// The one that it asks for, or settles.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<Uuid>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<Box<Thread>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub envelope: Option<Box<Envelope>>,
}

impl Notification {
    pub fn new(agent: &str, kind: NotificationKind, text: impl Into<String>) -> Self {
        Self {
            agent: agent.into(),
            kind,
            key: None,
            session: None,
            text: text.into(),
            is_json: false,
            hops: 0,
            origin: Origin::Outside,
            shared_cause: None,
            approval: None,
            thread: None,
            envelope: None,
        }
    }

    /// Anything else is shown exactly as it is, since it may quote a command or an error.
    pub fn is_markdown(&self) -> bool {
        matches!(self.kind, NotificationKind::Result | NotificationKind::Answer) && !self.is_json
    }
}

words!(DeliveryStatus { Pending "pending", Delivered "delivered", Failed "failed" });

/// Which of how many messages a long text was split into, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(usize, usize)", into = "(usize, usize)")]
pub struct Part {
    pub number: usize,
    pub of: usize,
}

impl From<(usize, usize)> for Part {
    fn from((number, of): (usize, usize)) -> Self {
        Self { number, of }
    }
}

impl From<Part> for (usize, usize) {
    fn from(part: Part) -> Self {
        (part.number, part.of)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    /// The same on every attempt, so that a receiver can drop repeats.
    pub id: Uuid,
    /// The alert, the session or the event that it is about.
    pub about: Uuid,
    pub to: Target,
    #[serde(rename = "letter")]
    pub notification: Notification,
    pub part: Part,
    pub created_at: Timestamp,
    pub status: DeliveryStatus,
    pub attempts: u32,
    pub error: Option<String>,
    /// It waits only behind others of the same matter. In format 1, a sink had one lane for all.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_matter: bool,
}

impl Delivery {
    pub fn new(id: Uuid, about: Uuid, to: Target, notification: Notification, created_at: Timestamp) -> Self {
        let part = Part { number: 1, of: 1 };
        Self {
            id,
            about,
            to,
            notification,
            part,
            created_at,
            status: DeliveryStatus::Pending,
            attempts: 0,
            error: None,
            by_matter: true,
        }
    }

    /// The queue that it waits in. At a sink there is one for each agent's results, for each incident, and for each
    /// cause that is being gathered, so a message that does not get through holds up only what must follow it.
    pub fn lane(&self) -> String {
        match (&self.to, &self.notification.shared_cause) {
            (Target::Sink(sink), Some(cause)) => format!("{sink} ({})", cause.replace('/', " ").escape_debug()),
            (Target::Sink(sink), None) if self.by_matter => {
                let Notification { agent, key, .. } = &self.notification;
                let matter = StableHash::default().text(agent).text(key.as_deref().unwrap_or_default());
                format!("{sink} #{:x}", matter.finish())
            }
            (to, _) => to.name().into(),
        }
    }
}

impl Record for Delivery {
    const KIND: Kind = Kind::Delivery;

    fn id(&self) -> String {
        self.id.to_string()
    }

    fn indexes(&self) -> Vec<String> {
        let mut indexes = vec![keys::deliveries_about(self.about) + &self.id()];
        if self.status == DeliveryStatus::Pending {
            indexes.push(keys::deliveries_in(&self.lane()) + &self.id());
        }
        indexes
    }

    fn version(&self) -> u64 {
        self.attempts.into()
    }

    fn hint(&self) -> Option<Hint> {
        (self.attempts == 0).then(|| Hint::Outbox { lane: self.lane() })
    }
}
