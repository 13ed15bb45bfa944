//! The alerts actor: it keeps the outbox moving, sends reminders, and tells of a failing store.

use std::{collections::HashMap, sync::Arc, time::Duration};

use ractor::{Actor, ActorProcessingErr, ActorRef};
use uuid::Uuid;

use crate::{
    World,
    incidents::{self, Trouble},
    outbox,
    records::{Daemon, Delivery, Incident, Letter, Target, WORKSPACE},
    store::{Scan, StoreError, Tx},
    task::Task,
};

const ROUND_EVERY: Duration = Duration::from_secs(60);
/// A store that is nearly full fails and works by turns. It has recovered once it has worked this long.
const STEADY: Duration = Duration::from_secs(30);

pub(crate) enum Message {
    Outbox(String),
    Drained(String),
    /// Send the reminders that are due, and look for deliveries whose hint was lost.
    Round,
    /// The agents' files have been read.
    Loaded,
}

pub(crate) struct Alerts;

pub(crate) struct State {
    world: Arc<World>,
    /// The lanes being drained, and whether more came meanwhile.
    lanes: HashMap<String, (Task, bool)>,
    _round: Task,
    _store_watch: Task,
}

/// Tells the actor that a lane's task is over, even if it panicked.
struct OnEnd(ActorRef<Message>, String);

impl Drop for OnEnd {
    fn drop(&mut self) {
        let _ = self.0.cast(Message::Drained(std::mem::take(&mut self.1)));
    }
}

impl Actor for Alerts {
    type Msg = Message;
    type State = State;
    type Arguments = Arc<World>;

    async fn pre_start(&self, myself: ActorRef<Message>, world: Arc<World>) -> Result<State, ActorProcessingErr> {
        let _ = myself.cast(Message::Loaded);
        let _round = Task::send_after(&myself, Duration::ZERO, Message::Round);
        Ok(State { lanes: HashMap::new(), _round, _store_watch: Task::spawn(watch_store(world.clone())), world })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Outbox(lane) => state.drain(lane, &myself),
            Message::Drained(lane) => {
                if let Some((_, true)) = state.lanes.remove(&lane) {
                    state.drain(lane, &myself);
                }
            }
            Message::Round => {
                state._round = Task::send_after(&myself, ROUND_EVERY, Message::Round);
                // A store fault is reported elsewhere, and the next round tries again.
                for head in outbox::heads(&state.world).await.unwrap_or_default() {
                    state.drain(head.lane_name(), &myself);
                }
                let _ = remind(&state.world).await;
            }
            Message::Loaded => drop(tell_of_unloaded(&state.world).await),
        }
        Ok(())
    }
}

impl State {
    fn drain(&mut self, lane: String, myself: &ActorRef<Message>) {
        let (world, end) = (self.world.clone(), (myself.clone(), lane.clone()));
        self.lanes.entry(lane).and_modify(|(_, more)| *more = true).or_insert_with(|| {
            let task = Task::spawn(async move {
                let end = OnEnd(end.0, end.1);
                if let Err(error) = outbox::drain(&world, &end.1).await {
                    tracing::error!("deliveries to {} are held up: {error}", end.1);
                }
            });
            (task, false)
        });
    }
}

/// A broken edit does no harm until the next start, and then its daemon would be gone in silence.
async fn tell_of_unloaded(world: &World) -> Result<(), StoreError> {
    let (workspace, db) = (world.workspace(), world.db.patient());
    let open = db.all::<Incident>(Scan::ids("", 1000)).await?;
    let open: Vec<_> = open.iter().filter(|open| open.key == incidents::NOT_LOADED).map(|open| &open.agent).collect();
    for name in open.iter().filter(|name| workspace.agent(name).is_some()) {
        incidents::resolve(world, name, incidents::NOT_LOADED).await;
    }
    let unloaded = workspace.entries.iter().filter(|(_, entry)| entry.agent.is_none()).map(|(name, _)| name);
    for name in
        unloaded.filter(|name| world.role.schedules(name) && !world.cluster().defines(name) && !open.contains(name))
    {
        let ran = |daemon: Daemon| !daemon.stopped && (daemon.cursor.is_some() || daemon.last_session.is_some());
        if let Err(why) = workspace.find(name)
            && db.get(name).await?.is_some_and(ran)
        {
            incidents::report(world, Trouble::new(name, incidents::NOT_LOADED, why)).await;
        }
    }
    Ok(())
}

async fn remind(world: &World) -> Result<(), StoreError> {
    let (workspace, now) = (world.workspace(), world.now());
    let is_due = |incident: &Incident| incident.remind_at <= now;
    if !world.cluster().is_mine("reminders") || !world.db.list(Scan::listing("", 1)).await?.iter().any(is_due) {
        return Ok(());
    }
    let due = world.db.list::<Incident>(Scan::listing("", 1000)).await?;
    let commits = due.iter().take_while(|incident| is_due(incident)).map(|incident| {
        let mut tx = Tx::default();
        // An agent that was removed can never recover.
        if incident.agent == WORKSPACE || world.knows(&incident.agent) {
            incidents::remind(&workspace, &mut tx, incident, now);
        } else {
            tx.delete(incident);
        }
        world.db.try_commit(tx)
    });
    futures_util::future::try_join_all(commits).await.map(drop)
}

/// The outbox is in the store, so word of the store's own failure goes straight to every sink.
async fn watch_store(world: Arc<World>) {
    let mut fault = world.db.watch_fault();
    while let Ok(Some(error)) = fault.wait_for(Option::is_some).await.map(|fault| fault.clone()) {
        tracing::error!("alert [store] {error}; nothing starts or is accepted until it works again");
        broadcast(&world, "alert", format!("{error}; no tick starts until it works again")).await;
        loop {
            let _ = fault.wait_for(Option::is_none).await.is_ok();
            if tokio::time::timeout(STEADY, async { fault.wait_for(Option::is_some).await.is_ok() }).await.is_err() {
                break;
            }
        }
        tracing::warn!("recovery [store] the store works again");
        broadcast(&world, "recovery", "the store works again".into()).await;
    }
}

async fn broadcast(world: &World, kind: &str, text: String) {
    let workspace = world.workspace();
    let text = workspace.mask.text(&text).into_owned();
    let letter =
        Letter { agent: WORKSPACE.into(), kind: kind.into(), key: Some("store".into()), text, ..Letter::default() };
    let sends = workspace.settings.sinks.keys().map(|name| {
        let delivery = Delivery::new(Uuid::now_v7(), Target::Sink(name.clone()), letter.clone(), world.now());
        async move {
            for wait in [1, 5, 30] {
                if outbox::send(world, &delivery).await.is_ok() {
                    break;
                }
                tokio::time::sleep(Duration::from_secs(wait)).await;
            }
        }
    });
    futures_util::future::join_all(sends).await;
}
