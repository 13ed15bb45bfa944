//! Running commands on this machine: sandboxed, with a clean environment, and never outliving their tick.

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use async_trait::async_trait;
use rustix::fs::OFlags;
use tickd_actors::{
    ports::{CallContext, Command, CommandExit, Host, Output},
    util::watched::Watched,
};
use tickd_config::{Sandbox, Workspace};
use tokio::{
    io::AsyncWriteExt,
    process::{ChildStderr, ChildStdin, ChildStdout},
    sync::{oneshot, watch},
};
use uuid::Uuid;

use super::{
    availability::{self, Level},
    capture::Streams,
    confinement,
    environment::environment,
    files,
    guard::{self, Input},
    guarded::Guarded,
    launch::{Launch, Started},
    paths::{Access, Paths},
    pdf,
    placeholders::{self, Placeholders},
    scratch::{self, Locked, Scratch},
    supervise::supervise,
};

/// A file on a mount that hangs holds up its own tick for this long.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// Of each stream of a command that has not ended.
const GLIMPSE_BYTES: usize = 32 << 10;

#[derive(Clone)]
pub struct LocalHost(Arc<Shared>);

struct Shared {
    /// The state folder and `--secrets` files, which no agent may see.
    private: Vec<PathBuf>,
    /// Worked out once for each reading of the workspace.
    guarded: Mutex<(Weak<Workspace>, Arc<Guarded>)>,
    /// How many commands each scope has alive.
    running: Watched<HashMap<Uuid, usize>>,
    /// Of each scope's latest command, until its caller has them.
    streams: Watched<HashMap<Uuid, Arc<Streams>>>,
    lease: watch::Sender<Option<Duration>>,
}

/// A program that lives until `stdin` is dropped, or this process ends however it does.
pub struct Pipes {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

async fn hold_placeholders(root: &Path, sandbox: &Sandbox, scratch: &Scratch) -> io::Result<Option<Placeholders>> {
    match availability::level(sandbox) {
        Level::Full => Placeholders::hold(root, scratch.covers()).await.map(Some),
        Level::Partial | Level::None => Ok(None),
    }
}

impl LocalHost {
    pub fn new(private: Vec<PathBuf>) -> Self {
        Self(Arc::new(Shared {
            private,
            guarded: Mutex::default(),
            running: Watched::default(),
            streams: Watched::default(),
            lease: watch::Sender::default(),
        }))
    }

    /// It blocks.
    pub fn paths(&self, context: &CallContext) -> Paths {
        let heartbeat = context.agent.schedule.heartbeat.as_ref().map(|heartbeat| heartbeat.path.as_str());
        self.paths_in(&context.workspace, &context.agent.sandbox, heartbeat, &Scratch::of_session(context.scope))
    }

    fn paths_in(
        &self,
        workspace: &Arc<Workspace>,
        sandbox: &Sandbox,
        heartbeat: Option<&str>,
        scratch: &Scratch,
    ) -> Paths {
        let guarded = self.guarded(workspace);
        Paths::new(workspace, sandbox, &self.0.private, &scratch.path, |paths| {
            guarded.protect(paths, sandbox, heartbeat)
        })
    }

    fn guarded(&self, workspace: &Arc<Workspace>) -> Arc<Guarded> {
        let mut known = self.0.guarded.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.0.ptr_eq(&Arc::downgrade(workspace)) {
            *known = (Arc::downgrade(workspace), Arc::new(Guarded::of(workspace)));
        }
        known.1.clone()
    }

    /// Removes what a killed server has left, and returns the sessions that still have a temp folder. It blocks.
    pub fn sweep(&self, workspace: &Arc<Workspace>) -> Vec<Uuid> {
        let paths = self.paths_in(workspace, &Sandbox::default(), None, &Scratch::of_session(Uuid::nil()));
        placeholders::sweep(&paths);
        scratch::sweep()
    }

    /// Starts an MCP server.
    pub async fn serve(
        &self,
        workspace: &Arc<Workspace>,
        argv: Vec<String>,
        env: Vec<(String, String)>,
        sandbox: Option<Sandbox>,
    ) -> io::Result<Pipes> {
        let launch = Launch { argv, env, stdin: Input::Relayed, lease: None };
        let workspace = workspace.clone();
        let mut folder = None;
        let Started { mut child, orders, placeholders } = match sandbox {
            None => blocking(move || launch.start(&workspace.root, None)).await?,
            Some(sandbox) => {
                let host = self.clone();
                let scratch = folder.insert(blocking(Locked::create).await?).scratch.clone();
                let held = hold_placeholders(&workspace.root, &sandbox, &scratch).await?;
                blocking(move || {
                    launch.confined(&sandbox, &host.paths_in(&workspace, &sandbox, None, &scratch), &scratch, held)
                })
                .await?
            }
        };
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(mut stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(io::Error::other("it has no pipes"));
        };
        tokio::spawn(async move {
            let _ = child.wait().await;
            tokio::task::spawn_blocking(|| drop((placeholders, folder)));
        });
        stdin.write_all(orders.as_bytes()).await?;
        Ok(Pipes { stdin, stdout, stderr })
    }

    /// It blocks.
    fn start(&self, context: &CallContext, command: Command, held: Option<Placeholders>) -> io::Result<Started> {
        let scratch = Scratch::of_session(context.scope);
        scratch.create()?;
        let mut stdin = Input::Empty;
        if let Some(text) = command.stdin {
            let path = scratch.path.join(format!("input-{}", Uuid::new_v4()));
            fs::write(&path, text)?;
            stdin = Input::File(path);
        }
        let secrets = context.secrets().chain(command.credentials.iter().map(String::as_str));
        let env = [context.variables(), environment(&context.workspace, &context.agent.env, secrets)].concat();
        let launch = Launch { argv: command.argv, env, stdin, lease: *self.0.lease.borrow() };
        launch.confined(&context.agent.sandbox, &self.paths(context), &scratch, held)
    }

    /// Returns once nothing is left of the command. `stop` ends it early.
    async fn see_through(
        &self,
        context: CallContext,
        command: Command,
        streams: &Streams,
        stop: impl Future<Output = ()>,
    ) -> io::Result<CommandExit> {
        let mut stop = std::pin::pin!(stop);
        let scratch = Scratch::of_session(context.scope);
        let held = tokio::select! {
            biased;
            held = hold_placeholders(&context.workspace.root, &context.agent.sandbox, &scratch) => held?,
            () = &mut stop => return Err(io::Error::other("something else held a lock on the workspace's folder")),
        };
        let lease = self.0.lease.subscribe();
        let host = self.clone();
        let Started { child, orders, placeholders } = blocking(move || host.start(&context, command, held)).await?;
        let exit = supervise(child, orders, lease, streams, stop).await;
        let _ = tokio::task::spawn_blocking(|| drop(placeholders)).await;
        exit
    }
}

#[async_trait]
impl Host for LocalHost {
    fn name(&self) -> String {
        rustix::system::uname().nodename().to_string_lossy().into()
    }

    async fn read(&self, path: &Path) -> io::Result<Option<String>> {
        let path = path.to_owned();
        let read = blocking(move || match tickd_config::read_text(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Ok(text) if text.is_empty() && placeholders::is_placeholder(&path) => Ok(None),
            read => read.map(Some),
        });
        tokio::time::timeout(READ_TIMEOUT, read).await?
    }

    async fn read_as(&self, context: &CallContext, path: &Path, most: usize) -> io::Result<Vec<u8>> {
        let host = self.clone();
        let context = context.clone();
        let path = path.to_owned();
        let read = blocking(move || {
            let real =
                host.paths(&context).check(&path, Access::Read).map_err(|denial| io::Error::other(denial.text))?;
            let mut bytes = Vec::new();
            io::Read::read_to_end(&mut io::Read::take(files::open(&real, OFlags::RDONLY)?, most as u64), &mut bytes)?;
            Ok(bytes)
        });
        tokio::time::timeout(READ_TIMEOUT, read).await?
    }

    async fn text_of_pdf(&self, pdf: Vec<u8>) -> io::Result<String> {
        pdf::text_of(pdf).await
    }

    async fn run(&self, context: &CallContext, command: Command) -> Output {
        let scope = context.scope;
        let streams = Arc::new(Streams::default());
        self.0.streams.update(|all| all.insert(scope, streams.clone()));
        self.0.running.update(|all| *all.entry(scope).or_default() += 1);
        let (mut reply, answer) = oneshot::channel();
        let host = self.clone();
        let owned_context = context.clone();
        let filled = streams.clone();
        // A task of its own, because it has to outlive a tick that is killed.
        tokio::spawn(async move {
            let alive = Alive { host: &host, scope };
            let timeout = command.timeout.unwrap_or(Duration::MAX);
            let stop = async { drop(tokio::time::timeout(timeout, reply.closed()).await) };
            let exit = host.see_through(owned_context, command, &filled, stop).await;
            drop(alive);
            let _ = reply.send(exit.unwrap_or_else(|error| CommandExit::NotStarted(error.to_string())));
        });
        let exit = answer.await.unwrap_or(CommandExit::CutOff);
        self.0.streams.update(|all| all.remove(&scope));
        let mut output = Output {
            exit,
            stdout: streams.stdout.text(Output::MAX_BYTES),
            stderr: streams.stderr.text(Output::MAX_BYTES),
            overflowed: streams.stdout.has_overflowed(),
            digest: streams.stdout.digest(),
            denial: None,
        };
        let level = availability::level(&context.agent.sandbox);
        let failed_with = if output.exit == CommandExit::Code(0) { "" } else { &output.stdout };
        output.denial = [&output.stderr, failed_with].iter().find_map(|printed| {
            confinement::denial(&context.agent.sandbox, level, &context.workspace.mask.text(printed))
        });
        if level == Level::Full && output.exit == CommandExit::Code(1) && output.stderr.starts_with("bwrap: ") {
            output.exit = CommandExit::NotStarted(std::mem::take(&mut output.stderr).trim().into());
        }
        output
    }

    fn printed(&self, scope: Uuid) -> Option<String> {
        let is_running = self.0.running.read(|all| all.contains_key(&scope));
        let streams =
            self.0.streams.update(|all| if is_running { all.get(&scope).cloned() } else { all.remove(&scope) })?;
        let stdout = streams.stdout.text(GLIMPSE_BYTES);
        Some(Output { stdout, stderr: streams.stderr.text(GLIMPSE_BYTES), ..Output::of(CommandExit::Code(0)) }.report())
    }

    async fn wait_until_gone(&self, scope: Uuid) {
        self.0.running.wait_for(|all| (!all.contains_key(&scope)).then_some(())).await;
    }

    async fn release(&self, scope: Uuid) {
        let scratch = Scratch::of_session(scope);
        if scratch.path.exists() {
            let _ = tokio::task::spawn_blocking(move || scratch.remove()).await;
        }
    }

    fn extend_lease(&self, remaining: Duration) {
        self.0.lease.send_replace(Some(guard::monotonic() + remaining));
    }
}

/// Takes a command off the count, however its task ends.
struct Alive<'a> {
    host: &'a LocalHost,
    scope: Uuid,
}

impl Drop for Alive<'_> {
    fn drop(&mut self) {
        self.host.0.running.update(|all| {
            all.entry(self.scope).and_modify(|count| *count -= 1);
            all.retain(|_, count| *count > 0);
        });
    }
}
