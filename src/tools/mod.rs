//! The tools that reach outside the store.

mod commands;
mod files;
pub mod mcp;
mod schema;
mod search;
mod web;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tickd_actors::ports::{CallContext, Effect, Tool, ToolOutput, ToolSpec, Toolbox};
use tickd_config::Permissions;

pub(crate) use self::files::open;
use crate::host::{
    Machine,
    paths::Paths,
    sandbox::{self, Level},
};

type Done = Result<String, ToolOutput>;

/// Such bytes would cost many tokens and tell the model nothing. A log can have a NUL further on, after a crash.
fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().take(1024).any(|byte| *byte == 0)
}

/// A tool that works on files, within the agent's paths.
struct FileTool {
    spec: ToolSpec,
    machine: Arc<Machine>,
    work: fn(&Paths, &Value) -> Done,
}

#[async_trait]
impl Tool for FileTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, context: &CallContext, arguments: &Value) -> ToolOutput {
        let (machine, context, arguments, work) = (self.machine.clone(), context.clone(), arguments.clone(), self.work);
        let done = tokio::task::spawn_blocking(move || work(&machine.paths(&context), &arguments)).await;
        done.unwrap_or_else(|error| Err(ToolOutput::error(error.to_string())))
            .map_or_else(|failed| failed, ToolOutput::ok)
    }
}

pub struct Tools {
    machine: Arc<Machine>,
    /// Without and with the sight of the host's processes, which its description tells of.
    bash: [Arc<dyn Tool>; 2],
    common: Vec<Arc<dyn Tool>>,
    mcp: mcp::Servers,
}

impl Tools {
    pub fn new(machine: Arc<Machine>) -> Self {
        use Effect::{Read, World};
        let (text, whole) = (|name| (name, "string"), |name| (name, "integer"));
        let file = |name, effect, description, parameters: &[(&str, &str)], work| -> Arc<dyn Tool> {
            Arc::new(FileTool {
                spec: ToolSpec::new(name, effect, description, parameters),
                machine: machine.clone(),
                work,
            })
        };
        let mut common = vec![
            file("read_file", Read, "Read a text file.", &[text("path"), whole("start_line?")], files::read),
            file("write_file", World, "Create or replace a file.", &[text("path"), text("content")], files::write),
            file("list_dir", Read, "List a folder.", &[text("path?")], files::list),
            file(
                "edit_file",
                World,
                "Replace text that occurs exactly once in a file.",
                &[text("path"), text("old_text"), text("new_text")],
                files::edit,
            ),
            file("find_files", Read, "Find files by glob.", &[text("pattern"), text("path?")], search::find),
            file(
                "search",
                Read,
                "Search file contents by regex.",
                &[text("pattern"), text("path?"), text("glob?")],
                search::grep,
            ),
        ];
        common.extend(commands::git(&machine).chain(web::tools()));
        Self {
            bash: [false, true].map(|sees_host| commands::bash(&machine, sees_host)),
            common,
            mcp: mcp::Servers::default(),
            machine,
        }
    }
}

#[async_trait]
impl Toolbox for Tools {
    async fn tools(&self, context: &CallContext, permissions: &Permissions) -> Result<Vec<Arc<dyn Tool>>, String> {
        let agent = &context.agent;
        let sees_host = agent.sandbox.host_processes || sandbox::level(agent) != Level::Full;
        let mut tools = vec![self.bash[usize::from(sees_host)].clone()];
        tools.extend(self.common.iter().cloned());
        tools.extend(agent.custom_tools.iter().map(|(name, tool)| commands::custom(&self.machine, name, tool)));
        for name in context.workspace.settings.mcp.keys().filter(|name| permissions.reaches_server(name)) {
            tools.extend(self.mcp.tools(&context.workspace, name).await?);
        }
        Ok(tools)
    }
}
