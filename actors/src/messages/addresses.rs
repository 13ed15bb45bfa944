//! How actors find each other, also after a restart. Only the root writes here.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use ractor::{ActorCell, ActorRef, Message};
use tokio::sync::oneshot;

use super::{ToAlerts, ToCluster, ToDaemon, ToInbox, ToMemory, ToRetention, ToRoot, ToService, permit::ToAdmission};
use crate::{records::RequestError, util::watched::Watched};

/// A child of the root.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Child {
    Cluster,
    Admission,
    Memory,
    Inbox,
    Alerts,
    Retention,
    Daemon(String),
    Service(&'static str),
}

impl Child {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Cluster => "cluster",
            Self::Admission => "admission",
            Self::Memory => "memory",
            Self::Inbox => "inbox",
            Self::Alerts => "alerts",
            Self::Retention => "retention",
            Self::Daemon(_) => "daemon",
            Self::Service(name) => name,
        }
    }
}

pub struct ActorStatus {
    pub name: String,
    pub cell: ActorCell,
    pub parked: bool,
    pub restarts: u32,
}

impl ActorStatus {
    pub fn is_up(&self) -> bool {
        is_up(&self.cell)
    }
}

fn is_up(cell: &ActorCell) -> bool {
    cell.get_status() <= ractor::ActorStatus::Upgrading
}

struct Incarnation<M> {
    actor: ActorRef<M>,
    restarts: u32,
}

/// Where one shared actor is found, whichever incarnation that is.
pub struct Address<M>(Watched<Option<Incarnation<M>>>);

impl<M> Default for Address<M> {
    fn default() -> Self {
        Self(Watched::new(None))
    }
}

impl<M: Message> Address<M> {
    pub fn fill(&self, actor: ActorRef<M>) {
        self.0.update(|current| {
            let restarts = current.as_ref().map_or(0, |earlier| earlier.restarts + 1);
            *current = Some(Incarnation { actor, restarts });
        });
    }

    /// Lost if the actor is down; its successor starts from the store.
    pub fn tell(&self, message: M) {
        self.0.read(|current| {
            if let Some(current) = current {
                let _ = current.actor.cast(message);
            }
        });
    }

    /// Waits for an incarnation that is up. `None` if that one crashes before it answers.
    pub async fn ask<T>(&self, message: impl FnOnce(oneshot::Sender<T>) -> M) -> Option<T> {
        let actor = self.0.wait_for(|current| Some(current.as_ref()?.actor.clone()).filter(|actor| is_up(actor))).await;
        let (reply, answer) = oneshot::channel();
        actor.cast(message(reply)).ok()?;
        answer.await.ok()
    }

    fn status(&self, child: Child) -> Option<ActorStatus> {
        self.0.read(|current| {
            let Incarnation { actor, restarts } = current.as_ref()?;
            Some(ActorStatus { name: child.kind().into(), cell: actor.get_cell(), parked: false, restarts: *restarts })
        })
    }
}

struct DaemonAddress {
    actor: ActorRef<ToDaemon>,
    parked: bool,
    restarts: u32,
    /// A wake-up is in its mailbox already.
    woken: AtomicBool,
}

#[derive(Default)]
pub struct Daemons(Watched<BTreeMap<String, DaemonAddress>>);

impl Daemons {
    /// The actor has its address before it reads the store, so that no hint falls between the two.
    pub fn fill(&self, agent: &str, actor: ActorRef<ToDaemon>) {
        self.0.update(|all| {
            let restarts = all.get(agent).map_or(0, |earlier| earlier.restarts);
            let _ = actor.cast(ToDaemon::Review);
            all.insert(agent.into(), DaemonAddress { actor, parked: false, restarts, woken: false.into() });
        });
    }

    pub fn record_crash(&self, agent: &str, parked: bool) {
        self.0.update(|all| {
            if let Some(daemon) = all.get_mut(agent) {
                daemon.restarts += 1;
                daemon.parked = parked;
            }
        });
    }

    pub fn remove(&self, agent: &str) {
        self.0.update(|all| all.remove(agent));
    }

    fn with<R>(&self, agent: &str, look: impl FnOnce(&DaemonAddress) -> R) -> Option<R> {
        self.0.read(|all| all.get(agent).map(look))
    }

    pub fn status(&self, agent: &str) -> Option<ActorStatus> {
        self.with(agent, |DaemonAddress { actor, parked, restarts, .. }| ActorStatus {
            name: agent.into(),
            cell: actor.get_cell(),
            parked: *parked,
            restarts: *restarts,
        })
    }

    pub fn is_up(&self, agent: &str) -> bool {
        self.with(agent, |daemon| is_up(&daemon.actor)) == Some(true)
    }

    pub fn review(&self, agent: &str) {
        self.with(agent, |daemon| drop(daemon.actor.cast(ToDaemon::Review)));
    }

    pub fn review_all(&self) {
        self.0.read(|all| all.values().for_each(|daemon| drop(daemon.actor.cast(ToDaemon::Review))));
    }

    /// Any number of these leave one message in the mailbox.
    pub fn wake(&self, agent: &str) {
        self.with(agent, |daemon| {
            if !daemon.woken.swap(true, Relaxed) {
                let _ = daemon.actor.cast(ToDaemon::Wake);
            }
        });
    }

    pub fn woke(&self, agent: &str) {
        self.with(agent, |daemon| daemon.woken.store(false, Relaxed));
    }

    /// Waits out a restart.
    pub async fn running(&self, agent: &str) -> Result<ActorRef<ToDaemon>, RequestError> {
        let settled = self.0.wait_for(|all| {
            let daemon = all.get(agent)?;
            if daemon.parked {
                let why =
                    format!("`{agent}` is parked after repeated crashes; `tickd unpause {agent}` starts it again");
                return Some(Err(RequestError::Conflict(why)));
            }
            is_up(&daemon.actor).then(|| Ok(daemon.actor.clone()))
        });
        settled.await
    }
}

type NamedService = (&'static str, Arc<Address<ToService>>);

#[derive(Default)]
pub struct Addresses {
    pub root: Address<ToRoot>,
    pub cluster: Address<ToCluster>,
    pub admission: Address<ToAdmission>,
    pub memory: Address<ToMemory>,
    pub inbox: Address<ToInbox>,
    pub alerts: Address<ToAlerts>,
    pub retention: Address<ToRetention>,
    pub daemons: Daemons,
    services: Watched<Vec<NamedService>>,
}

impl Addresses {
    pub fn service(&self, name: &'static str) -> Arc<Address<ToService>> {
        self.services.update(|all| {
            if let Some((_, address)) = all.iter().find(|(other, _)| *other == name) {
                return address.clone();
            }
            let address = Arc::<Address<ToService>>::default();
            all.push((name, address.clone()));
            address
        })
    }

    /// The shared actors, in the order in which they start.
    pub fn shared(&self) -> Vec<ActorStatus> {
        let all = [
            self.cluster.status(Child::Cluster),
            self.admission.status(Child::Admission),
            self.memory.status(Child::Memory),
            self.inbox.status(Child::Inbox),
            self.alerts.status(Child::Alerts),
            self.retention.status(Child::Retention),
        ];
        let services = self.services.get().into_iter().map(|(name, address)| address.status(Child::Service(name)));
        all.into_iter().chain(services).flatten().collect()
    }
}
