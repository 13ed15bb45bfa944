//! Reading a journal.

use tickd_config::Mask;
use uuid::Uuid;

use super::grammar::{CallState, Position};
use super::guest;
use crate::records::{
    Call, CallEffect, Check, Entry, Exposure, IncidentKey, Reason, Reply, Ruling, Stage, Step, ToolResult, Usage,
};
use crate::util::text;

/// The steps since the last input, over which limits count. For a tick, all of them.
pub fn turn(steps: &[Step]) -> &[Step] {
    &steps[steps.iter().rposition(|step| matches!(step.entry, Entry::Input { .. })).unwrap_or(0)..]
}

/// A reply with the results that its calls have had so far.
pub struct Round<'a> {
    pub reply: &'a Reply,
    pub results: Vec<&'a ToolResult>,
}

impl<'a> Round<'a> {
    pub fn pairs(&self) -> impl Iterator<Item = (&'a Call, Option<&'a ToolResult>)> {
        self.reply.calls.iter().enumerate().map(|(index, call)| (call, self.results.get(index).copied()))
    }
}

pub fn rounds(steps: &[Step]) -> Vec<Round<'_>> {
    let mut rounds: Vec<Round<'_>> = Vec::new();
    for step in steps {
        match (&step.entry, rounds.last_mut()) {
            (Entry::Reply(reply), _) => rounds.push(Round { reply, results: Vec::new() }),
            (Entry::Result(result), Some(round)) => round.results.push(result),
            _ => {}
        }
    }
    rounds
}

pub fn effects(steps: &[Step]) -> impl Iterator<Item = &CallEffect> {
    steps.iter().filter_map(|step| match &step.entry {
        Entry::Result(result) => result.effect.as_ref(),
        _ => None,
    })
}

pub fn checks(steps: &[Step], stage: Stage) -> impl Iterator<Item = &Check> {
    steps.iter().filter_map(move |step| match &step.entry {
        Entry::Checked(check) if check.stage == stage => Some(check),
        _ => None,
    })
}

/// The events that a tick was given.
#[derive(Default)]
pub struct Leased<'a> {
    pub events: &'a [Uuid],
    /// Of the furthest-travelled of them.
    pub hops: u32,
}

pub fn leased(steps: &[Step]) -> Leased<'_> {
    match steps.first().map(|step| &step.entry) {
        Some(Entry::Leased { events, hops }) => Leased { events, hops: *hops },
        _ => Leased::default(),
    }
}

pub fn first_input(steps: &[Step]) -> Option<&str> {
    steps.iter().find_map(|step| match &step.entry {
        Entry::Input { text } => Some(text.as_str()),
        _ => None,
    })
}

pub fn source_error(steps: &[Step]) -> Option<&str> {
    steps.iter().find_map(|step| match &step.entry {
        Entry::SourceFailed { error } => Some(error.as_str()),
        _ => None,
    })
}

pub fn exposure(steps: &[Step]) -> Option<&Exposure> {
    steps.iter().find_map(|step| match &step.entry {
        Entry::Exposed(exposure) => Some(exposure),
        _ => None,
    })
}

/// Whether the model has read the mask's marker in the place of a secret.
pub fn has_hidden_a_secret(steps: &[Step]) -> bool {
    let shown = steps.iter().filter_map(|step| match &step.entry {
        Entry::Result(result) if !result.own_marker => Some(&result.output),
        Entry::Prompt { context: text, .. } | Entry::Input { text } | Entry::Notice { text } => Some(text),
        _ => None,
    });
    shown.into_iter().any(|text| text.contains(Mask::MARKER))
}

/// The keys of the incidents that a session has raised while it ran.
pub fn alerted(steps: &[Step]) -> impl Iterator<Item = IncidentKey> {
    steps.iter().filter_map(|step| match &step.entry {
        Entry::Result(ToolResult { effect: Some(CallEffect::Alerted(key)), .. }) => Some(key.clone()),
        Entry::Unanswered { alerted, .. } => alerted.map(IncidentKey::Failure),
        Entry::SourceFailed { .. } => Some(IncidentKey::Failure(Reason::Source)),
        _ => None,
    })
}

/// What a person has said of the call that is under way.
pub fn ruling(steps: &[Step]) -> Option<&Ruling> {
    let mut of_this_call =
        steps.iter().rev().take_while(|step| !matches!(step.entry, Entry::Result(_) | Entry::Reply(_)));
    of_this_call.find_map(|step| match &step.entry {
        Entry::Answered { ruling, .. } => ruling.as_deref(),
        _ => None,
    })
}

pub fn has_lost_a_step(steps: &[Step]) -> bool {
    steps.iter().any(|step| matches!(step.entry, Entry::Lost))
}

pub fn has_expired_approval(steps: &[Step]) -> bool {
    steps.iter().any(|step| matches!(step.entry, Entry::Answered { expired: true, .. }))
}

/// What was spent. A call that nothing answered counts at its estimate.
pub fn usage(steps: &[Step]) -> Usage {
    let mut spent = Usage::default();
    let mut estimate = None;
    for step in steps {
        let unanswered = estimate.take().unwrap_or_default();
        spent = spent
            + match &step.entry {
                Entry::Reply(Reply { usage, .. }) | Entry::Compacted { summary: Some(_), usage, .. } => *usage,
                Entry::Unanswered { usage: Some(usage), .. } => *usage,
                Entry::Unanswered { refunded: true, .. } => Usage::default(),
                Entry::Result(ToolResult { effect: Some(CallEffect::Spent(by_delegate)), .. }) => *by_delegate,
                _ => unanswered,
            };
        if let Entry::Calling { estimate: next } = step.entry {
            estimate = Some(next);
        }
    }
    spent + estimate.unwrap_or_default() + guest::usage(steps)
}

/// As [`usage`], without that of its delegates.
pub fn own_usage(steps: &[Step]) -> Usage {
    let is_its_own = |step: &&Step| !matches!(step.entry, Entry::Result(_));
    usage(&Vec::from_iter(steps.iter().filter(is_its_own).cloned()))
}

/// A line for each call that ran or may have, with about `width` bytes each of its arguments and its output.
pub fn calls_summary(steps: &[Step], width: usize) -> Vec<String> {
    let say = |call: &Call, output: &str| {
        format!("{}({}) -> {}", call.name, text::line(&call.arguments, width), text::line(output, width))
    };
    let of_guest =
        guest::calls(steps).map(|(call, output)| say(call, output.unwrap_or("cut off; its effect is unknown")));
    let mut lines = Vec::from_iter(of_guest);
    for (call, result) in rounds(steps).iter().flat_map(Round::pairs) {
        let Some(result) = result else {
            if matches!(Position::of(steps).call_state(), Some(CallState::Begun | CallState::Delegated { .. })) {
                lines.push(say(call, "cut off; its effect is unknown"));
            }
            break;
        };
        if result.effect != Some(CallEffect::Refused) {
            lines.push(say(call, &result.output));
        }
    }
    lines
}
