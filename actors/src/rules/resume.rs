//! Whether a session that was cut off, or lost its provider, goes on.

use std::time::Duration;

use jiff::Timestamp;
use tickd_config::{OnCrash, Retry};

use crate::{
    records::{Failure, Reason, Session, Trigger},
    util::time::{elapsed, in_whole_seconds},
};

const MAX_CRASHES: u32 = 3;
const MAX_DOWNTIME: Duration = Duration::from_secs(3600);

/// Why it must end, if it must. `crashes` includes this one.
pub fn after_crash(crashes: u32, down: Duration, on_crash: OnCrash) -> Option<Failure> {
    if on_crash == OnCrash::Fail {
        Some(Failure::new(Reason::Crash, "it was cut off by a crash, and `on_crash` is fail"))
    } else if crashes >= MAX_CRASHES {
        Some(Failure::new(Reason::Crash, format!("it was cut off {crashes} times, so it is not resumed again")))
    } else if down > MAX_DOWNTIME {
        let down = in_whole_seconds(down);
        Some(Failure::new(
            Reason::Downtime,
            format!("the server was down for {down}, too long to go on where it stopped"),
        ))
    } else {
        None
    }
}

/// When a scheduled tick tries its provider again. A provider that asked for a longer wait is left alone.
pub fn retry_at(
    session: &Session,
    retry: Retry,
    asked: Option<Duration>,
    next_slot: Option<Timestamp>,
    now: Timestamp,
) -> Option<Timestamp> {
    let at = now + retry.delay;
    let allowed = session.trigger == Trigger::Schedule && session.retries < retry.attempts;
    (allowed && asked.is_none_or(|asked| asked <= retry.delay) && next_slot.is_some_and(|next| at < next)).then_some(at)
}

/// Whether a retry that was planned for `at` has lost its chance.
pub fn is_too_late(at: Timestamp, next_slot: Option<Timestamp>, now: Timestamp) -> bool {
    next_slot.is_some_and(|next| next <= now) || elapsed(at, now) > MAX_DOWNTIME
}
