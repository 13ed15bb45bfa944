//! The supervision tree, the agent loop, and the records with their rules.
//!
//! Everything that touches the world is behind the traits in [`ports`] and [`store`].
//! This crate is internal to tickd. Its Rust API may change in any release.

mod admission;
mod alerts;
pub mod cluster;
pub mod daemon;
mod gateway;
pub mod inbox;
mod incidents;
pub mod memory;
pub mod metrics;
mod outbox;
pub mod ports;
pub mod queries;
pub mod records;
mod recovery;
pub mod registry;
pub mod replay;
mod retention;
mod root;
pub mod rules;
pub mod store;
mod task;
pub mod text;
mod tick;
mod tools;
mod vitals;
mod world;

pub use root::Tree;
pub use tick::{approval::decide, model_call::call_model};
pub use world::{Ports, Refusal, Role, TextInFlight, World};
