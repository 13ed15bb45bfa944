//! The kinds of record, and the row that a store keeps for one.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Counters, Hint};

/// Of the records, their ids and their indexes. A store with a higher one is refused.
pub const FORMAT: u64 = 2;

macro_rules! kinds {
    ($($kind:ident $table:literal),+ $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Kind { $(#[serde(rename = $table)] $kind),+, #[serde(rename = "tallies")] Counters }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind),+, Self::Counters];

            pub fn table(self) -> &'static str {
                match self { $(Self::$kind => $table),+, Self::Counters => "tallies" }
            }

            /// The row, in today's format, of a record that was stored in this or any earlier one.
            pub fn row(self, id: &str, value: &str) -> serde_json::Result<Row> {
                match self {
                    $(Self::$kind => serde_json::from_str::<super::$kind>(value).map(|record| Row::of(&record))),+,
                    Self::Counters => serde_json::from_str::<Counters>(value).map(|counters| counters.row(id)),
                }
            }
        }
    };
}

kinds!(
    Checkpoint "markers",
    Daemon "daemons",
    Session "sessions",
    Step "steps",
    Event "events",
    EventKey "event_keys",
    Incident "incidents",
    Alert "alerts",
    Delivery "deliveries",
    Note "notes",
    Extraction "extractions",
    Approval "approvals",
    Lease "servers",
    Definitions "definitions",
    ForwardedRequest "errands",
    Printout "printouts",
    Damaged "damaged",
    Backfill "backfills",
    SourceState "sources",
    Seen "seen",
    Blob "blobs",
    BlobUse "blob_uses",
    Post "posts",
    Conversation "conversations",
);

impl Kind {
    /// The first format that has it.
    pub fn since(self) -> u64 {
        match self {
            Self::Printout
            | Self::Damaged
            | Self::Backfill
            | Self::SourceState
            | Self::Seen
            | Self::Blob
            | Self::BlobUse
            | Self::Post
            | Self::Conversation => 2,
            _ => 1,
        }
    }
}

pub trait Record: Serialize + DeserializeOwned + Send + Sync {
    const KIND: Kind;

    fn id(&self) -> String;

    /// Further keys that it can be scanned by. Each must be unique, so each ends with the id.
    fn indexes(&self) -> Vec<String> {
        Vec::new()
    }

    /// What a fence compares.
    fn version(&self) -> u64 {
        0
    }

    fn hint(&self) -> Option<Hint> {
        None
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub id: String,
    pub version: u64,
    pub indexes: Vec<String>,
    /// JSON.
    pub value: String,
}

impl Row {
    pub fn of(record: &impl Record) -> Self {
        let value = serde_json::to_string(record).expect("records have string keys, so they always serialise");
        Self { id: record.id(), version: record.version(), indexes: record.indexes(), value }
    }
}
