//! The senders of webhooks: how each signs a request, and what its fields mean.

pub mod bearer;
pub mod github;
mod hook;
pub mod schemes;
pub mod slack;
pub mod standard;
pub mod vendors;

pub use hook::{Hook, Incoming, Rejection};
