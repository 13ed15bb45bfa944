//! What becomes of the slots that have fallen due.

use std::time::Duration;

use jiff::Timestamp;
use tickd_config::{Slots, StableHash, Timing};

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

/// Whether the latest due slot, which was to fire at `fire`, still runs.
pub fn still_runs(fire: Timestamp, awake_since: Timestamp, catch_up: Duration, now: Timestamp) -> bool {
    let late = elapsed(fire, now);
    fire >= awake_since && late <= GRACE || !catch_up.is_zero() && late <= catch_up
}

/// Puts the cursor on another schedule. Only a daemon's very first interval slot is due at once.
pub fn retime(daemon: &mut Daemon, timing: Option<&Timing>, now: Timestamp) {
    // The new grid goes through the last slot. A cursor that an earlier change has moved is none.
    let is_slot = |cursor| {
        daemon.timing.as_ref().and_then(|old| old.next_after(cursor - Duration::from_millis(1), daemon.anchor))
            == Some(cursor)
    };
    if daemon.cursor.is_none_or(is_slot) {
        daemon.anchor = daemon.cursor.unwrap_or(now);
    }
    daemon.cursor = match (daemon.cursor, timing) {
        (None, None) => None,
        (None, Some(_)) => Some(now - Duration::from_millis(1)),
        (Some(cursor), _) => Some(cursor.max(now)),
    };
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
