//! Memory.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Exposure, Hint, Kind, Record, WORKSPACE, keys};

/// Never edited: a correction is a new note, and the old one is removed.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Note {
    pub id: Uuid,
    /// Whose it is; null for a global note.
    pub agent: Option<String>,
    pub author: String,
    pub subject: Option<String>,
    pub content: String,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// That of the session which wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exposure: Option<Exposure>,
}

impl Note {
    pub fn scope(&self) -> &str {
        self.agent.as_deref().unwrap_or(WORKSPACE)
    }
}

impl Record for Note {
    const KIND: Kind = Kind::Note;

    fn id(&self) -> String {
        self.id.to_string()
    }

    fn indexes(&self) -> Vec<String> {
        vec![keys::owned_by(self.scope()) + &self.id()]
    }

    fn hint(&self) -> Option<Hint> {
        Some(Hint::Note { id: self.id })
    }
}

/// A tick whose facts have not been drawn out yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Extraction {
    pub agent: String,
    pub session: Uuid,
    pub digest: String,
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exposure: Option<Exposure>,
}

impl Record for Extraction {
    const KIND: Kind = Kind::Extraction;

    fn id(&self) -> String {
        keys::owned_by(&self.agent) + &self.session.to_string()
    }

    fn indexes(&self) -> Vec<String> {
        vec![self.session.to_string()]
    }

    fn hint(&self) -> Option<Hint> {
        Some(Hint::Extraction { agent: self.agent.clone() })
    }
}
