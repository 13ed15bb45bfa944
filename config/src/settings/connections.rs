//! What `tickd.yaml` connects to: hooks and MCP servers.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;
use wildmatch::WildMatch;

use crate::{
    Adapter, Kind, Sandbox,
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
                path => at_path(payload, path)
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

/// A step is a field's name, a place in a list, or `*` for all. A list that has no such step stands for all its items.
fn at_path<'a>(payload: &'a Value, path: &str) -> Vec<&'a Value> {
    let mut found = vec![payload];
    for step in path.split('.') {
        let inside = |value: &'a Value| -> Vec<&'a Value> {
            match (value, step.parse::<usize>()) {
                (Value::Array(list), Ok(place)) => Vec::from_iter(list.get(place)),
                (Value::Array(list), _) if step == "*" => list.iter().collect(),
                (Value::Object(fields), _) if step == "*" => fields.values().collect(),
                _ => section::items(value).iter().filter_map(|item| item.get(step)).collect(),
            }
        };
        found = found.into_iter().flat_map(inside).collect();
    }
    found.into_iter().flat_map(section::items).collect()
}

#[derive(Clone, Debug, PartialEq)]
pub enum McpTransport {
    Stdio { argv: Vec<String>, env: BTreeMap<String, String>, credentials: Vec<String>, sandbox: Option<Sandbox> },
    Http { url: String, token: Option<String> },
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
                let sandbox = s.value("sandbox").map(|_| Sandbox::read(s.section("sandbox")));
                let mut env = sandbox.as_ref().map(|sandbox| sandbox.env.clone()).unwrap_or_default();
                env.extend(s.text_map("env"));
                McpTransport::Stdio { argv, env, credentials: read_credentials(s), sandbox }
            }
        };
        Self { transport, timeout: s.positive_duration("timeout") }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_path_goes_through_lists_by_place_by_star_or_by_itself() {
        let payload = json!({"alerts": [{"labels": {"team": "ops"}}, {"labels": {"team": "web"}}]});
        let found = |path| json!(super::at_path(&payload, path));
        assert_eq!(found("alerts.1.labels.team"), json!(["web"]));
        assert_eq!(found("alerts.2.labels.team"), json!([]));
        for path in ["alerts.*.labels.team", "alerts.labels.team", "alerts.labels.*"] {
            assert_eq!(found(path), json!(["ops", "web"]), "{path}");
        }
    }
}
