//! When a daemon runs.

pub mod cron;
pub mod policy;
pub mod timing;
