//! The root: it starts its children in order, restarts the one that crashes, and stops them in reverse.

mod running;
mod tools;
mod vitals;
mod wiring;

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use ractor::{Actor, ActorCell, ActorId, ActorProcessingErr, ActorRef, SupervisionEvent};
pub use running::Tree;
use tickd_config::Workspace;
use tokio::{sync::watch, time::Instant};
pub use wiring::{Ports, Wiring};

use super::{
    admission::AdmissionActor,
    alerts::{self, Alerts},
    cluster::{self, ClusterActor},
    daemon::{self, DaemonActor},
    inbox::Inbox,
    memory::Memory,
    retention::Retention,
    service::ServiceActor,
};
use crate::{
    messages::{
        Handled, ToAlerts, ToInbox, ToMemory, ToRoot,
        addresses::{Address, Child},
        ownership::Role,
        tasks::{ChildEnded, Task, Tasks},
    },
    ports::Service,
    records::IncidentKey,
    rules::{incidents::NewIncident, lifecycle::Departure},
    util::time::doubled,
};

const MAX_CRASHES: usize = 5;
const CRASH_WINDOW: Duration = Duration::from_secs(60);
/// How long a shutdown waits for the outbox. What is left is sent after the next start.
const LAST_POST: Duration = Duration::from_secs(3);

/// `None` while the tree runs.
type Ending = Option<Result<(), String>>;

struct Root;

struct RootArguments {
    wiring: Arc<Wiring>,
    services: Vec<Arc<dyn Service>>,
    end: watch::Sender<Ending>,
}

struct RootState {
    wiring: Arc<Wiring>,
    daemon_needs: Arc<daemon::Needs>,
    myself: ActorRef<ToRoot>,
    services: Vec<Arc<dyn Service>>,
    end: watch::Sender<Ending>,
    children: HashMap<ActorId, Child>,
    daemons_up: usize,
    crashes: BTreeMap<Child, VecDeque<Instant>>,
    tasks: Tasks,
    vitals: Vec<Task>,
}

impl Actor for Root {
    type Msg = ToRoot;
    type State = RootState;
    type Arguments = RootArguments;

    async fn pre_start(&self, myself: ActorRef<ToRoot>, given: RootArguments) -> Result<RootState, ActorProcessingErr> {
        given.wiring.addresses.root.fill(myself.clone());
        let mut state = RootState {
            daemon_needs: Arc::new(given.wiring.for_daemons()),
            wiring: given.wiring,
            myself,
            services: given.services,
            end: given.end,
            children: HashMap::new(),
            daemons_up: 0,
            crashes: BTreeMap::new(),
            tasks: Tasks::default(),
            vitals: Vec::new(),
        };
        state.start_all().await?;
        Ok(state)
    }

    async fn handle(&self, _: ActorRef<ToRoot>, message: ToRoot, state: &mut RootState) -> Handled {
        match message {
            ToRoot::Reload(workspace, done) => {
                state.reload(*workspace).await?;
                let _ = done.send(());
            }
            ToRoot::Restart(child) => state.start(child, state.wiring.ledger.now()).await?,
            ToRoot::Unpark(name, done) => {
                state.unpark(name).await?;
                let _ = done.send(());
            }
            ToRoot::ShutDown => {
                state.wiring.stopping.cancel();
                state.wiring.addresses.daemons.review_all();
                state.finish_if_drained().await;
            }
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<ToRoot>,
        event: SupervisionEvent,
        state: &mut RootState,
    ) -> Handled {
        match ChildEnded::of(event) {
            Some(ended) => state.child_ended(ended).await,
            None => Ok(()),
        }
    }
}

impl RootState {
    async fn start_all(&mut self) -> Handled {
        let wiring = self.wiring.clone();
        let last_alive = wiring.ledger.last_alive().await?;
        let left_open = wiring.ledger.daemons_with_sessions_open().await?;
        cluster::join(&wiring.for_cluster()).await?;
        let workspace = wiring.ledger.workspace();
        // An agent whose file is gone gets an actor too, for as long as it takes to close its sessions.
        let orphans = left_open.into_iter().map(|daemon| daemon.agent).filter(|name| workspace.agent(name).is_none());
        let daemons = workspace.agents().map(|agent| agent.name.clone()).chain(orphans).map(Child::Daemon);
        let services = self.services.iter().map(|service| Child::Service(service.name()));
        let shared = [Child::Cluster, Child::Admission, Child::Memory, Child::Inbox, Child::Alerts, Child::Retention];
        for child in Vec::from_iter(shared.into_iter().chain(daemons).chain(services)) {
            self.start(child, last_alive).await?;
        }
        if wiring.ownership.role != Role::Offline {
            self.vitals
                .push(Task::spawn(&self.myself, vitals::watch_clock(wiring.ledger.clone(), wiring.addresses.clone())));
            self.vitals.push(Task::spawn(&self.myself, vitals::keep_alive(wiring.ledger.clone())));
        }
        Ok(())
    }

    async fn spawn<A: Actor>(
        &self,
        address: &Address<A::Msg>,
        actor: A,
        needs: A::Arguments,
    ) -> Result<ActorCell, ActorProcessingErr> {
        let (actor, _) = Actor::spawn_linked(None, actor, needs, self.myself.get_cell()).await?;
        address.fill(actor.clone());
        Ok(actor.get_cell())
    }

    /// `last_alive` is when whatever ran before it was last known to be up.
    async fn start(&mut self, child: Child, last_alive: Timestamp) -> Handled {
        let wiring = &self.wiring;
        let at = &wiring.addresses;
        let cell = match &child {
            Child::Alerts | Child::Retention | Child::Cluster if wiring.ownership.role == Role::Offline => {
                return Ok(());
            }
            Child::Cluster if !wiring.ownership.cluster().is_shared() => return Ok(()),
            Child::Cluster => self.spawn(&at.cluster, ClusterActor, wiring.for_cluster()).await?,
            Child::Admission => self.spawn(&at.admission, AdmissionActor, wiring.ledger.clone()).await?,
            Child::Memory => self.spawn(&at.memory, Memory, wiring.for_memory()).await?,
            Child::Inbox => self.spawn(&at.inbox, Inbox, wiring.for_inbox()).await?,
            Child::Alerts => self.spawn(&at.alerts, Alerts, wiring.for_alerts()).await?,
            Child::Retention => self.spawn(&at.retention, Retention, wiring.for_retention()).await?,
            Child::Service(name) => match self.services.iter().find(|service| service.name() == *name) {
                Some(service) => self.spawn(&at.service(name), ServiceActor, service.clone()).await?,
                None => return Ok(()),
            },
            Child::Daemon(name) if wiring.stopping.is_cancelled() || at.daemons.is_up(name) => return Ok(()),
            Child::Daemon(name) => {
                let arguments = daemon::Arguments { needs: self.daemon_needs.clone(), name: name.clone(), last_alive };
                let (actor, _) = Actor::spawn_linked(None, DaemonActor, arguments, self.myself.get_cell()).await?;
                at.daemons.fill(name, actor.clone());
                self.daemons_up += 1;
                actor.get_cell()
            }
        };
        self.children.insert(cell.get_id(), child);
        Ok(())
    }

    async fn child_ended(&mut self, ChildEnded { actor, why }: ChildEnded) -> Handled {
        let Some(child) = self.children.remove(&actor) else { return Ok(()) };
        let Child::Daemon(name) = &child else {
            self.crashed(child, &why);
            return Ok(());
        };
        self.daemons_up -= 1;
        if self.wiring.stopping.is_cancelled() {
            self.finish_if_drained().await;
        } else if Departure::from_word(&why).is_none() {
            self.crashed(child, &why);
        } else if self.wiring.ledger.workspace().agent(name).is_none() {
            self.wiring.addresses.daemons.remove(name);
        } else {
            self.start(child, self.wiring.ledger.now()).await?;
        }
        Ok(())
    }

    fn crashed(&mut self, child: Child, why: &str) {
        self.wiring.metrics.crashed(child.kind());
        let crashes = self.crashes.entry(child.clone()).or_default();
        crashes.retain(|at| at.elapsed() < CRASH_WINDOW);
        crashes.push_back(Instant::now());
        let count = crashes.len();
        if let Child::Daemon(name) = &child {
            tracing::error!(agent = %name, "the daemon crashed: {why}");
            self.wiring.addresses.daemons.record_crash(name, count >= MAX_CRASHES);
        } else {
            tracing::error!("the {} actor crashed: {why}", child.kind());
        }
        if count < MAX_CRASHES {
            let myself = self.myself.clone();
            self.tasks.spawn(&self.myself, async move {
                tokio::time::sleep(doubled(Duration::from_millis(100), count as u32 - 1, CRASH_WINDOW)).await;
                let _ = myself.cast(ToRoot::Restart(child));
            });
        } else if let Child::Daemon(name) = child {
            let ledger = self.wiring.ledger.clone();
            let fix = format!("`tickd unpause {name}` starts it again");
            let message = format!("it crashed {count} times in a minute ({why}) and is parked; {fix}");
            self.tasks.spawn(&self.myself, async move {
                ledger.report(NewIncident::new(&name, IncidentKey::Parked, message)).await
            });
        } else {
            self.finish(Err(format!("the {} actor crashed {count} times in a minute: {why}", child.kind())));
        }
    }

    async fn unpark(&mut self, name: String) -> Handled {
        if !self.wiring.addresses.daemons.status(&name).is_some_and(|daemon| daemon.parked) {
            return Ok(());
        }
        let child = Child::Daemon(name);
        let down = self.crashes.remove(&child).and_then(|crashes| Some(crashes.back()?.elapsed()));
        self.start(child, self.wiring.ledger.now() - down.unwrap_or_default()).await
    }

    async fn reload(&mut self, workspace: Workspace) -> Handled {
        let wiring = self.wiring.clone();
        let daemons = &wiring.addresses.daemons;
        let old = wiring.ledger.replace_workspace(workspace);
        let new = wiring.ledger.workspace();
        for agent in new.agents() {
            let name = &agent.name;
            if old.agent(name).is_some_and(|old| Arc::ptr_eq(old, agent)) {
                continue;
            }
            match daemons.status(name) {
                Some(daemon) if daemon.parked => self.unpark(name.clone()).await?,
                Some(_) => daemons.review(name),
                None => self.start(Child::Daemon(name.clone()), wiring.ledger.now()).await?,
            }
        }
        for gone in old.agents().filter(|agent| new.agent(&agent.name).is_none()) {
            daemons.review(&gone.name);
        }
        wiring.addresses.memory.tell(ToMemory::Import);
        wiring.addresses.inbox.tell(ToInbox::Review);
        wiring.addresses.alerts.tell(ToAlerts::Loaded);
        Ok(())
    }

    async fn finish_if_drained(&mut self) {
        if self.daemons_up > 0 {
            return;
        }
        if self.wiring.ownership.role != Role::Offline {
            let _ = tokio::time::timeout(LAST_POST, alerts::tried_everything(&self.wiring.for_alerts())).await;
        }
        self.children.clear();
        for actor in self.wiring.addresses.shared().iter().rev() {
            let _ = actor.cell.kill_and_wait(None).await;
        }
        let _ = tokio::time::timeout(LAST_POST, cluster::leave(&self.wiring.for_cluster())).await;
        self.finish(Ok(()));
    }

    fn finish(&self, outcome: Result<(), String>) {
        self.end.send_replace(Some(outcome));
        self.myself.stop(None);
    }
}
