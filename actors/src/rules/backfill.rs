//! Which past slots a backfill runs, and when it gives up.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use tickd_config::{Hours, Schedule, Timing, moment};

use crate::records::{Backfill, BackfillProgress, Backfilled, Daemon, Outcome, PastSlot, Reason, Status};

const MAX_SLOTS: usize = 10_000;
/// By then the cause is hardly the slots' own, and the rest would fail as well.
pub const MAX_FAILURES_IN_A_ROW: u32 = 3;
const INSTANT: Duration = Duration::from_millis(1);

/// Both ends count.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    pub from: Timestamp,
    pub to: Timestamp,
}

/// The slots of a range that have fallen due.
pub struct Candidates {
    pub slots: Vec<PastSlot>,
    pub outside_hours: usize,
}

/// Those outside the hours are left out, unless the range has no others: then they are plainly what is meant.
pub fn candidates(schedule: &Schedule, daemon: &Daemon, range: Range, now: Timestamp) -> Result<Candidates, String> {
    let timing = schedule.timing.as_ref().ok_or("it has no schedule, and so no slots; use `tickd trigger`")?;
    let shown = |at| moment::show(at, &schedule.zone);
    let example = "as in --from 2026-01-05 --to 2026-01-09";
    if range.from > range.to {
        return Err(format!(
            "{} is after {}; give the earlier time first, {example}",
            shown(range.from),
            shown(range.to)
        ));
    }
    if range.from > now {
        return Err(format!("{} is still to come; give a range in the past, {example}", shown(range.from)));
    }
    let anchor = daemon.anchor;
    let last = range.to.min(now).min(daemon.cursor.unwrap_or(now));
    let all =
        std::iter::successors(timing.next_after(range.from - INSTANT, anchor), |at| timing.next_after(*at, anchor));
    let all: Vec<_> = all.take_while(|at| *at <= last).take(MAX_SLOTS + 1).collect();
    if let Some(beyond) = all.get(MAX_SLOTS) {
        return Err(format!("a range holds at most {MAX_SLOTS} slots; end this one before {}", shown(*beyond)));
    }
    let hours = schedule.hours.as_deref().filter(|hours| all.iter().any(|at| hours.is_open(*at)));
    let mut previous = all.first().and_then(|first| slot_before(timing, hours, *first, anchor));
    let mut slots = Vec::new();
    for &at in all.iter().filter(|at| hours.is_none_or(|hours| hours.is_open(**at))) {
        slots.push(PastSlot { at, previous: previous.replace(at) });
    }
    Ok(Candidates { outside_hours: all.len() - slots.len(), slots })
}

/// A schedule can be searched only forwards, so this looks from ever further back, up to about a decade.
fn slot_before(timing: &Timing, hours: Option<&Hours>, slot: Timestamp, anchor: Timestamp) -> Option<Timestamp> {
    (0..12).find_map(|step| {
        let from = slot - Duration::from_secs(80 * 4u64.pow(step));
        let portions = timing.portions(from, slot - INSTANT, anchor, hours);
        portions.iter().rfind(|portion| portion.is_open).map(|portion| portion.slots.last)
    })
}

/// What the store still says of a range.
#[derive(Default)]
pub struct History {
    /// By their first slots.
    pub accounts: BTreeMap<Timestamp, Account>,
    /// Of each slot's latest backfill.
    pub backfills: BTreeMap<Timestamp, Status>,
}

#[derive(Clone, Copy)]
pub struct Account {
    pub last: Timestamp,
    pub status: Status,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// It succeeded, had nothing to do, or is under way.
    Settled,
    Wanted,
    /// It may have done its work: it was cut off or cancelled, or its record is gone.
    Doubtful,
}

impl Standing {
    pub fn of(status: Status) -> Self {
        match status {
            Status::Missed | Status::Skipped | Status::Failed | Status::TimedOut => Self::Wanted,
            Status::Interrupted | Status::Cancelled => Self::Doubtful,
            Status::Succeeded | Status::Idle | Status::Queued | Status::Running | Status::Waiting => Self::Settled,
        }
    }
}

impl History {
    /// Retention may have removed any session that ended before `kept_since`.
    pub fn standing(&self, slot: Timestamp, daemon: &Daemon, kept_since: Timestamp) -> Standing {
        if let Some(status) = self.backfills.get(&slot) {
            return Standing::of(*status);
        }
        let is_forgotten = |earlier: &Backfilled| {
            earlier.first_asked_at < kept_since && (earlier.first..=earlier.last).contains(&slot)
        };
        match self.accounts.range(..=slot).next_back().filter(|(_, account)| slot <= account.last) {
            Some((_, account)) => Standing::of(account.status),
            None if daemon.backfilled.as_deref().is_some_and(is_forgotten) => Standing::Doubtful,
            None if daemon.first_cursor.is_some_and(|first| slot <= first) => Standing::Wanted,
            None => Standing::Doubtful,
        }
    }
}

/// A backfill's slots, and the counts of those that it leaves.
#[derive(Debug, Default)]
pub struct Plan {
    pub slots: Vec<PastSlot>,
    pub settled: usize,
    pub need_force: usize,
    pub outside_hours: usize,
}

pub fn plan(candidates: Candidates, force: bool, standing: impl Fn(Timestamp) -> Standing) -> Plan {
    let mut plan = Plan { outside_hours: candidates.outside_hours, ..Plan::default() };
    for slot in candidates.slots {
        match standing(slot.at) {
            Standing::Settled => plan.settled += 1,
            Standing::Doubtful if !force => plan.need_force += 1,
            Standing::Doubtful | Standing::Wanted => plan.slots.push(slot),
        }
    }
    plan
}

/// Notes in a daemon's record that this backfill has begun.
pub fn begin(daemon: &mut Daemon, backfill: &Backfill, now: Timestamp) {
    let Some((first, last)) = backfill.slots.first().zip(backfill.slots.last()) else { return };
    let ever =
        daemon.backfilled.get_or_insert(Box::new(Backfilled { first: first.at, last: last.at, first_asked_at: now }));
    ever.first = ever.first.min(first.at);
    ever.last = ever.last.max(last.at);
    daemon.backfill = Some(BackfillProgress { slots: backfill.slots.len(), begun: 0, failures_in_a_row: 0 });
}

/// What becomes of a backfill when one of its ticks has ended.
#[derive(Debug)]
pub enum Sequel {
    GoesOn(BackfillProgress),
    Ends,
    GivesUp,
}

pub fn after_tick(progress: BackfillProgress, outcome: &Outcome) -> Sequel {
    let has_failed = Standing::of(outcome.status()) != Standing::Settled;
    let failures_in_a_row = if has_failed { progress.failures_in_a_row + 1 } else { 0 };
    // Whoever cancels its tick does not want the next one to start at once.
    let is_cancelled = outcome.failure().is_some_and(|failure| failure.reason == Reason::Cancelled);
    if is_cancelled || progress.begun >= progress.slots {
        Sequel::Ends
    } else if failures_in_a_row >= MAX_FAILURES_IN_A_ROW {
        Sequel::GivesUp
    } else {
        Sequel::GoesOn(BackfillProgress { failures_in_a_row, ..progress })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(number: i64) -> Timestamp {
        Timestamp::from_second(number * 86_400).unwrap()
    }

    #[test]
    fn only_a_slot_that_cannot_have_succeeded_runs_without_force() {
        let backfilled = Backfilled { first: day(2), last: day(3), first_asked_at: day(20) };
        let daemon = Daemon { first_cursor: Some(day(5)), backfilled: Some(backfilled.into()), ..Daemon::default() };
        let accounts = [(10, 12, Status::Missed), (13, 13, Status::Succeeded), (14, 14, Status::Interrupted)];
        let history = History {
            accounts: accounts.map(|(first, last, status)| (day(first), Account { last: day(last), status })).into(),
            backfills: [(day(11), Status::Succeeded), (day(3), Status::Failed)].into(),
        };
        let standings =
            |kept_since| [1, 2, 3, 6, 10, 11, 12, 13, 14, 15].map(|n| history.standing(day(n), &daemon, kept_since));
        use Standing::*;
        assert_eq!(
            standings(day(0)),
            [Wanted, Wanted, Wanted, Doubtful, Wanted, Settled, Wanted, Settled, Doubtful, Doubtful]
        );
        assert_eq!(standings(day(21))[..3], [Wanted, Doubtful, Wanted]);
        assert_eq!(history.standing(day(1), &Daemon::default(), day(0)), Doubtful);
    }
}
