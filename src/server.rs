//! The wiring: a workspace, a store and the real ports become a running tree.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use axum::{Router, serve::ListenerExt};
use jiff::Timestamp;
use sd_notify::NotifyState;
use tickd_actors::{
    Ports, Role, Tree, World,
    ports::{Clock, Listener},
    store::Store,
};
use tickd_config::Workspace;
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    task::JoinSet,
};

use crate::{
    api::{self, Access},
    host::Machine,
    http,
    models::Models,
    reload,
    sinks::{Webhooks, cloud::Cloud},
    state::State,
    store::{self, backup},
    tools::Tools,
};

const PING_EVERY: Duration = Duration::from_secs(60);

struct SystemClock;

impl Clock for SystemClock {
    /// In whole milliseconds, which is what keys and intervals count in.
    fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
    }
}

pub async fn open_store(workspace: &Workspace, state: &State) -> Result<Arc<dyn Store>> {
    let store = store::open(workspace.settings.store.as_deref(), &state.database()).await?;
    backup::ensure_whole(&*store).await?;
    Ok(store)
}

/// `private` is what no agent may see, besides what the workspace's layout says.
pub fn world(workspace: Workspace, store: Arc<dyn Store>, role: Role, private: Vec<PathBuf>) -> Arc<World> {
    let host = Arc::new(Machine::new(private));
    let toolbox = Arc::new(Tools::new(host.clone()));
    let ports = Ports {
        store,
        clock: Arc::new(SystemClock),
        model: Arc::new(Models::default()),
        host,
        toolbox,
        sink: Arc::new(Webhooks),
        source: Arc::new(Cloud),
    };
    World::new(ports, workspace, role)
}

/// The socket is bound once, so that connections wait, and are not refused, while the gateway restarts.
struct Http {
    socket: std::net::TcpListener,
    router: Router,
}

#[async_trait]
impl Listener for Http {
    async fn serve(&self) -> io::Error {
        let serve = async {
            let socket = tokio::net::TcpListener::from_std(self.socket.try_clone()?)?
                .tap_io(|stream| drop(stream.set_nodelay(true)));
            axum::serve(socket, self.router.clone().into_make_service_with_connect_info::<SocketAddr>()).await
        };
        serve.await.err().unwrap_or_else(|| io::Error::other("the listener closed"))
    }
}

pub async fn bind(host: &str, port: u16) -> Result<std::net::TcpListener> {
    let bound = tokio::net::TcpListener::bind((host.trim_matches(['[', ']']), port)).await;
    let socket =
        bound.with_context(|| format!("cannot listen on {host}:{port}; choose another with --host or --port"))?;
    Ok(socket.into_std()?)
}

/// How a client on this machine reaches the socket.
pub fn url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            IpAddr::V4(Ipv4Addr::LOCALHOST)
        } else {
            IpAddr::V6(Ipv6Addr::LOCALHOST)
        });
    }
    format!("http://{address}")
}

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }
}

pub struct Server {
    pub world: Arc<World>,
    pub tree: Arc<Tree>,
    _chores: JoinSet<()>,
}

impl Server {
    pub async fn start(world: Arc<World>, socket: std::net::TcpListener, token: String) -> Result<Self> {
        raise_file_limit();
        let access = Access { token, local_only: socket.local_addr()?.ip().is_loopback() };
        let listener = Arc::new(Http { socket, router: api::router(world.clone(), Some(access)) });
        let hangup = signal(SignalKind::hangup())?;
        let tree = Arc::new(Tree::start(world.clone(), Some(listener)).await.map_err(|why| anyhow!(why))?);
        let mut chores = JoinSet::new();
        chores.spawn(reload::follow(world.clone(), tree.clone(), hangup));
        // A rehearsal must not tell the monitor that a dead server is alive.
        if !matches!(world.role, Role::DryRun(_)) {
            chores.spawn(ping(world.clone()));
        }
        if let Some(limit) = sd_notify::watchdog_enabled() {
            chores.spawn(feed_watchdog(world.clone(), limit / 3));
        }
        let _ = sd_notify::notify(&[NotifyState::Ready]);
        Ok(Self { world, tree, _chores: chores })
    }

    /// Lets running ticks finish. False if a signal or `shutdown_timeout` cut that short.
    pub async fn shut_down(&self, signals: &mut Signals) -> Result<bool> {
        let _ = sd_notify::notify(&[NotifyState::Stopping]);
        self.tree.shut_down();
        let limit = self.world.workspace().settings.shutdown_timeout.unwrap_or(Duration::MAX);
        tokio::select! {
            Ok(ended) = tokio::time::timeout(limit, self.tree.ended()) => return ended.map(|()| true).map_err(|why| anyhow!(why)),
            _ = tokio::time::timeout(limit, signals.next()) => {}
        }
        tracing::warn!("stopping at once; ticks that are cut off resume at the next start");
        Ok(false)
    }
}

/// Each tick in flight holds a connection, and the usual soft limit is 1,024.
fn raise_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(65_536);
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

async fn ping(world: Arc<World>) {
    loop {
        let url = world.workspace().settings.ping_url.clone();
        if let Some(url) = url
            && world.health().await.is_ok()
            && let Err(error) =
                http::CLIENT.get(url).timeout(PING_EVERY / 2).send().await.and_then(reqwest::Response::error_for_status)
        {
            tracing::warn!("ping_url was not reached: {}", http::describe(error));
        }
        tokio::time::sleep(PING_EVERY).await;
    }
}

/// A failing store does not stop this: tickd gets over that by itself, and a restart would not help.
async fn feed_watchdog(world: Arc<World>, every: Duration) {
    loop {
        if world.registry.shared().iter().all(|node| node.is_up()) {
            let _ = sd_notify::notify(&[NotifyState::Watchdog]);
        }
        tokio::time::sleep(every).await;
    }
}
