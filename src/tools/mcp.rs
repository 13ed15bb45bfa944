//! MCP servers: started when first needed, shared by all agents, and started again if they die.

use std::{
    collections::{HashMap, VecDeque},
    fmt::Display,
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use rmcp::{
    Peer, RoleClient, ServiceError, ServiceExt,
    model::CallToolRequestParams,
    service::RunningService,
    transport::{StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig},
};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tickd_actors::{
    ports::{CallContext, Effect, Tool, ToolOutput, ToolSpec},
    util::text,
};
use tickd_config::{McpServer, McpTransport, Offer, Workspace};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::{Child, ChildStderr},
    sync::Mutex,
};

/// Long enough for a launcher such as uvx to fetch the server first.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_TOOLS: usize = 1000;

struct Connection {
    server: McpServer,
    service: RunningService<RoleClient, ()>,
    tools: Vec<rmcp::model::Tool>,
    _process: Option<Process>,
}

/// Ends its whole group when dropped: a launcher such as uvx or npx is only the server's parent.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// Logs what a server prints to its standard error, and returns the end of it.
async fn complaints(name: String, pipe: ChildStderr) -> String {
    let mut pipe = BufReader::new(pipe);
    let mut line = Vec::new();
    let mut last = VecDeque::new();
    while let Ok(1..) = (&mut pipe).take(64 << 10).read_until(b'\n', &mut line).await {
        let said = text::line(&crate::logging::masked(&String::from_utf8_lossy(&line)), 200);
        tracing::debug!(parent: None, "MCP server {name}: {said}");
        last.push_back(said);
        last.drain(..last.len().saturating_sub(3));
        line.clear();
    }
    Vec::from(last).join(" ")
}

/// An error may quote the server's address, whose path or query can be a key.
fn without_address(error: impl Display, server: Option<&McpServer>) -> String {
    let text = format!("{error:#}");
    let Some(McpTransport::Http { url, .. }) = server.map(|server| &server.transport) else { return text };
    let normal = reqwest::Url::parse(url).map_or(url.clone(), String::from);
    text.replace(&normal, "its address").replace(url, "its address")
}

type Slot = Arc<Mutex<Option<Connection>>>;

#[derive(Default)]
pub struct Servers(Mutex<HashMap<String, Slot>>);

async fn connect(workspace: &Workspace, name: &str, server: &McpServer) -> Result<Connection> {
    let (service, _process) = match &server.transport {
        McpTransport::Stdio { argv, env, credentials } => {
            let (program, arguments) = argv.split_first().context("it has no command")?;
            let mut command = tokio::process::Command::new(program);
            command.args(arguments).current_dir(&workspace.root).process_group(0).kill_on_drop(true);
            command.env_clear().envs(crate::sandbox::environment(
                workspace,
                env,
                credentials.iter().map(String::as_str),
            ));
            let mut child = command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .context(program.clone())?;
            let pipes = child.stdout.take().zip(child.stdin.take()).context("it has no pipes")?;
            let said = tokio::spawn(complaints(name.into(), child.stderr.take().context("it has no pipes")?));
            let process = Process(child);
            match ().serve(pipes).await {
                Ok(service) => (service, Some(process)),
                Err(error) => {
                    drop(process);
                    let said = said.await.ok().filter(|said| !said.is_empty());
                    return Err(said.map_or(error.into(), |said| anyhow!("it ended with: {said}")));
                }
            }
        }
        McpTransport::Http { url, token } => {
            let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
            config.auth_header = token.clone();
            (().serve(StreamableHttpClientTransport::with_client(crate::net::CLIENT.clone(), config)).await?, None)
        }
    };
    let tools = service.list_all_tools().await?;
    ensure!(
        tools.len() <= MAX_TOOLS,
        "it lists {} tools, and the most is {MAX_TOOLS}; have it offer fewer",
        tools.len()
    );
    Ok(Connection { tools, server: server.clone(), service, _process })
}

async fn alive(
    slot: &Slot,
    workspace: &Workspace,
    name: &str,
) -> Result<(Peer<RoleClient>, Vec<rmcp::model::Tool>), String> {
    let server = workspace.settings.mcp.get(name).ok_or(format!("there is no MCP server `{name}`"))?;
    let mut slot = slot.lock().await;
    let connection = match slot.take().filter(|old| old.server == *server && !old.service.is_transport_closed()) {
        Some(connection) => connection,
        None => {
            let started = tokio::time::timeout(START_TIMEOUT, connect(workspace, name, server))
                .await
                .unwrap_or_else(|late| Err(late.into()));
            started.map_err(|error| {
                format!("the MCP server `{name}` cannot be reached: {}", without_address(error, Some(server)))
            })?
        }
    };
    let connection = slot.insert(connection);
    Ok((connection.service.peer().clone(), connection.tools.clone()))
}

impl Servers {
    pub async fn tools(&self, workspace: &Workspace, server: &str) -> Result<Vec<Arc<dyn Tool>>, String> {
        let slot = self.0.lock().await.entry(server.into()).or_default().clone();
        let (_, tools) = alive(&slot, workspace, server).await?;
        let wrap = |tool: rmcp::model::Tool| -> Arc<dyn Tool> {
            let safe = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
            let name: String = format!("{server}__{}", tool.name).chars().map(safe).take(64).collect();
            let spec = ToolSpec {
                name,
                group: server.into(),
                description: text::cut(tool.description.as_deref().unwrap_or_default(), 1000),
                parameters: super::schema::acceptable(&tool.input_schema),
                // A server's own claim that a tool only reads is not trusted to make a repeat safe.
                effect: Effect::External,
                offer: Offer::IfNamed,
            };
            Arc::new(McpTool { spec, own_name: tool.name.into(), slot: slot.clone() })
        };
        Ok(tools.into_iter().map(wrap).collect())
    }
}

struct McpTool {
    spec: ToolSpec,
    own_name: String,
    slot: Slot,
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, context: &CallContext, arguments: &Value) -> ToolOutput {
        let peer = match alive(&self.slot, &context.workspace, &self.spec.group).await {
            Ok((peer, _)) => peer,
            Err(why) => return ToolOutput::error(why),
        };
        let mut request = CallToolRequestParams::new(self.own_name.clone());
        request.arguments = arguments.as_object().cloned();
        let server = context.workspace.settings.mcp.get(&self.spec.group);
        let limit = server.and_then(|server| server.timeout).into_iter().chain(context.time_for_a_call).min();
        let Ok(answer) = tokio::time::timeout(limit.unwrap_or(Duration::MAX), peer.call_tool(request)).await else {
            // The next call connects anew, since the server may have forgotten this session, or may be stuck.
            *self.slot.lock().await = None;
            return ToolOutput::error("The MCP server did not answer in time, so this call's effect is unknown.");
        };
        match answer.map(|result| json!(result)) {
            Ok(result) => {
                let blocks = result["content"].as_array().into_iter().flatten();
                let texts = blocks.map(|block| {
                    block["text"]
                        .as_str()
                        .or(block["resource"]["text"].as_str())
                        .or(block["uri"].as_str())
                        .map_or(format!("[{} content]", block["type"]), String::from)
                });
                let text = texts
                    .reduce(|all, one| all + "\n" + &one)
                    .or(result.get("structuredContent").map(Value::to_string));
                ToolOutput { text: text.unwrap_or_default(), error: result["isError"] == true, denial: None }
            }
            Err(ServiceError::McpError(error)) => ToolOutput::error(error.message),
            Err(lost) => {
                *self.slot.lock().await = None;
                let lost = without_address(lost, server);
                ToolOutput::error(format!(
                    "The MCP server was lost during this call ({lost}), so its effect is unknown."
                ))
            }
        }
    }
}
