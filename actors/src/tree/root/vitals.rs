//! The root's watch on the clock and on the store.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{ledger::Ledger, messages::addresses::Addresses};

const ALIVE_EVERY: Duration = Duration::from_secs(60);

/// Timers follow the monotonic clock, which a suspend or a step of the wall clock leaves behind.
pub async fn watch_clock(ledger: Ledger, addresses: Arc<Addresses>) {
    loop {
        let began = Instant::now();
        let wall_time = ledger.now();
        let mut step = jiff::SignedDuration::ZERO;
        while step.unsigned_abs() <= Duration::from_secs(1) {
            tokio::time::sleep(ledger.clock().watch_period()).await;
            step = ledger.now().duration_since(wall_time + began.elapsed());
        }
        tracing::info!("the wall clock moved by {:+}s; checking every schedule", step.as_secs());
        addresses.daemons.review_all();
    }
}

/// Tells the next start how long the server was down, and finds out when a failing store works again.
pub async fn keep_alive(ledger: Ledger) {
    loop {
        let _ = tokio::time::timeout(ALIVE_EVERY, ledger.until_failing()).await;
        if ledger.mark_alive().await.is_err() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
