//! The senders of webhooks: how each signs a request, and what its fields mean.

pub mod bearer;
pub mod github;
mod hook;
pub mod slack;
pub mod standard;

pub use hook::{Hook, Incoming, Rejection};
