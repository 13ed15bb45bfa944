//! The tree on a simulated clock.

mod heard;
mod limits;
mod policies;
mod resume;
mod simulation;
mod slots;
mod supervision;
