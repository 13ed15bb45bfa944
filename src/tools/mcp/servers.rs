//! Which servers are up. One starts when it is first needed, is shared by all agents, and is started again if it ends.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tickd_actors::{
    ports::Outage,
    util::{time::doubled, watched::Watched},
};
use tickd_config::{McpServer, Workspace};

use super::connection::{Connection, Opening, environment};
use crate::sandbox::LocalHost;

const TEND_EVERY: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// All who need the server meanwhile wait for this one, and share its outcome.
type Attempt = Shared<BoxFuture<'static, Result<Arc<Connection>, String>>>;

struct Slot {
    server: McpServer,
    /// With the secrets' values, which a reload may change.
    environment: Vec<(String, String)>,
    attempt: Attempt,
    began: Instant,
    /// Attempts in a row that did not last.
    failures: u32,
    /// Why the attempt before this one is over.
    earlier_fault: Option<String>,
}

impl Slot {
    /// Why its attempt is over, if it is.
    fn fault(&self) -> Option<String> {
        match self.attempt.peek()? {
            Ok(connection) => connection.fault(),
            Err(error) => Some(error.clone()),
        }
    }

    fn outage(&self) -> Option<String> {
        if self.attempt.peek().is_some() { self.fault() } else { self.earlier_fault.clone() }
    }

    fn is_due_again(&self) -> bool {
        self.fault().is_some() && self.began.elapsed() >= doubled(TEND_EVERY, self.failures, LONGEST_PAUSE)
    }
}

#[derive(Clone)]
pub struct Servers {
    host: LocalHost,
    slots: Arc<Watched<BTreeMap<String, Slot>>>,
    edition: Arc<AtomicU64>,
}

impl Servers {
    pub fn new(host: LocalHost) -> Self {
        Self { host, slots: Arc::default(), edition: Arc::default() }
    }

    pub(super) async fn connection(&self, workspace: &Arc<Workspace>, name: &str) -> Result<Arc<Connection>, String> {
        let server = workspace.settings.mcp.get(name).ok_or(format!("there is no MCP server `{name}`"))?;
        let variables = environment(workspace, server);
        let attempt = self.slots.update(|slots| {
            let slot = match slots.remove(name).filter(|old| old.server == *server && old.environment == variables) {
                Some(usable) if usable.fault().is_none() => usable,
                ended => self.start(workspace, name, server, ended.as_ref()),
            };
            slots.entry(name.into()).or_insert(slot).attempt.clone()
        });
        attempt.await.map_err(|why| format!("the MCP server `{name}` cannot be reached: {why}"))
    }

    fn start(&self, workspace: &Arc<Workspace>, name: &str, server: &McpServer, ended: Option<&Slot>) -> Slot {
        let earlier_fault = ended.and_then(Slot::fault);
        if let Some(fault) = &earlier_fault {
            tracing::warn!(parent: None, "the MCP server {name} is started again: {fault}");
        }
        let opening = Opening {
            host: self.host.clone(),
            workspace: workspace.clone(),
            name: name.into(),
            server: server.clone(),
            edition: self.edition.clone(),
        };
        let opened = tokio::spawn(opening.open()).map(|joined| joined.unwrap_or_else(|panic| Err(panic.to_string())));
        let attempt = opened.boxed().shared();
        // So that its outcome is seen even if nobody waits for it.
        tokio::spawn(attempt.clone().map(drop));
        let failures = ended.filter(|old| old.began.elapsed() < 2 * LONGEST_PAUSE).map_or(0, |old| old.failures + 1);
        Slot {
            server: server.clone(),
            environment: environment(workspace, server),
            attempt,
            began: Instant::now(),
            failures,
            earlier_fault,
        }
    }

    pub fn edition(&self) -> u64 {
        self.edition.load(Relaxed)
    }

    pub async fn tend(&self, workspace: &Arc<Workspace>) {
        self.slots.update(|slots| {
            let is_wanted = |name: &str| workspace.agents().any(|agent| agent.tick.tools.reaches_server(name));
            slots.retain(|name, slot| {
                workspace.settings.mcp.contains_key(name) && (slot.fault().is_none() || is_wanted(name))
            });
            for (name, slot) in slots.iter_mut().filter(|(_, slot)| slot.is_due_again()) {
                *slot = self.start(workspace, name, &workspace.settings.mcp[name], Some(slot));
            }
        });
        if self.slots.read(BTreeMap::is_empty) {
            self.slots.wait_for(|slots| (!slots.is_empty()).then_some(())).await;
        } else {
            tokio::time::sleep(TEND_EVERY).await;
        }
    }

    pub fn outages(&self) -> Vec<Outage> {
        let outage = |(name, slot): (&String, &Slot)| Some(Outage { server: name.clone(), error: slot.outage()? });
        self.slots.read(|slots| slots.iter().filter_map(outage).collect())
    }
}
