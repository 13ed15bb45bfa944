//! What servers record about themselves.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Kind, Record};

/// When something last happened.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    pub name: String,
    pub at: Timestamp,
}

impl Checkpoint {
    /// A server was up.
    pub const ALIVE: &str = "alive";
    /// What ended before this may have been removed, whatever the retention is now.
    pub const SWEPT: &str = "swept";
    /// What was spent before this has been taken into the bill.
    pub const BILLED: &str = "billed";
}

impl Record for Checkpoint {
    const KIND: Kind = Kind::Checkpoint;

    fn id(&self) -> String {
        self.name.clone()
    }
}

/// A server's lease on a shared store. Its daemons are its own for as long as this record exists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lease {
    pub id: Uuid,
    pub name: String,
    /// By the store's clock.
    pub renewed_at: Timestamp,
    pub leaving: bool,
    /// Changes whenever its [`Definitions`] do.
    #[serde(rename = "edition")]
    pub definitions_version: Uuid,
    pub revision: u64,
}

impl Lease {
    pub const LENGTH: Duration = Duration::from_secs(10);
}

impl Record for Lease {
    const KIND: Kind = Kind::Lease;

    fn id(&self) -> String {
        self.id.to_string()
    }

    fn version(&self) -> u64 {
        self.revision
    }
}

/// The agents that a server can run, each with the digest of its file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Definitions {
    pub server: Uuid,
    pub agents: BTreeMap<String, u64>,
}

impl Record for Definitions {
    const KIND: Kind = Kind::Definitions;

    fn id(&self) -> String {
        self.server.to_string()
    }
}
