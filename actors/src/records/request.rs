//! What people and other agents ask of a daemon. It is stored when it has to cross to another server.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Backfill, Hint, Kind, Record};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DaemonRequest {
    Trigger,
    TriggerWith {
        input: String,
    },
    /// A trigger whose session gets this id, so that it can be repeated.
    TriggerAs(Uuid),
    /// A trigger, unless a tick has started since the daemon did.
    FirstCycle,
    Start {
        reset_cursor: bool,
    },
    Stop,
    Cancel(Uuid),
    Backfill(Backfill),
    CancelBackfill,
    Task(String),
    Chat {
        message: String,
        session: Option<Uuid>,
    },
    /// A new chat that knows another session.
    ChatFrom {
        message: String,
        from: Uuid,
    },
}

impl DaemonRequest {
    pub fn starts_work(&self) -> bool {
        !matches!(self, Self::Start { .. } | Self::Stop | Self::Cancel(_) | Self::CancelBackfill)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Triggered {
    Started,
    Queued,
    Restarted,
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Done,
    Opened(Triggered, Uuid),
    /// Another server owns the daemon, so the request has to be forwarded.
    Elsewhere,
}

/// Why a request, of any kind, was not carried out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum RequestError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    Full(String),
    #[error("{0}")]
    Unavailable(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Forwarding {
    Waiting(DaemonRequest),
    Taken,
    Done(Result<Answer, RequestError>),
}

/// A request for a daemon that another server owns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ForwardedRequest {
    pub id: Uuid,
    pub agent: String,
    /// By the store's clock. Nobody waits for it after this, so it is not carried out.
    pub expires: Timestamp,
    pub state: Forwarding,
}

impl Record for ForwardedRequest {
    const KIND: Kind = Kind::ForwardedRequest;

    fn id(&self) -> String {
        self.id.to_string()
    }

    fn version(&self) -> u64 {
        (!matches!(self.state, Forwarding::Waiting(_))).into()
    }

    fn hint(&self) -> Option<Hint> {
        Some(Hint::ForwardedRequest { id: self.id })
    }
}
