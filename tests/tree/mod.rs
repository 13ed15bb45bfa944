//! The tree on a simulated clock.

mod heard;
mod limits;
mod policies;
mod queue;
mod resume;
mod simulation;
mod slots;
mod storms;
mod supervision;
