//! A mock model, a workspace, and the server that runs in it.

use std::{
    fs,
    process::Stdio,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use axum::{
    Json, Router,
    routing::{get, post},
    serve::ListenerExt,
};
use jiff::Timestamp;
use serde_json::json;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    task::JoinSet,
};

pub const TOKEN: &str = "bench-token";
pub const IN_PROCESS: &str = "memory_read";
pub const SECOND: Duration = Duration::from_secs(1);

/// Beside the build, because a temp folder may be in memory, where a sync costs nothing.
pub fn scratch() -> Result<TempDir> {
    Ok(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?)
}

/// Another one can be named, to compare two releases on one machine.
fn executable() -> String {
    std::env::var("TICKD_BENCH_EXECUTABLE").unwrap_or(env!("CARGO_BIN_EXE_tickd").into())
}

pub fn client() -> Result<reqwest::Client> {
    Ok(reqwest::Client::builder().no_proxy().build()?)
}

/// Calls one tool, and then answers.
pub struct Mock {
    pub url: String,
    /// When each tick's first request came.
    firsts: Arc<Mutex<Vec<Timestamp>>>,
    _server: JoinSet<std::io::Result<()>>,
}

impl Mock {
    pub async fn start(tool: &'static str, delay: Duration) -> Result<Self> {
        let firsts = Arc::new(Mutex::new(Vec::new()));
        let record = firsts.clone();
        let complete = async move |body: String| {
            let (message, finish) = if body.contains("tool_call_id") {
                (json!({"role": "assistant", "content": "All is well."}), "stop")
            } else {
                record.lock().unwrap().push(Timestamp::now());
                let arguments = if tool == "bash" { r#"{"command":"echo hi"}"# } else { "{}" };
                let call =
                    json!({"id": "call_1", "type": "function", "function": {"name": tool, "arguments": arguments}});
                (json!({"role": "assistant", "content": null, "tool_calls": [call]}), "tool_calls")
            };
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            let usage = json!({"prompt_tokens": 300, "completion_tokens": 10, "total_tokens": 310});
            Json(
                json!({"id": "1", "model": "mock", "choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}),
            )
        };
        let empty_cloud = async || Json(json!({"events": [], "tools": [], "total": 0, "has_more": false}));
        let entries =
            String::from_iter((0..20).map(|n| format!("<item><guid>{n}</guid><title>Entry {n}</title></item>")));
        let feed = async move || format!("<rss version=\"2.0\"><channel>{entries}</channel></rss>");
        let router =
            Router::new().route("/v1/chat/completions", post(complete)).route("/feed", get(feed)).fallback(empty_cloud);
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.bind("127.0.0.1:0".parse()?)?;
        let url = format!("http://{}", socket.local_addr()?);
        let mut server = JoinSet::new();
        server.spawn(
            axum::serve(socket.listen(4096)?.tap_io(|stream| drop(stream.set_nodelay(true))), router).into_future(),
        );
        Ok(Self { url, firsts, _server: server })
    }

    pub fn firsts(&self) -> Vec<Timestamp> {
        self.firsts.lock().unwrap().clone()
    }
}

pub struct Rig {
    pub folder: TempDir,
    pub mock: Mock,
}

impl Rig {
    pub async fn new(daemons: usize, tool: &'static str, delay: Duration) -> Result<Self> {
        let rig = Self { folder: scratch()?, mock: Mock::start(tool, delay).await? };
        fs::create_dir(rig.folder.path().join("agents"))?;
        for n in 0..daemons {
            let agent = format!(
                "name: d{n}\ntype: daemon\nmodel: mock/instant\nsystem_prompt: You are a monitor.\ntools: {{allow: \
                 [{tool}]}}\n"
            );
            fs::write(rig.folder.path().join(format!("agents/d{n}.yaml")), agent)?;
        }
        Ok(rig)
    }

    /// Extraction is off, so that a tick is two model calls, and so is the daily budget.
    pub fn configure(&self, schedule: &str, settings: &str) -> Result<()> {
        let defaults = format!(
            "{{schedule: {{{schedule}, prompt: Check.}}, memory: {{auto_extract: false}}, budget: {{tokens_per_day: \
             off}}}}"
        );
        let text = format!(
            "timezone: UTC\nproviders: {{mock: {{base_url: '{}/v1'}}}}\ndefaults: {defaults}\n{settings}",
            self.mock.url
        );
        Ok(fs::write(self.folder.path().join("tickd.yaml"), text)?)
    }

    /// Ready means that it has said so and that `/health`, which writes to the store, has answered.
    pub async fn start(&self) -> Result<Server> {
        let http = client()?;
        let mut command = Command::new(executable());
        command.args(["start", "--port", "0"]).current_dir(self.folder.path()).kill_on_drop(true);
        command.env_clear().env("PATH", std::env::var("PATH")?).env("TICKD_TOKEN", TOKEN);
        let began = Instant::now();
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let mut lines = BufReader::new(child.stdout.take().context("no output")?).lines();
        let first = lines.next_line().await?.context("the server did not start")?;
        tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
        let url = format!("http://127.0.0.1:{}", first.rsplit(' ').next().unwrap_or_default());
        let mut server =
            Server { pid: child.id().context("it has exited")?, child, url, http, ready_after: Duration::ZERO };
        server.get("/health").await?;
        server.ready_after = began.elapsed();
        Ok(server)
    }
}

pub struct Server {
    child: Child,
    pub pid: u32,
    pub url: String,
    pub http: reqwest::Client,
    pub ready_after: Duration,
}

impl Server {
    pub async fn get(&self, path: &str) -> Result<String> {
        Ok(self
            .http
            .get(format!("{}{path}", self.url))
            .bearer_auth(TOKEN)
            .send()
            .await?
            .error_for_status()?
            .text()
            .await?)
    }

    /// Slots that have ended this way.
    pub async fn ticks(&self, status: &str) -> Result<usize> {
        let metrics = self.get("/metrics").await?;
        let series = format!("tickd_ticks_total{{status=\"{status}\"}} ");
        Ok(metrics.lines().find_map(|line| line.strip_prefix(&series)).unwrap_or("0").parse()?)
    }

    pub async fn until_succeeded(&self, count: usize) -> Result<()> {
        let began = Instant::now();
        while self.ticks("succeeded").await? < count {
            ensure!(
                began.elapsed() < Duration::from_secs(600) && self.ticks("failed").await? == 0,
                "not all of {count} ticks succeeded"
            );
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
        Ok(())
    }

    pub async fn kill(mut self) -> Result<()> {
        Ok(self.child.kill().await?)
    }
}
