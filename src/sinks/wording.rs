//! What stands before and after a delivery's own text, for a person.

use tickd_actors::{
    ports::Outgoing,
    records::{Delivery, NotificationKind, Part, WORKSPACE},
    util::{
        markdown::{self, Dialect},
        text,
    },
};

const HOW_TO_REPLY: &str = "Or reply `deny REASON`, or `edit NAME: VALUE` to approve it with that changed.";

/// Who speaks, and why.
pub fn title(delivery: &Delivery) -> String {
    let notification = &delivery.notification;
    let who = if notification.agent == WORKSPACE { "tickd" } else { &notification.agent };
    let mut title = format!("{who}: {}", notification.kind);
    if let Some(key) = notification.key.as_ref().filter(|_| notification.thread.is_none()) {
        title += &format!(" [{}]", text::line(key, 60));
    }
    if let Part { number, of: of @ 2.. } = delivery.part {
        title += &format!(" ({number}/{of})");
    }
    title
}

pub struct Wording<'a> {
    before: String,
    text: &'a str,
    is_markdown: bool,
    after: String,
}

impl<'a> Wording<'a> {
    pub fn titled(outgoing: &Outgoing<'a>) -> Self {
        let notification = &outgoing.delivery.notification;
        let link = outgoing.link.as_ref().map(|link| format!("\nOr decide here: {link}"));
        let outcome = outgoing.revision.as_ref().map(|revision| format!("\n\n{}", revision.outcome));
        Self {
            before: title(outgoing.delivery) + "\n",
            text: &notification.text,
            is_markdown: notification.is_markdown(),
            after: link.or(outcome).unwrap_or_default(),
        }
    }

    pub fn untitled(outgoing: &Outgoing<'a>) -> Self {
        Self { before: String::new(), ..Self::titled(outgoing) }
    }

    /// Where people answer. What is said in a conversation, or asks for a decision, needs no title there.
    pub fn in_a_chat(outgoing: &Outgoing<'a>) -> Self {
        let Delivery { notification, part, .. } = outgoing.delivery;
        let asks = notification.approval.is_some() && notification.kind == NotificationKind::Alert;
        let speaks_for_itself = part.of == 1 && (asks || notification.thread.is_some());
        let mut wording = if speaks_for_itself { Self::untitled(outgoing) } else { Self::titled(outgoing) };
        if outgoing.takes_edits {
            wording.after += &format!("\n{HOW_TO_REPLY}");
        }
        wording
    }

    pub fn plain(&self) -> String {
        [&self.before, self.text, &self.after].concat()
    }

    pub fn styled(&self, dialect: &Dialect) -> String {
        let text = if self.is_markdown { markdown::restyled(self.text, dialect) } else { (dialect.prose)(self.text) };
        [(dialect.prose)(&self.before), text, (dialect.prose)(&self.after)].concat()
    }
}
