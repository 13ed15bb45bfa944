//! When a daemon runs.

mod advice;
pub mod cron;
mod days;
pub mod hours;
pub mod moment;
pub mod policy;
pub mod timing;
