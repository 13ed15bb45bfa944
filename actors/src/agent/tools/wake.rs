//! `wake_me`, by which a model has itself run again later.

use async_trait::async_trait;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use tickd_config::{Agent, Offer, moment};

use super::{Answered, StoreTool, ToolError, done_with, told};
use crate::{
    agent::run::Run,
    ledger::{NewFollowUp, Tx},
    ports::{Definition, Effect},
    records::CallEffect,
    rules::delay,
};

const MAX_NOTE_BYTES: usize = 2000;
const MAX_KEY_BYTES: usize = 200;

/// The arguments that give a time.
#[derive(Deserialize, JsonSchema)]
pub(super) struct When {
    #[serde(rename = "in")]
    after: Option<String>,
    at: Option<String>,
}

impl When {
    pub fn time(&self, run: &Run<'_>) -> Result<Option<Timestamp>, ToolError> {
        delay::asked(self.after.as_deref(), self.at.as_deref(), &run.agent.schedule.zone, run.ledger().now())
            .map_err(|why| told(format!("Nothing was changed: {why}")))
    }
}

/// When an event with this time will be seen.
pub(super) fn seen_at(run: &Run<'_>, time: Timestamp) -> String {
    let schedule = &run.agent.schedule;
    let why = if schedule.is_open(time) { "" } else { ", when your working hours begin" };
    format!("{}{why}", moment::show(schedule.opening(time), &schedule.zone))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct WakeMe {
    #[serde(flatten)]
    when: When,
    note: String,
    key: Option<String>,
}

impl Definition for WakeMe {
    const NAME: &str = "wake_me";
    const GROUP: &str = "wake_me";
    const EFFECT: Effect = Effect::Store;
    const GIVES_WAY: bool = true;
    const DESCRIPTION: &str = "Run again later, with a note: in (e.g. 20m) or at (e.g. 2027-01-15 09:00). \
                               The same key replaces an earlier wake.";
}

#[async_trait]
impl StoreTool for WakeMe {
    fn offer(_: &Agent, _: bool) -> Offer {
        Offer::IfSpeltOut
    }

    async fn call(self, run: &Run<'_>, tx: &mut Tx) -> Answered {
        // It would wake a live tick, and could replace one's own follow-up.
        if run.assignment.session.makes_up.is_some() {
            return Err(told("Nothing was set: this run makes up for the past, and has no later."));
        }
        let at = self.when.time(run)?.ok_or(told("Say when: give `in`, such as 20m, or `at`."))?;
        let workspace = run.ledger().workspace();
        let note = workspace.mask.text(&self.note);
        let key = workspace.mask.text(self.key.as_deref().unwrap_or_default().trim());
        if note.len() > MAX_NOTE_BYTES || key.len() > MAX_KEY_BYTES {
            return Err(told(format!(
                "Nothing was set: a note holds {MAX_NOTE_BYTES} bytes, and a key {MAX_KEY_BYTES}."
            )));
        }
        let new = NewFollowUp {
            at,
            note: &note,
            key: Some(&*key).filter(|key| !key.is_empty()),
            hops: run.assignment.hops,
            origin: run.origin(),
        };
        let event = run.ledger().add_follow_up(tx, &run.assignment.session, new).await?;
        done_with(
            format!("You will run again on {}. Do not wait for it.", seen_at(run, at)),
            CallEffect::FollowUp(event),
        )
    }
}
