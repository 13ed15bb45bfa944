//! Where an agent may connect to. The web tools and the sandbox's proxy both go by this.

use std::{
    io,
    net::{SocketAddr, UdpSocket},
    sync::OnceLock,
};

use hyper_util::client::legacy::connect::{HttpConnector, proxy::Tunnel};
use reqwest::Client;
use tickd_config::{Network, Sandbox};
use tokio::net::TcpStream;
use tower::ServiceExt;

use super::{TIMEOUT, builder, is_public, route::proxies};

static OWN_PORT: OnceLock<u16> = OnceLock::new();

pub fn note_own_port(port: u16) {
    let _ = OWN_PORT.set(port);
}

/// A name that has been looked up once and found allowed, so that a second answer from DNS changes nothing.
pub struct Destination {
    host: String,
    port: u16,
    /// Empty if only a proxy can look the name up.
    addresses: Vec<SocketAddr>,
    /// It is then reached through the proxy, if one is set.
    is_public: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum NoWay {
    /// With the key that would allow it.
    #[error("{0}")]
    Refused(String),
    #[error("{0} cannot be looked up: {1}")]
    Unknown(String, io::Error),
}

/// Only an address of this machine can be bound.
fn is_own_server(address: &SocketAddr) -> bool {
    OWN_PORT.get() == Some(&address.port()) && UdpSocket::bind((address.ip().to_canonical(), 0)).is_ok()
}

impl Destination {
    /// `host` is as a URL has it. A name that is not allowed is not even looked up, since that too sends it out.
    pub async fn find(sandbox: &Sandbox, host: &str, port: u16) -> Result<Self, NoWay> {
        let rules = match &sandbox.network {
            Network::Open => None,
            Network::Closed => Some(Vec::new()),
            Network::Hosts(all) => Some(Vec::from_iter(all.iter().filter(|rule| rule.allows(host, port)))),
        };
        if rules.as_ref().is_some_and(Vec::is_empty) {
            return Err(NoWay::Refused(format!(
                "{host}:{port} is not a listed host; `sandbox.network` would allow it"
            )));
        }
        let bare = host.trim_matches(['[', ']']);
        let spellings = [host, bare, &format!("{host}:{port}")];
        let may_be_private = rules.iter().flatten().any(|rule| rule.port.is_some())
            || sandbox.private_hosts.iter().any(|entry| spellings.iter().any(|name| entry.eq_ignore_ascii_case(name)));
        let addresses = match tokio::net::lookup_host((bare, port)).await {
            Ok(found) => Vec::from_iter(found),
            // Behind a proxy, this machine may know no outside name.
            Err(_) if may_be_private => Vec::new(),
            Err(error) => return Err(NoWay::Unknown(host.into(), error)),
        };
        let is_public = addresses.iter().all(|address| is_public(address.ip()));
        if !is_public && !may_be_private {
            let why = format!("{host} is a private or local address; `sandbox.private_hosts` would allow it");
            return Err(NoWay::Refused(why));
        }
        if rules.is_some() && addresses.iter().any(is_own_server) {
            return Err(NoWay::Refused(format!("{host}:{port} is tickd itself, which `sandbox.network` cannot list")));
        }
        Ok(Self { host: host.into(), port, addresses, is_public })
    }

    pub fn client(&self) -> reqwest::Result<Client> {
        let builder = if self.is_public { builder() } else { builder().no_proxy() };
        builder.resolve_to_addrs(&self.host, &self.addresses).build()
    }

    pub async fn connect(&self) -> anyhow::Result<TcpStream> {
        let stream = tokio::time::timeout(TIMEOUT, self.dial()).await??;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    async fn dial(&self) -> anyhow::Result<TcpStream> {
        let target = format!("https://{}:{}", self.host, self.port).parse()?;
        let Some(proxy) = proxies().for_tunnels().intercept(&target).filter(|_| self.is_public) else {
            return Ok(TcpStream::connect(&self.addresses[..]).await?);
        };
        let mut tunnel = Tunnel::new(proxy.uri().clone(), HttpConnector::new());
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        Ok(tunnel.oneshot(target).await?.into_inner())
    }
}
