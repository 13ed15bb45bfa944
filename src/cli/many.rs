//! `pause`, `unpause` and `trigger`, for each daemon that a glob matches.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tickd_config::Glob;

use super::args::{Global, Operate};
use super::client::{Client, route};
use super::{Exit, render, watch};
use crate::api::replies::{Daemons, TriggerReply};

/// `None` if the command is not one of these, or has a plain name.
pub async fn matched(client: &Client, command: &Operate) -> Result<Option<Vec<String>>> {
    let (Operate::Pause { agent } | Operate::Unpause { agent, .. } | Operate::Trigger { agent, .. }) = command else {
        return Ok(None);
    };
    if Glob::new(agent).is_none() {
        return Ok(None);
    }
    let daemons = client.list::<Daemons>(&["daemons"], &[("q", Some(agent.clone()))], usize::MAX).await?;
    let names = Vec::from_iter(daemons.into_iter().map(|daemon| daemon.name));
    ensure!(!names.is_empty(), "no daemon matches `{agent}`; `tickd status` lists them");
    Ok(Some(names).filter(|names| !names.contains(agent)))
}

/// One that fails does not keep the others from their turn.
pub async fn for_each(global: &Global, client: &Client, command: &Operate, names: Vec<String>) -> Exit {
    let (action, reset_cursor, body, verb) = match command {
        Operate::Unpause { reset_cursor, .. } => ("start", Some(reset_cursor.to_string()), None, "Unpaused"),
        Operate::Trigger { input, .. } => ("trigger", None, Some(json!({"input": input})), "Triggered"),
        _ => ("stop", None, None, "Paused"),
    };
    let mut succeeded = true;
    let mut replies = serde_json::Map::new();
    for name in names {
        let route = route(&["agents", &name, "daemon", action], &[("resetCursor", reset_cursor.clone())]);
        match client.post::<Value>(&route, body.clone()).await {
            Ok(reply) => {
                if !global.json {
                    say!("{verb} {}.", render::text(&name));
                }
                replies.insert(name, reply);
            }
            Err(error) => {
                eprintln!("error: {}", render::text(&format!("{name}: {error:#}")));
                succeeded = false;
            }
        }
    }
    if matches!(command, Operate::Trigger { wait: true, .. }) {
        for reply in replies.values_mut() {
            let TriggerReply { session_id, .. } = serde_json::from_value(reply.take())?;
            let transcript = watch::until_ended(client, session_id, None).await?;
            succeeded &= if global.json { watch::went_well(&transcript) } else { watch::conclude(global, &transcript) };
            *reply = json!(transcript);
        }
    }
    if global.json {
        render::json(&json!({"agents": replies}));
    }
    Ok(succeeded)
}
