//! `status`.

use serde_json::json;

use super::client::{Client, route};
use super::render::{self, relative, text};
use super::{Exit, Global, lists, output};
use crate::api::replies::{AgentView, Alerts, Approvals, BackfillView, DaemonView, Daemons, Overview};

pub async fn status(global: &Global, client: &Client, name: Option<String>) -> Exit {
    let overview: Overview = client.get("/status").await?;
    let daemons = client.list::<Daemons>(&["daemons"], &[("q", name.clone())], usize::MAX).await?;
    if let Some(name) = name
        && daemons.is_empty()
    {
        anyhow::ensure!(!name.contains('*'), "no daemon matches `{name}`; `tickd status` lists them");
        // This fails with the nearest name.
        client.get::<AgentView>(&route(&["agents", &name], &[])).await?;
    }
    let open = client.list::<Alerts>(&["alerts"], &[("open", Some("true".into()))], 1000).await?;
    let waiting = client.list::<Approvals>(&["approvals"], &[], 1000).await?;
    if global.json {
        let mut all = json!(overview);
        all["daemons"] = json!(daemons);
        all["alerts"] = json!(open);
        all["approvals"] = json!(waiting);
        return output::done(global, &all, "");
    }
    say_overview(&overview, &daemons);
    let mut header = vec!["DAEMON", "STATE", "SCHEDULE", "NEXT", "LAST", "INBOX", "TODAY"];
    if !overview.servers.is_empty() {
        header.push("OWNER");
    }
    output::list(global, "daemons", &daemons, &header, |daemon| row(daemon)[..header.len()].to_vec())?;
    if !open.is_empty() {
        say!("\nOpen alerts:");
        lists::alerts(global, &open)?;
    }
    if !waiting.is_empty() {
        say!("\nWaiting for approval:");
        waiting.iter().for_each(|approval| say!("{}", super::approvals::shown(approval)));
    }
    Ok(true)
}

fn say_overview(overview: &Overview, daemons: &[DaemonView]) {
    let serving = if overview.serving { "running" } else { "not running; `tickd start` starts it" };
    say!("tickd is {serving}. Today: {}", render::spend(&overview.today));
    for error in &overview.errors {
        say!("{}: {}", render::paint("error"), text(error));
    }
    for name in &overview.defined_differently {
        say!("{}: the servers define {} differently", render::paint("warning"), text(name));
    }
    for (hook, count) in &overview.dropped_events {
        say!("hook {}: its filters have kept out {count} event(s) since the start", text(hook));
    }
    for daemon in daemons {
        if let Some(BackfillView { count, begun, waits_for }) = &daemon.backfill {
            let waits = waits_for.as_ref().map(|what| format!("; it waits for {what}")).unwrap_or_default();
            say!("{}", text(&format!("backfill of {}: {begun} of {count} slot(s) begun{waits}", daemon.name)));
        }
    }
    for server in &overview.servers {
        let owned = daemons.iter().filter(|daemon| daemon.owner.as_ref() == Some(&server.name)).count();
        let leaving = if server.leaving { ", shutting down" } else { "" };
        say!("server {}: {owned} daemon(s){leaving}", text(&server.name));
    }
    say!();
}

fn row(daemon: &DaemonView) -> Vec<String> {
    let state = match &daemon.current_session {
        _ if daemon.parked => "parked",
        Some(session) => session.status.word(),
        None if daemon.done => "done",
        None if daemon.active => "active",
        None => "paused",
    };
    let last = daemon.last_session.as_ref().map(|last| format!("{} {}", last.status, relative(last.finished_at)));
    let mut inbox = daemon.pending_events.to_string();
    if daemon.dead_events != 0 {
        inbox += &format!(", {} dead", daemon.dead_events);
    }
    vec![
        text(&daemon.name),
        state.into(),
        daemon.schedule.clone().unwrap_or("events".into()),
        relative(daemon.next_tick_at),
        last.unwrap_or("-".into()),
        inbox,
        render::spend(&daemon.today),
        text(daemon.owner.as_deref().unwrap_or_default()),
    ]
}
