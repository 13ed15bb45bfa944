//! The time that a tick and its delegates have used. It stands still while a person decides, and in the queue.

use std::time::Duration;

use tokio::time::Instant;

use crate::util::watched::Watched;

#[derive(Clone, Copy, Default)]
struct Reading {
    banked: Duration,
    running_since: Option<Instant>,
}

impl Reading {
    fn elapsed(self) -> Duration {
        self.banked + self.running_since.map(|since| since.elapsed()).unwrap_or_default()
    }
}

#[derive(Default)]
pub(super) struct Stopwatch(Watched<Reading>);

impl Stopwatch {
    pub fn elapsed(&self) -> Duration {
        self.0.get().elapsed()
    }

    /// Runs on from `reading`, or from where it is if that is further.
    pub fn run_from(&self, reading: Duration) {
        self.0.update(|now| *now = Reading { banked: now.elapsed().max(reading), running_since: Some(Instant::now()) });
    }

    pub fn pause(&self) {
        self.0.update(|now| *now = Reading { banked: now.elapsed(), running_since: None });
    }

    pub async fn reaches(&self, limit: Duration) {
        loop {
            let changed = self.0.changed();
            let reading = self.0.get();
            if reading.running_since.is_none() {
                changed.await;
            } else if tokio::time::timeout(limit.saturating_sub(reading.elapsed()), changed).await.is_err() {
                return;
            }
        }
    }
}
