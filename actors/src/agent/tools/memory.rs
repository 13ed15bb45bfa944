//! The memory tools.

use async_trait::async_trait;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use tickd_config::{Agent, Offer, duration};

use super::{Answered, StoreTool, ToolError, done, exposed, list_or, told};
use crate::{
    agent::run::Run,
    ledger::{NewNote, Tx},
    ports::{Definition, Effect},
    records::{Note, WORKSPACE, short_id},
    rules::{exposure, prompt::note_line},
};

const SHOWN: usize = 20;

/// `None` when the model named no scope.
fn scope<'a>(run: &'a Run<'_>, word: Option<&str>) -> Result<Option<&'a str>, ToolError> {
    match word.map(str::to_lowercase).as_deref() {
        None | Some("") => Ok(None),
        Some("agent") => Ok(Some(&run.agent.name)),
        Some("global") => Ok(Some(WORKSPACE)),
        Some(_) => Err(told("`scope` is agent or global.")),
    }
}

fn instant(run: &Run<'_>, text: &str) -> Result<Timestamp, ToolError> {
    let now = run.ledger().now();
    let zone = &run.agent.schedule.zone;
    let civil =
        if text.eq_ignore_ascii_case("today") { Some(zone.to_datetime(now).start_of_day()) } else { text.parse().ok() };
    let ago = duration::parse(text).ok().map(|length| now - length);
    let instant = ago.or(text.parse().ok()).or(civil.and_then(|civil| zone.to_timestamp(civil).ok()));
    instant.ok_or(told("`since` is a date, a time, `today`, or a duration such as 24h."))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Read {
    query: Option<String>,
    scope: Option<String>,
    since: Option<String>,
}

impl Definition for Read {
    const NAME: &str = "memory_read";
    const GROUP: &str = "memory";
    const EFFECT: Effect = Effect::Store;
    const DESCRIPTION: &str = "Search notes, or list the newest.";
}

#[async_trait]
impl StoreTool for Read {
    fn offer(agent: &Agent, _: bool) -> Offer {
        agent.memory.tools
    }

    async fn call(self, run: &Run<'_>, _: &mut Tx) -> Answered {
        let scopes =
            scope(run, self.scope.as_deref())?.map_or(vec![run.agent.name.as_str(), WORKSPACE], |only| vec![only]);
        let since =
            self.since.filter(|text| !text.trim().is_empty()).map(|text| instant(run, text.trim())).transpose()?;
        let mut notes = match self.query.filter(|query| !query.trim().is_empty()) {
            Some(query) => {
                run.needs().requests.search_notes(&scopes, &query, if since.is_some() { 500 } else { SHOWN }).await?
            }
            None => run.ledger().newest_notes(&scopes, SHOWN).await?,
        };
        notes.retain(|note| since.is_none_or(|since| note.created_at >= since));
        notes.truncate(SHOWN);
        let width = 14_000 / notes.len().max(1);
        let line = |note: &Note| {
            let whose = if note.agent.is_none() { "(global) " } else { "" };
            format!("{} {whose}{}", short_id(note.id), note_line(note, width))
        };
        let listed = list_or(notes.iter().map(line).collect(), "No notes found.");
        exposed(listed, exposure::by_notes(&run.assignment.session, &notes))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Write {
    #[serde(alias = "fact")]
    content: String,
    scope: Option<String>,
    subject: Option<String>,
}

impl Definition for Write {
    const NAME: &str = "memory_write";
    const GROUP: &str = "memory";
    const EFFECT: Effect = Effect::Store;
    const DESCRIPTION: &str = "Save a note. scope: agent or global.";
}

#[async_trait]
impl StoreTool for Write {
    fn offer(agent: &Agent, _: bool) -> Offer {
        agent.memory.tools
    }

    async fn call(self, run: &Run<'_>, tx: &mut Tx) -> Answered {
        let scope = scope(run, self.scope.as_deref())?.unwrap_or(&run.agent.name);
        let new = NewNote {
            scope,
            author: &run.agent.name,
            subject: self.subject.as_deref(),
            content: &self.content,
            exposure: run.exposure(),
        };
        run.ledger().add_note(tx, &new).await?;
        done("Saved.")
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Forget {
    id: String,
}

impl Definition for Forget {
    const NAME: &str = "memory_forget";
    const GROUP: &str = "memory";
    const EFFECT: Effect = Effect::Store;
    const DESCRIPTION: &str = "Delete a note.";
}

#[async_trait]
impl StoreTool for Forget {
    fn offer(agent: &Agent, _: bool) -> Offer {
        agent.memory.tools
    }

    async fn call(self, run: &Run<'_>, tx: &mut Tx) -> Answered {
        // Another agent's global notes can be read, but are not this one's to remove.
        let is_own =
            |note: &Note| note.scope() == run.agent.name || note.agent.is_none() && note.author == run.agent.name;
        let found = run.ledger().by_id::<Note>(&self.id).await?.into_iter().find(is_own);
        tx.remove_note(&found.ok_or(told("You have no note with that id; memory_read shows the ids."))?);
        done("Forgotten.")
    }
}
