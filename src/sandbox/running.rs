//! One program, from its sandbox's making to the account of how it ended.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use tickd_actors::ports::{CallContext, Command, CommandExit, FarEnd, Output};
use tickd_config::{Sandbox, Workspace};
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::watch;
use uuid::Uuid;

use super::availability::{self, Level};
use super::capture::Streams;
use super::environment::environment;
use super::files::blocking;
use super::guard::{Input, LaunchSpec};
use super::launch::{self, Started};
use super::layout::Layout;
use super::paths::{Access, Paths};
use super::placeholders::Placeholders;
use super::scratch::{Locked, Scratch, remove_all};
use super::supervise::supervise;
use super::workdir::{self, Place};
use super::{confinement, limits};

/// A program that lives until `stdin` is dropped, or this process ends however it does.
pub struct Pipes {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

pub struct Ended {
    exit: CommandExit,
    /// By its proxy.
    refusals: Vec<String>,
}

async fn hold_placeholders(
    workspace: &Workspace,
    sandbox: &Sandbox,
    paths: &Paths,
) -> io::Result<Option<Placeholders>> {
    if availability::level(sandbox) == Level::Full && paths.need_placeholders() {
        return Placeholders::hold(&workspace.root).await.map(Some);
    }
    Ok(None)
}

/// For a program that lives long.
pub async fn serve(
    layout: Arc<Layout>,
    workspace: &Arc<Workspace>,
    spec: LaunchSpec,
    sandbox: Option<Sandbox>,
) -> io::Result<Pipes> {
    let root = workspace.root.clone();
    let mut folder = None;
    let most_temp = sandbox.as_ref().and_then(|sandbox| sandbox.limits.temp);
    let Started { mut child, orders, fittings } = match sandbox {
        None => blocking(move || launch::unconfined(&spec, &root)).await?,
        Some(sandbox) => {
            let scratch = folder.insert(blocking(Locked::create).await?).scratch.clone();
            let given = (layout, workspace.clone(), sandbox.clone(), scratch.clone());
            let paths = blocking(move || {
                let (layout, workspace, sandbox, scratch) = given;
                Ok(layout.for_workspace(&workspace, &sandbox, &scratch))
            });
            let paths = paths.await?;
            let held = hold_placeholders(workspace, &sandbox, &paths).await?;
            blocking(move || launch::confined(spec, &sandbox, &paths, &scratch, held)).await?
        }
    };
    let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (Some(mut stdin), Some(stdout), Some(stderr)) = pipes else {
        return Err(io::Error::other("it has no pipes"));
    };
    tokio::spawn(async move {
        if let Some(Locked { scratch, .. }) = &folder {
            tokio::select! {
                _ = child.wait() => {}
                () = limits::until_temp_is_over(scratch, most_temp) => {
                    tracing::warn!("an MCP server is ended, because it has passed its `sandbox.limits.temp`");
                    let _ = child.start_kill();
                }
            }
        }
        let _ = child.wait().await;
        tokio::task::spawn_blocking(|| drop((fittings, folder)));
    });
    stdin.write_all(orders.as_bytes()).await?;
    Ok(Pipes { stdin, stdout, stderr })
}

/// It blocks.
fn plan(layout: &Layout, context: &CallContext, mut command: Command, talks: bool) -> io::Result<(LaunchSpec, Paths)> {
    let scratch = Scratch::of_session(context.scope);
    scratch.create()?;
    let mut stdin = Input::Empty;
    if let Some(text) = command.stdin {
        let path = scratch.path.join(format!("input-{}", Uuid::new_v4()));
        fs::write(&path, text)?;
        stdin = Input::File(path);
    }
    let workspace = &context.workspace;
    let secrets = context.secrets().chain(command.credentials.iter().map(String::as_str));
    let mut env = [context.variables(), command.env, environment(workspace, &context.agent.env, secrets)].concat();
    if talks {
        stdin = Input::Marked;
        let home = scratch.path.join("home");
        fs::create_dir_all(&home)?;
        if !context.agent.env.contains_key("HOME") {
            env.push(("HOME".into(), home.to_string_lossy().into()));
        }
    }
    let place = if command.in_workspace { Place::Workspace } else { layout.place(context)? };
    let mut code = Vec::new();
    if place.folder().is_some() {
        code = workdir::point_at_code(workspace, &command.code, &mut command.argv);
        env.push(("TICKD_WORKSPACE".into(), workspace.root.to_string_lossy().into()));
    }
    let mut paths = layout.for_agent(context, &place, &code);
    if let Some(variable) = command.cache {
        let cache = layout.cache_of(&context.agent.name);
        fs::create_dir_all(&cache)?;
        paths.add(&cache, Access::Write, true);
        env.insert(0, (variable.into(), cache.to_string_lossy().into()));
    }
    Ok((LaunchSpec { argv: command.argv, env, stdin, ..LaunchSpec::default() }, paths))
}

/// Returns once nothing is left of the command. `stop` ends it early.
pub async fn see_through(
    layout: Arc<Layout>,
    lease: watch::Receiver<Option<Duration>>,
    context: CallContext,
    command: Command,
    line: Option<FarEnd>,
    streams: &Streams,
    stop: impl Future<Output = ()>,
) -> io::Result<Ended> {
    let mut stop = pin!(stop);
    let scratch = Scratch::of_session(context.scope);
    let limits = context.agent.sandbox.limits;

    let planned_for = context.clone();
    let talks = line.is_some();
    let (mut spec, paths) = blocking(move || plan(&layout, &planned_for, command, talks)).await?;
    let held = tokio::select! {
        biased;
        held = hold_placeholders(&context.workspace, &context.agent.sandbox, &paths) => held?,
        () = &mut stop => return Err(io::Error::other("something else held a lock on the workspace's folder")),
    };

    spec.lease = *lease.borrow();
    let own_scratch = scratch.clone();
    let start = move || launch::confined(spec, &context.agent.sandbox, &paths, &own_scratch, held);
    let Started { child, orders, fittings } = blocking(start).await?;
    let mut overflowed = false;
    let stop = async {
        tokio::select! {
            () = stop => {}
            () = limits::until_temp_is_over(&scratch, limits.temp) => overflowed = true,
        }
    };
    let exit = supervise(child, orders, lease, line, streams, stop).await;
    let account = move || {
        let mut passed = fittings.cgroup.as_ref().and_then(|group| limits::passed(&limits, group));
        if let Some(most) = limits.temp.filter(|most| overflowed || scratch.bytes() > most.as_u64()) {
            // Or else every later command would pass it too.
            remove_all(&scratch.path);
            scratch.create()?;
            passed = Some(limits::temp_passed(most));
        }
        let refusals = fittings.proxy.as_ref().map(|proxy| proxy.refusals()).unwrap_or_default();
        drop(fittings);
        Ok(Ended { exit: passed.map_or(exit, |limit| Ok(CommandExit::OverLimit(limit)))?, refusals })
    };
    blocking(account).await
}

impl From<CommandExit> for Ended {
    fn from(exit: CommandExit) -> Self {
        Self { exit, refusals: Vec::new() }
    }
}

impl Ended {
    pub fn output(self, context: &CallContext, streams: &Streams) -> Output {
        let Self { mut exit, refusals: mut denials } = self;
        let sandbox = &context.agent.sandbox;
        let level = availability::level(sandbox);
        let stdout = streams.stdout.text(Output::MAX_BYTES);
        let mut stderr = streams.stderr.text(Output::MAX_BYTES);
        let failed_with = if exit == CommandExit::Code(0) { "" } else { &stdout };
        let said = [&stderr, failed_with];
        if denials.is_empty() {
            let masked = said.iter().map(|printed| context.workspace.mask.text(printed));
            denials.extend(masked.filter_map(|printed| confinement::denial(sandbox, level, &printed)).take(1));
        }
        let suspect = said.iter().find_map(|printed| limits::seems_passed(&sandbox.limits, printed));
        match (&exit, suspect) {
            (CommandExit::OverLimit(limit), _) => denials.push(format!("a command passed {limit}")),
            (_, Some(limit)) => {
                stderr += &format!("\n[it seems to have passed {limit}]");
                denials.push(format!("a command seems to have passed {limit}"));
            }
            _ => {}
        }
        if level == Level::Full && exit == CommandExit::Code(1) && stderr.starts_with("bwrap: ") {
            exit = CommandExit::NotStarted(std::mem::take(&mut stderr).trim().into());
        }
        Output {
            exit,
            stdout,
            stderr,
            overflowed: streams.stdout.has_overflowed(),
            digest: streams.stdout.digest(),
            denial: (!denials.is_empty()).then(|| denials.join("\n")),
        }
    }
}
