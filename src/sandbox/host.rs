//! Running commands on this machine: sandboxed, with a clean environment, and never outliving their tick.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rustix::fs::OFlags;
use tickd_actors::ports::{CallContext, Command, CommandExit, FarEnd, Host, Output, Publication};
use tickd_actors::util::watched::Watched;
use tickd_config::{Agent, Network, Sandbox, Workdir, Workspace};
use tokio::sync::{oneshot, watch};
use uuid::Uuid;

use super::availability::{self, Level};
use super::capture::Streams;
use super::files::{self, blocking};
use super::guard::{self, Input, LaunchSpec};
use super::layout::{Layout, Private};
use super::paths::{Access, Paths};
use super::running::{self, Ended, Pipes};
use super::scratch::{self, Scratch};
use super::workdir::{self, Place};
use super::{pdf, placeholders};

/// A file on a mount that hangs holds up its own tick for this long.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// Of each stream of a command that has not ended.
const GLIMPSE_BYTES: usize = 32 << 10;

#[derive(Clone)]
pub struct LocalHost(Arc<Shared>);

struct Shared {
    layout: Arc<Layout>,
    /// How many commands each scope has alive.
    running: Watched<HashMap<Uuid, usize>>,
    /// Of each scope's latest command, until its caller has them.
    streams: Watched<HashMap<Uuid, Arc<Streams>>>,
    lease: watch::Sender<Option<Duration>>,
}

impl LocalHost {
    pub fn new(private: Private) -> Self {
        Self(Arc::new(Shared {
            layout: Arc::new(Layout::new(private)),
            running: Watched::default(),
            streams: Watched::default(),
            lease: watch::Sender::default(),
        }))
    }

    /// For the file tools. It blocks.
    pub fn paths(&self, context: &CallContext) -> io::Result<Paths> {
        let layout = &self.0.layout;
        Ok(layout.for_agent(context, &layout.place(context)?, &[]))
    }

    /// Starts an MCP server.
    pub async fn serve(
        &self,
        workspace: &Arc<Workspace>,
        argv: Vec<String>,
        env: Vec<(String, String)>,
        sandbox: Option<Sandbox>,
    ) -> io::Result<Pipes> {
        let spec = LaunchSpec { argv, env, stdin: Input::Relayed, ..LaunchSpec::default() };
        running::serve(self.0.layout.clone(), workspace, spec, sandbox).await
    }

    /// Removes what a killed server has left, and returns the sessions that still have something on disk. It blocks.
    pub fn sweep(&self, workspace: &Arc<Workspace>) -> Vec<Uuid> {
        placeholders::sweep(&self.0.layout.for_workspace(
            workspace,
            &Sandbox::default(),
            &Scratch::of_session(Uuid::nil()),
        ));
        [scratch::sweep(), self.0.layout.clones.sweep(workspace.settings.retention.keep)].concat()
    }

    async fn launch(&self, context: &CallContext, command: Command, line: Option<FarEnd>) -> Output {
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
            let ended = running::see_through(
                host.0.layout.clone(),
                host.0.lease.subscribe(),
                owned_context,
                command,
                line,
                &filled,
                stop,
            )
            .await;
            drop(alive);
            let _ = reply.send(ended.unwrap_or_else(|error| Ended::from(CommandExit::NotStarted(error.to_string()))));
        });
        let ended = answer.await.unwrap_or(Ended::from(CommandExit::CutOff));
        self.0.streams.update(|all| all.remove(&scope));
        ended.output(context, &streams)
    }

    async fn locate_workdir(context: &CallContext) -> io::Result<PathBuf> {
        let CallContext { workspace, agent, .. } = context.clone();
        blocking(move || workdir::locate(&workspace, agent.workdir.as_ref().ok_or(io::ErrorKind::NotFound)?)).await
    }

    async fn make_workdir(&self, context: &CallContext, has_begun: bool) -> io::Result<Option<String>> {
        let Some(Workdir::Git { from, .. }) = &context.agent.workdir else {
            if has_begun {
                return Err(io::Error::other("it began in a clone, which its file no longer asks for"));
            }
            let folder = Self::locate_workdir(context).await?;
            return tokio::fs::create_dir_all(&folder)
                .await
                .map(|()| None)
                .map_err(|error| files::about(&folder, error));
        };
        // Or else the work would be done, and could not be taken out.
        if let Some(refusal) = availability::refusal(&context.agent.sandbox) {
            return Err(io::Error::other(refusal));
        }
        let checkout = self.0.layout.clones.checkout(context);
        match checkout.reopen().await? {
            Some(commit) => Ok(Some(commit)),
            None if has_begun => Err(io::Error::other("the clone that it began in is gone, or is on another server")),
            None => checkout.create(context, &Self::locate_workdir(context).await?, from.as_deref()).await.map(Some),
        }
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
        let layout = self.0.layout.clone();
        let context = context.clone();
        let path = path.to_owned();
        let read = blocking(move || {
            let check = |place| layout.for_agent(&context, &place, &[]).check(&path, Access::Read);
            // A source's folder is given to its agent, but not what a link in there leads to.
            let real = match check(Place::Workspace) {
                Ok(real) if real == path => real,
                _ => check(layout.place(&context)?).map_err(|denial| io::Error::other(denial.text))?,
            };
            let mut bytes = Vec::new();
            io::Read::read_to_end(&mut io::Read::take(files::open(&real, OFlags::RDONLY)?, most as u64), &mut bytes)?;
            Ok(bytes)
        });
        tokio::time::timeout(READ_TIMEOUT, read).await?
    }

    async fn text_of_pdf(&self, pdf: Vec<u8>) -> io::Result<String> {
        pdf::text_of(pdf).await
    }

    fn has_network(&self, agent: &Agent) -> bool {
        agent.sandbox.network != Network::Closed || availability::level(&agent.sandbox) != Level::Full
    }

    async fn open_workdir(&self, context: &CallContext, has_begun: bool) -> Result<Option<String>, String> {
        self.make_workdir(context, has_begun).await.map_err(|error| error.to_string())
    }

    async fn publish(&self, context: &CallContext) -> Result<Publication, String> {
        let repository = Self::locate_workdir(context).await.map_err(|error| error.to_string())?;
        self.0
            .layout
            .clones
            .checkout(context)
            .publish(self, context, &repository)
            .await
            .map_err(|error| error.to_string())
    }

    async fn give_up_clone(&self, context: &CallContext) {
        self.0.layout.clones.checkout(context).give_up().await;
    }

    async fn run(&self, context: &CallContext, command: Command) -> Output {
        self.launch(context, command, None).await
    }

    fn folder(&self, context: &CallContext) -> io::Result<PathBuf> {
        Ok(self.0.layout.place(context)?.folder().unwrap_or(&context.workspace.root).into())
    }

    async fn talk(&self, context: &CallContext, command: Command, line: FarEnd) -> Output {
        self.launch(context, command, Some(line)).await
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
        let clones = self.0.layout.clones.clone();
        if scratch.path.exists() || clones.has_any(scope) {
            let remove = move || {
                scratch.remove();
                clones.release(scope);
            };
            let _ = tokio::task::spawn_blocking(remove).await;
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
