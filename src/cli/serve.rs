//! The commands that run agents: `start`, `daemon` and `demo`.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail};
use tickd_actors::records::DaemonRequest;
use tickd_actors::{Handle, Role};
use tickd_config::Workspace;

use super::client::Client;
use super::{Exit, Global, Invocation, Running, control, setup, watch};
use crate::server::state_dir::{Claim, Lock};
use crate::server::{self, Server, Signals, reload};
use crate::{sandbox, stores};

/// The last of them waits for an approval.
const DEMO_HISTORY: [&str; 7] = ["backup", "monitor", "uptime", "monitor", "backup", "monitor", "cleanup"];

struct Started {
    server: Server,
    signals: Signals,
    url: String,
    _lock: Option<Lock>,
}

async fn boot(invocation: &Invocation, workspace: Workspace, role: Role, host: &str, port: u16) -> Result<Started> {
    let signals = Signals::listen()?;
    let lock = match invocation.state.claim().await? {
        Claim::Ours(lock) => Some(lock),
        // Several may share a PostgreSQL store. Commands in this folder then talk to the first.
        Claim::Server(_) if workspace.settings.store.is_some() => None,
        Claim::Server(first) => bail!(
            "another tickd (pid {}, {}) is using {}. Run several daemons in one process with `tickd daemon A B`, or \
             give this one its own store with --state DIR",
            first.pid,
            first.url,
            invocation.state.dir.display()
        ),
    };
    if role.is_unattended() {
        sandbox::cgroup::claim();
    }
    let of_sandbox = [sandbox::problems(&workspace), sandbox::limits::problems(&workspace, None)].concat();
    workspace.all_problems().into_iter().chain(&of_sandbox).for_each(reload::log);
    super::check::model_advice(&workspace).iter().for_each(reload::log);
    if let Some(goals) = super::check::goals_in_force(&workspace) {
        tracing::info!("{goals}");
    }
    let socket = server::bind(host, port).await?;
    let address = socket.local_addr()?;
    let store = invocation.open_store(&workspace).await?;
    let store = stores::migrate(store, &invocation.location(&workspace), &invocation.state.dir).await?;
    let handle = server::wire(workspace, store, role.clone(), invocation.private.clone());
    server::sweep(&handle, invocation.private.clone()).await;
    let stopped = handle.ledger().stopped_daemons().await?.into_iter().map(|daemon| daemon.agent).collect();
    let server = Server::start(handle.clone(), socket, invocation.token()?).await?;
    let url = server::url(address);
    if let Some(lock) = &lock {
        lock.announce(&url)?;
    }
    if !matches!(role, Role::OnRequest(_)) {
        let daemons = daemon_lines(&handle, &stopped);
        say!("tickd v{} started on port {}{daemons}", env!("CARGO_PKG_VERSION"), address.port());
    }
    Ok(Started { server, signals, url, _lock: lock })
}

fn daemon_lines(handle: &Handle, stopped: &BTreeSet<String>) -> String {
    let mut lines = String::new();
    for agent in handle.workspace().agents().filter(|agent| agent.daemon && handle.ownership().schedules(&agent.name)) {
        let name = &agent.name;
        if stopped.contains(name) {
            lines += &format!("\nDaemon stays stopped: {name} (`tickd unpause {name}` starts it)");
            continue;
        }
        lines += &format!("\nAuto-started daemon: {name}");
        if agent.model().is_some_and(|options| options.primary.is_scripted()) {
            lines += "\n  (scripted: its replies come from a file, not from a model)";
        }
    }
    lines
}

struct Ended {
    succeeded: bool,
    /// No tick was cut off.
    graceful: bool,
}

impl Started {
    /// Serves until a signal comes or `work` ends, then shuts down.
    async fn run(mut self, work: impl Future<Output = Exit>) -> Result<Ended> {
        let outcome = tokio::select! {
            outcome = work => outcome,
            ended = self.server.tree.ended() => return Err(anyhow!(ended.err().unwrap_or_default())),
            () = self.signals.next() => {
                tracing::info!("stopping when the running ticks have finished; a second signal stops at once");
                // A rehearsal that was cut short has not passed.
                Ok(!matches!(self.server.handle.ownership().role, Role::OnRequest(_)))
            }
        };
        let graceful = self.server.shut_down(&mut self.signals).await?;
        Ok(Ended { succeeded: outcome?, graceful })
    }
}

pub async fn start(global: &Global, host: Option<String>, port: Option<u16>, running: &Running) -> Exit {
    let invocation = Invocation::new(global, running)?;
    let workspace = invocation.workspace()?;
    let settings = workspace.settings.server.clone();
    let started =
        boot(&invocation, workspace, Role::Server, &host.unwrap_or(settings.host), port.unwrap_or(settings.port))
            .await?;
    Ok(started.run(std::future::pending()).await?.succeeded)
}

pub async fn daemon(
    global: &Global,
    names: Vec<String>,
    interval: Option<String>,
    dry_run: bool,
    running: &Running,
) -> Exit {
    let mut invocation = Invocation::new(global, running)?;
    let as_written = invocation.workspace()?;
    let agents =
        names.iter().map(|name| as_written.find(name).map_err(|why| anyhow!(why))).collect::<Result<Vec<_>>>()?;
    let names: BTreeSet<_> = agents.iter().map(|agent| agent.name.clone()).collect();
    if dry_run && (as_written.settings.store.is_some() || matches!(invocation.state.claim().await?, Claim::Server(_))) {
        let client = Client::connect(&invocation).await?;
        if client.has_server() {
            if running.model.is_some() || !running.secrets.is_empty() {
                bail!(
                    "a server is running, and the cycle would use its model and secrets; leave out --model and \
                     --secrets, or add --state DIR"
                );
            }
            let mut all_well = true;
            for name in &names {
                all_well &= control::trigger(global, &client, name, None, true).await?;
            }
            return Ok(all_well);
        }
        client.close().await;
    }
    for agent in agents.iter().filter(|agent| !agent.daemon) {
        tracing::warn!(agent = %agent.name, "it is not a daemon, and is run as one");
    }
    invocation.overrides.daemons = names.iter().cloned().collect();
    invocation.overrides.interval = interval;
    let role = if dry_run { Role::OnRequest(names.clone()) } else { Role::Foreground(names.clone()) };
    let started = boot(&invocation, invocation.workspace()?, role, "127.0.0.1", 0).await?;
    let handle = started.server.handle.clone();
    let cycles = async {
        let mut all_well = true;
        for name in &names {
            let opened = handle.requests().open(name, DaemonRequest::FirstCycle).await?;
            if dry_run {
                all_well &=
                    watch::conclude(global, &watch::until_ended(&Client::inside(&handle), opened.session, None).await?);
            }
        }
        if dry_run { Ok(all_well) } else { std::future::pending().await }
    };
    let ended = started.run(cycles).await?;
    if ended.graceful && !global.json {
        say!("Daemon stopped gracefully.");
    }
    Ok(ended.succeeded)
}

pub async fn demo(global: &Global, port: u16, running: &Running) -> Exit {
    let folder = tempfile::Builder::new().prefix("tickd-demo-").tempdir()?;
    setup::write_demo(folder.path())?;
    let global = Global { dir: folder.path().into(), state: None, ..global.clone() };
    let mut invocation = Invocation::new(&global, running)?;
    // The demo stays out of any real store or inbox that the environment names.
    invocation.overrides.environment.retain(|(name, _)| name != "TICKD_STORE" && name != "SUPYAGENT_SERVICE_API_KEY");
    let started = boot(&invocation, invocation.workspace()?, Role::Server, "127.0.0.1", port).await?;
    match &running.model {
        Some(model) => say!("\nThe demo uses {model}, and its calls cost what they cost."),
        None => say!(
            "\nThis demo is scripted: no model is called. The commands, the store and the schedule are real.\nFor a \
             real model, add --model PROVIDER/MODEL."
        ),
    }
    // So that there is something to look at. With a real model, that would spend unasked.
    let first_runs = if running.model.is_none() { &DEMO_HISTORY[..] } else { &[] };
    let handle = &started.server.handle;
    for (agent, number) in first_runs.iter().zip(1..) {
        let opened = handle.requests().open(agent, DaemonRequest::Trigger).await?;
        if number < first_runs.len() {
            handle.ledger().outcome(opened.session).await?;
        }
    }
    say!(
        "Dashboard: {}\nIn another terminal: tickd -C {} status\nCtrl+C ends it.\n",
        setup::sign_in_link(&started.url, &invocation.token()?),
        folder.path().display()
    );
    Ok(started.run(std::future::pending()).await?.succeeded)
}
