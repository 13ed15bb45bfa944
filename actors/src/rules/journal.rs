//! Reading a journal.

use tickd_config::Mask;
use uuid::Uuid;

use crate::{
    records::{Call, Check, Entry, Mark, Reason, Reply, Stage, Step, ToolResult, Usage},
    text,
};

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

pub fn marks(steps: &[Step]) -> impl Iterator<Item = &Mark> {
    steps.iter().filter_map(|step| match &step.entry {
        Entry::Result(result) => result.mark.as_ref(),
        _ => None,
    })
}

pub fn checks(steps: &[Step], stage: Stage) -> impl Iterator<Item = &Check> {
    steps.iter().filter_map(move |step| match &step.entry {
        Entry::Checked(check) if check.stage == stage => Some(check),
        _ => None,
    })
}

/// The events that a tick was given, and how many hops the furthest-travelled of them has made.
pub fn leased(steps: &[Step]) -> (&[Uuid], u32) {
    match steps.first().map(|step| &step.entry) {
        Some(Entry::Leased { events, hops }) => (events, *hops),
        _ => (&[], 0),
    }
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
pub fn alerted(steps: &[Step]) -> impl Iterator<Item = &str> {
    steps.iter().filter_map(|step| match &step.entry {
        Entry::Result(ToolResult { mark: Some(Mark::Alerted(key)), .. }) => Some(key.as_str()),
        Entry::Unanswered { alerted, .. } => alerted.map(Reason::word),
        Entry::SourceFailed { .. } => Some(Reason::Source.word()),
        _ => None,
    })
}

/// What was spent. A call that nothing answered counts at its estimate.
pub fn usage(steps: &[Step]) -> Usage {
    let spent = |(index, step): (usize, &Step)| match (&step.entry, steps.get(index + 1).map(|next| &next.entry)) {
        (
            Entry::Calling { .. },
            Some(
                Entry::Reply(_) | Entry::Compacted { summary: Some(_), .. } | Entry::Unanswered { refunded: true, .. },
            ),
        ) => None,
        (
            Entry::Calling { estimate: usage } | Entry::Compacted { usage, .. } | Entry::Reply(Reply { usage, .. }),
            _,
        ) => Some(*usage),
        (Entry::Result(ToolResult { mark: Some(Mark::Spent(usage)), .. }), _) => Some(*usage),
        _ => None,
    };
    steps.iter().enumerate().filter_map(spent).sum()
}

/// A line for each call that ran or may have, with about `width` bytes each of its arguments and its output.
pub fn deeds(steps: &[Step], width: usize) -> Vec<String> {
    let in_flight =
        steps.last().is_some_and(|step| matches!(step.entry, Entry::Began(Stage::Tool) | Entry::Delegated { .. }));
    let rounds = rounds(steps);
    let mut calls = rounds.iter().flat_map(Round::pairs);
    let say = |call: &Call, output: &str| {
        format!("{}({}) -> {}", call.name, text::line(&call.arguments, width), text::line(output, width))
    };
    let mut lines = Vec::new();
    for (call, result) in calls.by_ref() {
        match result {
            Some(result) if result.mark == Some(Mark::Refused) => {}
            Some(result) => lines.push(say(call, &result.output)),
            None => {
                lines.extend(in_flight.then(|| say(call, "cut off; its effect is unknown")));
                break;
            }
        }
    }
    lines
}
