//! What becomes of the slots that have fallen due.

use std::time::Duration;

use jiff::Timestamp;
use tickd_config::{Portion, Schedule, Slots, StableHash, Timing};

use crate::{
    records::{Daemon, Phase, Session},
    util::time::elapsed,
};

/// A slot that a running server gets to within this time is on time, even with `catch_up: 0s`.
pub const GRACE: Duration = Duration::from_secs(30);

/// A cursor further ahead than this means that the clock was wrong.
pub const FAR_AHEAD: Duration = Duration::from_secs(3600);

/// When a slot fires. The jitter is the same after a restart, and never reaches the next slot.
pub fn fire_time(daemon: &Daemon, slot: Timestamp, jitter: Duration) -> Timestamp {
    if jitter.is_zero() {
        return slot;
    }
    let next = daemon.timing.as_ref().and_then(|timing| timing.next_after(slot, daemon.anchor));
    let room = next.map_or(jitter, |next| jitter.min(elapsed(slot, next).mul_f64(0.9)));
    let hash = StableHash::default().text(&daemon.agent).bytes(slot.as_millisecond().to_le_bytes()).finish();
    slot + Duration::from_millis(hash % (room.as_millis() as u64).max(1))
}

/// The slots past the cursor whose time to fire has come.
pub fn due(daemon: &Daemon, jitter: Duration, now: Timestamp) -> Option<Slots> {
    let slots = daemon.timing.as_ref()?.between(daemon.cursor?, now, daemon.anchor)?;
    if fire_time(daemon, slots.last, jitter) > now { all_but_last(daemon, slots) } else { Some(slots) }
}

pub fn all_but_last(daemon: &Daemon, slots: Slots) -> Option<Slots> {
    let instant = Duration::from_millis(1);
    daemon.timing.as_ref()?.between(slots.first - instant, slots.last - instant, daemon.anchor)
}

/// Parted where the hours open and close.
pub fn by_hours(daemon: &Daemon, slots: Slots, schedule: &Schedule) -> Vec<Portion> {
    let (Some(timing), Some(hours)) = (&daemon.timing, &schedule.hours) else {
        return vec![Portion { slots, is_open: true }];
    };
    timing.portions(slots.first - Duration::from_millis(1), slots.last, daemon.anchor, Some(hours))
}

/// Whether the latest due slot, which was to fire at `fire`, still runs.
pub fn still_runs(
    slot: Timestamp,
    fire: Timestamp,
    awake_since: Timestamp,
    schedule: &Schedule,
    now: Timestamp,
) -> bool {
    let late = elapsed(fire, now);
    let is_on_time = fire >= awake_since && late <= GRACE;
    let catches_up = !schedule.catch_up.is_zero() && late <= schedule.catch_up && schedule.is_open(now);
    schedule.is_open(slot) && (is_on_time || catches_up)
}

/// Puts the cursor on another schedule. Only a daemon's very first interval slot is due at once, and a one-off
/// that is no older than `catch_up`.
pub fn retime(daemon: &mut Daemon, timing: Option<&Timing>, catch_up: Duration, now: Timestamp) {
    // The new grid goes through the last slot. A cursor that an earlier change has moved is none.
    let is_slot = |cursor| {
        daemon.timing.as_ref().and_then(|old| old.next_after(cursor - Duration::from_millis(1), daemon.anchor))
            == Some(cursor)
    };
    if daemon.cursor.is_none_or(is_slot) {
        daemon.anchor = daemon.cursor.unwrap_or(now);
    }
    let is_first = daemon.cursor.is_none();
    daemon.cursor = match (daemon.cursor, timing) {
        (cursor, Some(Timing::At(..))) => cursor.max(Some(now - catch_up - Duration::from_millis(1))),
        (None, None) => None,
        (None, Some(_)) => Some(now - Duration::from_millis(1)),
        (Some(cursor), _) => Some(cursor.max(now)),
    };
    if is_first {
        daemon.first_cursor = daemon.cursor;
    }
    daemon.timing = timing.cloned().map(Into::into);
}

/// `earlier` grown by `later`, if they are consecutive slots that did not run for one reason.
pub fn join(earlier: &Session, later: &Session) -> Option<Session> {
    let reason = |session: &Session| Some(session.outcome()?.failure()?.reason);
    let (first, end) = earlier.slots?;
    let (_, last) = later.slots?;
    let Phase::Ended { .. } = later.phase else { return None };
    (later.after_slot == Some(end) && reason(earlier) == reason(later)).then(|| Session {
        slots: Some((first, last)),
        count: earlier.count + later.count,
        phase: later.phase.clone(),
        ..earlier.clone()
    })
}
