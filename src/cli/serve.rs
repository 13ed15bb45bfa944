//! The commands that run agents: `start`, `daemon` and `demo`.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail};
use tickd_actors::{
    Role,
    daemon::{self, Order},
    records::Daemon,
    store::Scan,
};
use tickd_config::Workspace;

use super::{Exit, Global, Running, Site, client::Client, control, setup, watch};
use crate::{
    host::sandbox,
    reload,
    server::{self, Server, Signals},
    state::{Claim, Lock},
};

struct Started {
    server: Server,
    signals: Signals,
    url: String,
    _lock: Option<Lock>,
}

async fn boot(site: &Site, workspace: Workspace, role: Role, host: &str, port: u16) -> Result<Started> {
    let signals = Signals::listen()?;
    let lock = match site.state.claim().await? {
        Claim::Ours(lock) => Some(lock),
        // Several may share a PostgreSQL store. Commands in this folder then talk to the first.
        Claim::Server(_) if workspace.settings.store.is_some() => None,
        Claim::Server(first) => bail!(
            "another tickd (pid {}, {}) is using {}. Run several daemons in one process with `tickd daemon A B`, or give this one its own store with --state DIR",
            first.pid,
            first.url,
            site.state.dir.display()
        ),
    };
    workspace.all_problems().into_iter().chain(&sandbox::problems(&workspace)).for_each(reload::log);
    super::check::model_advice(&workspace).iter().for_each(reload::log);
    let socket = server::bind(host, port).await?;
    let (address, store) = (socket.local_addr()?, server::open_store(&workspace, &site.state).await?);
    let world = server::world(workspace, store, role.clone(), site.private.clone());
    let stopped = world.db.all::<Daemon>(Scan::listing(Daemon::STOPPED, 1000)).await?;
    let (server, url) = (Server::start(world.clone(), socket, site.token()?).await?, server::url(address));
    lock.iter().try_for_each(|lock| lock.announce(&url))?;

    let (workspace, stopped) = (world.workspace(), stopped.iter().map(|daemon| &daemon.agent).collect::<BTreeSet<_>>());
    let lines =
        workspace.agents().filter(|agent| agent.daemon && role.schedules(&agent.name)).map(|agent| match &agent.name {
            name if stopped.contains(name) => {
                format!("\nDaemon stays stopped: {name} (`tickd unpause {name}` starts it)")
            }
            name if agent.model().is_some_and(|options| options.primary.is_scripted()) => {
                format!("\nAuto-started daemon: {name}\n  (scripted: its replies come from a file, not from a model)")
            }
            name => format!("\nAuto-started daemon: {name}"),
        });
    if !matches!(role, Role::DryRun(_)) {
        say!("tickd v{} started on port {}{}", env!("CARGO_PKG_VERSION"), address.port(), lines.collect::<String>());
    }
    Ok(Started { server, signals, url, _lock: lock })
}

impl Started {
    /// Serves until a signal comes or `work` ends, then shuts down. Also says whether that was graceful.
    async fn run(mut self, work: impl Future<Output = Exit>) -> Result<(bool, bool)> {
        let outcome = tokio::select! {
            outcome = work => outcome,
            ended = self.server.tree.ended() => return Err(anyhow!(ended.err().unwrap_or_default())),
            () = self.signals.next() => {
                tracing::info!("stopping when the running ticks have finished; a second signal stops at once");
                // A rehearsal that was cut short has not passed.
                Ok(!matches!(self.server.world.role, Role::DryRun(_)))
            }
        };
        let graceful = self.server.shut_down(&mut self.signals).await?;
        Ok((outcome?, graceful))
    }
}

pub async fn start(global: &Global, host: Option<String>, port: Option<u16>, running: &Running) -> Exit {
    let site = Site::new(global, running)?;
    let workspace = site.workspace()?;
    let settings = workspace.settings.server.clone();
    let started =
        boot(&site, workspace, Role::Server, &host.unwrap_or(settings.host), port.unwrap_or(settings.port)).await?;
    Ok(started.run(std::future::pending()).await?.0)
}

pub async fn daemon(
    global: &Global,
    names: Vec<String>,
    interval: Option<String>,
    dry_run: bool,
    running: &Running,
) -> Exit {
    let mut site = Site::new(global, running)?;
    let as_written = site.workspace()?;
    let agents =
        names.iter().map(|name| as_written.find(name).map_err(|why| anyhow!(why))).collect::<Result<Vec<_>>>()?;
    let names: BTreeSet<_> = agents.iter().map(|agent| agent.name.clone()).collect();
    if dry_run && (as_written.settings.store.is_some() || matches!(site.state.claim().await?, Claim::Server(_))) {
        let client = Client::connect(&site).await?;
        if client.has_server() {
            if running.model.is_some() || !running.secrets.is_empty() {
                bail!(
                    "a server is running, and the cycle would use its model and secrets; leave out --model and --secrets, or add --state DIR"
                );
            }
            let mut all_well = true;
            for name in &names {
                all_well &= control::trigger(global, &client, name, true).await?;
            }
            return Ok(all_well);
        }
        client.close().await;
    }
    for agent in agents.iter().filter(|agent| !agent.daemon) {
        tracing::warn!(agent = %agent.name, "it is not a daemon, and is run as one");
    }
    (site.overrides.daemons, site.overrides.interval) = (names.iter().cloned().collect(), interval);
    let role = if dry_run { Role::DryRun(names.clone()) } else { Role::Foreground(names.clone()) };
    let started = boot(&site, site.workspace()?, role, "127.0.0.1", 0).await?;
    let world = started.server.world.clone();
    let cycles = async {
        let mut all_well = true;
        for name in &names {
            let (_, session) = daemon::open(&world, name, Order::FirstCycle).await?;
            if dry_run {
                all_well &= watch::conclude(
                    global,
                    &watch::until_ended(&Client::inside(&world), &session.to_string(), None).await?,
                );
            }
        }
        if dry_run { Ok(all_well) } else { std::future::pending().await }
    };
    let (all_well, graceful) = started.run(cycles).await?;
    if graceful && !global.json {
        say!("Daemon stopped gracefully.");
    }
    Ok(all_well)
}

pub async fn demo(global: &Global, port: u16, running: &Running) -> Exit {
    let folder = tempfile::Builder::new().prefix("tickd-demo-").tempdir()?;
    setup::write(folder.path(), setup::DEMO)?;
    let global = Global { dir: folder.path().into(), state: None, ..global.clone() };
    let mut site = Site::new(&global, running)?;
    // The demo stays out of any real store or inbox that the environment names.
    site.overrides.environment.retain(|(name, _)| name != "TICKD_STORE" && name != "SUPYAGENT_SERVICE_API_KEY");
    let started = boot(&site, site.workspace()?, Role::Server, "127.0.0.1", port).await?;
    match &running.model {
        Some(model) => say!("\nThe demo uses {model}, and its calls cost what they cost."),
        None => say!(
            "\nThis demo is scripted: no model is called. The commands, the store and the schedule are real.\nFor a real model, add --model PROVIDER/MODEL."
        ),
    }
    say!(
        "Dashboard: {}\nIn another terminal: tickd -C {} status\nCtrl+C ends it.\n",
        setup::sign_in_link(&started.url, &site.token()?),
        folder.path().display()
    );
    Ok(started.run(std::future::pending()).await?.0)
}
