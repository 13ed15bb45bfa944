//! `import supyagent`. Everything is read before anything is written, and no file of supyagent's is.

mod credentials;
mod memory;
mod settings;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use tickd_actors::ports::{CallContext, Host, Occasion};
use tickd_config::{Agent, Decision, Supyagent, Workspace, read_text};
use uuid::Uuid;

use super::Exit;
use super::args::{Global, Running};
use super::client::Client;
use super::invocation::{Invocation, unusable};
use super::output::done;
use crate::api::replies::{Import, Imported, ImportedNote};
use crate::catalog::catalog;
use crate::sandbox::{LocalHost, Private};
use crate::tools::Tools;
use crate::{logging, net};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    dry_run: bool,
    /// The variables that are new in `.env`.
    keys_added: Vec<String>,
    /// Those that it had already.
    keys_kept: Vec<String>,
    turned_on: Vec<&'static str>,
    agents: BTreeMap<String, Gains>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Gains {
    notes_found: usize,
    notes_added: usize,
    tools: Vec<String>,
    /// The variables that its powers get.
    keys: Vec<String>,
    /// Why its tools could not be listed.
    error: Option<String>,
}

pub async fn supyagent(global: &Global, dry_run: bool) -> Exit {
    let mut invocation = Invocation::new(global, &Running::default())?;
    invocation.require_workspace()?;
    let workspace = invocation.as_written().map_err(unusable)?;
    let root = &workspace.root;
    let home = Path::new(workspace.secrets.get("HOME").context("HOME is not set")?).join(".supyagent");
    let keys = credentials::read(&workspace, &home)?;
    let new_variables = credentials::missing(root, &keys)?;
    let mut memories = BTreeMap::new();
    for agent in workspace.agents() {
        memories.insert(&agent.name, memory::read(&home.join("memory").join(&agent.name).join("memory.db"))?);
    }
    let old_settings = match read_text(&root.join("tickd.yaml")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        read => read?,
    };
    // A key that was imported before and is no longer given has been taken away on purpose.
    let is_the_first = !old_settings.lines().any(|line| line.starts_with("supyagent:"));
    let is_to_be_given = |key: &&credentials::Key| {
        (is_the_first || new_variables.contains_key(key.variable.as_str()))
            && !credentials::is_the_servers(&workspace, &key.name)
    };
    let has_crlf = fs::read(root.join("tickd.yaml")).is_ok_and(|bytes| bytes.contains(&b'\r'));
    let new_settings = settings::with_section(
        &old_settings,
        if has_crlf { "\r\n" } else { "\n" },
        keys.iter().filter(is_to_be_given),
    )?;

    let mut report = Report { dry_run, ..Report::default() };
    report.keys_added = new_variables.keys().map(ToString::to_string).collect();
    report.keys_kept =
        keys.iter().map(|key| key.variable.clone()).filter(|name| !report.keys_added.contains(name)).collect();
    // A dry run keeps what listing the powers downloads out of the state folder.
    let scratch = tempfile::tempdir()?;
    let mut private = invocation.private.clone();
    if dry_run {
        private.state = scratch.path().into();
        let new = new_variables.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        invocation.overrides.environment.splice(..0, new);
        invocation.overrides.settings = Some(new_settings);
    } else {
        if !new_variables.is_empty() || root.join(".env").exists() {
            credentials::append(root, &new_variables).context("cannot write .env")?;
        }
        if new_settings != old_settings {
            fs::write(root.join("tickd.yaml"), new_settings).context("cannot write tickd.yaml")?;
        }
    }
    let workspace = Workspace::load(root, catalog().into(), invocation.overrides.clone()).map_err(unusable)?;
    logging::mask_with(&workspace.mask);
    net::configure(&workspace);
    let Supyagent { powers, cloud_tools, goals, .. } = workspace.settings.supyagent;
    let switches = [("powers", powers), ("cloud_tools", cloud_tools), ("goals", goals)];
    report.turned_on = switches.into_iter().filter(|(_, is_on)| *is_on).map(|(name, _)| name).collect();
    report.agents = gains(&Arc::new(workspace), private).await;
    for (agent, notes) in memories.into_iter().filter(|(_, notes)| !notes.is_empty()) {
        let gains = report.agents.entry(agent.clone()).or_default();
        gains.notes_found = notes.len();
        if !dry_run {
            gains.notes_added = add_notes(&invocation, agent, &notes).await?;
        }
    }
    done(global, &report, &report.in_words())?;
    Ok(report.agents.values().all(|gains| gains.error.is_none()))
}

async fn add_notes(invocation: &Invocation, agent: &str, notes: &[ImportedNote]) -> Result<usize> {
    let client = Client::connect(invocation).await?;
    let mut added = 0;
    for some in notes.chunks(Import::MAX_NOTES) {
        let import = serde_json::to_value(Import { agent: agent.into(), notes: some.into() })?;
        added += client.post::<Imported>("/memory/import", Some(import)).await?.added;
    }
    client.close().await;
    Ok(added)
}

async fn gains(workspace: &Arc<Workspace>, private: Private) -> BTreeMap<String, Gains> {
    let host = LocalHost::new(private);
    let toolbox = Tools::new(host.clone(), &[]);
    let mut all = BTreeMap::new();
    for agent in workspace.agents().filter(|agent| agent.model().is_some()) {
        let context = CallContext::new(workspace.clone(), agent, Uuid::now_v7(), Occasion::default());
        let gains = match tools_gained(&toolbox, &context, agent).await {
            Ok(tools) => Gains { tools, ..Gains::default() },
            Err(error) => Gains { error: Some(workspace.mask.text(&error.to_string()).into()), ..Gains::default() },
        };
        host.release(context.scope).await;
        let keys = workspace.settings.supyagent.keys_of(&agent.name).map(|(_, variable)| variable.clone()).collect();
        all.insert(agent.name.clone(), Gains { keys, ..gains });
    }
    all
}

async fn tools_gained(toolbox: &Tools, context: &CallContext, agent: &Agent) -> Result<Vec<String>> {
    let permissions = &agent.tick.tools;
    let tools = toolbox.of_supyagent(context, permissions).await.map_err(|why| anyhow!(why))?;
    let specs = tools.iter().map(|tool| tool.spec());
    let permitted = specs.filter(|spec| permissions.decide(&spec.name, &spec.group, spec.offer) != Decision::Deny);
    Ok(permitted.map(|spec| spec.name.clone()).collect())
}

impl Report {
    fn in_words(&self) -> String {
        let listed = |names: &[String]| if names.is_empty() { "none".into() } else { names.join(", ") };
        let mut lines = vec![format!("Keys for .env: {}.", listed(&self.keys_added))];
        if !self.keys_kept.is_empty() {
            lines.push(format!("Already in .env, and left as they are: {}.", listed(&self.keys_kept)));
        }
        lines.push(format!("On in tickd.yaml: {}.", self.turned_on.join(", ")));
        for (agent, Gains { notes_found, notes_added, tools, keys, error }) in &self.agents {
            lines.push(match error {
                Some(error) => format!("{agent}: its new tools are not known, because {error}"),
                None => format!("{agent} gains these tools: {}.", listed(tools)),
            });
            if !keys.is_empty() {
                lines.push(format!("The powers of {agent} get these keys: {}.", listed(keys)));
            }
            if *notes_found > 0 {
                let new = if self.dry_run { String::new() } else { format!(", {notes_added} of them new") };
                lines.push(format!("{agent} has {notes_found} note(s) in memory.db{new}."));
            }
        }
        lines.push(
            if self.dry_run { "This was a dry run, and nothing was imported." } else { "Next: `tickd check`." }.into(),
        );
        lines.join("\n")
    }
}
