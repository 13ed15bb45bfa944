//! `sandbox.network`: all of it, none of it, or a list of hosts.

use std::net::IpAddr;

use serde_json::Value;

use crate::read::section::{self, items};

const MAX_HOSTS: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub enum Network {
    Open,
    Closed,
    /// At least one.
    Hosts(Vec<HostRule>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct HostRule {
    /// As [`HostRule::normal`] gives it. It may start with `*.`.
    host: String,
    pub port: Option<u16>,
}

impl Network {
    pub(crate) fn parse(value: &Value) -> Result<Self, String> {
        let word = section::text(value).unwrap_or_default().to_lowercase();
        if ["bridge", "host"].contains(&word.as_str()) || section::flag(&word) == Ok(true) {
            return Ok(Self::Open);
        }
        if word == "none" || section::flag(&word) == Ok(false) || items(value).is_empty() {
            return Ok(Self::Closed);
        }
        if !value.is_array() && !word.contains(['.', ':']) {
            return Err(format!("{value} is not a choice here; use true, false or a list of hosts"));
        }
        if items(value).len() > MAX_HOSTS {
            return Err(format!("lists over {MAX_HOSTS} hosts; take a whole domain with \"*.example.com\""));
        }
        let rules = items(value).iter().map(|item| HostRule::parse(&section::text(item)?));
        rules.collect::<Result<_, _>>().map(Self::Hosts)
    }
}

impl HostRule {
    /// Those that a name without a port allows.
    pub const WEB_PORTS: [u16; 2] = [80, 443];

    fn parse(written: &str) -> Result<Self, String> {
        let wrong = || {
            format!(
                "`{written}` is not a host; write a bare name in ASCII or an address, as in api.github.com, \
                 \"*.pypi.org\" or \"127.0.0.1:5432\""
            )
        };
        let text = written.trim();
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if Self::normal(text).parse::<IpAddr>().is_err() => {
                (host, Some(port.parse().ok().filter(|port| *port > 0).ok_or_else(wrong)?))
            }
            _ => (text, None),
        };
        let host = Self::normal(host);
        let is_label =
            |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        let is_name = host.strip_prefix("*.").unwrap_or(&host).split('.').all(is_label);
        if is_name || host.parse::<IpAddr>().is_ok() { Ok(Self { host, port }) } else { Err(wrong()) }
    }

    /// The one spelling of a name or an address.
    fn normal(host: &str) -> String {
        let bare = host.trim_matches(['[', ']']).trim_end_matches('.');
        bare.parse::<IpAddr>().map_or_else(|_| bare.to_ascii_lowercase(), |address| address.to_string())
    }

    /// `None` for a whole domain.
    pub fn exact_host(&self) -> Option<&str> {
        Some(self.host.as_str()).filter(|host| !host.starts_with('*'))
    }

    pub fn ports(&self) -> Vec<u16> {
        self.port.map_or(Self::WEB_PORTS.into(), |port| vec![port])
    }

    pub fn allows(&self, host: &str, port: u16) -> bool {
        let host = Self::normal(host);
        let is_named = match self.host.strip_prefix('*') {
            Some(domain) => host.ends_with(domain) && host.parse::<IpAddr>().is_err(),
            None => host == self.host,
        };
        is_named && self.ports().contains(&port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_allows_its_own_host_and_ports_and_nothing_like_them() {
        for (rule, host, port, is_allowed) in [
            ("API.GitHub.com", "api.github.com.", 443, true),
            ("api.github.com", "api.github.com", 22, false),
            ("github.com", "api.github.com", 443, false),
            ("*.pypi.org", "a.b.PYPI.org", 80, true),
            ("*.pypi.org", "pypi.org", 443, false),
            ("*.pypi.org", "notpypi.org", 443, false),
            ("*.0.0.1", "127.0.0.1", 80, false),
            (" db:5432", "db", 5432, true),
            ("db:5432", "db", 443, false),
            ("[0::1]:5432", "[::1]", 5432, true),
            ("::1", "::1", 80, true),
        ] {
            assert_eq!(HostRule::parse(rule).unwrap().allows(host, port), is_allowed, "{rule} {host} {port}");
        }
        for rule in
            ["*", "https://a.example", "a.example/x", "a.*.example", "a:0", "a:x", "", "10.0.0.0/8", "é.example"]
        {
            assert!(HostRule::parse(rule).is_err(), "{rule}");
        }
    }
}
