//! What this process should run: by what it was started for, and by which other servers there are.

use std::collections::BTreeSet;
use std::sync::Arc;

use tickd_config::Workspace;
use uuid::Uuid;

use crate::rules::placement::Cluster;
use crate::util::watched::Watched;

/// What this process is for.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Server,
    /// Only these daemons keep their schedules. The other agents still answer alerts and requests.
    Foreground(BTreeSet<String>),
    /// These agents run when they are asked to, and nothing else runs.
    OnRequest(BTreeSet<String>),
    /// The store is open for a command that runs nothing.
    Offline,
}

impl Role {
    /// Whether it keeps schedules and lets events wake agents.
    pub fn is_unattended(&self) -> bool {
        matches!(self, Self::Server | Self::Foreground(_))
    }
}

pub struct Ownership {
    /// Of this server, for as long as the process lives.
    pub server: Uuid,
    pub role: Role,
    cluster: Watched<Arc<Cluster>>,
}

impl Ownership {
    pub(crate) fn new(server: Uuid, role: Role) -> Self {
        Self { server, role, cluster: Watched::default() }
    }

    pub fn cluster(&self) -> Arc<Cluster> {
        self.cluster.get()
    }

    pub(crate) fn set_cluster(&self, cluster: Arc<Cluster>) {
        self.cluster.set(cluster);
    }

    /// Whether this agent's timer runs, and its events wake it as its file says.
    pub fn schedules(&self, agent: &str) -> bool {
        match &self.role {
            Role::Server => true,
            Role::Foreground(names) => names.contains(agent),
            Role::OnRequest(_) | Role::Offline => false,
        }
    }

    /// Whether this agent runs at all.
    pub(crate) fn runs(&self, agent: &str) -> bool {
        match &self.role {
            Role::Server | Role::Foreground(_) => true,
            Role::OnRequest(names) => names.contains(agent),
            Role::Offline => false,
        }
    }

    /// Whether work that is done for an agent outside its ticks falls to this server.
    pub fn looks_after(&self, agent: &str) -> bool {
        self.schedules(agent) && self.cluster().should_run(agent)
    }

    pub(crate) fn belongs_elsewhere(&self, agent: &str) -> bool {
        self.role.is_unattended() && !self.cluster().should_run(agent)
    }

    pub(crate) fn owns_chore(&self, chore: &str) -> bool {
        self.cluster().owns_chore(chore)
    }

    /// Whether this server or another has a file for the agent.
    pub(crate) fn knows(&self, workspace: &Workspace, agent: &str) -> bool {
        workspace.may_define(agent) || self.cluster().defines(agent)
    }
}
