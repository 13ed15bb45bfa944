//! The decisions, as pure functions. The actors read, call these, and commit.

pub mod attachments;
pub mod backfill;
pub mod breaker;
pub mod budget;
pub mod checks;
pub mod conflict;
pub mod context;
pub mod delay;
pub mod events;
pub mod exposure;
pub mod fairness;
pub mod gather;
pub mod grammar;
pub mod incidents;
pub mod journal;
pub mod lifecycle;
mod markup;
pub mod next;
pub mod output;
pub mod phase;
pub mod placement;
pub mod prompt;
pub mod resume;
pub mod retries;
pub mod shaping;
pub mod silence;
pub mod slots;
