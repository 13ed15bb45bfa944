//! The supervision tree: a file or a folder for each actor. A parent imports its children, and siblings know each
//! other only through `messages`.
//!
//! ```text
//! root ─┬─ cluster      the lease, on PostgreSQL only
//!       ├─ admission    permits to run, and pauses for providers
//!       ├─ memory       the search index, and extraction
//!       ├─ inbox        intake of events
//!       │    ├─ source  one for each that this server watches
//!       │    └─ channel one for each bot that this server listens for
//!       ├─ alerts       reminders, and the outbox
//!       ├─ retention    removes old records
//!       ├─ daemon × N   one for each agent: its timer, its conflict policy, its sessions
//!       │    └─ tick    runs the agent loop; a delegate is its child
//!       ├─ tools        keeps MCP servers up
//!       ├─ reload       follows the workspace's files
//!       └─ gateway      the HTTP listener
//! ```
//!
//! The last three are each a `ServiceActor`.

mod admission;
mod alerts;
mod cluster;
mod daemon;
mod inbox;
mod memory;
mod retention;
mod root;
mod service;

pub use root::{Ports, Tree, Wiring};
