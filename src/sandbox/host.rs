//! Running commands on this machine: sandboxed, with a clean environment, and never outliving their tick.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use async_trait::async_trait;
use tickd_actors::ports::{CallContext, Command, CommandExit, Host, Output};
use tickd_config::Workspace;
use tokio::{
    io::AsyncWriteExt,
    process::Child,
    sync::{oneshot, watch},
};
use uuid::Uuid;

use super::{
    capture::Capture,
    confinement::{self, Level},
    guard,
    paths::{self, Paths},
    placeholders::{self, Placeholders},
};

const PASSED_ON: [&str; 10] =
    ["PATH", "HOME", "TZ", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_COLLATE", "LC_MESSAGES", "LC_TIME"];

/// `PATH`, `HOME`, the locale and the zone, then `env`, then the secrets named. Never a key of the server's own.
pub fn environment<'a>(
    workspace: &'a Workspace,
    env: &BTreeMap<String, String>,
    secrets: impl Iterator<Item = &'a str>,
) -> Vec<(String, String)> {
    let reserved = |name: &&str| workspace.settings.reserved_variables().any(|own| own == *name);
    let lookup = |name: &str| Some((name.to_owned(), workspace.secrets.get(name)?.to_owned()));
    PASSED_ON
        .into_iter()
        .filter_map(lookup)
        .chain(env.clone())
        .chain(secrets.filter(|name| !reserved(name)).filter_map(lookup))
        .collect()
}

pub struct LocalHost {
    /// The state folder and `--secrets` files, which no agent may see.
    private: Vec<PathBuf>,
    /// How many commands each scope has alive.
    running: watch::Sender<HashMap<Uuid, usize>>,
    lease: watch::Sender<Option<Duration>>,
}

impl LocalHost {
    pub fn new(private: Vec<PathBuf>) -> Self {
        Self { private, running: watch::Sender::default(), lease: watch::Sender::default() }
    }

    /// Named after the session, so that it is still there after a resume.
    fn temp(scope: Uuid) -> PathBuf {
        std::env::temp_dir().join(format!("tickd-{}", scope.simple()))
    }

    pub fn paths(&self, context: &CallContext) -> Paths {
        Paths::new(context, &self.private, &Self::temp(context.scope))
    }

    async fn spawn(
        &self,
        context: &CallContext,
        command: Command,
    ) -> io::Result<(Child, String, Option<Placeholders>)> {
        let agent = &context.agent;
        let workspace = &context.workspace;
        let temp = Self::temp(context.scope);
        if let Some(refusal) = confinement::refusal(agent) {
            return Err(io::Error::other(refusal));
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&temp)?;
        let stdin = command.stdin.map(|text| -> io::Result<_> {
            let path = temp.join(format!("input-{}", Uuid::new_v4()));
            fs::write(&path, text).map(|()| path)
        });
        let secrets = context.secrets().chain(command.credentials.iter().map(String::as_str));
        let mut env = environment(workspace, &agent.env, secrets);
        env.push(("TMPDIR".into(), temp.to_string_lossy().into()));
        let mut launch =
            guard::LaunchSpec { argv: command.argv, env, stdin: stdin.transpose()?, writable: None, lease: None };
        let mut held = None;
        match confinement::level(agent) {
            Level::Full => {
                let placeholders = held.insert(Placeholders::hold(&workspace.root).await?);
                launch
                    .argv
                    .splice(..0, confinement::bubblewrap(&agent.sandbox, &self.paths(context), &temp, placeholders)?);
            }
            Level::Partial => {
                let rules =
                    self.paths(context).rules.into_iter().filter(|(_, rule)| rule.access == paths::Access::Write);
                launch.writable = Some(rules.map(|(path, _)| path).chain(["/dev/null".into()]).collect());
            }
            Level::None => {}
        }
        launch.lease = *self.lease.borrow();
        let mut guard = tokio::process::Command::new(guard::executable());
        // In a group of its own, so that Ctrl+C at the server's terminal does not reach it.
        guard.arg(guard::WORD).env_clear().current_dir(&workspace.root).process_group(0);
        let child = guard.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        Ok((child, serde_json::to_string(&launch)? + "\n", held))
    }
}

/// Sees a guard through to its end. Closing its pipe is how it is told to kill.
async fn supervise(
    mut child: Child,
    launch: String,
    mut lease: watch::Receiver<Option<Duration>>,
    stop: impl Future<Output = ()>,
) -> Output {
    let pipe = child.stdin.take();
    let stdout = child.stdout.take();
    let stderr = child.stderr.take();
    let mut out = Capture::default();
    let mut err = Capture::default();
    let mut stopped = false;
    let mut known = *lease.borrow();
    let keep_informed = async {
        let mut pipe = pipe?;
        pipe.write_all(launch.as_bytes()).await.ok()?;
        while lease.changed().await.is_ok() {
            let renewed = *lease.borrow_and_update();
            // A renewal that comes after the end was too late for this command.
            known = if known.is_some_and(|end| end <= guard::monotonic()) { known } else { renewed };
            pipe.write_all((serde_json::to_string(&known).ok()? + "\n").as_bytes()).await.ok()?;
        }
        Some(())
    };
    let (gone, reaped) = oneshot::channel();
    let wait = async {
        tokio::select! {
            _ = child.wait() => {}
            _ = keep_informed => {}
            () = stop => stopped = true,
        }
        let status = child.wait().await;
        let _ = gone.send(());
        status
    };
    let read = async {
        tokio::select! {
            _ = async { tokio::join!(out.read(stdout), err.read(stderr)) } => {}
            // Where descendants cannot all be found, one of them may hold a pipe open.
            () = async { let _ = reaped.await; tokio::time::sleep(Duration::from_millis(500)).await } => {}
        }
    };
    let exit = match tokio::join!(wait, read).0.map(|status| status.code().unwrap_or(guard::KILLED.into())) {
        Ok(code) if code == i32::from(guard::KILLED) && stopped => CommandExit::TimedOut,
        Ok(code) if code == i32::from(guard::KILLED) && known.is_some_and(|end| end <= guard::monotonic()) => {
            CommandExit::CutOff
        }
        Ok(code) => CommandExit::Code(code),
        Err(error) => CommandExit::NotStarted(error.to_string()),
    };
    Output { exit, digest: out.digest(), stdout: out.text(), stderr: err.text(), denial: None }
}

#[async_trait]
impl Host for LocalHost {
    fn name(&self) -> String {
        rustix::system::uname().nodename().to_string_lossy().into()
    }

    async fn read(&self, path: &Path) -> io::Result<Option<String>> {
        match tickd_config::read_text(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Ok(text) if text.is_empty() && placeholders::is_placeholder(path) => Ok(None),
            read => read.map(Some),
        }
    }

    async fn run(&self, context: &CallContext, command: Command) -> Output {
        let timeout = command.timeout;
        let lease = self.lease.subscribe();
        let (child, launch, placeholders) = match self.spawn(context, command).await {
            Ok(spawned) => spawned,
            Err(error) => return Output::of(CommandExit::NotStarted(error.to_string())),
        };
        let scope = context.scope;
        let running = self.running.clone();
        let (mut reply, answer) = oneshot::channel();
        running.send_modify(|all| *all.entry(scope).or_default() += 1);
        // A task of its own, because it has to outlive a tick that is killed.
        tokio::spawn(async move {
            let stop = async { drop(tokio::time::timeout(timeout.unwrap_or(Duration::MAX), reply.closed()).await) };
            let output = supervise(child, launch, lease, stop).await;
            drop(placeholders);
            running.send_modify(|all| {
                all.entry(scope).and_modify(|count| *count -= 1);
                all.retain(|_, count| *count > 0);
            });
            let _ = reply.send(output);
        });
        let mut output = answer.await.unwrap_or(Output::of(CommandExit::CutOff));
        let level = confinement::level(&context.agent);
        let failed_with = if output.exit == CommandExit::Code(0) { "" } else { &output.stdout };
        output.denial = [&output.stderr, failed_with].iter().find_map(|printed| {
            confinement::denial(&context.agent.sandbox, level, &context.workspace.mask.text(printed))
        });
        if level == Level::Full && output.exit == CommandExit::Code(1) && output.stderr.starts_with("bwrap: ") {
            output.exit = CommandExit::NotStarted(std::mem::take(&mut output.stderr).trim().into());
        }
        output
    }

    async fn wait_until_gone(&self, scope: Uuid) {
        let _ = self.running.subscribe().wait_for(|all| !all.contains_key(&scope)).await;
    }

    async fn release(&self, scope: Uuid) {
        let temp = Self::temp(scope);
        if temp.exists() {
            let _ = tokio::fs::remove_dir_all(temp).await;
        }
    }

    fn extend_lease(&self, remaining: Duration) {
        self.lease.send_replace(Some(guard::monotonic() + remaining));
    }
}
