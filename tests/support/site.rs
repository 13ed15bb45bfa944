//! A scratch workspace, and the real executable run in it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use reqwest::{Method, RequestBuilder};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::mock::Mock;
use super::{DEADLINE, program, until};

pub const TOKEN: &str = "test-token-0123456789";

/// `root` is the workspace. Beside it lie `home` and the servers' output.
pub struct Site {
    folder: TempDir,
    pub root: PathBuf,
    pub env: Vec<(String, String)>,
}

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Site {
    /// The built-in providers and the cloud inbox point at the mock, so that no test can reach a real one.
    pub fn new(mock: &Mock) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("workspace");
        let home = folder.path().join("home");
        fs::create_dir_all(root.join("agents")).unwrap();
        fs::create_dir(&home).unwrap();
        let mut env = vec![
            ("PATH".into(), std::env::var("PATH").unwrap()),
            ("HOME".into(), home.display().to_string()),
            ("TZ".into(), "UTC".into()),
            ("TICKD_TOKEN".into(), TOKEN.into()),
            ("SUPYAGENT_SERVICE_URL".into(), mock.url.clone()),
        ];
        for provider in ["OPENAI", "ANTHROPIC", "OPENROUTER"] {
            env.push((format!("{provider}_BASE_URL"), format!("{}/v1", mock.url)));
            env.push((format!("{provider}_API_KEY"), format!("sk-{provider}-made-up")));
        }
        Self { folder, root, env }
    }

    /// A copy of one of `config/examples`, whose Slack is the mock.
    pub fn of_example(mock: &Mock, name: &str) -> Self {
        let mut site = Self::new(mock);
        for file in tickd_config::examples::files(name) {
            site.write(file.path.to_str().unwrap(), file.content);
        }
        site.set("SLACK_URL", &format!("{}/slack", mock.url));
        site
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.env.push((name.into(), value.into()));
    }

    pub fn outside(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// In one step, so that nothing reads half of it.
    pub fn replace(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.outside().join("draft"), content).unwrap();
        fs::rename(self.outside().join("draft"), self.root.join(name)).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.root.join(name)).unwrap_or_default()
    }

    /// A daemon that runs only when triggered. A top-level key in `more` replaces the one given here.
    pub fn agent(&self, name: &str, more: &str) -> &Self {
        let usual = [
            ("type", "daemon".into()),
            ("model", "{provider: openai/mock, retry_delay: 0.01}".into()),
            ("system_prompt", format!("You are {name}.")),
            ("schedule", "{interval: off, prompt: Do the job.}".into()),
            ("memory", "{auto_extract: false}".into()),
        ];
        let lines = usual.iter().filter(|(key, _)| !more.lines().any(|line| line.starts_with(&format!("{key}:"))));
        let lines: String = lines.map(|(key, value)| format!("{key}: {value}\n")).collect();
        self.write(&format!("agents/{name}.yaml"), format!("name: {name}\n{lines}{more}\n"))
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tickd"));
        command.args(arguments).current_dir(&self.root).env_clear().envs(self.env.clone());
        command.stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    /// If the tests run as root, the folder is given to an account that is not, with a program that it can reach.
    pub fn command_of_a_user(&self, arguments: &[&str]) -> Command {
        let copy = self.outside().join("tickd");
        program::output_of(std::process::Command::new("cp").arg(env!("CARGO_BIN_EXE_tickd")).arg(&copy));
        program::output_of(std::process::Command::new("chmod").args(["-R", "a+rwX"]).arg(self.outside()));
        let mut command = Command::from(program::command(copy, &self.root));
        command.args(arguments).env_clear().envs(self.env.clone()).stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    pub async fn run(&self, arguments: &[&str]) -> Ran {
        let output = tokio::time::timeout(DEADLINE, self.command(arguments).output()).await;
        let output = output.unwrap_or_else(|_| panic!("tickd {arguments:?} did not end")).unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code().unwrap_or(-1), out: text(output.stdout), err: text(output.stderr) }
    }

    /// The standard output of a command that must succeed.
    pub async fn ok(&self, arguments: &[&str]) -> String {
        let ran = self.run(arguments).await;
        assert_eq!(ran.code, 0, "tickd {arguments:?}:\n{}{}", ran.out, ran.err);
        ran.out
    }

    pub async fn start(&self) -> Server {
        self.serve(self.command(&["start", "--port", "0"])).await
    }

    /// Runs any command that prints the start-up line.
    pub async fn serve(&self, mut command: Command) -> Server {
        let file = |end| self.outside().join(format!("{}.{end}", fastrand::u64(..)));
        let out = file("out");
        let err = file("err");
        let mut child =
            command.stdout(File::create(&out).unwrap()).stderr(File::create(&err).unwrap()).spawn().unwrap();
        let port: u16 = until("the server has started", async || {
            assert!(child.try_wait().unwrap().is_none(), "it exited:\n{}", fs::read_to_string(&err).unwrap());
            fs::read_to_string(&out).ok()?.split_once("started on port ")?.1.split_once('\n')?.0.parse().ok()
        })
        .await;
        let http = reqwest::Client::builder().no_proxy().timeout(DEADLINE).build().unwrap();
        Server { child, url: format!("http://127.0.0.1:{port}"), http, out, err }
    }
}

/// Killed when dropped.
pub struct Server {
    child: Child,
    pub url: String,
    pub http: reqwest::Client,
    out: PathBuf,
    err: PathBuf,
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "--- the log of {} ---\n{}",
                self.url,
                &log[log.floor_char_boundary(log.len().saturating_sub(4000))..]
            );
        }
    }
}

impl Server {
    pub fn stdout(&self) -> String {
        fs::read_to_string(&self.out).unwrap_or_default()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.err).unwrap_or_default()
    }

    pub fn pid(&self) -> u32 {
        self.child.id().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid() as i32).unwrap(), signal).unwrap();
    }

    pub async fn exit_code(&mut self) -> Option<i32> {
        tokio::time::timeout(DEADLINE, self.child.wait()).await.expect("the server did not exit").unwrap().code()
    }

    /// kill -9.
    pub async fn kill(mut self) {
        self.child.kill().await.unwrap();
    }

    pub async fn stop(mut self) {
        self.signal(Signal::TERM);
        assert_eq!(self.exit_code().await, Some(0));
    }

    /// With the token.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(TOKEN)
    }

    pub async fn send(request: RequestBuilder) -> (u16, Value) {
        let response = request.send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap_or_default())
    }

    /// The body of a request that must succeed.
    pub async fn get(&self, path: &str) -> Value {
        let (status, body) = Self::send(self.request(Method::GET, path)).await;
        assert_eq!(status, 200, "GET {path}: {body}");
        body
    }

    /// The list under `key`.
    pub async fn list(&self, path: &str, key: &str) -> Vec<Value> {
        self.get(path).await[key].as_array().unwrap().clone()
    }

    pub async fn post(&self, path: &str, body: Value) -> (u16, Value) {
        Self::send(self.request(Method::POST, path).json(&body)).await
    }

    /// The new session's id.
    pub async fn trigger(&self, agent: &str) -> String {
        let (status, body) = self.post(&format!("/agents/{agent}/daemon/trigger"), serde_json::json!({})).await;
        assert_eq!(status, 202, "{body}");
        body["sessionId"].as_str().unwrap().into()
    }

    /// The session with its messages, once it has ended.
    pub async fn ended(&self, id: &str) -> Value {
        let has_ended = |session: &Value| !session["finishedAt"].is_null();
        until("the session has ended", async || Some(self.get(&format!("/sessions/{id}")).await).filter(has_ended))
            .await
    }

    pub async fn tick(&self, agent: &str) -> Value {
        self.ended(&self.trigger(agent).await).await
    }
}
