//! A command of the operator's own that belongs to no agent. It has a guard and a clean environment, but no sandbox.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use tempfile::NamedTempFile;
use tickd_actors::ports::{Command, Output};
use tickd_config::Workspace;
use tokio::sync::watch;

use super::capture::Streams;
use super::environment::environment;
use super::files::blocking;
use super::guard::{Input, LaunchSpec};
use super::launch::{self, Started};
use super::supervise::supervise;

pub async fn run_unconfined(
    workspace: &Workspace,
    command: Command,
    variables: BTreeMap<String, String>,
) -> io::Result<Output> {
    let env = environment(workspace, &variables, command.credentials.iter().map(String::as_str));
    let root = workspace.root.clone();
    let start = move || {
        let mut input = NamedTempFile::new()?;
        input.write_all(command.stdin.unwrap_or_default().as_bytes())?;
        let spec =
            LaunchSpec { argv: command.argv, env, stdin: Input::File(input.path().into()), ..LaunchSpec::default() };
        Ok((launch::unconfined(&spec, &root)?, input))
    };
    let (Started { child, orders, .. }, _input) = blocking(start).await?;
    let (_never_renewed, lease) = watch::channel(None);
    let streams = Streams::default();
    let stop = tokio::time::sleep(command.timeout.unwrap_or(Duration::MAX));
    let exit = supervise(child, orders, lease, None, &streams, stop).await?;
    let stdout = streams.stdout.text(Output::MAX_BYTES);
    Ok(Output { stdout, stderr: streams.stderr.text(Output::MAX_BYTES), ..Output::of(exit) })
}
