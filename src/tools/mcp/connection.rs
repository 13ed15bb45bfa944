//! One connection to one server, and the tools that it lists.

use std::{
    collections::VecDeque,
    fmt::Display,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use rmcp::{
    ClientHandler, Peer, RoleClient, ServiceExt,
    model::Tool,
    service::{NotificationContext, RunningService},
    transport::{StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig},
};
use tickd_actors::util::{text, watched::Watched};
use tickd_config::{McpServer, McpTransport, Workspace, duration};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::ChildStderr,
};

use super::http::Http;
use crate::{
    net,
    sandbox::{self, LocalHost, Pipes},
};

/// Long enough for a launcher such as uvx to fetch the server first.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const LIST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TOOLS: usize = 1000;

/// Dropping it ends the server's processes.
pub struct Connection {
    service: RunningService<RoleClient, Listener>,
    tools: Watched<Vec<Tool>>,
    /// Why it is of no more use, if a call has found that out.
    fault: Watched<Option<String>>,
}

#[derive(Clone)]
struct Listener {
    list_has_changed: Arc<AtomicBool>,
    /// Shared by all servers.
    edition: Arc<AtomicU64>,
}

impl Listener {
    fn doubt_the_list(&self) {
        self.list_has_changed.store(true, Relaxed);
        self.edition.fetch_add(1, Relaxed);
    }
}

impl ClientHandler for Listener {
    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.doubt_the_list();
    }
}

pub struct Opening {
    pub host: LocalHost,
    pub workspace: Arc<Workspace>,
    pub name: String,
    pub server: McpServer,
    pub edition: Arc<AtomicU64>,
}

impl Opening {
    pub async fn open(self) -> Result<Arc<Connection>, String> {
        let late = |_| Err(anyhow!("no answer in {}", duration::show(START_TIMEOUT)));
        let opened = tokio::time::timeout(START_TIMEOUT, self.connect()).await.unwrap_or_else(late);
        opened.map(Arc::new).map_err(|error| without_address(error, &self.server))
    }

    async fn connect(&self) -> Result<Connection> {
        let listener = Listener { list_has_changed: Arc::default(), edition: self.edition.clone() };
        let service = match &self.server.transport {
            McpTransport::Stdio { argv, sandbox, .. } => {
                let env = environment(&self.workspace, &self.server);
                let Pipes { stdin, stdout, stderr } =
                    self.host.serve(&self.workspace, argv.clone(), env, sandbox.as_deref().cloned()).await?;
                let said = tokio::spawn(complaints(self.name.clone(), stderr));
                match listener.serve((stdout, stdin)).await {
                    Ok(service) => service,
                    Err(error) => {
                        let said = said.await.ok().filter(|said| !said.is_empty());
                        return Err(said.map_or(error.into(), |said| anyhow!("it ended with: {said}")));
                    }
                }
            }
            McpTransport::Http { url, token } => {
                let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                config.auth_header = token.clone();
                let told = listener.clone();
                let http = Http { client: net::client(), on_new_session: Arc::new(move || told.doubt_the_list()) };
                listener.serve(StreamableHttpClientTransport::with_client(http, config)).await?
            }
        };
        let tools = Watched::new(list(&service).await?);
        Ok(Connection { service, tools, fault: Watched::default() })
    }
}

/// Of a server that tickd starts.
pub fn environment(workspace: &Workspace, server: &McpServer) -> Vec<(String, String)> {
    let McpTransport::Stdio { env, credentials, .. } = &server.transport else { return Vec::new() };
    sandbox::environment(workspace, env, credentials.iter().map(String::as_str))
}

async fn list(peer: &Peer<RoleClient>) -> Result<Vec<Tool>> {
    let tools =
        tokio::time::timeout(LIST_TIMEOUT, peer.list_all_tools()).await.context("it does not list its tools")??;
    ensure!(
        tools.len() <= MAX_TOOLS,
        "it lists {} tools, and the most is {MAX_TOOLS}; have it offer fewer",
        tools.len()
    );
    Ok(tools)
}

impl Connection {
    pub fn peer(&self) -> &Peer<RoleClient> {
        self.service.peer()
    }

    pub async fn tools(&self) -> Result<Vec<Tool>> {
        if self.service.service().list_has_changed.swap(false, Relaxed) {
            let listed = list(self.peer()).await.inspect_err(|_| self.give_up("it did not list its changed tools"))?;
            self.tools.set(listed);
        }
        Ok(self.tools.get())
    }

    /// Calls that are under way go on. The next one connects anew.
    pub fn give_up(&self, why: &str) {
        self.fault.set(Some(why.into()));
    }

    pub fn fault(&self) -> Option<String> {
        self.fault.get().or_else(|| self.peer().is_transport_closed().then(|| "it has ended".into()))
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
pub fn without_address(error: impl Display, server: &McpServer) -> String {
    let text = format!("{error:#}");
    let McpTransport::Http { url, .. } = &server.transport else { return text };
    let normal = reqwest::Url::parse(url).map_or(url.clone(), String::from);
    text.replace(&normal, "its address").replace(url, "its address")
}
