//! The tools that come with a supyagent workspace.

mod cloud;
mod goals;
mod powers;

use std::sync::Arc;

use tickd_actors::ports::{CallContext, Tool};
use tickd_config::Permissions;

use crate::sandbox::LocalHost;

#[derive(Default)]
pub struct Supyagent {
    powers: powers::Discoveries,
    cloud: cloud::Discovery,
}

impl Supyagent {
    pub async fn tools(
        &self,
        host: &LocalHost,
        context: &CallContext,
        permissions: &Permissions,
    ) -> Result<Vec<Arc<dyn Tool>>, String> {
        let settings = &context.workspace.settings.supyagent;
        let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
        if settings.powers {
            tools.extend(self.powers.tools(host, context, permissions).await?);
        }
        if settings.cloud_tools {
            tools.extend(self.cloud.tools(context, permissions).await?);
        }
        if settings.sets_goals_for(&context.agent) {
            tools.push(Arc::new(goals::Subgoals::default()));
        }
        Ok(tools)
    }
}
