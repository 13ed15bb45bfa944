//! `schema`: JSON Schemas of the files, for editors.

use std::path::Path;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Of {
    /// A file in agents/
    Agent,
    /// tickd.yaml
    Settings,
}

impl Of {
    pub const ALL: [Self; 2] = [Self::Agent, Self::Settings];

    /// `file` is in the workspace.
    pub fn file(file: &Path) -> Option<Self> {
        let is_an_agent = file.parent() == Some("agents".as_ref()) && file.extension() == Some("yaml".as_ref());
        if is_an_agent { Some(Self::Agent) } else { (file == "tickd.yaml").then_some(Self::Settings) }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Settings => "settings",
        }
    }

    /// Where `init` puts it.
    pub fn path(self) -> String {
        format!(".schemas/{}.json", self.name())
    }

    /// The comment by which an editor finds it there.
    pub fn modeline(self) -> String {
        let up = if matches!(self, Self::Agent) { "../" } else { "./" };
        format!("# yaml-language-server: $schema={up}{}\n", self.path())
    }

    pub fn json(self) -> Result<String> {
        let mut all = tickd_config::yaml::parse(include_str!("schema.yaml")).map_err(|why| anyhow!(why))?;
        let mut schema = all[self.name()].take();
        complete(&mut schema, matches!(self, Self::Agent));
        schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
        Ok(serde_json::to_string_pretty(&schema)?)
    }
}

/// Adds what holds throughout: a null counts as absent, and a key that is not listed is a mistake.
/// In an agent's file, a family's variable may stand for any single value.
fn complete(schema: &mut Value, has_variables: bool) {
    let Some(keywords) = schema.as_object_mut() else { return };
    if keywords.contains_key("properties") {
        keywords.insert("additionalProperties".into(), json!(false));
    }
    if keywords.contains_key("additionalProperties") {
        keywords.entry("type").or_insert(json!("object"));
    }
    for (keyword, value) in keywords.iter_mut() {
        match (keyword.as_str(), value) {
            ("type", Value::Array(types)) => types.push(json!("null")),
            ("type", one) => *one = json!([one, "null"]),
            ("enum", Value::Array(choices)) => choices.push(Value::Null),
            ("properties", Value::Object(inner)) => inner.values_mut().for_each(|inner| complete(inner, has_variables)),
            ("anyOf", Value::Array(inner)) => inner.iter_mut().for_each(|inner| complete(inner, has_variables)),
            ("additionalProperties", inner) => complete(inner, has_variables),
            _ => {}
        }
    }
    let is_single = ["integer", "number", "boolean"].iter().any(|name| schema["type"][0] == *name);
    if has_variables && (is_single || schema.get("enum").is_some()) {
        let variable = json!({"type": "string", "pattern": "\\{\\{"});
        let description = schema.get("description").cloned();
        *schema = json!({"anyOf": [schema.take(), variable]});
        if let Some(description) = description {
            schema["description"] = description;
        }
    }
}
