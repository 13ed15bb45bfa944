//! The parts of a supyagent workspace that are off until `tickd.yaml` turns them on, and its `models.yaml`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::read::file_text::FileText;
use crate::{Agent, Section};

#[derive(Clone, Debug, Default)]
pub struct Supyagent {
    pub powers: bool,
    pub cloud_tools: bool,
    pub goals: bool,
    /// By agent: the names under which its powers get secrets, each with the variable that holds the value.
    pub keys: BTreeMap<String, BTreeMap<String, String>>,
    /// The stems of the scripts that were there when the settings were read.
    pub(crate) scripts: Vec<String>,
    pub(crate) roles: Roles,
}

impl Supyagent {
    pub const POWERS: &str = "powers";
    pub const GOALS: &str = "GOALS.md";
    /// In `keys`, it stands for every agent.
    pub const EVERYONE: &str = "*";

    pub(crate) fn read(mut s: Section<'_>) -> Self {
        let keys = s.entries("keys", |_, s| {
            let names = s.keys().into_iter().filter(|name| s.secret(name).is_some()).collect::<Vec<_>>();
            names.into_iter().filter_map(|name| Some((name.to_owned(), s.text(name)?))).collect()
        });
        Self {
            powers: s.flag("powers").unwrap_or(false),
            cloud_tools: s.flag("cloud_tools").unwrap_or(false),
            goals: s.flag("goals").unwrap_or(false),
            keys,
            ..Self::default()
        }
    }

    pub(crate) fn look_around(&mut self, root: &Path, home: Option<&str>) {
        self.scripts = if self.powers { Self::scripts_in(root) } else { Vec::new() };
        self.roles = home.map(|home| Roles::read(home.as_ref())).unwrap_or_default();
    }

    /// Their stems, in order. It blocks.
    pub fn scripts_in(root: &Path) -> Vec<String> {
        let entries = fs::read_dir(root.join(Self::POWERS)).into_iter().flatten().flatten();
        let stems = entries.filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".py")?.to_owned()));
        let mut stems = Vec::from_iter(stems.filter(|stem| !stem.starts_with('.')));
        stems.sort();
        stems
    }

    /// An agent with a folder of its own is kept from the workspace's files, and so from these goals.
    pub fn sets_goals_for(&self, agent: &Agent) -> bool {
        self.goals && agent.daemon && !agent.veil && agent.workdir.is_none() && agent.model().is_some()
    }

    /// The name and the variable of each secret that this agent's powers get.
    pub fn keys_of(&self, agent: &str) -> impl Iterator<Item = (&String, &String)> {
        [Self::EVERYONE, agent].into_iter().filter_map(|owner| self.keys.get(owner)).flatten()
    }
}

/// What `~/.supyagent/models.yaml` says, or why it cannot be read.
#[derive(Clone, Debug)]
pub(crate) struct Roles(Result<Value, String>);

impl Default for Roles {
    fn default() -> Self {
        Self(Ok(Value::Null))
    }
}

impl Roles {
    fn read(home: &Path) -> Self {
        let file = FileText::read_optional(home, ".supyagent/models.yaml");
        let keys = file.and_then(|file| file.unwrap_or_default().parse());
        Self(keys.map(Value::Object).map_err(|problem| format!("~/{problem}")))
    }

    /// The model of an agent that names none: its role's, or else the default.
    pub fn model(&self, role: Option<&str>) -> Result<Option<String>, String> {
        let file = self.0.as_ref()?;
        let of_role = role.and_then(|role| file["roles"][role].as_str());
        Ok(of_role.or(file["default"].as_str()).map(String::from))
    }
}
