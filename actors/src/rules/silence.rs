//! `expect_every`: when nothing has happened for too long.

use std::time::Duration;

use jiff::Timestamp;

/// With a little to spare, so that what comes exactly that often is never late.
pub fn deadline(last: Timestamp, expect_every: Duration) -> Timestamp {
    last + expect_every + (expect_every / 10).min(Duration::from_secs(60))
}
