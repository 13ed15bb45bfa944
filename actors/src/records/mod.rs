//! What is stored. These shapes, their ids and their indexes are the store's format.
//!
//! A new field needs `#[serde(default)]`. Any other change needs a migration; see docs/architecture.md.

mod approval;
mod attachment;
mod backfill;
mod conversation;
mod counters;
mod daemon;
mod damaged;
mod delivery;
mod event;
mod exposure;
mod hint;
mod incident;
pub mod keys;
mod kind;
mod mail;
mod note;
mod printout;
mod reason;
mod request;
mod server;
mod session;
mod source;
mod step;
mod usage;

pub use approval::{Approval, Question, Ruling, Verdict};
pub use attachment::{Attachment, Blob, BlobUse, Holder, MediaType, NewAttachment};
pub use backfill::{Backfill, BackfillProgress, Backfilled, MakesUp, PastSlot};
pub use conversation::{Conversation, Post, Said, Thread, Topic};
pub use counters::{Counters, InboxLoad, NoteCount, Spend};
pub use daemon::{Daemon, EventTick};
pub use damaged::Damaged;
pub use delivery::{Delivery, DeliveryStatus, Notification, NotificationKind, Part, Target};
pub use event::{
    Cause, Event, EventKey, EventShelf, EventState, EventStatus, FollowUp, Gathered, Group, Latest, NewEvent, Remote,
};
pub use exposure::{Exposure, ExposureLink, Origin};
pub use hint::Hint;
pub use incident::{Alert, AlertKind, Incident, IncidentKey};
pub use kind::{FORMAT, Kind, Record, Row};
pub use mail::{Envelope, ReplyPath};
pub use note::{Extraction, Note};
pub use printout::Printout;
pub use reason::{Failure, Reason};
pub use request::{Answer, DaemonRequest, ForwardedRequest, Forwarding, RequestError, Triggered};
use serde_json::Value;
pub use server::{Checkpoint, Definitions, Lease};
pub use session::{Mode, Outcome, Phase, Session, Status, Trigger};
pub use source::{Seen, SourceState};
pub use step::{Call, CallEffect, Check, Entry, GuestStep, Reply, Stage, Step, Stop, ToolResult};
pub use usage::Usage;
use uuid::Uuid;

/// Stands where an agent's name would, for what belongs to the whole workspace. No agent can have this name.
pub const WORKSPACE: &str = "*";

/// The first eight and the last four digits of an id: its minute, and enough to tell that minute's records apart.
pub fn short_id(id: Uuid) -> String {
    let digits = id.simple().to_string();
    format!("{}{}", &digits[..8], &digits[28..])
}

/// JSON is read to a depth of 128, and a value is nested further in its record and in the API's replies.
pub fn is_too_deep(value: &Value) -> bool {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    depth(value) > 100
}

/// An enum of words, spelt the same in the store, the API and the logs.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$each:meta])* $variant:ident $word:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$each])* #[serde(rename = $word)] $variant),+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }

            pub fn from_word(word: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|each| each.word() == word)
            }
        }

        // The derive does not see a name that a macro gives to serde.
        impl utoipa::ToSchema for $name {}

        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                let text = utoipa::openapi::ObjectBuilder::new().schema_type(utoipa::openapi::Type::String);
                text.enum_values(Some([$($word),+])).into()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.word())
            }
        }
    };
}
pub(crate) use words;
