//! Opening, reminding of and closing incidents, as parts of whichever commit causes them.

use std::time::Duration;

use jiff::Timestamp;
use tickd_config::{ModelRef, Workspace, duration};
use uuid::Uuid;

use crate::{
    World,
    records::{Alert, AlertKind, Delivery, DeliveryStatus, Failure, Incident, Letter, Reason, Target, WORKSPACE},
    rules::{events::MAX_HOPS, slots::since},
    store::{Db, StoreError, Tx},
    text,
};

pub(crate) const PARKED: &str = "parked";
pub(crate) const NOT_LOADED: &str = "not_loaded";
pub(crate) const MISSED: &str = "missed";
pub(crate) const CLOCK: &str = "clock";
pub(crate) const DEAD_EVENT: &str = "dead_event";
pub(crate) const HOP_LIMIT: &str = "hop_limit";
pub(crate) const BUDGET_WARNING: &str = "budget_warning";
/// Followed by the name of the sink or agent that results do not reach.
pub(crate) const UNDELIVERED: &str = "undelivered:";

/// Incidents that even a tick with nothing to do shows to be over.
pub(crate) const ENDED_BY_IDLE: [&str; 6] = [PARKED, MISSED, CLOCK, "precheck", "heartbeat_file", "source"];

const MESSAGE_BYTES: usize = 8000;

/// Whether the key is one that a model chose, and so is about what the agent watches and not about the agent.
pub(crate) fn is_models_key(key: &str) -> bool {
    ![PARKED, NOT_LOADED, MISSED, CLOCK, DEAD_EVENT, HOP_LIMIT, BUDGET_WARNING].contains(&key)
        && !key.starts_with(UNDELIVERED)
        && Reason::ALL.iter().all(|reason| reason.word() != key)
}

/// After an hour, four more, and then daily.
fn reminder_gap(sent: u32) -> Duration {
    Duration::from_secs(3600 * [1, 4, 24][sent.min(2) as usize])
}

#[derive(Clone, Debug)]
pub(crate) struct Trouble {
    /// Whose routes the alert takes.
    pub agent: String,
    /// One incident for all agents, not one each.
    pub workspace_wide: bool,
    pub key: String,
    pub message: String,
    pub session: Option<Uuid>,
    pub hops: u32,
    pub shared_cause: Option<String>,
}

impl Trouble {
    pub fn new(agent: &str, key: &str, message: String) -> Self {
        Self {
            agent: agent.into(),
            workspace_wide: false,
            key: key.into(),
            message,
            session: None,
            hops: 0,
            shared_cause: None,
        }
    }

    pub fn of_failure(agent: &str, failure: &Failure, message: String) -> Self {
        Self { shared_cause: failure.shared_cause.clone(), ..Self::new(agent, failure.reason.word(), message) }
    }

    pub fn during(self, session: Uuid, hops: u32) -> Self {
        Self { session: Some(session), hops, ..self }
    }
}

/// Where an agent's alerts go. The workspace's go wherever any agent's do.
fn routes(workspace: &Workspace, owner: &str) -> Vec<String> {
    // The routes are in the file that does not load.
    if workspace.entries.get(owner).is_some_and(|entry| entry.agent.is_none()) {
        return workspace.settings.sinks.keys().cloned().collect();
    }
    let routed = workspace.agents().filter(|_| owner == WORKSPACE).chain(workspace.agent(owner));
    let mut to: Vec<_> = routed.flat_map(|agent| &agent.alerts_to).filter(|name| *name != owner).cloned().collect();
    to.sort();
    to.dedup();
    to
}

/// Whether more than one agent uses this provider or model.
fn is_shared(workspace: &Workspace, cause: &str) -> bool {
    let is_cause = |model: &ModelRef| model.provider == cause || model.to_string() == cause;
    let mut users =
        workspace.agents().filter_map(|agent| agent.model()).filter(|options| options.chain().any(is_cause));
    users.nth(1).is_some()
}

/// Whether it opened an incident, and did not merely add to one.
pub(crate) async fn raise(world: &World, db: &Db, tx: &mut Tx, trouble: Trouble) -> Result<bool, StoreError> {
    let (workspace, now) = (world.workspace(), world.now());
    let owner = if trouble.workspace_wide { WORKSPACE } else { &trouble.agent };
    let message = text::cut(&workspace.mask.text(&trouble.message), MESSAGE_BYTES);
    if let Some(open) = db.get::<Incident>(Incident::id_of(owner, &trouble.key)).await? {
        // All agents would fight over the count of a workspace-wide incident.
        if !trouble.workspace_wide {
            tx.unchanged(&open).put(&Incident {
                message,
                count: open.count + 1,
                revision: open.revision + 1,
                ..open.clone()
            });
        }
        return Ok(false);
    }
    let incident = Incident {
        agent: owner.into(),
        key: trouble.key,
        alert: Uuid::now_v7(),
        message: message.clone(),
        to: routes(&workspace, owner),
        hops: trouble.hops,
        opened_at: now,
        count: 1,
        reminders: 0,
        remind_at: now + reminder_gap(0),
        revision: 0,
        shared_cause: trouble.shared_cause.filter(|cause| is_shared(&workspace, cause)),
    };
    tx.insert(&incident);
    announce(&workspace, tx, &incident, AlertKind::Opened, message, trouble.session, now);
    Ok(true)
}

/// Raises it in a commit of its own.
pub(crate) async fn report(world: &World, trouble: Trouble) {
    let db = world.db.patient();
    loop {
        let mut tx = Tx::default();
        let stored = async { raise(world, &db, &mut tx, trouble.clone()).await.and(db.try_commit(tx).await) };
        match stored.await {
            Ok(true) => return,
            Ok(false) => {}
            Err(error) => {
                return tracing::error!(agent = %trouble.agent, "{}; this alert was not stored: {error}", trouble.message);
            }
        }
    }
}

/// Ends an incident, if it is open, in a commit of its own. After a store fault, the next occasion ends it.
pub(crate) async fn resolve(world: &World, agent: &str, key: &str) {
    if let Ok(Some(incident)) = world.db.get::<Incident>(Incident::id_of(agent, key)).await {
        let mut tx = Tx::default();
        recover(&world.workspace(), &mut tx, &incident, None, world.now());
        let _ = world.db.try_commit(tx).await;
    }
}

fn so_far(incident: &Incident, now: Timestamp) -> String {
    let length = duration::show(Duration::from_secs(since(incident.opened_at, now).as_secs()));
    format!("{length} (seen {} time{})", incident.count, if incident.count == 1 { "" } else { "s" })
}

pub(crate) fn remind(workspace: &Workspace, tx: &mut Tx, incident: &Incident, now: Timestamp) {
    let reminders = incident.reminders + 1;
    // The routes may have been mended since it opened. An agent whose file is broken keeps those that it had.
    let known = incident.agent == WORKSPACE || workspace.agent(&incident.agent).is_some();
    let reminded = Incident {
        to: if known { routes(workspace, &incident.agent) } else { incident.to.clone() },
        reminders,
        remind_at: now + reminder_gap(reminders),
        revision: incident.revision + 1,
        ..incident.clone()
    };
    tx.unchanged(incident).put(&reminded);
    let message = format!("still open after {}: {}", so_far(incident, now), incident.message);
    announce(workspace, tx, &reminded, AlertKind::Reminder, message, None, now);
}

pub(crate) fn recover(workspace: &Workspace, tx: &mut Tx, incident: &Incident, session: Option<Uuid>, now: Timestamp) {
    tx.unchanged(incident).delete(incident);
    let message = format!("recovered after {}; it was: {}", so_far(incident, now), text::line(&incident.message, 300));
    announce(workspace, tx, incident, AlertKind::Recovered, message, session, now);
}

fn announce(
    workspace: &Workspace,
    tx: &mut Tx,
    incident: &Incident,
    kind: AlertKind,
    message: String,
    session: Option<Uuid>,
    now: Timestamp,
) {
    let (id, word) = match kind {
        AlertKind::Opened => (incident.alert, "alert"),
        AlertKind::Reminder => (Uuid::now_v7(), "reminder"),
        AlertKind::Recovered => (Uuid::now_v7(), "recovery"),
    };
    let (agent, key) = (incident.agent.clone(), incident.key.clone());
    tx.log_alert(&agent, format!("{word} [{key}] {}", text::line(&message, 1000)));
    tx.put(&Alert { id, agent: agent.clone(), key: key.clone(), kind, message: message.clone(), session, at: now });
    let letter = Letter {
        agent,
        kind: word.into(),
        key: Some(key),
        session,
        text: message,
        hops: incident.hops,
        shared_cause: incident.shared_cause.clone(),
    };
    post(workspace, tx, &incident.to, id, &letter, now);
}

/// Puts a letter in the outbox for each name. Returns whether the hop limit kept it from an agent.
pub(crate) fn post(
    workspace: &Workspace,
    tx: &mut Tx,
    names: &[String],
    about: Uuid,
    letter: &Letter,
    now: Timestamp,
) -> bool {
    let mut ended = false;
    for name in names {
        if let Some(sink) = workspace.settings.sinks.get(name) {
            let parts = text::split(&letter.text, sink.format.text_limit());
            for (index, part) in parts.iter().enumerate() {
                let whole = Delivery::new(
                    about,
                    Target::Sink(name.clone()),
                    Letter { text: part.to_string(), ..letter.clone() },
                    now,
                );
                tx.put(&Delivery { part: (index + 1, parts.len()), ..whole });
            }
            continue;
        }
        let mut delivery = Delivery::new(about, Target::Agent(name.clone()), letter.clone(), now);
        if letter.hops >= MAX_HOPS {
            (delivery.status, delivery.error) =
                (DeliveryStatus::Failed, Some(format!("the chain ends here, after {MAX_HOPS} hops")));
            ended = true;
        }
        tx.put(&delivery);
    }
    ended
}
