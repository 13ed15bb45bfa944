//! What `tickd.yaml` connects to: hooks and MCP servers.

use std::collections::BTreeMap;

use serde_json::Value;
use wildmatch::WildMatch;

use crate::{
    Adapter, Kind,
    agent::custom_tool::is_tool_name,
    agent::definition::read_credentials,
    read::section::{self, Section},
    url,
};

#[derive(Clone, Debug)]
pub struct HookSettings {
    pub agent: String,
    /// Who sends it, by `verify`.
    pub sender: Adapter,
    /// `None` while its variable is unset; the hook then refuses everything.
    pub secret: Option<String>,
    must_match: Vec<(String, Vec<String>)>,
    ignore: Vec<(String, Vec<String>)>,
}

impl HookSettings {
    pub(crate) fn read(s: &mut Section<'_>) -> Self {
        let senders = &s.catalog().hooks;
        s.required("secret_env", "name the variable that holds the hook's secret");
        s.required(
            "verify",
            &format!("use one of: {}", Vec::from_iter(senders.iter().map(|kind| kind.name)).join(", ")),
        );
        let mut tests = |key| {
            let mut fields = s.section(key);
            fields.keys().into_iter().map(|field| (field.to_owned(), fields.texts(field))).collect()
        };
        Self {
            must_match: tests("match"),
            ignore: tests("ignore"),
            agent: s.required("agent", "name the agent whose inbox gets the events"),
            sender: Kind::choose(senders, s, "verify", None),
            secret: s.secret("secret_env"),
        }
    }

    /// An event passes if every `match` field fits and no `ignore` field does.
    pub fn accepts(&self, kind: &str, payload: &Value) -> bool {
        let fits = |(field, globs): &(String, Vec<String>)| {
            let values = match field.as_str() {
                "type" => vec![kind.to_owned()],
                path => path
                    .split('.')
                    .fold(vec![payload], |found, key| {
                        found.into_iter().filter_map(|value| value.get(key)).flat_map(section::items).collect()
                    })
                    .into_iter()
                    .filter(|value| !value.is_null())
                    .map(|value| section::text(value).unwrap_or_default())
                    .collect(),
            };
            globs.iter().any(|glob| values.iter().any(|value| WildMatch::new(glob).matches(value)))
        };
        self.must_match.iter().all(fits) && !self.ignore.iter().any(fits)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum McpTransport {
    Stdio { argv: Vec<String>, env: BTreeMap<String, String>, credentials: Vec<String> },
    Http { url: String, token: Option<String> },
}

#[derive(Clone, Debug, PartialEq)]
pub struct McpServer {
    pub transport: McpTransport,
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
        let argv = s.texts("command");
        if argv.is_empty() == s.value("url").is_none() {
            s.error("command", "an MCP server takes either `command` (a list) or `url`; set exactly one");
        }
        let transport = match s.parsed("url", url) {
            Some(url) => McpTransport::Http { url, token: s.secret("token_env") },
            None => McpTransport::Stdio { argv, env: s.text_map("env"), credentials: read_credentials(s) },
        };
        Self { transport }
    }
}
