//! The supervision tree, the agent loop, and the records with their rules.
//!
//! The modules are layers, from the bottom up. Each imports only those before it, which `tests/layers.rs` enforces.
//! This crate is internal to tickd. Its Rust API may change in any release.

// Helpers that know nothing of tickd.
pub mod util;

// What is stored.
pub mod records;

// Traits for all that is outside.
pub mod ports;

// The decisions, as pure functions.
pub mod rules;

// Typed reads and commits.
pub mod ledger;

// What actors say to each other, and how they are found.
mod messages;

// The agent loop and its tools.
mod agent;

// The actors.
mod tree;

// All that the executable may call.
mod handle;

pub use agent::{
    TextInFlight, call_model,
    replay::{AtAGap, Replayed},
    tools::built_in_tools,
};
pub use handle::Handle;
pub use messages::{
    addresses::ActorStatus,
    ownership::{Ownership, Role},
    requests::{Opened, Requests},
};
pub use tree::{Ports, Tree};
