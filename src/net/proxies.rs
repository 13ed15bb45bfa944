//! Proxies, named as curl takes them. Loopback never goes through one.

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{NoProxy, Proxy};
use tickd_config::Secrets;

const LOOPBACK: &str = "localhost,127.0.0.1,::1,127.0.0.0/8";

#[derive(Clone, Copy, PartialEq)]
enum Traffic {
    Http,
    Https,
    All,
}

/// The first that fits is used.
const VARIABLES: [(&str, Traffic); 3] =
    [("http_proxy", Traffic::Http), ("https_proxy", Traffic::Https), ("all_proxy", Traffic::All)];

#[derive(Clone, PartialEq)]
struct Named {
    variable: &'static str,
    traffic: Traffic,
    url: String,
}

#[derive(Clone, Default, PartialEq)]
pub struct Proxies {
    named: Vec<Named>,
    exceptions: String,
}

impl Proxies {
    pub fn read(secrets: &Secrets) -> Self {
        let get = |name: &str| secrets.get(name).or(secrets.get(&name.to_uppercase())).map(str::trim);
        let exceptions = match get("no_proxy") {
            Some("*") => return Self::default(),
            Some(own) => format!("{own},{LOOPBACK}"),
            None => LOOPBACK.into(),
        };
        let named = VARIABLES
            .iter()
            .filter_map(|&(variable, traffic)| Some(Named { variable, traffic, url: get(variable)?.into() }));
        Self { named: named.collect(), exceptions }
    }

    pub(super) fn for_requests(&self) -> Vec<Proxy> {
        let usable = self.named.iter().filter_map(|Named { variable, traffic, url }| {
            let proxy = match traffic {
                Traffic::Http => Proxy::http(url),
                Traffic::Https => Proxy::https(url),
                Traffic::All => Proxy::all(url),
            };
            proxy.inspect_err(|_| tracing::warn!("{variable} is not used; write it as in http://proxy:3128")).ok()
        });
        usable.map(|proxy| proxy.no_proxy(NoProxy::from_string(&self.exceptions))).collect()
    }

    pub(super) fn for_tunnels(&self) -> Matcher {
        let first = self.named.iter().find(|named| named.traffic != Traffic::Http);
        Matcher::builder().https(first.map_or("", |named| &named.url)).no(&self.exceptions).build()
    }

    /// In both spellings. An address with a password is a secret like any other, which an agent has to name.
    pub fn for_commands(&self) -> Vec<(String, String)> {
        let open = self.named.iter().filter(|named| !named.url.contains('@'));
        let exceptions = (!self.named.is_empty()).then_some(("no_proxy", &self.exceptions));
        let variables = open.map(|named| (named.variable, &named.url)).chain(exceptions);
        variables
            .flat_map(|(name, value)| [(name.into(), value.clone()), (name.to_uppercase(), value.clone())])
            .collect()
    }

    pub fn has_password(&self) -> bool {
        self.named.iter().any(|named| named.url.contains('@'))
    }
}
