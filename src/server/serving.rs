//! A running tree, with its socket and with what tells systemd and a monitor that it is alive.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tickd_actors::{Handle, Role, Tree};
use tokio::task::JoinSet;

use super::gateway::Gateway;
use super::reload::Reload;
use super::traces::Traces;
use super::{Signals, systemd};
use crate::api::{self, Access};
use crate::net;

const PING_EVERY: Duration = Duration::from_secs(60);

pub async fn bind(host: &str, port: u16) -> Result<std::net::TcpListener> {
    let bound = tokio::net::TcpListener::bind((host.trim_matches(['[', ']']), port)).await;
    let socket =
        bound.with_context(|| format!("cannot listen on {host}:{port}; choose another with --host or --port"))?;
    net::note_own_port(socket.local_addr()?.port());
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

pub struct Server {
    pub handle: Handle,
    pub tree: Tree,
    traces: Option<Traces>,
    _chores: JoinSet<()>,
}

impl Server {
    pub async fn start(handle: Handle, socket: std::net::TcpListener, token: String) -> Result<Self> {
        raise_file_limit();
        let access = Access { token, local_only: socket.local_addr()?.ip().is_loopback() };
        let gateway = Arc::new(Gateway { socket, router: api::router(handle.clone(), Some(access)) });
        let reload = Arc::new(Reload::new(handle.clone())?);
        let traces = Traces::start(&handle);
        let tree = handle.start(vec![reload, gateway]).await.map_err(|why| anyhow!(why))?;
        // These are outside the tree, since their own silence is the alarm.
        let mut chores = JoinSet::new();
        // A rehearsal must not tell the monitor that a dead server is alive.
        if !matches!(handle.ownership().role, Role::OnRequest(_)) {
            chores.spawn(ping(handle.clone()));
        }
        if let Some(limit) = systemd::watchdog() {
            chores.spawn(feed_watchdog(handle.clone(), limit / 3));
        }
        systemd::notify("READY=1");
        Ok(Self { handle, tree, traces, _chores: chores })
    }

    /// Lets running ticks finish. False if a signal or `shutdown_timeout` cut that short.
    pub async fn shut_down(&self, signals: &mut Signals) -> Result<bool> {
        systemd::notify("STOPPING=1");
        self.tree.shut_down();
        let limit = self.handle.workspace().settings.shutdown_timeout.unwrap_or(Duration::MAX);
        tokio::select! {
            Ok(ended) = tokio::time::timeout(limit, self.tree.ended()) => {
                if let Some(traces) = &self.traces {
                    traces.finish().await;
                }
                return ended.map(|()| true).map_err(|why| anyhow!(why));
            }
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

async fn ping(handle: Handle) {
    loop {
        let url = handle.workspace().settings.ping_url.clone();
        if let Some(url) = url
            && handle.health().await.is_ok()
            && let Err(error) = net::client()
                .get(url)
                .timeout(PING_EVERY / 2)
                .send()
                .await
                .and_then(reqwest::Response::error_for_status)
        {
            tracing::warn!("ping_url was not reached: {}", net::describe(error));
        }
        tokio::time::sleep(PING_EVERY).await;
    }
}

/// A failing store does not stop this: tickd gets over that by itself, and a restart would not help.
async fn feed_watchdog(handle: Handle, every: Duration) {
    loop {
        if handle.shared_actors().iter().all(|actor| actor.is_up()) {
            systemd::notify("WATCHDOG=1");
        }
        tokio::time::sleep(every).await;
    }
}
