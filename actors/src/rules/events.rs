//! Which events a tick gets, and what becomes of them when it ends.

use std::time::Duration;

use jiff::Timestamp;
use tickd_config::InboxRules;

use super::{guest, journal};
use crate::records::{
    CallEffect, Entry, Event, EventState, Failure, GuestStep, NotificationKind, Outcome, Reason, Step, Trigger,
};
use crate::util::text;
use crate::util::time::doubled;

/// An event or alert that has been passed on this often is not passed on again.
pub const MAX_HOPS: u32 = 5;
/// With the delay at its longest, this is about a week.
const MAX_DEFERRALS: u32 = 168;
const LONGEST_DELAY: Duration = Duration::from_secs(3600);

/// Oldest first. One that has cost an attempt goes alone, so that a poison event takes no others with it.
pub fn batch(mut ready: Vec<Event>, most: usize) -> Vec<Event> {
    ready.sort_by_key(|event| event.id);
    ready.dedup_by_key(|event| event.id);
    if ready.first().is_some_and(|event| event.attempts > 0) {
        ready.truncate(1);
        return ready;
    }
    ready.into_iter().filter(|event| event.attempts == 0).take(most).collect()
}

#[derive(Debug, PartialEq)]
enum Fate {
    Archive,
    Return { costs: bool, why: String },
    Defer(String),
    Bury(String),
}

struct Deferral<'a> {
    reason: &'a str,
    until: Option<Timestamp>,
}

/// The model's last word on this event, if it deferred it.
fn deferral<'a>(event: &Event, steps: &'a [Step]) -> Option<Deferral<'a>> {
    let all = journal::effects(steps).filter_map(|effect| match effect {
        CallEffect::Deferred { events, reason, until } if events.contains(&event.id) => {
            Some(Deferral { reason, until: *until })
        }
        _ => None,
    });
    all.last()
}

fn fate(event: &Event, outcome: &Outcome, steps: &[Step], rules: InboxRules) -> Fate {
    use Reason::*;
    if journal::has_expired_approval(steps) {
        return Fate::Bury("nobody answered an approval in time".into());
    }
    let Some(failure) = outcome.failure() else {
        let deferred = deferral(event, steps).map(|deferral| format!("deferred: {}", deferral.reason));
        return match deferred {
            None if rules.auto_archive && !journal::effects(steps).any(|mark| *mark == CallEffect::Archived) => {
                Fate::Archive
            }
            None => Fate::Return { costs: true, why: "the tick ended without archiving it".into() },
            Some(why) if event.deferrals >= MAX_DEFERRALS => {
                Fate::Bury(format!("{why}, and {MAX_DEFERRALS} times before"))
            }
            Some(why) => Fate::Defer(why),
        };
    };
    let why = format!("{}: {}", failure.reason, failure.error);
    match failure.reason {
        Crash | Downtime
            if steps.iter().any(|step| {
                matches!(
                    step.entry,
                    Entry::Began(_) | Entry::Delegated { .. } | Entry::Guest(GuestStep::Prompted { .. }) | Entry::Lost
                )
            }) =>
        {
            Fate::Bury(format!("{why}; a command had begun, so check what it did before you retry"))
        }
        Cancelled | Removed => Fate::Return { costs: false, why },
        _ if guest::calls(steps).next().is_some() => {
            Fate::Bury(format!("{why}; its worker had begun, so check what it did before you retry"))
        }
        _ => Fate::Return { costs: !is_no_events_doing(failure), why },
    }
}

/// A bad reply is not among these, because one event can trip a provider's filter every time.
fn is_no_events_doing(failure: &Failure) -> bool {
    use Reason::*;
    failure.daily_budget_of.is_some()
        || matches!(
            failure.reason,
            ProviderUnavailable
                | RateLimited
                | ProviderAuth
                | ProviderCredit
                | ProviderNotFound
                | HeartbeatFile
                | Precheck
                | ToolsUnavailable
                | Workdir
        )
}

/// What a tick counts as started by, when this event wakes its agent.
pub fn trigger_of(event: &Event) -> Trigger {
    let tells_of_incident = NotificationKind::OF_INCIDENTS.iter().any(|kind| kind.word() == event.kind);
    if event.source.starts_with(Event::FROM_AGENT) && tells_of_incident { Trigger::Alert } else { Trigger::Event }
}

/// Whether waiting events should not wake the agent again at once.
pub fn next_would_fail_too(outcome: &Outcome, steps: &[Step]) -> bool {
    let failure = outcome.failure().filter(|_| !outcome.status().is_quiet());
    // These may be the provider's doing as well, and must not run through a whole inbox's attempts.
    let doubtful = |reason| matches!(reason, Reason::BadReply | Reason::ProviderError | Reason::ProviderRejected);
    failure.is_some_and(|failure| {
        is_no_events_doing(failure) || doubtful(failure.reason) || journal::leased(steps).events.is_empty()
    })
}

/// A leased event as it is once its tick has ended.
pub fn after_tick(event: &Event, outcome: &Outcome, steps: &[Step], rules: InboxRules, now: Timestamp) -> Event {
    let mut settled = event.clone();
    // The time that the model chose holds even if the tick went on to fail.
    let asked = deferral(event, steps).and_then(|deferral| deferral.until);
    let until = asked.unwrap_or(now + doubled(rules.retry_delay, event.returns, LONGEST_DELAY));
    settled.not_before = asked.or(event.not_before);
    let why = match fate(event, outcome, steps, rules) {
        Fate::Archive => return Event { state: EventState::Archived { at: now }, ..event.clone() },
        Fate::Return { costs, why } => {
            settled.attempts += u32::from(costs);
            let is_spent = costs && settled.attempts >= rules.max_attempts;
            settled.state = if is_spent { EventState::Dead } else { EventState::Delayed { until } };
            why
        }
        Fate::Defer(why) => {
            settled.deferrals += 1;
            settled.state = EventState::Delayed { until };
            why
        }
        Fate::Bury(why) => {
            settled.attempts += 1;
            settled.state = EventState::Dead;
            why
        }
    };
    settled.returns += 1;
    settled.origin = event.origin.joined_by(journal::exposure(steps));
    settled.error = Some(text::line(&why, 500));
    let done: Vec<_> = event.earlier.iter().cloned().chain(journal::calls_summary(steps, 200)).collect();
    settled.earlier = (!done.is_empty()).then(|| text::cut(&done.join("\n"), 3000));
    settled
}
