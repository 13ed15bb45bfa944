//! Everything that the tree is made from, and which of it each child is given. No child sees the whole.

use std::{collections::BTreeSet, sync::Arc};

use tickd_config::Workspace;
use tokio::sync::{Semaphore, broadcast};
use tokio_util::sync::CancellationToken;

use crate::{
    agent,
    ledger::{Ledger, Metrics},
    messages::{
        ToAlerts, ToCluster, ToInbox, ToMemory,
        addresses::Addresses,
        admission::Admission,
        ownership::{Ownership, Role},
        requests::Requests,
    },
    ports::{Clock, Host, Model, Toolbox, store::Store},
    records::Hint,
    tree::{alerts, cluster, daemon, inbox, memory, retention},
    util::watched::Watched,
};

/// Daemons that may be reading their records at once. Memory that a crowded start takes is never given back.
const DAEMONS_AT_ONCE: usize = 256;

pub struct Ports {
    pub store: Arc<dyn Store>,
    pub clock: Arc<dyn Clock>,
    pub model: Arc<dyn Model>,
    pub host: Arc<dyn Host>,
    pub toolbox: Arc<dyn Toolbox>,
}

pub struct Wiring {
    pub ledger: Ledger,
    pub addresses: Arc<Addresses>,
    pub ownership: Arc<Ownership>,
    pub requests: Requests,
    pub metrics: Arc<Metrics>,
    pub stopping: CancellationToken,
    pub runs: Arc<agent::Needs>,
    pub sources_down: Arc<Watched<BTreeSet<String>>>,
}

impl Wiring {
    pub fn new(ports: Ports, workspace: Workspace, role: Role) -> Self {
        let ledger = Ledger::new(ports.store, ports.clock, workspace);
        let addresses = Arc::new(Addresses::default());
        let ownership = Arc::new(Ownership::new(ledger.new_id(), role));
        let stopping = CancellationToken::new();
        let requests = Requests::new(ledger.clone(), addresses.clone(), ownership.clone(), stopping.clone());
        let metrics = Arc::new(Metrics::default());
        let routed = addresses.clone();
        ledger.route_hints(Box::new(move |hint| route(hint, &routed)));
        let runs = Arc::new(agent::Needs {
            ledger: ledger.retrying(),
            model: ports.model,
            host: ports.host,
            toolbox: ports.toolbox,
            admission: Admission(addresses.clone()),
            requests: requests.clone(),
            metrics: metrics.clone(),
            texts: broadcast::Sender::new(1024),
            is_unattended: ownership.role.is_unattended(),
            stopping: stopping.clone(),
        });
        Self { ledger, addresses, ownership, requests, metrics, stopping, runs, sources_down: Arc::default() }
    }

    pub(super) fn for_cluster(&self) -> cluster::Needs {
        cluster::Needs {
            ledger: self.ledger.clone(),
            ownership: self.ownership.clone(),
            addresses: self.addresses.clone(),
            requests: self.requests.clone(),
            host: self.runs.host.clone(),
            stopping: self.stopping.clone(),
        }
    }

    pub(super) fn for_memory(&self) -> memory::Needs {
        memory::Needs {
            ledger: self.ledger.clone(),
            ownership: self.ownership.clone(),
            requests: self.requests.clone(),
            admission: self.runs.admission.clone(),
            model: self.runs.model.clone(),
            host: self.runs.host.clone(),
            metrics: self.metrics.clone(),
            stopping: self.stopping.clone(),
        }
    }

    pub(super) fn for_inbox(&self) -> inbox::Needs {
        inbox::Needs {
            ledger: self.ledger.clone(),
            ownership: self.ownership.clone(),
            host: self.runs.host.clone(),
            sources_down: self.sources_down.clone(),
            starting: Default::default(),
            requests: self.requests.clone(),
        }
    }

    pub(super) fn for_alerts(&self) -> alerts::Needs {
        alerts::Needs {
            ledger: self.ledger.clone(),
            ownership: self.ownership.clone(),
            requests: self.requests.clone(),
            stopping: self.stopping.clone(),
        }
    }

    pub(super) fn for_retention(&self) -> retention::Needs {
        retention::Needs { ledger: self.ledger.clone(), ownership: self.ownership.clone() }
    }

    pub(super) fn for_daemons(&self) -> daemon::Needs {
        daemon::Needs {
            ledger: self.ledger.retrying(),
            ownership: self.ownership.clone(),
            addresses: self.addresses.clone(),
            host: self.runs.host.clone(),
            metrics: self.metrics.clone(),
            stopping: self.stopping.clone(),
            turns: Semaphore::new(DAEMONS_AT_ONCE),
            runs: self.runs.clone(),
        }
    }
}

/// Tells the actor, if any, that has work because of a commit.
fn route(hint: &Hint, addresses: &Addresses) {
    match hint {
        Hint::Event { agent } | Hint::Conversation { agent } => addresses.daemons.wake(agent),
        Hint::Outbox { lane } => addresses.alerts.tell(ToAlerts::Outbox(lane.clone())),
        Hint::Note { id } => addresses.memory.tell(ToMemory::Changed(*id)),
        Hint::Extraction { agent } => addresses.memory.tell(ToMemory::Extract { agent: agent.clone() }),
        Hint::ForwardedRequest { id } => addresses.cluster.tell(ToCluster::Forwarded(*id)),
        Hint::Resync => {
            addresses.daemons.review_all();
            addresses.memory.tell(ToMemory::Resync);
            addresses.inbox.tell(ToInbox::Review);
            addresses.alerts.tell(ToAlerts::Round);
        }
        Hint::Session { .. } | Hint::Step { .. } | Hint::Alert { .. } | Hint::Approval { .. } => {}
    }
}
