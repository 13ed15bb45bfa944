//! The commands that act on a workspace through its API.

use std::io::{IsTerminal, Read};

use anyhow::{Context, Result, bail};
use axum::http::Method;
use serde_json::{Value, json};
use tickd_actors::{Role, inbox::MAX_EVENT_BYTES};

use super::{
    Exit, Global, Running, Site,
    args::{AlertsAction, InboxAction, Operate},
    client::{self, Client, route},
    lists,
    render::{self, plain},
    transfer, watch,
};

pub async fn operate(global: &Global, mut command: Operate) -> Exit {
    // Before the store is opened, so that a slow pipe does not hold its lock.
    if let Operate::Send { summary, payload, .. } = &mut command
        && (payload.as_deref() == Some("-") || payload.is_none() && summary.is_empty())
    {
        *payload = Some(standard_input()?);
    }
    let site = Site::new(global, &Running::default())?;
    let role = match &command {
        Operate::Ask { agent, .. } => {
            let found = site.workspace().ok().and_then(|workspace| Some(workspace.find(agent).ok()?.name.clone()));
            Role::DryRun(found.into_iter().collect())
        }
        _ => Role::Offline,
    };
    let shared = site.settings().is_ok_and(|workspace| workspace.settings.store.is_some());
    let client = Client::connect_as(&site, if shared { Role::Offline } else { role }).await?;
    let outcome = dispatch(global, &client, command).await;
    client.close().await;
    outcome
}

fn standard_input() -> Result<String> {
    if std::io::stdin().is_terminal() {
        bail!("give the event's summary, or pipe its payload in");
    }
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_EVENT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_EVENT_BYTES || bytes.trim_ascii().is_empty() {
        bail!("standard input must hold the event's payload, of up to 1 MiB");
    }
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
}

pub fn done(global: &Global, reply: &Value, words: &str) -> Exit {
    if global.json {
        render::json(reply)
    } else {
        say!("{}", render::text(words))
    }
    Ok(true)
}

async fn dispatch(global: &Global, client: &Client, command: Operate) -> Exit {
    let post = async |segments: &[&str]| client.post(&route(segments, &[]), None).await;
    let decide = async |id: &str, decision: &str| {
        let approval = client.post(&route(&["approvals", id], &[]), Some(json!({"decision": decision}))).await?;
        done(
            global,
            &approval,
            &format!(
                "{}: {} {}",
                if decision == "deny" { "Denied" } else { "Approved" },
                plain(&approval["tool"]),
                approval["arguments"]
            ),
        )
    };
    match command {
        Operate::Status { name } => lists::status(global, client, name).await,
        Operate::Trigger { agent, wait } => trigger(global, client, &agent, wait).await,
        Operate::Pause { agent } => {
            done(global, &post(&["agents", &agent, "daemon", "stop"]).await?, &format!("Paused {agent}."))
        }
        Operate::Unpause { agent, reset_cursor } => {
            let daemon = client
                .post(
                    &route(&["agents", &agent, "daemon", "start"], &[("resetCursor", Some(reset_cursor.to_string()))]),
                    None,
                )
                .await?;
            let next = Some(&daemon["nextTickAt"]).filter(|time| !time.is_null());
            let next = next.map(|time| format!(" Next tick: {}.", render::relative(time))).unwrap_or_default();
            done(global, &daemon, &format!("Unpaused {agent}.{next}"))
        }
        Operate::Cancel { what } => {
            let session = post(&["sessions", &session_id(client, &what, &["currentSession"]).await?, "cancel"]).await?;
            done(global, &session, &format!("Session {} is {}.", render::id(&session["id"]), plain(&session["status"])))
        }
        Operate::Sessions { agent, status, mode, all, page } => {
            let query = [("agent", agent), ("status", status), ("mode", mode), ("all", Some(all.to_string()))];
            lists::sessions(global, client.list(&route(&["sessions"], &query), "sessions", page.limit as usize).await?)
        }
        Operate::Show { what } => {
            let id = session_id(client, &what, &["currentSession", "lastSession"]).await?;
            lists::transcript(global, &client.get(&route(&["sessions", &id], &[])).await?)
        }
        Operate::Logs { agent, follow, page } => watch::logs(global, client, agent, follow, page.limit as usize).await,
        Operate::Send { agent, summary, kind, source, payload, key } => {
            let summary = if summary.is_empty() {
                tickd_actors::text::line(payload.as_deref().unwrap_or_default(), 120)
            } else {
                summary.join(" ")
            };
            let payload = payload.map(|text| serde_json::from_str(&text).unwrap_or(Value::String(text)));
            let event = json!({"type": kind, "source": source, "summary": summary, "payload": payload});
            let sent = client::read(
                client
                    .open(Method::POST, &route(&["agents", &agent, "inbox"], &[]), Some(event), key.as_deref())
                    .await?,
            )
            .await?;
            done(global, &sent, &render::id(&sent["id"]))
        }
        Operate::Inbox { agent, status, kind, source, page, action: None } => {
            let query = [("status", status), ("type", kind), ("source", source), ("open", Some("true".into()))];
            lists::events(
                global,
                client.list(&route(&["agents", &agent, "inbox"], &query), "events", page.limit as usize).await?,
            )
        }
        Operate::Inbox { status, kind, source, .. } if status.is_some() || kind.is_some() || source.is_some() => {
            bail!("--status, --type and --source only filter the list, and nothing was changed; leave them out")
        }
        Operate::Inbox { agent, action: Some(action), .. } => match action {
            InboxAction::Retry { id } => {
                done(global, &post(&["agents", &agent, "inbox", &id, "retry"]).await?, "It is pending again.")
            }
            InboxAction::Archive { id } => {
                done(global, &post(&["agents", &agent, "inbox", &id, "archive"]).await?, "Archived.")
            }
            InboxAction::Purge => {
                let reply = post(&["agents", &agent, "inbox", "purge"]).await?;
                done(global, &reply, &format!("Removed {} dead event(s).", reply["purged"]))
            }
        },
        Operate::Alerts { action: Some(AlertsAction::Test { sink }), .. } => {
            done(global, &post(&["sinks", &sink, "test"]).await?, &format!("{sink} took the test message."))
        }
        Operate::Alerts { agent, open, page, action: None } => lists::alerts(
            global,
            client
                .list(
                    &route(&["alerts"], &[("agent", agent), ("open", Some(open.to_string()))]),
                    "alerts",
                    page.limit as usize,
                )
                .await?,
        ),
        Operate::Memory { agent, limit, action } => lists::memory(global, client, agent, limit as usize, action).await,
        Operate::Approve { id: None } => lists::approvals(global, client.list("/approvals?", "approvals", 1000).await?),
        Operate::Approve { id: Some(id) } => decide(&id, "approve").await,
        Operate::Deny { id } => decide(&id, "deny").await,
        Operate::Ask { agent, message, task: true, .. } => {
            let events = if global.verbose { Some(client.events().await?) } else { None };
            let task = client
                .post(&route(&["agents", &agent, "tasks"], &[]), Some(json!({"input": message.join(" ")})))
                .await?;
            Ok(watch::conclude(global, &watch::until_ended(client, &plain(&task["taskId"]), events).await?))
        }
        Operate::Ask { agent, message, session, .. } => {
            let answer = client
                .post(
                    &route(&["agents", &agent, "chat"], &[]),
                    Some(json!({"message": message.join(" "), "sessionId": session})),
                )
                .await?;
            let scripted = client.get(&route(&["agents", &agent], &[])).await?["scripted"] == true;
            eprintln!("session {}{}", render::id(&answer["sessionId"]), if scripted { " (scripted)" } else { "" });
            done(global, &answer, answer["reply"].as_str().unwrap_or_default())
        }
        Operate::Backup { file } => transfer::backup(global, client, &file).await,
    }
}

pub async fn trigger(global: &Global, client: &Client, agent: &str, wait: bool) -> Exit {
    // Opened first, so that the tick's first words are not missed.
    let events = if wait && !global.json { Some(client.events().await?) } else { None };
    let reply = client.post(&route(&["agents", agent, "daemon", "trigger"], &[]), None).await?;
    if !wait {
        return done(
            global,
            &reply,
            &format!("{agent}: {}, session {}", plain(&reply["outcome"]), render::id(&reply["sessionId"])),
        );
    }
    Ok(watch::conclude(global, &watch::until_ended(client, &plain(&reply["sessionId"]), events).await?))
}

/// An id as it is, or for an agent's name the first of these sessions that it has.
pub async fn session_id(client: &Client, what: &str, which: &[&str]) -> Result<String> {
    if what.len() >= 12 && what.chars().all(|c| c.is_ascii_hexdigit() || c == '-') {
        return Ok(what.into());
    }
    let daemon = match client.get(&route(&["agents", what, "daemon"], &[])).await {
        Ok(daemon) => daemon,
        // An agent whose file is broken or gone still has a history.
        Err(error) => {
            let history = client.list(&route(&["sessions"], &[("agent", Some(what.into()))]), "sessions", 1).await;
            json!({"lastSession": history.ok().and_then(|mut all| all.pop()).ok_or(error)?})
        }
    };
    let id = which.iter().find_map(|key| daemon[key]["id"].as_str());
    let lack = if which.contains(&"lastSession") { "has had no tick" } else { "has no tick running" };
    Ok(id.with_context(|| format!("`{what}` {lack}; `tickd sessions {what} --all` lists what it has"))?.into())
}
