//! `memory`.

use std::collections::BTreeMap;

use axum::http::Method;
use serde_json::json;
use tickd_actors::records::{Note, short_id};

use super::{
    Exit, Global,
    args::MemoryAction,
    client::{self, Client, route},
    output::{done, list},
    render::{brief, brief_if_any, relative, text},
};
use crate::api::replies::{Notes, Time};

pub async fn memory(
    global: &Global,
    client: &Client,
    agent: Option<String>,
    limit: usize,
    action: Option<MemoryAction>,
) -> Exit {
    let notes =
        async |query, limit| client.list::<Notes>(&["memory"], &[("agent", agent.clone()), ("q", query)], limit).await;
    let found = match action.unwrap_or(MemoryAction::List) {
        MemoryAction::List => notes(None, limit).await?,
        MemoryAction::Search { words } => notes(Some(words.join(" ")), limit).await?,
        MemoryAction::Add { content, subject } => {
            let new = json!({"content": content.join(" "), "agent": agent, "subject": subject});
            let note: Note = client.post("/memory", Some(new)).await?;
            return done(global, &note, &short_id(note.id));
        }
        MemoryAction::Forget { id } => {
            let reply = client.open(Method::DELETE, &route(&["memory", &id], &[]), None, None).await?;
            return done(global, &client::read::<Note>(reply).await?, "Forgotten.");
        }
        MemoryAction::Export => {
            let all = notes(None, usize::MAX).await?;
            return done(global, &json!({"entries": all}), &markdown(agent.as_deref(), &all));
        }
    };
    if found.is_empty() && agent.is_none() && !global.json {
        eprintln!("This is the global memory; --agent NAME gives an agent's.");
    }
    list(global, "entries", &found, &["ID", "WHEN", "BY", "SUBJECT", "NOTE"], |note| {
        vec![
            short_id(note.id),
            relative(Time(note.created_at)),
            text(&note.author),
            brief_if_any(&note.subject, 30),
            brief(&note.content, 160),
        ]
    })
}

fn markdown(agent: Option<&str>, notes: &[Note]) -> String {
    let mut by_subject: BTreeMap<String, String> = BTreeMap::new();
    for note in notes.iter().rev() {
        let content = text(&note.content).replace('\n', "\n  ");
        let item = format!("- {content} ({}, {})\n", note.created_at.strftime("%F"), text(&note.author));
        *by_subject.entry(brief_if_any(&note.subject, 200)).or_default() += &item;
    }
    let mut sections = String::new();
    for (subject, items) in by_subject {
        if !subject.is_empty() {
            sections += &format!("\n## {subject}\n");
        }
        sections += &format!("\n{items}");
    }
    let title = agent.map_or("Global memory".into(), |name| format!("Memory of {name}"));
    format!("# {title}\n{}", sections.trim_end())
}
