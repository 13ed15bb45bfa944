//! All that the executable may call.

use std::sync::Arc;
use std::time::Duration;

use tickd_config::{Agent, Workspace};
use tokio::sync::broadcast;

use crate::agent::TextInFlight;
use crate::agent::replay::{self, AtAGap, Replayed};
use crate::ledger::{Ledger, Metrics};
use crate::messages::ToRoot;
use crate::messages::addresses::ActorStatus;
use crate::messages::ownership::{Ownership, Role};
use crate::messages::requests::Requests;
use crate::ports::{Outage, Service};
use crate::records::{Session, Step};
use crate::tree::{Ports, Tree, Wiring};

/// A commit this recent is proof enough that the store can write.
const RECENT: Duration = Duration::from_secs(1);
const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Handle(Arc<Wiring>);

impl Handle {
    pub fn new(ports: Ports, workspace: Workspace, role: Role) -> Self {
        Self(Arc::new(Wiring::new(ports, workspace, role)))
    }

    /// Once for each handle.
    pub async fn start(&self, services: Vec<Arc<dyn Service>>) -> Result<Tree, String> {
        Tree::start(self.0.clone(), services).await
    }

    /// Returns once the new definitions are in force.
    pub async fn reload(&self, workspace: Workspace) {
        self.0.addresses.root.ask(|done| ToRoot::Reload(Box::new(workspace), done)).await;
    }

    /// For reads, and for changes that no actor has to make.
    pub fn ledger(&self) -> &Ledger {
        &self.0.ledger
    }

    /// For what an actor has to do.
    pub fn requests(&self) -> &Requests {
        &self.0.requests
    }

    pub fn workspace(&self) -> Arc<Workspace> {
        self.0.ledger.workspace()
    }

    pub fn ownership(&self) -> &Ownership {
        &self.0.ownership
    }

    pub fn metrics(&self) -> &Metrics {
        &self.0.metrics
    }

    /// Every piece from now on. A reader that falls behind loses some.
    pub fn texts(&self) -> broadcast::Receiver<TextInFlight> {
        self.0.runs.texts.subscribe()
    }

    /// The root's children other than daemons, in the order in which they start.
    pub fn shared_actors(&self) -> Vec<ActorStatus> {
        self.0.addresses.shared()
    }

    pub fn daemon_actor(&self, agent: &str) -> Option<ActorStatus> {
        self.0.addresses.daemons.status(agent)
    }

    /// These fail only the agents that use them, and so are no part of [`Handle::health`].
    pub fn outages(&self) -> Vec<Outage> {
        self.0.runs.toolbox.outages()
    }

    /// As `AGENT/SOURCE`. Like outages, these are no part of [`Handle::health`].
    pub fn sources_down(&self, most: usize) -> Vec<String> {
        self.0.sources_down.read(|all| all.iter().take(most).cloned().collect())
    }

    /// What is wrong, if the store cannot write or a shared actor is down.
    pub async fn health(&self) -> Result<(), String> {
        if let Some(down) = self.shared_actors().iter().find(|actor| !actor.is_up()) {
            return Err(format!("the {} actor is down", down.name));
        }
        let ledger = self.ledger();
        let is_in_doubt = ledger.fault().is_none() && !ledger.wrote_within(RECENT);
        if is_in_doubt && tokio::time::timeout(HEALTH_TIMEOUT, ledger.mark_alive()).await.is_err() {
            return Err("the store does not answer".into());
        }
        ledger.fault().map_or(Ok(()), Err)
    }

    /// Gives a recorded session's input to the agent as it is defined today. The tree must be running.
    pub async fn replay(
        &self,
        agent: &Arc<Agent>,
        session: &Session,
        recorded: &[Step],
        at_a_gap: AtAGap,
        on_step: &(dyn Fn(&Step) + Sync),
    ) -> Result<Replayed, String> {
        replay::replay(&self.0.runs, agent, session, recorded, at_a_gap, on_step).await
    }
}
