//! Typed reads and commits, a file for each feature. No other layer builds a key or a scan.
//!
//! A method that takes a [`Tx`] adds to a commit that its caller makes. The others commit by themselves.

mod approvals;
mod attachments;
mod backfills;
mod bill;
mod conversations;
mod damage;
mod db;
mod deliveries;
mod digest;
mod events;
mod follow_ups;
mod groups;
mod hints;
mod incidents;
mod mail;
mod metrics;
mod notes;
mod paging;
mod printouts;
mod retention;
mod servers;
mod sessions;
mod sources;
mod spend;
mod tx;

pub use bill::{BillQuery, Total};
pub use db::{Ledger, Written};
pub use digest::{Digest, Trouble, TroubleKind};
pub use events::{EventAction, EventFilter, InboxGauge};
pub(crate) use follow_ups::NewFollowUp;
pub use incidents::{AlertFilter, ListedAlert};
pub use metrics::Metrics;
pub use notes::{MAX_NOTE_BYTES, NewNote};
pub use paging::{Page, Paging};
pub use sessions::{Fence, Remains, SessionFilter};
pub use spend::{Accounts, DailyBudgets};
pub use tx::Tx;
