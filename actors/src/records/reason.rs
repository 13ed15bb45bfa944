//! Why a session did not succeed.

use serde::{Deserialize, Serialize};

use super::{Status, words};

words!(Reason {
    NothingToDo "nothing_to_do",
    PrecheckQuiet "precheck_quiet",
    Busy "busy",
    QueueFull "queue_full",
    Stopped "stopped",
    OutsideHours "outside_hours",
    Missed "missed",
    Cancelled "cancelled",
    Restarted "restarted",
    Removed "removed",
    Crash "crash",
    Downtime "downtime",
    MaxDuration "max_duration",
    MaxIterations "max_iterations",
    Loop "loop",
    Budget "budget",
    GaveUp "gave_up",
    EmptyReply "empty_reply",
    Truncated "truncated",
    Refused "refused",
    MalformedCall "malformed_call",
    ContextOverflow "context_overflow",
    ProviderAuth "provider_auth",
    ProviderCredit "provider_credit",
    ProviderNotFound "provider_not_found",
    ProviderRejected "provider_rejected",
    ProviderError "provider_error",
    ProviderUnavailable "provider_unavailable",
    RateLimited "rate_limited",
    BadReply "bad_reply",
    Command "command",
    Worker "worker",
    Precheck "precheck",
    Postcheck "postcheck",
    BadOutput "bad_output",
    HeartbeatFile "heartbeat_file",
    Source "source",
    ToolsUnavailable "tools_unavailable",
    Workdir "workdir",
    Unpublished "unpublished",
});

impl Reason {
    pub fn status(self) -> Status {
        match self {
            Self::NothingToDo | Self::PrecheckQuiet => Status::Idle,
            Self::Busy | Self::QueueFull | Self::Stopped | Self::OutsideHours => Status::Skipped,
            Self::Missed => Status::Missed,
            Self::Cancelled | Self::Restarted | Self::Removed => Status::Cancelled,
            Self::Crash | Self::Downtime => Status::Interrupted,
            Self::MaxDuration => Status::TimedOut,
            _ => Status::Failed,
        }
    }

    /// The same request may well work a little later.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::ProviderUnavailable | Self::RateLimited)
    }

    /// No request to this model will work until somebody acts, but one to another model may.
    pub fn rules_out_the_model(self) -> bool {
        matches!(self, Self::ProviderAuth | Self::ProviderCredit | Self::ProviderNotFound)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub reason: Reason,
    /// The sentence for a person.
    pub error: String,
    /// For `budget`: whose daily ceiling it was. `None` if it was the tick's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub daily_budget_of: Option<String>,
    /// The provider or the model at fault, if other agents that use it will fail alike.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_cause: Option<String>,
}

impl Failure {
    pub fn new(reason: Reason, error: impl Into<String>) -> Self {
        Self { reason, error: error.into(), daily_budget_of: None, shared_cause: None }
    }
}
