//! What several routes show. These shapes are public; the stored ones are not.

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tickd_actors::ledger::Page;
use tickd_actors::records::{self, Mode, Outcome, Phase, Reason, Session, Status, Trigger, Usage};
use tickd_actors::util::text;
use utoipa::ToSchema;
use uuid::Uuid;

/// A reply that is one page of a list.
pub trait Paged: DeserializeOwned {
    type Item;

    fn into_page(self) -> Page<Self::Item>;
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Time(pub Timestamp);

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Session)]
pub struct SessionView {
    pub id: Uuid,
    pub agent: String,
    pub mode: Mode,
    pub trigger: Trigger,
    pub status: Status,
    pub reason: Option<Reason>,
    pub error: Option<String>,
    pub result: Option<String>,
    /// The first slot that it accounts for, or the one that it makes up for.
    pub scheduled_for: Option<Time>,
    /// The last one, when `count` is more than 1.
    pub scheduled_until: Option<Time>,
    pub created_at: Time,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
    /// When a tick that lost its provider goes on.
    pub retry_at: Option<Time>,
    pub count: u64,
    pub usage: Usage,
    pub model: Option<String>,
    /// Of the agent's definition that it ran with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Its replies came from a file, not from a model.
    pub scripted: bool,
    pub parent_id: Option<Uuid>,
    /// How often it was cut off.
    pub crashes: u32,
    /// What came with its trigger. Lists leave it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// In the account of a slot: its latest backfill.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(no_recursion)]
    pub backfill: Option<Box<SessionView>>,
}

/// Of a result in a list. The session's own route has it whole.
const LISTED_BYTES: usize = 20_000;

impl SessionView {
    pub fn listed(session: &Session) -> Self {
        let view = Self::from(session);
        Self { result: view.result.map(|result| text::cut(&result, LISTED_BYTES)), input: None, ..view }
    }
}

impl From<&Session> for SessionView {
    fn from(session: &Session) -> Self {
        let (failure, result, retry_at) = match &session.phase {
            Phase::Ended { outcome: Outcome::Succeeded(result), .. } => (None, Some(result.clone()), None),
            Phase::Ended { outcome: Outcome::NotSucceeded(failure), .. } => (Some(failure), None, None),
            Phase::AwaitingRetry { at, failure } => (Some(failure), None, Some(Time(*at))),
            _ => (None, None, None),
        };
        Self {
            id: session.id,
            agent: session.agent.clone(),
            mode: session.mode,
            trigger: session.trigger,
            status: session.status(),
            reason: failure.map(|failure| failure.reason),
            error: failure.map(|failure| failure.error.clone()),
            result,
            scheduled_for: session.slot().map(Time),
            scheduled_until: session.slots.filter(|(first, last)| first != last).map(|(_, last)| Time(last)),
            created_at: Time(session.created_at),
            started_at: session.started_at.map(Time),
            finished_at: session.finished_at().map(Time),
            retry_at,
            count: session.count,
            usage: session.usage,
            model: session.model.clone(),
            version: session.definition.map(version),
            scripted: session.model.as_ref().is_some_and(|model| model.starts_with("script/")),
            parent_id: session.parent,
            crashes: session.crashes,
            input: session.input.clone(),
            backfill: None,
        }
    }
}

/// What was spent on one day.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spend {
    pub tokens: i64,
    /// Of the calls whose cost is known.
    pub known_cost_usd: f64,
    /// Null if any call's cost is unknown.
    pub cost_usd: Option<f64>,
}

impl From<records::Spend> for Spend {
    fn from(spend: records::Spend) -> Self {
        let known_cost_usd = spend.known_dollars();
        Self {
            tokens: spend.tokens,
            known_cost_usd,
            cost_usd: (spend.calls_of_unknown_cost == 0).then_some(known_cost_usd),
        }
    }
}

pub fn version(number: u32) -> String {
    format!("{number:08x}")
}
