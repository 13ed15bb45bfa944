//! What the model sees of a journal, and how that is kept within its window.

use tickd_config::{ModelOptions, ModelRef};

use super::{attachments, journal};
use crate::{
    ports::{Message, Request, ToolSpec},
    records::{Attachment, Call, Entry, Reply, Step, Stop, ToolResult},
    util::text,
};

const DROPPED: &str = "[old output dropped to save room]";
/// For output that the model has not seen. Told that it was merely old, it would make the same call again.
const TOO_LONG: &str = "[this ran, but its output does not fit the context window; ask for less at a time]";
const SUMMARISE: &str = "Summarise this transcript for the assistant, who will go on from it. Keep what was asked, \
                         what \
was done and must not be repeated, what was found, and what remains. Reply with the summary alone.";
/// Compaction starts at this share of the window, leaving room for the reply and for a poor estimate.
const FULL: f64 = 0.75;

pub struct View<'a> {
    pub system: &'a str,
    pub messages: Vec<Message<'a>>,
    /// How many of the first replies go without their reasoning.
    pub stale_replies: usize,
}

/// How far a journal has been compacted.
#[derive(Default)]
struct Compacted<'a> {
    /// Tool output before this step is dropped.
    dropped: usize,
    /// So are attachments before this one.
    detached: usize,
    /// Turns before this step are in the summary.
    summarised: usize,
    summary: Option<&'a str>,
}

fn compaction(steps: &[Step]) -> Compacted<'_> {
    let mut so_far = Compacted::default();
    for step in steps {
        if let Entry::Compacted { before, .. } | Entry::AttachmentsDropped { before } = &step.entry {
            so_far.detached = so_far.detached.max(*before);
        }
        let Entry::Compacted { before, summary, .. } = &step.entry else { continue };
        so_far.dropped = so_far.dropped.max(*before);
        if let Some(summary) = summary {
            so_far.summarised = *before;
            so_far.summary = Some(summary);
        }
    }
    so_far
}

/// Every call has a result here, whatever the journal holds, because providers insist on it.
pub fn view(steps: &[Step]) -> View<'_> {
    let Compacted { dropped, detached, summarised, summary } = compaction(steps);
    let current_input = journal::turn(steps).first().map(|step| step.index);
    let last_reply = steps.iter().rposition(|step| matches!(step.entry, Entry::Reply(_)));
    let last_prompt = steps.iter().rposition(|step| matches!(step.entry, Entry::Prompt { .. }));
    // A chat's context stands before its latest message, so that the turns before stay as a provider has cached them.
    let mut turn_start = 0;
    let mut view = View { system: "", messages: Vec::new(), stale_replies: 0 };
    let mut unanswered: &[Call] = &[];
    // Nothing may stand between the results of one reply, so their attachments follow the last.
    let mut attached = Vec::new();
    for step in steps {
        if matches!(step.entry, Entry::Input { .. } | Entry::Reply(_)) {
            let calls = std::mem::take(&mut unanswered).iter();
            view.messages.extend(calls.map(|call| Message::Result {
                call,
                output: "The turn ended before this had a result.",
                error: true,
            }));
        }
        if let Some(summary) = summary.filter(|_| step.index == summarised) {
            view.messages.push(Message::User(format!("Summary of the earlier turns:\n{summary}").into()));
        }
        match &step.entry {
            Entry::Prompt { system, context, instruction, attachments } if Some(step.index) == last_prompt => {
                view.system = system;
                let parts: Vec<_> =
                    [context, instruction].into_iter().filter(|part| !part.is_empty()).map(String::as_str).collect();
                view.messages.insert(turn_start, Message::User(parts.join("\n\n").into()));
                view.messages.extend(messages_of(attachments, step.index < detached));
            }
            Entry::Input { text } if step.index >= summarised || Some(step.index) == current_input => {
                turn_start = view.messages.len();
                view.messages.push(Message::User(text.into()));
            }
            _ if step.index < summarised => {}
            Entry::ReasoningDropped => view.stale_replies = view.replies(),
            Entry::Notice { text } => view.messages.push(Message::User(text.into())),
            Entry::Reply(reply) if reply.calls.is_empty() && reply.text.trim().is_empty() => {}
            Entry::Reply(reply) => {
                unanswered = &reply.calls;
                view.messages.push(Message::Assistant(reply));
            }
            Entry::Result(result) => {
                if let Some((call, rest)) = unanswered.split_first() {
                    unanswered = rest;
                    let marker = if Some(step.index) > last_reply { TOO_LONG } else { DROPPED };
                    let output = if step.index < dropped && result.output.len() > marker.len() {
                        marker
                    } else {
                        &result.output
                    };
                    view.messages.push(Message::Result { call, output, error: result.error });
                    attached.extend(messages_of(&result.attachments, step.index < detached));
                    if unanswered.is_empty() {
                        view.messages.append(&mut attached);
                    }
                }
            }
            _ => {}
        }
    }
    // Some chat templates refuse two user messages in a row.
    view.messages.dedup_by(|later, earlier| match (earlier, later) {
        (Message::User(earlier), Message::User(later)) => {
            *earlier = format!("{earlier}\n\n{later}").into();
            true
        }
        _ => false,
    });
    view
}

fn messages_of(attachments: &[Attachment], are_dropped: bool) -> impl Iterator<Item = Message<'_>> {
    attachments.iter().map(move |attachment| {
        if are_dropped {
            Message::User(format!("{} was dropped to save room.", attachments::label(attachment)).into())
        } else {
            Message::Attached(attachment)
        }
    })
}

impl View<'_> {
    pub fn attachments(&self) -> Vec<&Attachment> {
        let attached = self.messages.iter().filter_map(|message| match message {
            Message::Attached(attachment) => Some(*attachment),
            _ => None,
        });
        attached.collect()
    }

    /// Whether any reply still goes back with its reasoning.
    pub fn has_reasoning(&self) -> bool {
        self.stale_replies < self.replies()
    }

    fn replies(&self) -> usize {
        self.messages.iter().filter(|message| matches!(message, Message::Assistant(_))).count()
    }

    pub fn request<'a>(&'a self, model: &'a ModelRef, options: &'a ModelOptions) -> Request<'a> {
        Request { stale_replies: self.stale_replies, ..Request::plain(model, options, self.system, &self.messages) }
    }

    /// Tokens, at three bytes each. That is high for English and about right for code and CJK.
    pub fn tokens(&self, tools: &[&ToolSpec]) -> u64 {
        let size = |message: &Message<'_>| match message {
            Message::User(text) => text.len(),
            Message::Attached(attachment) => attachments::tokens(attachment) as usize * 3,
            Message::Assistant(reply) => bytes_of(reply),
            Message::Result { output, .. } => output.len() + 20,
        };
        let tools = tools.iter().map(|tool| tool.description.len() + tool.parameters.to_string().len() + 50);
        (self.system.len() + self.messages.iter().map(size).chain(tools).sum::<usize>()) as u64 / 3
    }

    fn as_text(&self) -> String {
        let say = |message: &Message<'_>| match message {
            Message::User(text) => format!("user: {}", text::cut(text, 4000)),
            Message::Attached(attachment) => attachments::label(attachment),
            Message::Assistant(reply) => {
                let calls =
                    reply.calls.iter().map(|call| format!(" {}({})", call.name, text::cut(&call.arguments, 500)));
                format!("assistant: {}{}", text::cut(&reply.text, 4000), calls.collect::<String>())
            }
            Message::Result { output, .. } => format!("result: {}", text::cut(output, 1000)),
        };
        self.messages.iter().map(say).collect::<Vec<_>>().join("\n")
    }
}

/// What goes back to the model is the raw message, whose reasoning may dwarf its text.
fn bytes_of(reply: &Reply) -> usize {
    let plain = reply.text.len() + reply.calls.iter().map(|call| call.arguments.len() + 40).sum::<usize>();
    plain.max(reply.raw.to_string().len())
}

pub fn tokens_of(reply: &Reply) -> u64 {
    bytes_of(reply) as u64 / 3
}

/// Asks for a summary of these steps, in about two thirds of the window.
pub fn summary_request(steps: &[Step], window: u64) -> View<'static> {
    let transcript = text::cut(&view(steps).as_text(), window as usize * 2);
    View { system: SUMMARISE, messages: vec![Message::User(transcript.into())], stale_replies: 0 }
}

/// The entry that stands for these steps. Without a whole summary it lists their calls, so that none is repeated.
pub fn summarised(steps: &[Step], reply: Reply) -> Entry {
    let summary = match reply.stop {
        Stop::Finished if !reply.text.trim().is_empty() => reply.text,
        _ => text::cut(&format!("Already done:\n{}", journal::calls_summary(steps, 100).join("\n")), 2000),
    };
    Entry::Compacted { before: steps.len(), summary: Some(summary), usage: reply.usage }
}

pub fn is_full(tokens: u64, window: u64) -> bool {
    tokens as f64 > window as f64 * FULL
}

#[derive(Debug, PartialEq)]
pub enum Compaction {
    DropAttachments { before: usize },
    DropOutput { before: usize },
    Summarise { before: usize },
}

/// The mildest step that is left. Each cuts at a reply or an input, so calls stay with their results.
pub fn compact(steps: &[Step]) -> Option<Compaction> {
    let Compacted { dropped, detached, summarised, .. } = compaction(steps);
    let before =
        steps.iter().rposition(|step| matches!(step.entry, Entry::Reply(_) | Entry::Input { .. })).unwrap_or(0);
    let has_attachments = |step: &Step| match &step.entry {
        Entry::Prompt { attachments, .. } | Entry::Result(ToolResult { attachments, .. }) => !attachments.is_empty(),
        _ => false,
    };
    let has_output = |step: &Step| matches!(&step.entry, Entry::Result(result) if result.output.len() > DROPPED.len());
    if steps[detached.min(before)..before].iter().any(has_attachments) {
        Some(Compaction::DropAttachments { before })
    } else if steps[dropped.min(before)..before].iter().any(has_output) {
        Some(Compaction::DropOutput { before })
    } else if steps[summarised.min(before)..before].iter().any(|step| matches!(step.entry, Entry::Reply(_))) {
        Some(Compaction::Summarise { before })
    } else if steps[detached..].iter().any(has_attachments) {
        Some(Compaction::DropAttachments { before: steps.len() })
    } else {
        steps[dropped..].iter().any(has_output).then_some(Compaction::DropOutput { before: steps.len() })
    }
}
