//! The HTTP listener. However many clients come, ticks keep their descriptors, and idle ones make way for new ones.

use std::{
    collections::BTreeMap,
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use axum::{Extension, Router, extract::ConnectInfo};
use hyper::{
    server::conn::http1,
    service::{Service as _, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use rustix::process::{Resource, getrlimit};
use tickd_actors::ports::Service;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::oneshot,
    task::JoinSet,
};
use tower::Layer;

const MAX_CONNECTIONS: u64 = 4096;
/// Longer than a load balancer's usual minute, so that the balancer is the one to close.
const LONGEST_IDLE: Duration = Duration::from_secs(75);
/// How long a connection has to close before the next oldest is asked.
const CLOSING_TIME: Duration = Duration::from_millis(5);
const BUSY: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// The socket is bound once, so that connections wait, and are not refused, while the gateway restarts.
pub struct Gateway {
    pub socket: std::net::TcpListener,
    pub router: Router,
}

#[async_trait]
impl Service for Gateway {
    fn name(&self) -> &'static str {
        "gateway"
    }

    async fn run(&self) -> io::Error {
        let listener = match self.socket.try_clone().and_then(TcpListener::from_std) {
            Ok(listener) => listener,
            Err(error) => return error,
        };
        let most = getrlimit(Resource::Nofile).current.map_or(MAX_CONNECTIONS, |files| MAX_CONNECTIONS.min(files / 4));
        let mut connections = Connections::default();
        loop {
            match listener.accept().await {
                Ok((stream, peer)) if connections.make_room(most as usize).await => {
                    connections.add(stream, peer, &self.router)
                }
                Ok((stream, _)) => drop(rustix::io::write(&stream, BUSY)),
                // The client has gone already, or there is no descriptor for it just now.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }
}

#[derive(Default)]
struct Connections {
    /// Each gives its number.
    open: JoinSet<u64>,
    /// By age. Dropping one has its connection close: at once if it is idle, and else after its reply.
    leases: BTreeMap<u64, oneshot::Sender<()>>,
    accepted: u64,
}

impl Connections {
    /// False if every connection is in the middle of a request.
    async fn make_room(&mut self, most: usize) -> bool {
        loop {
            while let Some(ended) = self.open.try_join_next() {
                self.forget(ended.ok());
            }
            if self.open.len() < most {
                return true;
            }
            if self.leases.pop_first().is_none() {
                return false;
            }
            if let Ok(Some(ended)) = tokio::time::timeout(CLOSING_TIME, self.open.join_next()).await {
                self.forget(ended.ok());
            }
        }
    }

    fn forget(&mut self, number: Option<u64>) {
        number.and_then(|number| self.leases.remove(&number));
    }

    fn add(&mut self, stream: TcpStream, peer: SocketAddr, router: &Router) {
        self.accepted += 1;
        let number = self.accepted;
        let (lease, revoked) = oneshot::channel();
        self.leases.insert(number, lease);
        let _ = stream.set_nodelay(true);
        // For a client that stops reading its reply.
        #[cfg(target_os = "linux")]
        let _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, LONGEST_IDLE.as_millis() as u32);
        let router = TowerToHyperService::new(Extension(ConnectInfo(peer)).layer(router.clone()));
        let has_asked = Arc::new(AtomicBool::new(false));
        let asks = has_asked.clone();
        let service = service_fn(move |request| {
            asks.store(true, Relaxed);
            router.call(request)
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(LONGEST_IDLE);
        let connection = http.serve_connection(TokioIo::new(stream), service);
        self.open.spawn(async move {
            let mut connection = std::pin::pin!(connection);
            tokio::select! {
                biased;
                _ = &mut connection => return number,
                _ = revoked => connection.as_mut().graceful_shutdown(),
            }
            // hyper would wait for the rest of a first request's head.
            if has_asked.load(Relaxed) {
                let _ = connection.await;
            }
            number
        });
    }
}
