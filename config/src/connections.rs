//! What `tickd.yaml` connects to: hooks, sinks and MCP servers.

use std::collections::BTreeMap;

use serde_json::Value;
use wildmatch::WildMatch;

use crate::{
    Secrets,
    agent::read_credentials,
    custom_tool::is_tool_name,
    permissions::GROUPS,
    section::{self, Section},
};

/// The address is not repeated in the error, because it may hold a key.
pub(crate) fn url(text: &str) -> Result<String, String> {
    let text = text.trim();
    match text.split_once("://") {
        Some((scheme, rest)) if ["http", "https"].contains(&scheme.to_lowercase().as_str()) && !rest.is_empty() => {
            Ok(text.into())
        }
        _ if text.starts_with('$') => {
            Err("variables are not expanded; write the address itself, or in a sink use `url_env`".into())
        }
        _ => Err("is not a web address; start it with http:// or https://".into()),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verify {
    GitHub,
    Slack,
    Standard,
    Bearer,
}

#[derive(Clone, Debug)]
pub struct Hook {
    pub agent: String,
    pub verify: Verify,
    /// `None` while its variable is unset; the hook then refuses everything.
    pub secret: Option<String>,
    must_match: Vec<(String, Vec<String>)>,
    ignore: Vec<(String, Vec<String>)>,
}

impl Hook {
    pub(crate) fn read(s: &mut Section<'_>, secrets: &Secrets) -> Self {
        use Verify::{Bearer, GitHub, Slack, Standard};
        s.required("secret_env", "name the variable that holds the hook's secret");
        s.required("verify", "use github, slack, standard or bearer");
        let mut tests = |key| {
            let mut fields = s.section(key);
            fields.keys().into_iter().map(|field| (field.to_owned(), fields.texts(field))).collect()
        };
        Self {
            must_match: tests("match"),
            ignore: tests("ignore"),
            agent: s.required("agent", "name the agent whose inbox gets the events"),
            verify: s
                .choice("verify", &[("github", GitHub), ("slack", Slack), ("standard", Standard), ("bearer", Bearer)])
                .unwrap_or(Bearer),
            secret: s.secret("secret_env", secrets),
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SinkFormat {
    Json,
    Slack,
    Discord,
    Ntfy,
}

impl SinkFormat {
    /// Bytes of text in one message, leaving room for its title under the service's own limit.
    pub fn text_limit(self) -> usize {
        match self {
            Self::Json => 256 << 10,
            Self::Slack => 3500,
            Self::Discord => 1700,
            Self::Ntfy => 3800,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Sink {
    /// The error says which variable is unset; deliveries then wait.
    pub url: Result<String, String>,
    pub format: SinkFormat,
}

impl Sink {
    pub(crate) fn read(s: &mut Section<'_>, secrets: &Secrets) -> Self {
        use SinkFormat::{Discord, Json, Ntfy, Slack};
        if s.value("url").is_some() == s.value("url_env").is_some() {
            s.error("url", "a sink takes either `url` or `url_env`; set exactly one");
        }
        let from_env = s.secret("url_env", secrets);
        let unset = format!("{} is not set", s.text("url_env").unwrap_or_default());
        let from_env =
            from_env.and_then(|text| url(&text).map_err(|e| s.error("url_env", format!("its value {e}"))).ok());
        Self {
            url: s.parsed("url", url).or(from_env).ok_or(unset),
            format: s
                .choice("format", &[("json", Json), ("slack", Slack), ("discord", Discord), ("ntfy", Ntfy)])
                .unwrap_or(Json),
        }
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
    pub(crate) fn read(name: &str, s: &mut Section<'_>, secrets: &Secrets) -> Self {
        if !is_tool_name(name)
            || name.contains("__")
            || name == "custom"
            || GROUPS.iter().any(|(group, _)| *group == name)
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
            Some(url) => McpTransport::Http { url, token: s.secret("token_env", secrets) },
            None => McpTransport::Stdio { argv, env: s.text_map("env"), credentials: read_credentials(s) },
        };
        Self { transport }
    }
}
