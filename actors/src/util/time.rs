//! Lengths of time.

use std::time::Duration;

use jiff::Timestamp;

/// How long after `earlier` it is; zero if it is not.
pub fn elapsed(earlier: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(earlier).try_into().unwrap_or_default()
}

/// `first`, doubled `times` times, up to `most`.
pub fn doubled(first: Duration, times: u32, most: Duration) -> Duration {
    first.saturating_mul(1 << times.min(20)).min(most.max(first))
}

/// For people, who need no fractions of a second.
pub fn in_whole_seconds(length: Duration) -> String {
    tickd_config::duration::show(Duration::from_secs(length.as_secs()))
}
