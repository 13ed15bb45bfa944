//! The decisions, as pure functions. The actors read, call these, and commit.

pub mod backoff;
pub mod budget;
pub mod checks;
pub mod conflict;
pub mod context;
pub mod events;
pub mod gather;
pub mod journal;
mod markup;
pub mod next;
pub mod prompt;
pub mod resume;
pub mod slots;
