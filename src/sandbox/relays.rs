//! How a list of hosts looks from inside a sandbox that has no network.
//!
//! The server listens there. Programs that obey `https_proxy` come to its proxy. For the others, each listed name
//! has a loopback address of its own, and the address that a connection comes to tells where it is meant to go.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::Path,
};

use tickd_config::HostRule;

/// Beyond the ports that servers and the kernel choose.
pub const PROXY_PORT: u16 = 61_080;

pub struct Relays(Vec<Relay>);

struct Relay {
    inside: SocketAddr,
    host: String,
}

impl Relays {
    pub fn of(rules: &[HostRule]) -> Self {
        let mut addresses = BTreeMap::from([("localhost", IpAddr::from(Ipv4Addr::LOCALHOST))]);
        let mut relays = Vec::new();
        for rule in rules {
            let Some(host) = rule.exact_host() else { continue };
            let next = Ipv4Addr::new(127, 77, 0, addresses.len() as u8);
            let address = host.parse().unwrap_or_else(|_| *addresses.entry(host).or_insert(next.into()));
            let each = |port| Relay { inside: SocketAddr::new(address, port), host: host.into() };
            relays.extend(rule.ports().into_iter().map(each));
        }
        Self(relays)
    }

    pub fn hosts_file(&self) -> String {
        let names = self.0.iter().filter(|relay| relay.host.parse::<IpAddr>().is_err());
        let lines = BTreeMap::from_iter(names.map(|relay| (&relay.host, relay.inside.ip())));
        let lines = lines.iter().map(|(name, address)| format!("{address} {name}\n"));
        ["127.0.0.1 localhost\n".into()].into_iter().chain(lines).collect()
    }

    /// Those that the sandbox has to be given.
    pub fn addresses(&self) -> Vec<IpAddr> {
        let mut all = Vec::from_iter(self.0.iter().map(|relay| relay.inside.ip()).filter(|own| !own.is_loopback()));
        all.sort();
        all.dedup();
        all
    }

    /// One for each port, at any address.
    pub fn listeners(&self) -> Vec<SocketAddr> {
        let mut by_port = BTreeMap::from([(PROXY_PORT, false)]);
        for relay in &self.0 {
            *by_port.entry(relay.inside.port()).or_default() |= relay.inside.is_ipv6();
        }
        let any = |has_v6| if has_v6 { IpAddr::from(Ipv6Addr::UNSPECIFIED) } else { Ipv4Addr::UNSPECIFIED.into() };
        by_port.into_iter().map(|(port, has_v6)| SocketAddr::new(any(has_v6), port)).collect()
    }

    /// As a URL would have it, whether or not it is allowed at this port.
    pub fn host_at(&self, inside: SocketAddr) -> String {
        let address = inside.ip().to_canonical();
        let here = self.0.iter().filter(|relay| relay.inside.ip() == address);
        let host = here.max_by_key(|relay| relay.inside.port() == inside.port());
        let host = host.map_or(address.to_string(), |relay| relay.host.clone());
        if host.contains(':') { format!("[{host}]") } else { host }
    }
}

/// They come after the agent's own, which could only lead nowhere.
pub fn variables() -> Vec<(String, String)> {
    let proxy = format!("http://127.0.0.1:{PROXY_PORT}");
    // A command's own servers are on loopback. Listed ports there are relayed.
    let each = [
        ("http_proxy", &*proxy),
        ("https_proxy", &proxy),
        ("all_proxy", &proxy),
        ("no_proxy", "localhost,127.0.0.1,::1"),
    ];
    let both =
        each.into_iter().flat_map(|(name, value)| [(name.into(), value.into()), (name.to_uppercase(), value.into())]);
    both.chain([("NODE_USE_ENV_PROXY".into(), "1".into())]).collect()
}

/// npm gives up if it cannot write its cache, which is in the home folder.
pub fn npm_cache(temp: &Path) -> (String, String) {
    ("npm_config_cache".into(), temp.join("npm").to_string_lossy().into())
}
