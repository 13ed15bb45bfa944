//! `replay`: a past session beside what today's files make of the same input.

use anyhow::anyhow;
use serde::Serialize;
use serde_json::json;
use tickd_actors::AtAGap;
use tickd_actors::records::{Outcome, Reason, Status, Step, Usage};
use tickd_actors::rules::journal;
use tickd_actors::util::text;

use super::client::Client;
use super::control::{self, Tick};
use super::rehearsal::{self, Stage};
use super::{Exit, Global, Invocation, Running, render};
use crate::api::replies::{Message, Recording, Speaker, messages};

#[derive(Serialize)]
struct Side {
    model: Option<String>,
    status: Option<Status>,
    reason: Option<Reason>,
    error: Option<String>,
    usage: Usage,
    /// What the model did, a line for each call and each answer.
    moves: Vec<String>,
    messages: Vec<Message>,
}

impl Side {
    fn new(steps: &[Step], outcome: Option<&Outcome>, model: Option<String>) -> Self {
        let failure = outcome.and_then(Outcome::failure);
        let messages = messages(steps, &[]);
        Self {
            model,
            status: outcome.map(Outcome::status),
            reason: failure.map(|failure| failure.reason),
            error: failure.map(|failure| failure.error.clone()),
            usage: journal::usage(steps),
            moves: moves(&messages),
            messages,
        }
    }

    fn ending(&self) -> String {
        format!("{} {}", self.status.map_or("", Status::word), self.error.as_deref().unwrap_or_default())
    }
}

fn moves(messages: &[Message]) -> Vec<String> {
    let mut moves = Vec::new();
    for reply in messages.iter().filter(|message| message.role == Speaker::Assistant) {
        if reply.tool_calls.is_empty() {
            moves.push(reply.content.trim().to_owned());
        }
        for call in &reply.tool_calls {
            // The order of a call's arguments is no difference.
            let mut arguments = call.arguments.clone();
            arguments.sort_all_objects();
            moves.push(format!("{} {arguments}", call.name));
        }
    }
    moves
}

pub async fn replay(global: &Global, what: &str, running: &Running) -> Exit {
    let invocation = Invocation::new(global, running)?;
    let client = Client::connect(&invocation).await?;
    let id = control::session_id(&client, what, Tick::Last).await?;
    let recording = rehearsal::recording(&client, &id).await?;
    let stage = Stage::set(&invocation, invocation.workspace()?, &recording.session.agent).await?;
    stage.borrow_attachments(&client, &recording.steps).await?;
    client.close().await;
    let new = stage.billing(&invocation, stage.replay(&recording, AtAGap::GoOn)).await?.map_err(|why| anyhow!(why))?;
    let Recording { session, steps } = recording;
    let recorded = Side::new(&steps, session.outcome(), session.model.clone());
    let replayed = Side::new(&new.steps, Some(&new.outcome), stage.model());
    let longest = recorded.moves.len().max(replayed.moves.len());
    let first_difference =
        (1..=longest).find(|number| recorded.moves.get(number - 1) != replayed.moves.get(number - 1));
    if global.json {
        render::json(&json!({"recorded": recorded, "replayed": replayed, "firstDifference": first_difference}));
    } else {
        render::table(&["", "RECORDED", "REPLAYED"], rows(&recorded, &replayed));
        let verdict =
            first_difference.map_or("No difference.".into(), |step| format!("They first differ at step {step}."));
        say!("\n{verdict} Nothing was executed, and only its cost was stored.");
    }
    Ok(new.outcome.failure().is_none())
}

fn rows(old: &Side, new: &Side) -> Vec<Vec<String>> {
    let row = |label: &str, show: &dyn Fn(&Side) -> String| vec![label.into(), cell(&show(old)), cell(&show(new))];
    let mut rows = vec![row("model", &|side| side.model.clone().unwrap_or_default())];
    for index in 0..old.moves.len().max(new.moves.len()) {
        let mark = if old.moves.get(index) == new.moves.get(index) { "same" } else { "DIFFERS" };
        rows.push(row(&format!("{} {mark}", index + 1), &|side| side.moves.get(index).cloned().unwrap_or("-".into())));
    }
    rows.push(row("outcome", &Side::ending));
    rows.push(row("spent", &|side| render::usage(side.usage)));
    rows
}

fn cell(raw: &str) -> String {
    Vec::from_iter(render::text(raw).lines().flat_map(|line| text::split(line, 56)).take(12)).join("\n")
}
