//! Time beyond cron, and results that fit a schema.

mod backfill;
mod commands;
mod delays;
mod hours;
mod output;

use jiff::Timestamp;

/// In 2026, whose first day is a Thursday. The simulated clock starts a second into it.
fn at(time: &str) -> Timestamp {
    format!("2026-{time}:00Z").parse().unwrap()
}
