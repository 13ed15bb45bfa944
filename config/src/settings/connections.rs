//! What `tickd.yaml` connects to: hooks, sinks and MCP servers.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;

use crate::{
    Adapter, Kind, Sandbox, Shaping, agent::custom_tool::is_tool_name, agent::definition::read_credentials,
    read::section::Section, url,
};

#[derive(Clone, Debug)]
pub struct HookSettings {
    /// At least one.
    pub agents: Vec<String>,
    /// Who sends it, by `verify`.
    pub sender: Adapter,
    /// `None` while its variable is unset; the hook then refuses everything.
    pub secret: Option<String>,
    pub shaping: Shaping,
}

impl HookSettings {
    pub(crate) fn read(s: &mut Section<'_>) -> Self {
        s.required("secret_env", "name the variable that holds the hook's secret");
        let mut agents = s.texts("agent");
        agents.retain(|name| !name.trim().is_empty());
        if agents.is_empty() {
            s.error("agent", "is missing; name the agent whose inbox gets the events");
        }
        Self { agents, sender: Self::read_sender(s), secret: s.secret("secret_env"), shaping: Shaping::read(s) }
    }

    /// A vendor's name, or a scheme with its settings.
    fn read_sender(s: &mut Section<'_>) -> Adapter {
        let catalog = s.catalog();
        if s.value("verify").is_some_and(Value::is_object) {
            let mut scheme = s.section("verify");
            return catalog.hook_schemes.iter().find_map(|kind| kind.read(&mut scheme)).unwrap_or_else(|| {
                s.error("verify", "names no header; write {hmac: HEADER} or {token: HEADER}");
                Adapter::NONE
            });
        }
        let names = Vec::from_iter(catalog.hooks.iter().map(|kind| kind.name)).join(", ");
        s.required("verify", &format!("use one of: {names}, {{hmac: HEADER}} or {{token: HEADER}}"));
        Kind::choose(&catalog.hooks, s, "verify", None)
    }
}

#[derive(Clone, Debug)]
pub struct SinkSettings {
    pub adapter: Adapter,
    /// An approval comes with a link by which whoever reads it can decide.
    pub links: bool,
}

impl SinkSettings {
    pub(crate) fn read(name: &str, s: &mut Section<'_>, has_public_url: bool) -> Self {
        if name.contains(|c: char| c == '/' || c.is_control()) {
            s.error("url", format!("`{name}` cannot name a sink; leave out the /"));
        }
        let links = s.flag("links").unwrap_or(false);
        if links && !has_public_url {
            s.warn("links", "has no effect; set `server.public_url` to the address at which a phone reaches tickd");
        }
        let kinds = &s.catalog().sinks;
        let by_key = kinds.iter().find(|kind| s.keys().contains(&kind.name)).map(|kind| kind.name);
        Self { adapter: Kind::choose(kinds, s, "format", by_key), links: links && has_public_url }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum McpTransport {
    Stdio {
        argv: Vec<String>,
        env: BTreeMap<String, String>,
        credentials: Vec<String>,
        code: Option<Vec<String>>,
        sandbox: Option<Box<Sandbox>>,
    },
    Http {
        url: String,
        token: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct McpServer {
    pub transport: McpTransport,
    /// Of one call.
    pub timeout: Option<Duration>,
}

impl McpServer {
    pub(crate) fn read(name: &str, s: &mut Section<'_>) -> Self {
        if !is_tool_name(name)
            || name.contains("__")
            || name == "custom"
            || name != "fail" && s.catalog().has_tool_group(name)
        {
            s.error(
                "command",
                format!("`{name}` cannot name an MCP server; use letters, digits and -, and no tool group's name"),
            );
        }
        let mut argv = s.texts("command");
        if argv.is_empty() == s.value("url").is_none() {
            s.error("command", "an MCP server takes either `command` (a list) or `url`; set exactly one");
        }
        argv.extend(s.texts("args"));
        let transport = match s.parsed("url", url) {
            Some(url) => McpTransport::Http { url, token: s.secret("token_env") },
            None => {
                let sandbox = s.value("sandbox").map(|_| Box::new(Sandbox::read(s.section("sandbox"))));
                let mut env = sandbox.as_ref().map(|sandbox| sandbox.env.clone()).unwrap_or_default();
                env.extend(s.text_map("env"));
                McpTransport::Stdio { argv, env, credentials: read_credentials(s), code: s.code(), sandbox }
            }
        };
        Self { transport, timeout: s.positive_duration("timeout") }
    }
}
