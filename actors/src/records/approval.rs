//! A call that waits for a person.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tickd_config::Mask;
use uuid::Uuid;

use super::{Exposure, Hint, Kind, Record, words};

words!(Verdict { Approve "approve", Deny "deny" });

/// A call that waits for a person. It is removed when the call has its result.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    pub id: Uuid,
    pub agent: String,
    pub session_id: Uuid,
    pub tool: String,
    pub arguments: Value,
    #[schema(value_type = String, format = DateTime)]
    pub asked_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
    pub decision: Option<Verdict>,
    /// How its session had come to read outside text, if it had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exposure: Option<Exposure>,
}

impl Approval {
    /// For showing.
    pub fn masked(mut self, mask: &Mask) -> Self {
        mask.json(&mut self.arguments);
        self
    }
}

impl Record for Approval {
    const KIND: Kind = Kind::Approval;

    fn id(&self) -> String {
        self.id.to_string()
    }

    fn version(&self) -> u64 {
        self.decision.is_some().into()
    }

    fn hint(&self) -> Option<Hint> {
        Some(Hint::Approval { id: self.id })
    }
}
