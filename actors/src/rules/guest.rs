//! Reading the journal of a tick that another program's agent works on.

use crate::records::{Call, Entry, Failure, GuestStep, Outcome, Reason, Step, Usage};

/// How a guest, which has none of our tools, fails its tick.
pub const GIVING_UP: &str = "FAILED:";

pub fn steps(steps: &[Step]) -> impl DoubleEndedIterator<Item = &GuestStep> {
    steps.iter().filter_map(|step| match &step.entry {
        Entry::Guest(step) => Some(step),
        _ => None,
    })
}

/// Its own session, if it has been prompted. An error if that cannot go on.
pub fn earlier_session(journal: &[Step]) -> Result<Option<&str>, Failure> {
    match steps(journal).rfind(|step| matches!(step, GuestStep::Prompted { .. })) {
        Some(GuestStep::Prompted { session, can_resume: true }) => Ok(Some(session)),
        Some(_) => Err(Failure::new(Reason::Crash, "its worker was cut off, cannot resume, and is not started again")),
        None => Ok(None),
    }
}

/// Each with its output, if it has returned. Those that were refused are left out.
pub fn calls(journal: &[Step]) -> impl Iterator<Item = (&Call, Option<&str>)> {
    steps(journal).filter_map(|step| {
        let GuestStep::Called(call) = step else { return None };
        let result = steps(journal).find_map(|step| match step {
            GuestStep::Returned { id, result } if *id == call.id => Some(result),
            _ => None,
        });
        let has_run = result.is_none_or(|result| result.denial.is_none());
        has_run.then(|| (call, result.map(|result| result.output.as_str())))
    })
}

/// A person's word on a call, which the guest has not heard because it was cut off while it waited.
pub struct Unheard<'a> {
    pub call: &'a Call,
    pub refusal: Option<&'a str>,
}

pub fn unheard(journal: &[Step]) -> Option<Unheard<'_>> {
    let mut unheard = None;
    let mut requested = None;
    for step in journal {
        match &step.entry {
            Entry::Guest(GuestStep::Requested(call)) => requested = Some(call),
            Entry::Answered { refusal, .. } => {
                unheard = requested.map(|call| Unheard { call, refusal: refusal.as_deref() })
            }
            Entry::Guest(GuestStep::Granted) => unheard = None,
            Entry::Guest(GuestStep::Returned { id, .. }) if requested.is_some_and(|call| call.id == *id) => {
                unheard = None
            }
            _ => {}
        }
    }
    unheard
}

/// What it is told in a session that goes on. The task is not given again, so it cannot begin anew.
pub fn resuming(journal: &[Step]) -> String {
    let decided = unheard(journal).map(|Unheard { call, refusal }| match refusal {
        None => {
            format!(" A person has approved your call {}, which has not run: make it again, exactly.", call.arguments)
        }
        Some(why) => format!(" Your call {} was refused: {why}", call.arguments),
    });
    format!(
        "You were cut off. A call that was under way may have had its effect, so check before you repeat it.{} Go on \
         with the task, and then give your reply.",
        decided.unwrap_or_default()
    )
}

/// Whether it has been prompted, and has named no cost since.
pub fn is_unpriced(journal: &[Step]) -> bool {
    let last = steps(journal).rfind(|step| matches!(step, GuestStep::Prompted { .. } | GuestStep::Cost { .. }));
    matches!(last, Some(GuestStep::Prompted { .. }))
}

/// What is new in a running total. One that has fallen is of a program that counts from its own start.
pub fn added_cost(journal: &[Step], total: f64) -> f64 {
    match steps(journal).rfind(|step| matches!(step, GuestStep::Cost { .. })) {
        Some(GuestStep::Cost { total: before, .. }) if *before <= total => total - before,
        _ => total,
    }
}

pub fn usage(journal: &[Step]) -> Usage {
    let parts = steps(journal).map(|step| match step {
        GuestStep::Cost { usd, .. } => Usage { cost_usd: Some(*usd), ..Usage::default() },
        GuestStep::Ended { tokens, .. } => *tokens,
        _ => Usage::default(),
    });
    let known: Usage = parts.sum();
    Usage { cost_usd: known.cost_usd.filter(|_| !is_unpriced(journal)), ..known }
}

/// `None` until it has ended. Its result is its last message.
pub fn outcome(journal: &[Step]) -> Option<Outcome> {
    if let GuestStep::Ended { failure: Some(failure), .. } =
        steps(journal).find(|step| matches!(step, GuestStep::Ended { .. }))?
    {
        return Some(Outcome::NotSucceeded(failure.clone()));
    }
    let Some(GuestStep::Said(text)) = steps(journal).rfind(|step| matches!(step, GuestStep::Said(_))) else {
        return Some(Outcome::ended(Reason::EmptyReply, "its worker ended without a word"));
    };
    Some(match text.strip_prefix(GIVING_UP) {
        Some(why) => Outcome::ended(Reason::GaveUp, why.trim()),
        None => Outcome::Succeeded(text.clone()),
    })
}
