//! How far a source has been read.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Kind, Record, keys};

/// It is written with the events that it accounts for, and fences that commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceState {
    pub agent: String,
    pub name: String,
    /// The kind that wrote the cursor, and alone can read it.
    pub kind: String,
    /// Null before the first look.
    pub cursor: Value,
    pub began_at: Timestamp,
    /// When the latest look that went well began.
    pub looked_at: Option<Timestamp>,
    pub event_at: Option<Timestamp>,
    /// Of the latest look.
    pub error: Option<String>,
    /// The highest number of a [`Seen`].
    pub sightings: u64,
    pub revision: u64,
    pub written_at: Timestamp,
}

impl Record for SourceState {
    const KIND: Kind = Kind::SourceState;

    fn id(&self) -> String {
        keys::source(&self.agent, &self.name)
    }

    fn version(&self) -> u64 {
        self.revision
    }
}

/// An item that a source has dealt with. It may be listed there for years, so this does not go with its event.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seen {
    /// The id of its [`SourceState`].
    pub source: String,
    pub item: String,
    /// It grows when the item is seen again, so the lowest are those that are long gone.
    pub number: u64,
    /// For an item's own id, where it was known by a `key`: that key's paths.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keyed_by: Vec<String>,
}

impl Record for Seen {
    const KIND: Kind = Kind::Seen;

    fn id(&self) -> String {
        keys::seen_by(&self.source) + &self.item
    }

    fn indexes(&self) -> Vec<String> {
        vec![format!("{}{:012}/{}", keys::seen_by(&self.source), self.number, self.item)]
    }
}
