//! The settings of a whole workspace.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde_json::{Map, Value};

use super::supyagent::Supyagent;
use crate::read::section::{Findings, NamedSecrets, Section};
use crate::secrets::MaskRules;
use crate::{Budget, HookSettings, McpServer, Price, Provider, SinkSettings, url, zone};

#[derive(Clone, Debug, PartialEq)]
pub struct ServerSettings {
    pub host: String,
    pub port: u16,
    pub require_token: bool,
    pub allowed_hosts: Vec<String>,
    /// With no slash at its end.
    pub public_url: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub keep: Duration,
    pub min_sessions_per_agent: usize,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub server: ServerSettings,
    pub zone: TimeZone,
    pub max_concurrent_ticks: usize,
    pub shutdown_timeout: Option<Duration>,
    pub ping_url: Option<String>,
    pub budget: Budget,
    /// A PostgreSQL URL.
    pub store: Option<String>,
    pub retention: Retention,
    pub(crate) defaults: Map<String, Value>,
    pub(crate) default_provider: String,
    pub(crate) mask_rules: MaskRules,
    pub(crate) named_secrets: NamedSecrets,
    pub providers: BTreeMap<String, Provider>,
    pub prices: BTreeMap<String, Price>,
    pub hooks: BTreeMap<String, HookSettings>,
    pub sinks: BTreeMap<String, SinkSettings>,
    pub mcp: BTreeMap<String, McpServer>,
    pub supyagent: Supyagent,
}

impl Settings {
    pub(crate) fn read(map: &Map<String, Value>, findings: &Findings<'_>) -> Self {
        let mut s = Section::root(map, findings);
        let mut server = s.section("server");
        let mut retention = s.section("retention");
        let in_file = s.text("store");
        let store = s.secrets().get("TICKD_STORE").map(String::from).or(in_file);
        if store.as_ref().is_some_and(|url| !url.starts_with("postgres://") && !url.starts_with("postgresql://")) {
            s.error("store", "it, or TICKD_STORE, is not a postgres:// URL; leave both out for the embedded store");
        }
        let defaults = s.get("defaults", |value| value.as_object().cloned().ok_or("must hold agent keys".into()));
        if defaults.as_ref().is_some_and(|keys| keys.contains_key("name")) {
            s.error("defaults.name", "would give every agent the same name; remove it");
        }
        let allowed_hosts = server.texts("allowed_hosts");
        for name in allowed_hosts.iter().filter(|name| name.contains(['/', '*'])) {
            server
                .warn("allowed_hosts", format!("`{name}` matches nothing; write a bare name, as in tickd.example.com"));
        }
        let public_url = server.parsed("public_url", url).map(|url| url.trim_end_matches('/').to_owned());
        let has_public_url = public_url.is_some();
        Self {
            server: ServerSettings {
                public_url,
                host: server.text("host").unwrap_or("127.0.0.1".into()),
                port: server.count("port", 0..=65_535).unwrap_or(5050) as u16,
                require_token: server.flag("require_token").unwrap_or(false),
                allowed_hosts,
            },
            zone: s.parsed("timezone", zone).unwrap_or_else(TimeZone::system),
            max_concurrent_ticks: s.count("max_concurrent_ticks", 1..=100_000).unwrap_or(64) as usize,
            shutdown_timeout: s.duration("shutdown_timeout"),
            ping_url: s.parsed("ping_url", url),
            budget: Budget::read_daily(s.section("budget"), None),
            retention: Retention {
                keep: Duration::from_secs_f64(retention.number("days", 0.00001..=36_500.0).unwrap_or(30.0) * 86_400.0),
                min_sessions_per_agent: retention.count("min_sessions_per_agent", 0..=1000).unwrap_or(100) as usize,
            },
            defaults: defaults.unwrap_or_default(),
            default_provider: s.text("default_provider").unwrap_or("openrouter".into()),
            mask_rules: MaskRules::read(s.section("secrets")),
            providers: Provider::read_all(&mut s),
            prices: s.entries("prices", |_, s| Price::read(s)),
            hooks: s.entries("hooks", |_, s| HookSettings::read(s)),
            sinks: s.entries("sinks", |name, s| SinkSettings::read(name, s, has_public_url)),
            mcp: s.entries("mcp", |name, s| McpServer::read(name, s)),
            supyagent: Supyagent::read(s.section("supyagent")),
            named_secrets: findings.take_named_secrets(),
            store,
        }
    }

    /// Variables that are the server's alone. No command ever receives them.
    pub fn reserved_variables(&self) -> impl Iterator<Item = &str> {
        let own = ["TICKD_TOKEN", "TICKD_STORE", "SUPYAGENT_SERVICE_API_KEY"];
        let providers = self.providers.values().filter(|provider| !provider.shares_key);
        providers.flat_map(|provider| &provider.key_env).map(String::as_str).chain(own)
    }

    pub fn is_a_providers_key(&self, variable: &str) -> bool {
        self.providers.values().flat_map(|provider| &provider.key_env).any(|name| name == variable)
    }

    /// The settings that differ in `new` and that a running server cannot change.
    pub(crate) fn needing_restart(&self, new: &Self) -> Vec<&'static str> {
        let changes = [
            ("server.host", self.server.host != new.server.host),
            ("server.port", self.server.port != new.server.port),
            ("store", self.store != new.store),
        ];
        changes.into_iter().filter(|(_, changed)| *changed).map(|(key, _)| key).collect()
    }
}
