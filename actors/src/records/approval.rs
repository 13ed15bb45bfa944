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
    /// What its session was started by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// What the call would do, where its arguments do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// If it is a call of `ask_person`, which takes an answer and not an approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<Question>,
    /// The JSON Schema that edited arguments must fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parameters: Option<Value>,
    /// With the decision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ruling: Option<Ruling>,
    /// Signs its links. It is never shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    pub link_key: Option<Uuid>,
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Question {
    pub text: String,
    pub choices: Vec<String>,
}

/// Who decided and where, and what they added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Ruling {
    pub by: String,
    /// The name of a sink, or `the API`.
    pub via: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// In place of the model's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
}

impl Ruling {
    /// The reason and the answer are stored masked. The arguments are work, and so are stored as they run.
    pub fn mask(&mut self, mask: &Mask) {
        if let Some(arguments) = &mut self.arguments {
            mask.json(arguments);
        }
    }
}

impl Approval {
    /// For showing.
    pub fn masked(mut self, mask: &Mask) -> Self {
        mask.json(&mut self.arguments);
        if let Some(ruling) = &mut self.ruling {
            ruling.mask(mask);
        }
        Self { link_key: None, ..self }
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
