//! `mail_reply` and `mail_send`. A mail goes into the outbox in the commit that holds the call's result.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tickd_config::{Agent, MailRules, Offer, is_mail_address};

use super::{Answered, StoreTool, ToolError, done, told};
use crate::{
    agent::{approve::Preview, run::Run},
    ledger::Tx,
    ports::{Definition, Effect, Sink, sink_named},
    records::{Envelope, Event, ReplyPath},
    rules::journal,
    util::text,
};

const MAX_TEXT_BYTES: usize = 100_000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Reply {
    text: String,
    event: Option<String>,
}

impl Definition for Reply {
    const NAME: &str = "mail_reply";
    const GROUP: &str = "mail";
    const EFFECT: Effect = Effect::Store;
    const GIVES_WAY: bool = true;
    const DESCRIPTION: &str = "Reply to the sender of a mail, in plain text. With several mails, give its event's id.";
}

impl Reply {
    async fn draft(self, run: &Run<'_>) -> Result<Draft, ToolError> {
        let mut mails = match self.event.as_deref().map(str::trim).filter(|id| !id.is_empty()) {
            Some(id) => run.ledger().by_id::<Event>(id).await?,
            None => events_at_hand(run).await?,
        };
        mails.retain(|event| event.agent == run.agent.name);
        let paths = Vec::from_iter(mails.into_iter().filter_map(|event| event.reply_path).map(|path| *path));
        match &paths[..] {
            [ReplyPath::Open(envelope)] => Draft::checked(run, envelope.clone(), self.text).await,
            [ReplyPath::Closed(why)] => Err(not_sent(format!("that mail gets no automatic answer, because {why}"))),
            [] => Err(not_sent("there is no such mail in your inbox")),
            _ => Err(not_sent("there are several mails; give `event`")),
        }
    }
}

/// A tick's own, or those of the tick that a chat is about.
async fn events_at_hand(run: &Run<'_>) -> Result<Vec<Event>, ToolError> {
    let ids = match run.assignment.session.topic.as_ref().and_then(|topic| topic.session) {
        Some(tick) => journal::leased(&run.ledger().journal(tick).await?).events.to_vec(),
        None => journal::leased(&run.steps).events.to_vec(),
    };
    Ok(run.ledger().events_by_ids(&ids).await?)
}

#[async_trait]
impl StoreTool for Reply {
    fn offer(agent: &Agent, _: bool) -> Offer {
        if agent.mail.is_some() { Offer::Always } else { Offer::IfSpeltOut }
    }

    async fn vet(self, run: &Run<'_>) -> Result<Preview, ToolError> {
        let Envelope { to, subject, .. } = self.draft(run).await?.envelope;
        let note = format!("It goes to {to}, as \"{subject}\".");
        Ok(Preview { note: Some(run.ledger().workspace().mask.text(&note).into()), question: None })
    }

    async fn call(self, run: &Run<'_>, tx: &mut Tx) -> Answered {
        self.draft(run).await?.send(run, tx)
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SendMail {
    to: String,
    subject: String,
    text: String,
}

impl Definition for SendMail {
    const NAME: &str = "mail_send";
    const GROUP: &str = "mail";
    const EFFECT: Effect = Effect::Store;
    const GIVES_WAY: bool = true;
    const DESCRIPTION: &str = "Send a new mail to one address, in plain text.";
}

impl SendMail {
    async fn draft(self, run: &Run<'_>) -> Result<Draft, ToolError> {
        let to = self.to.trim();
        let rules = rules_of(run)?;
        if !rules.lists(to) {
            return Err(not_sent(format!("`mail.to` allows only: {}", rules.to.join(", "))));
        }
        let subject = text::line(&run.ledger().workspace().mask.text(&self.subject), 300);
        Draft::checked(run, Envelope { to: to.into(), subject, references: Vec::new(), is_reply: false }, self.text)
            .await
    }
}

#[async_trait]
impl StoreTool for SendMail {
    fn offer(agent: &Agent, _: bool) -> Offer {
        if agent.mail.as_ref().is_some_and(|rules| !rules.to.is_empty()) { Offer::Always } else { Offer::IfSpeltOut }
    }

    async fn vet(self, run: &Run<'_>) -> Result<Preview, ToolError> {
        self.draft(run).await.map(|_| Preview::default())
    }

    async fn call(self, run: &Run<'_>, tx: &mut Tx) -> Answered {
        self.draft(run).await?.send(run, tx)
    }
}

fn not_sent(why: impl std::fmt::Display) -> ToolError {
    told(format!("Nothing was sent: {why}."))
}

fn rules_of<'a>(run: &'a Run<'_>) -> Result<&'a MailRules, ToolError> {
    let workspace = run.ledger().workspace();
    let has_sink = |rules: &&MailRules| sink_named(&workspace, &rules.sink).is_some_and(Sink::takes_envelopes);
    run.agent.mail.as_deref().filter(has_sink).ok_or(not_sent("`mail.sink` names no sink that has `format: mail`"))
}

/// A mail that may be sent.
struct Draft {
    envelope: Envelope,
    text: String,
}

impl Draft {
    async fn checked(run: &Run<'_>, envelope: Envelope, text: String) -> Result<Self, ToolError> {
        let rules = rules_of(run)?;
        let to = &envelope.to;
        if !is_mail_address(to) {
            return Err(not_sent("give one plain address, as in name@example.com"));
        }
        if text.trim().is_empty() || text.len() > MAX_TEXT_BYTES {
            return Err(not_sent(format!("a mail has 1 to {MAX_TEXT_BYTES} bytes of text")));
        }
        if !run.ledger().may_mail_today(&run.agent.name, to, rules).await? {
            return Err(not_sent(format!(
                "{to} has had {} mails today, which is `mail.max_per_day`",
                rules.max_per_day
            )));
        }
        Ok(Self { envelope, text })
    }

    fn send(self, run: &Run<'_>, tx: &mut Tx) -> Answered {
        let said = format!("It is on its way to {}.", self.envelope.to);
        run.ledger().add_mail(tx, &run.assignment.session, rules_of(run)?, self.envelope, &self.text);
        done(said)
    }
}
