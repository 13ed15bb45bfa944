//! Something outside that tickd looks at for an agent, and makes events of.

use std::ops::ControlFlow;

use async_trait::async_trait;
use serde_json::Value;
use tickd_config::{Agent, Workspace};

use super::SinkError;

/// One thing that a source has found.
pub struct Item {
    /// The same whenever the source finds it again, so that it becomes one event.
    pub id: String,
    pub kind: String,
    pub source: String,
    pub summary: String,
    pub payload: Value,
}

/// An agent's inbox, as a source sees it.
#[async_trait]
pub trait Intake: Send {
    /// Returns once the items that are new are durable, and says whether this look should bring more.
    async fn take(&mut self, items: Vec<Item>) -> Result<ControlFlow<()>, String>;
}

#[async_trait]
pub trait Source: Send + Sync {
    /// False if it has nothing to look at for this agent, as when it is turned off or lacks its key.
    fn serves(&self, agent: &Agent, workspace: &Workspace) -> bool;

    /// Hands over what waits, oldest first.
    async fn look(&self, workspace: &Workspace, intake: &mut dyn Intake) -> Result<(), String>;

    /// Tells the other side that an item has been handled. It comes through the outbox, and so may come twice.
    async fn acknowledge(&self, _workspace: &Workspace, _id: &str) -> Result<(), SinkError> {
        Ok(())
    }
}

/// Those that serve the agent, each with its name.
pub fn sources_of<'a>(agent: &'a Agent, workspace: &Workspace) -> Vec<(&'static str, &'a dyn Source)> {
    let all = agent.sources.iter().filter_map(|adapter| Some((adapter.kind, adapter.port::<dyn Source>()?)));
    all.filter(|(_, source)| source.serves(agent, workspace)).collect()
}
