//! The tools that an agent could be given: built-in ones, its own, and those of MCP servers.

use std::sync::Arc;

use async_trait::async_trait;
use tickd_actors::ports::{CallContext, Outage, Tool, ToolSpec, Toolbox};
use tickd_config::{Offer, Permissions, Workspace};

use super::custom::Custom;
use super::skill::LoadSkill;
use super::supyagent::Supyagent;
use super::{Entry, mcp};
use crate::sandbox::LocalHost;

pub struct Tools {
    host: LocalHost,
    /// Each with the tool as it is for an agent that needs no caveat.
    built_in: Vec<(&'static Entry, Arc<dyn Tool>)>,
    mcp: mcp::Servers,
    supyagent: Supyagent,
}

impl Tools {
    pub fn new(host: LocalHost, entries: &'static [Entry]) -> Self {
        let built_in = entries.iter().map(|entry| (entry, (entry.make)((entry.spec)(), host.clone()))).collect();
        Self { mcp: mcp::Servers::new(host.clone()), supyagent: Supyagent::default(), host, built_in }
    }

    pub async fn of_supyagent(
        &self,
        context: &CallContext,
        permissions: &Permissions,
    ) -> Result<Vec<Arc<dyn Tool>>, String> {
        self.supyagent.tools(&self.host, context, permissions).await
    }
}

#[async_trait]
impl Toolbox for Tools {
    async fn tools(&self, context: &CallContext, permissions: &Permissions) -> Result<Vec<Arc<dyn Tool>>, String> {
        let mut tools = Vec::new();
        let is_free = |entry: &Entry| !context.agent.custom_tools.contains_key(entry.listed.name);
        for (entry, plain) in self.built_in.iter().filter(|(entry, _)| is_free(entry)) {
            let Some(caveat) = (entry.caveat)(&context.agent) else {
                tools.push(plain.clone());
                continue;
            };
            let mut spec = plain.spec().clone();
            spec.description += &format!(" {caveat}");
            tools.push((entry.make)(spec, self.host.clone()));
        }
        for (name, definition) in &context.agent.custom_tools {
            tools.push(Arc::new(Custom::new(self.host.clone(), name, definition)));
        }
        if !context.agent.skills.is_empty() {
            let entry = Entry::of::<LoadSkill>();
            tools.push((entry.make)(ToolSpec { offer: Offer::Always, ..(entry.spec)() }, self.host.clone()));
        }
        for name in context.workspace.settings.mcp.keys().filter(|name| permissions.reaches_server(name)) {
            tools.extend(self.mcp.tools(&context.workspace, name).await?);
        }
        tools.extend(self.of_supyagent(context, permissions).await?);
        Ok(tools)
    }

    fn edition(&self) -> u64 {
        self.mcp.edition()
    }

    async fn tend(&self, workspace: Arc<Workspace>) {
        self.mcp.tend(&workspace).await;
    }

    fn outages(&self) -> Vec<Outage> {
        self.mcp.outages()
    }
}
