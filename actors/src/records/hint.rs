//! Word of a commit, for whoever may care. The store is the truth, and a hint may be lost.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Status;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Hint {
    Session {
        id: Uuid,
        agent: String,
        status: Status,
    },
    Step {
        session: Uuid,
        index: usize,
    },
    Event {
        agent: String,
    },
    Alert {
        id: Uuid,
    },
    Approval {
        id: Uuid,
    },
    Outbox {
        lane: String,
    },
    Conversation {
        agent: String,
    },
    Note {
        id: Uuid,
    },
    Extraction {
        agent: String,
    },
    #[serde(rename = "errand")]
    ForwardedRequest {
        id: Uuid,
    },
    /// Hints have been lost, so look at everything again.
    Resync,
}

impl Hint {
    /// Whether clients of the API hear of it.
    pub fn is_public(&self) -> bool {
        !matches!(
            self,
            Self::Outbox { .. } | Self::Conversation { .. } | Self::Extraction { .. } | Self::ForwardedRequest { .. }
        )
    }
}
