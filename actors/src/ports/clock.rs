//! Time and chance, which a simulation has to control.

use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

/// Waiting goes by tokio's clock, which tests pause.
pub trait Clock: Send + Sync {
    /// Wall time.
    fn now(&self) -> Timestamp;

    /// Ids sort by when they were made.
    fn new_id(&self) -> Uuid {
        Uuid::now_v7()
    }

    /// One that nobody can guess.
    fn new_secret(&self) -> Uuid {
        Uuid::new_v4()
    }

    /// From 0 up to 1.
    fn random(&self) -> f64 {
        fastrand::f64()
    }

    /// How often to look for a step of the wall clock.
    fn watch_period(&self) -> Duration {
        Duration::from_secs(2)
    }
}
