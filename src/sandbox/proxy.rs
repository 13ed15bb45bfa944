//! The server's end of one command's way out. It gets the sandbox's listening sockets from the guard.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    io::{self, IoSliceMut},
    mem::MaybeUninit,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use axum::{
    body::Body,
    http::{Method, Request, Response, StatusCode},
    response::IntoResponse,
};
use futures_util::{StreamExt, stream};
use hyper::{body::Incoming, server::conn::http1, service::service_fn, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use tempfile::NamedTempFile;
use tickd_actors::util::watched::Watched;
use tickd_config::{HostRule, Sandbox};
use tokio::{
    io::{Interest, copy_bidirectional},
    net::{TcpListener, TcpStream, UnixListener},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    preparations::{Listening, MAX_LISTENERS},
    relays::{PROXY_PORT, Relays},
};
use crate::{
    logging,
    net::{self, Destination, NoWay},
};

/// Of one command. More wait their turn.
const MAX_CONNECTIONS: usize = 128;
const MAX_REFUSALS: usize = 20;
/// What a command has sent just before its end still goes out.
const LINGER: Duration = Duration::from_secs(1);
/// They are about one connection, and `host` could name another site at the same address.
const NOT_PASSED_ON: [&str; 7] =
    ["host", "connection", "keep-alive", "proxy-connection", "proxy-authorization", "transfer-encoding", "upgrade"];

/// It serves until this is dropped.
pub struct Proxy {
    shared: Arc<Shared>,
    _in_use: DropGuard,
}

struct Shared {
    sandbox: Sandbox,
    relays: Relays,
    refusals: Watched<BTreeSet<String>>,
}

impl Proxy {
    /// Also gives what its guard must be told. `folder` is where no command reaches.
    pub fn open(sandbox: &Sandbox, rules: &[HostRule], folder: &Path) -> io::Result<(Self, Listening)> {
        let relays = Relays::of(rules);
        let socket = tempfile::Builder::new().prefix("").make_in(folder, |path| UnixListener::bind(path))?;
        let listening = Listening {
            addresses: relays.addresses(),
            listeners: relays.listeners(),
            server: PathBuf::from(socket.path()),
        };
        let shared = Arc::new(Shared { sandbox: sandbox.clone(), relays, refusals: Watched::default() });
        let ended = CancellationToken::new();
        let proxy = Self { shared: shared.clone(), _in_use: ended.clone().drop_guard() };
        tokio::spawn(async move {
            tokio::select! {
                Err(error) = shared.serve(socket) => tracing::warn!("a command has no way to its hosts: {error}"),
                () = async { ended.cancelled().await; tokio::time::sleep(LINGER).await } => {}
            }
        });
        Ok((proxy, listening))
    }

    /// Each with the key that would allow it.
    pub fn refusals(&self) -> Vec<String> {
        self.shared.refusals.get().into_iter().collect()
    }
}

async fn receive_listeners(socket: NamedTempFile<UnixListener>) -> io::Result<Vec<OwnedFd>> {
    let (guard, _) = socket.as_file().accept().await?;
    let receive = || {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_LISTENERS))];
        let mut attached = RecvAncillaryBuffer::new(&mut space);
        #[cfg(target_os = "linux")]
        let flags = RecvFlags::CMSG_CLOEXEC;
        #[cfg(not(target_os = "linux"))]
        let flags = RecvFlags::empty();
        recvmsg(&guard, &mut [IoSliceMut::new(&mut [0])], &mut attached, flags)?;
        Ok(match attached.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(sockets)) => sockets.collect(),
            _ => Vec::new(),
        })
    };
    guard.async_io(Interest::READABLE, receive).await
}

impl Shared {
    async fn serve(&self, socket: NamedTempFile<UnixListener>) -> io::Result<()> {
        let mut listeners = Vec::new();
        for descriptor in receive_listeners(socket).await? {
            let listener = std::net::TcpListener::from(descriptor);
            listener.set_nonblocking(true)?;
            listeners.push(TcpListener::from_std(listener)?);
        }
        let accepted = listeners.iter().map(|listener| stream::poll_fn(|cx| listener.poll_accept(cx).map(Some)));
        let each = |accepted: io::Result<(TcpStream, _)>| async move {
            match accepted {
                // Its own client hears of a connection that breaks.
                Ok((inside, _)) => drop(self.answer(inside).await),
                // There is no descriptor for it just now.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        };
        stream::select_all(accepted).for_each_concurrent(MAX_CONNECTIONS, each).await;
        Ok(())
    }

    async fn answer(&self, mut inside: TcpStream) -> anyhow::Result<()> {
        inside.set_nodelay(true)?;
        let at = inside.local_addr()?;
        if at.port() != PROXY_PORT {
            let mut outside = self.find(&self.relays.host_at(at), at.port()).await?.connect().await?;
            copy_bidirectional(&mut inside, &mut outside).await?;
            return Ok(());
        }
        let tunnel = Watched::new(None);
        let service = service_fn(|request| async {
            let response = self.pass_on(request, &tunnel).await.unwrap_or_else(|error| {
                let is_refused = matches!(error.downcast_ref(), Some(NoWay::Refused(_)));
                let status = if is_refused { StatusCode::FORBIDDEN } else { StatusCode::BAD_GATEWAY };
                (status, format!("tickd's proxy: {error:#}\n")).into_response()
            });
            Ok::<_, Infallible>(response)
        });
        http1::Builder::new().serve_connection(TokioIo::new(inside), service).with_upgrades().await?;
        if let Some((upgrade, mut outside)) = tunnel.set(None) {
            copy_bidirectional(&mut TokioIo::new(upgrade.await?), &mut outside).await?;
        }
        Ok(())
    }

    /// A CONNECT that is allowed leaves its two ends in `tunnel`.
    async fn pass_on(
        &self,
        mut request: Request<Incoming>,
        tunnel: &Watched<Option<(OnUpgrade, TcpStream)>>,
    ) -> anyhow::Result<Response<Body>> {
        let is_tunnel = request.method() == Method::CONNECT;
        let scheme = if is_tunnel { "https://" } else { "" };
        // The one reading of the address, so that what is checked is what is used.
        let url = reqwest::Url::parse(&format!("{scheme}{}", request.uri()))?;
        let destination =
            self.find(url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(0)).await?;
        if is_tunnel {
            tunnel.set(Some((hyper::upgrade::on(&mut request), destination.connect().await?)));
            return Ok(Response::default());
        }
        let (mut head, body) = request.into_parts();
        NOT_PASSED_ON.iter().for_each(|name| drop(head.headers.remove(*name)));
        let request = destination.client()?.request(head.method, url).headers(head.headers);
        let sent = request.body(reqwest::Body::wrap(body)).send().await;
        let mut response = Response::from(sent.map_err(|error| anyhow::anyhow!(net::describe(error)))?);
        NOT_PASSED_ON.iter().for_each(|name| drop(response.headers_mut().remove(*name)));
        Ok(response.map(Body::new))
    }

    async fn find(&self, host: &str, port: u16) -> Result<Destination, NoWay> {
        let found = Destination::find(&self.sandbox, host, port).await;
        if let Err(NoWay::Refused(why)) = &found {
            let why = logging::masked(why);
            self.refusals.update(|all| {
                let more = "more hosts were refused; `sandbox.network` would allow them";
                let refusal = if all.len() < MAX_REFUSALS || all.contains(&why) { why } else { more.into() };
                if all.insert(refusal.clone()) {
                    tracing::info!("the sandbox's proxy refused a connection: {refusal}");
                }
            });
        }
        found
    }
}
