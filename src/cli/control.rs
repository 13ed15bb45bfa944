//! The commands that act on a workspace through its API.

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde_json::json;
use tickd_actors::Role;
use tickd_actors::records::{Verdict, short_id};

use super::args::{AlertsAction, InboxAction, Operate};
use super::client::{Client, route};
use super::output::done;
use super::{
    Exit, Global, Invocation, Running, approvals, backfill, cost, digest, lists, many, memory, render, send, status,
    transfer, watch,
};
use crate::api::replies::{
    AgentView, Agents, Alerts, ChatReply, DaemonView, DeliveryView, EventView, Events, Purged, Sessions, Sources,
    TaskId, Transcript, TriggerReply,
};

pub async fn operate(global: &Global, mut command: Operate) -> Exit {
    // Before the store is opened, so that a slow pipe does not hold its lock.
    if let Operate::Send(event) = &mut command {
        send::read_standard_input(event)?;
    }
    let invocation = Invocation::new(global, &Running::default())?;
    let role = match &command {
        Operate::Ask { agent, .. } => {
            let found =
                invocation.workspace().ok().and_then(|workspace| Some(workspace.find(agent).ok()?.name.clone()));
            Role::OnRequest(found.into_iter().collect())
        }
        _ => Role::Offline,
    };
    let shared = invocation.settings().is_ok_and(|workspace| workspace.settings.store.is_some());
    let client = Client::connect_as(&invocation, if shared { Role::Offline } else { role }).await?;
    let outcome = dispatch(global, &client, command).await;
    client.close().await;
    outcome
}

async fn post<T: DeserializeOwned>(client: &Client, segments: &[&str]) -> Result<T> {
    client.post(&route(segments, &[]), None).await
}

async fn dispatch(global: &Global, client: &Client, command: Operate) -> Exit {
    if let Some(names) = many::matched(client, &command).await? {
        return many::for_each(global, client, &command, names).await;
    }
    match command {
        Operate::Status { name } => status::status(global, client, name).await,
        Operate::Trigger { agent, wait, input } => trigger(global, client, &agent, input, wait).await,
        Operate::Backfill(asked) => backfill::backfill(global, client, asked).await,
        Operate::Pause { agent } => {
            let daemon: DaemonView = post(client, &["agents", &agent, "daemon", "stop"]).await?;
            done(global, &daemon, &format!("Paused {agent}."))
        }
        Operate::Unpause { agent, reset_cursor } => {
            let start =
                route(&["agents", &agent, "daemon", "start"], &[("resetCursor", Some(reset_cursor.to_string()))]);
            let daemon: DaemonView = client.post(&start, None).await?;
            let next = daemon.next_tick_at.map(|time| format!(" Next tick: {}.", render::relative(time)));
            done(global, &daemon, &format!("Unpaused {agent}.{}", next.unwrap_or_default()))
        }
        Operate::Cancel { what } => {
            let id = session_id(client, &what, Tick::Running).await?;
            let reply: Transcript = post(client, &["sessions", &id, "cancel"]).await?;
            done(global, &reply, &format!("Session {} is {}.", short_id(reply.session.id), reply.session.status))
        }
        Operate::Cost(asked) => cost::cost(global, client, asked).await,
        Operate::Versions { agent } => cost::versions(global, client, &agent).await,
        Operate::Digest { since } => digest::digest(global, client, since).await,
        Operate::Sessions { agent, status, mode, all, from, to, page } => {
            let query = [
                ("agent", agent),
                ("status", status),
                ("mode", mode),
                ("from", from),
                ("to", to),
                ("all", Some(all.to_string())),
            ];
            lists::sessions(global, &client.list::<Sessions>(&["sessions"], &query, page.limit as usize).await?)
        }
        Operate::Show { what } => {
            let id = session_id(client, &what, Tick::RunningOrLast).await?;
            lists::transcript(global, &client.get(&route(&["sessions", &id], &[])).await?)
        }
        Operate::Logs { agent, follow, page } => watch::logs(global, client, agent, follow, page.limit as usize).await,
        Operate::Send(event) => send::send(global, client, event).await,
        Operate::Sources { agent } => sources(global, client, agent).await,
        Operate::Inbox { agent, status, kind, source, page, action: None } => {
            let query = [("status", status), ("type", kind), ("source", source), ("open", Some("true".into()))];
            let events = client.list::<Events>(&["agents", &agent, "inbox"], &query, page.limit as usize).await?;
            lists::events(global, &events)
        }
        Operate::Inbox { status, kind, source, .. } if status.is_some() || kind.is_some() || source.is_some() => {
            bail!("--status, --type and --source only filter the list, and nothing was changed; leave them out")
        }
        Operate::Inbox { agent, action: Some(action), .. } => act_on_inbox(global, client, &agent, action).await,
        Operate::Alerts { action: Some(AlertsAction::Test { sink }), .. } => {
            let delivery: DeliveryView = post(client, &["sinks", &sink, "test"]).await?;
            done(global, &delivery, &format!("{sink} took the test message."))
        }
        Operate::Alerts { agent, open, page, action: None } => {
            let query = [("agent", agent), ("open", Some(open.to_string()))];
            lists::alerts(global, &client.list::<Alerts>(&["alerts"], &query, page.limit as usize).await?)
        }
        Operate::Memory { agent, limit, action } => memory::memory(global, client, agent, limit as usize, action).await,
        Operate::Approve { id: None, .. } => approvals::list(global, client).await,
        Operate::Approve { id: Some(id), edit: true } => approvals::edit(global, client, &id).await,
        Operate::Approve { id: Some(id), .. } => {
            approvals::decide(global, client, &id, json!({"decision": Verdict::Approve})).await
        }
        Operate::Deny { id, reason } => {
            approvals::decide(global, client, &id, json!({"decision": Verdict::Deny, "reason": reason.join(" ")})).await
        }
        Operate::Answer { id, text } => approvals::decide(global, client, &id, json!({"answer": text.join(" ")})).await,
        Operate::Ask { agent, message, task: true, .. } => {
            let events = if global.verbose { Some(client.events().await?) } else { None };
            let input = json!({"input": message.join(" ")});
            let task: TaskId = client.post(&route(&["agents", &agent, "tasks"], &[]), Some(input)).await?;
            Ok(watch::conclude(global, &watch::until_ended(client, task.task_id, events).await?))
        }
        Operate::Ask { agent, message, session, from, .. } => {
            let from = match from {
                Some(what) => Some(session_id(client, &what, Tick::Last).await?),
                None => None,
            };
            let turn = json!({"message": message.join(" "), "sessionId": session, "fromSessionId": from});
            let answer: ChatReply = client.post(&route(&["agents", &agent, "chat"], &[]), Some(turn)).await?;
            let agent: AgentView = client.get(&route(&["agents", &agent], &[])).await?;
            eprintln!("session {}{}", short_id(answer.session_id), if agent.scripted { " (scripted)" } else { "" });
            done(global, &answer, &answer.reply)
        }
        Operate::Backup { file } => transfer::backup(global, client, &file).await,
    }
}

async fn sources(global: &Global, client: &Client, agent: Option<String>) -> Exit {
    let names = match agent {
        Some(name) => vec![name],
        None => {
            let agents = client.list::<Agents>(&["agents"], &[], usize::MAX).await?;
            agents.into_iter().filter(|agent| !agent.sources.is_empty()).map(|agent| agent.name).collect()
        }
    };
    let mut all = Vec::new();
    for name in names {
        all.extend(client.get::<Sources>(&route(&["agents", &name, "sources"], &[])).await?.sources);
    }
    lists::sources(global, &all)
}

async fn act_on_inbox(global: &Global, client: &Client, agent: &str, action: InboxAction) -> Exit {
    match action {
        InboxAction::Retry { id } => {
            let event: EventView = post(client, &["agents", agent, "inbox", &id, "retry"]).await?;
            done(global, &event, "It is pending again.")
        }
        InboxAction::Archive { id } => {
            let event: EventView = post(client, &["agents", agent, "inbox", &id, "archive"]).await?;
            done(global, &event, "Archived.")
        }
        InboxAction::Purge => {
            let reply: Purged = post(client, &["agents", agent, "inbox", "purge"]).await?;
            done(global, &reply, &format!("Removed {} dead event(s).", reply.purged))
        }
    }
}

pub async fn trigger(global: &Global, client: &Client, agent: &str, input: Option<String>, wait: bool) -> Exit {
    // Opened first, so that the tick's first words are not missed. With no stream to spare, it shows only the steps.
    let events = if wait && !global.json {
        Some(client.events().await.unwrap_or_else(|_| Box::pin(futures_util::stream::empty())))
    } else {
        None
    };
    let body = input.map(|input| json!({"input": input}));
    let reply: TriggerReply = client.post(&route(&["agents", agent, "daemon", "trigger"], &[]), body).await?;
    if !wait {
        let outcome = render::plain(&json!(reply.outcome));
        return done(global, &reply, &format!("{agent}: {outcome}, session {}", short_id(reply.session_id)));
    }
    Ok(watch::conclude(global, &watch::until_ended(client, reply.session_id, events).await?))
}

/// The one that an agent's name stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Tick {
    Running,
    RunningOrLast,
    Last,
}

/// `what` is a session's id, or an agent's name.
pub async fn session_id(client: &Client, what: &str, which: Tick) -> Result<String> {
    if what.len() >= 12 && what.chars().all(|c| c.is_ascii_hexdigit() || c == '-') {
        return Ok(what.into());
    }
    let (running, last) = match client.get::<DaemonView>(&route(&["agents", what, "daemon"], &[])).await {
        Ok(daemon) => (daemon.current_session, daemon.last_session),
        // An agent whose file is broken or gone still has a history.
        Err(error) => {
            let history = client.list::<Sessions>(&["sessions"], &[("agent", Some(what.into()))], 1).await;
            (None, Some(history.ok().and_then(|mut all| all.pop()).ok_or(error)?))
        }
    };
    let session = match which {
        Tick::Running => running,
        Tick::RunningOrLast => running.or(last),
        Tick::Last => last,
    };
    let lack = if which == Tick::Running { "has no tick running" } else { "has had no tick" };
    let session =
        session.with_context(|| format!("`{what}` {lack}; `tickd sessions {what} --all` lists what it has"))?;
    Ok(session.id.to_string())
}
