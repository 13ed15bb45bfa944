//! What every actor shares: the ports, the current workspace and the way to each other.

use std::{
    collections::BTreeSet,
    sync::{Arc, Weak},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tickd_config::Workspace;
use tokio::sync::{Notify, Semaphore, SemaphorePermit, broadcast, watch};
use uuid::Uuid;

use crate::{
    alerts, cluster, daemon, memory,
    metrics::Metrics,
    ports::{Clock, Host, Model, Sink, Source, Toolbox},
    registry::Registry,
    store::{Db, Hint, Store, StoreError},
};

/// Requests that may be in the tree's mailboxes at once.
const MAX_REQUESTS: usize = 4096;
/// Daemons that may be reading their records at once. Memory that a crowded start takes is never given back.
const MAX_STARTING: usize = 256;

pub struct Ports {
    pub store: Arc<dyn Store>,
    pub clock: Arc<dyn Clock>,
    pub model: Arc<dyn Model>,
    pub host: Arc<dyn Host>,
    pub toolbox: Arc<dyn Toolbox>,
    pub sink: Arc<dyn Sink>,
    pub source: Arc<dyn Source>,
}

/// What this process is for.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Server,
    /// Only these daemons keep their schedules. The other agents still answer alerts and requests.
    Foreground(BTreeSet<String>),
    /// These daemons run when they are triggered, and nothing else runs.
    DryRun(BTreeSet<String>),
    /// The store is open for a command that runs nothing.
    Offline,
}

impl Role {
    /// Whether this agent's timer runs, and its events wake it as its file says.
    pub fn schedules(&self, agent: &str) -> bool {
        match self {
            Self::Server => true,
            Self::Foreground(names) => names.contains(agent),
            Self::DryRun(_) | Self::Offline => false,
        }
    }

    /// Whether this agent runs at all.
    pub fn runs(&self, agent: &str) -> bool {
        match self {
            Self::Server | Self::Foreground(_) => true,
            Self::DryRun(names) => names.contains(agent),
            Self::Offline => false,
        }
    }
}

/// Why a request was not carried out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    Full(String),
    #[error("{0}")]
    Unavailable(String),
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Stale(_) => Self::Conflict("it changed meanwhile; try again".into()),
            other => Self::Unavailable(other.to_string()),
        }
    }
}

/// A piece of a reply that is still being written, masked. It is not stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename = "text")]
pub struct TextInFlight {
    pub session: Uuid,
    pub agent: String,
    /// Of the step that the reply will be. Another try has a higher one.
    pub index: usize,
    pub text: String,
}

pub struct World {
    /// Of this server, for as long as the process lives.
    pub id: Uuid,
    pub role: Role,
    pub db: Db,
    pub ports: Ports,
    pub registry: Registry,
    pub metrics: Metrics,
    pub(crate) cluster: watch::Sender<Arc<cluster::View>>,
    pub(crate) decided: Notify,
    pub(crate) starting: Semaphore,
    workspace: watch::Sender<Arc<Workspace>>,
    stopping: watch::Sender<bool>,
    feed: broadcast::Sender<Hint>,
    /// Apart from the hints, so that a flood of text costs no reader a hint.
    texts: broadcast::Sender<TextInFlight>,
    requests: Semaphore,
}

impl World {
    pub fn new(ports: Ports, workspace: Workspace, role: Role) -> Arc<Self> {
        Arc::new_cyclic(|world: &Weak<Self>| {
            let world = world.clone();
            ports.store.listen(Box::new(move |hint| world.upgrade().iter().for_each(|world| world.pass_on(hint))));
            Self {
                id: Uuid::now_v7(),
                db: Db::new(ports.store.clone()),
                registry: Registry::default(),
                metrics: Metrics::default(),
                cluster: watch::Sender::default(),
                decided: Notify::new(),
                starting: Semaphore::new(MAX_STARTING),
                workspace: watch::Sender::new(Arc::new(workspace)),
                stopping: watch::Sender::new(false),
                feed: broadcast::Sender::new(1024),
                texts: broadcast::Sender::new(1024),
                requests: Semaphore::new(MAX_REQUESTS),
                role,
                ports,
            }
        })
    }

    pub fn now(&self) -> Timestamp {
        self.ports.clock.now()
    }

    pub fn workspace(&self) -> Arc<Workspace> {
        self.workspace.borrow().clone()
    }

    pub(crate) fn replace_workspace(&self, workspace: Workspace) -> Arc<Workspace> {
        self.workspace.send_replace(Arc::new(workspace))
    }

    pub fn cluster(&self) -> Arc<cluster::View> {
        self.cluster.borrow().clone()
    }

    /// Whether this server or another has a file for the agent.
    pub(crate) fn knows(&self, agent: &str) -> bool {
        self.workspace().entries.contains_key(agent) || self.cluster().defines(agent)
    }

    /// Every hint from now on. A reader that falls behind loses some.
    pub fn subscribe(&self) -> broadcast::Receiver<Hint> {
        self.feed.subscribe()
    }

    pub fn texts(&self) -> broadcast::Receiver<TextInFlight> {
        self.texts.subscribe()
    }

    pub(crate) fn show(&self, text: TextInFlight) {
        let _ = self.texts.send(text);
    }

    pub fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    pub async fn stopping(&self) {
        let _ = self.stopping.subscribe().wait_for(|stopping| *stopping).await;
    }

    pub(crate) fn begin_stopping(&self) {
        self.stopping.send_replace(true);
    }

    /// Mailboxes are unbounded, so a request takes one of these before it is sent.
    pub(crate) fn admit_request(&self) -> Result<SemaphorePermit<'_>, Refusal> {
        self.requests
            .try_acquire()
            .map_err(|_| Refusal::Full(format!("{MAX_REQUESTS} requests are waiting already; try again shortly")))
    }

    pub(crate) fn pass_on(&self, hint: &Hint) {
        let registry = &self.registry;
        match hint {
            Hint::Event { agent } => registry.wake(agent),
            Hint::Approval { .. } => self.decided.notify_waiters(),
            Hint::Outbox { lane } => registry.alerts.tell(alerts::Message::Outbox(lane.clone())),
            Hint::Note { id } => registry.memory.tell(memory::Message::Changed(*id)),
            Hint::Extraction { agent } => registry.memory.tell(memory::Message::Extract(agent.clone())),
            Hint::Errand { id } => registry.cluster.tell(cluster::Message::Errand(*id)),
            Hint::Resync => {
                registry.tell_daemons(|| daemon::Message::Review);
                registry.memory.tell(memory::Message::Resync);
                registry.alerts.tell(alerts::Message::Round);
            }
            Hint::Session { .. } | Hint::Step { .. } | Hint::Alert { .. } => {}
        }
        if self.feed.receiver_count() > 0 {
            let _ = self.feed.send(hint.clone());
        }
    }
}
