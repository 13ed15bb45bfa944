//! A whole workspace: settings, secrets and every agent file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::agent_file::AgentFile;
use super::layout::SETTINGS;
use super::settling::{Change, Settling};
use super::{references, veil};
use crate::agent::skill::Skill;
use crate::problem::suggest;
use crate::read::file_text::FileText;
use crate::read::section::Findings;
use crate::{
    Agent, Catalog, Decision, Glob, Mask, McpTransport, ModelRef, Offer, Problem, Secrets, Settings, Severity,
};

/// How many secrets that are no longer in use stay masked.
const MAX_FORMER_SECRETS: usize = 1000;

/// What the process adds to the files.
#[derive(Clone, Default)]
pub struct Overrides {
    pub environment: Vec<(String, String)>,
    /// The `--secrets` arguments as given, so that a reload reads their files again.
    pub secrets: Vec<String>,
    /// The API token, which is masked like any secret.
    pub token: Option<String>,
    pub model: Option<String>,
    /// Agents named to `tickd daemon`: they run as daemons whatever their type.
    pub daemons: Vec<String>,
    pub interval: Option<String>,
    /// In place of the text of `tickd.yaml`.
    pub settings: Option<String>,
}

/// A `MEMORY.md` of VeilCLI's.
#[derive(Clone, Debug)]
pub struct MemoryFile {
    pub agent: Option<String>,
    pub path: String,
}

#[derive(Clone)]
pub struct Workspace {
    pub root: PathBuf,
    pub settings: Arc<Settings>,
    pub secrets: Arc<Secrets>,
    pub mask: Mask,
    /// The variables whose values the mask holds.
    pub masked_names: Vec<String>,
    /// What the mask was made from: today's secrets, and then earlier ones, which a command may still hold.
    masked_values: Arc<[String]>,
    pub entries: BTreeMap<String, AgentFile>,
    /// Those that belong to no agent.
    pub problems: Vec<Problem>,
    pub memory_files: Vec<MemoryFile>,
    /// Those outside `.veil`, each once.
    pub heartbeat_files: BTreeSet<String>,
    /// Agent files that are symbolic links, and so are not covered by protecting their folder.
    pub linked_files: Vec<String>,
    /// Those that `for_each` names.
    pub row_files: BTreeSet<String>,
    /// Those that agents name, by how they are written.
    pub(crate) skills: BTreeMap<String, Result<Skill, String>>,
    /// How many providers the agents use, counting plain commands as one.
    pub providers_in_use: usize,
    settings_source: Arc<FileText>,
    settings_problems: Vec<Problem>,
    pub(super) model: Option<ModelRef>,
    pub(crate) catalog: Arc<Catalog>,
    pub(super) overrides: Arc<Overrides>,
}

impl Workspace {
    /// Fails only if the settings or secrets are unusable. A bad agent file stops that agent alone.
    pub fn load(root: &Path, catalog: Arc<Catalog>, overrides: Overrides) -> Result<Self, Vec<Problem>> {
        Ok(Self::load_settings(root, catalog, overrides)?.with_agents(&BTreeMap::new(), &mut |_, _| true))
    }

    /// The workspace without its agents, which is all that is needed to reach its server.
    pub fn load_settings(root: &Path, catalog: Arc<Catalog>, overrides: Overrides) -> Result<Self, Vec<Problem>> {
        let unusable = |problem| vec![problem];
        let root = root.canonicalize().map_err(|error| {
            unusable(Problem::error(&root.display().to_string(), format!("{error}; give a workspace folder with -C")))
        })?;
        let secrets = Secrets::load(&root, &overrides.environment, &overrides.secrets).map_err(unusable)?;
        let source = FileText::read_optional(&root, SETTINGS).map_err(unusable)?;
        let text = overrides.settings.clone().or(source.map(|source| source.text));
        let source = FileText { file: SETTINGS.into(), text: text.unwrap_or_default() };
        let findings = Findings::new(&catalog, &secrets);
        let mut settings = Settings::read(&source.parse().map_err(unusable)?, &findings);
        settings.supyagent.look_around(&root, secrets.get("HOME"));
        let problems = findings.locate(|key| vec![(&source, key.into())]);
        if problems.iter().any(Problem::is_error) {
            return Err(problems);
        }
        let model = overrides.model.as_ref().map(|text| ModelRef::parse(text, &settings)).transpose();
        let mut workspace = Self {
            model: model.map_err(|message| unusable(Problem::error("--model", message)))?,
            root,
            settings: Arc::new(settings),
            secrets: Arc::new(secrets),
            mask: Mask::default(),
            masked_names: Vec::new(),
            masked_values: Arc::default(),
            entries: BTreeMap::new(),
            problems: Vec::new(),
            memory_files: Vec::new(),
            heartbeat_files: BTreeSet::new(),
            linked_files: Vec::new(),
            row_files: BTreeSet::new(),
            skills: BTreeMap::new(),
            providers_in_use: 0,
            settings_source: Arc::new(source),
            settings_problems: problems,
            catalog,
            overrides: Arc::new(overrides),
        };
        workspace.build_mask();
        Ok(workspace)
    }

    /// Reads the agent files again, and takes the changes that count. Unchanged agents stay the same `Arc`.
    pub fn reload_agents(&self, settling: &mut Settling) -> Self {
        self.clone().with_agents(&self.entries, &mut |file, change| settling.counts(file, change))
    }

    /// Reads everything again.
    pub fn reload(&self, settling: &mut Settling) -> Result<Self, Vec<Problem>> {
        let mut new = Self::load_settings(&self.root, self.catalog.clone(), (*self.overrides).clone())?;
        new.masked_values = self.masked_values.clone();
        let mut before = self.entries.clone();
        for entry in before.values_mut() {
            entry.has_old_settings = true;
        }
        Ok(new.with_agents(&before, &mut |file, change| settling.counts(file, change)))
    }

    /// What differs in `new` that a server which was started with `self` cannot change.
    pub fn needing_restart(&self, new: &Self) -> Vec<&'static str> {
        let token = Some("TICKD_TOKEN").filter(|name| self.secrets.get(name) != new.secrets.get(name));
        self.settings.needing_restart(&new.settings).into_iter().chain(token).collect()
    }

    pub fn agent(&self, name: &str) -> Option<&Arc<Agent>> {
        self.entries.get(name)?.agent.as_ref()
    }

    pub fn agents(&self) -> impl Iterator<Item = &Arc<Agent>> {
        self.entries.values().filter_map(|entry| entry.agent.as_ref())
    }

    /// The agent, or a sentence that says why there is none.
    pub fn find(&self, name: &str) -> Result<&Arc<Agent>, String> {
        // supyagent's commands take the file's name, which need not be the agent's.
        let is_its_file = |entry: &&AgentFile| {
            entry.family.is_none() && Path::new(&entry.file).file_stem().is_some_and(|stem| stem == name)
        };
        let by_file = || self.entries.values().find(is_its_file);
        let Some(entry) = self.entries.get(name).or_else(by_file).or_else(|| self.broken_family_of(name)) else {
            if let Some(member) = self.entries.keys().find(|member| self.family_of(member) == Some(name)) {
                return Err(format!(
                    "`{name}` is a family; name one of its agents, such as `{member}`, or all with '{name}-*'"
                ));
            }
            let fix = suggest(name, self.entries.keys().map(String::as_str), "`tickd check` lists the agents");
            return Err(format!("there is no agent `{name}`; {fix}"));
        };
        entry.agent.as_ref().ok_or_else(|| {
            let errors: Vec<_> = entry.problems.iter().filter(|p| p.is_error()).map(Problem::to_string).collect();
            format!("`{name}` did not load: {}", errors.join("; "))
        })
    }

    /// `None` for a plain name. That of an agent is one even if it holds a `?`.
    pub fn glob(&self, text: &str) -> Option<Glob> {
        Glob::new(text).filter(|_| !self.entries.contains_key(text))
    }

    pub fn family_of(&self, agent: &str) -> Option<&str> {
        self.entries.get(agent)?.family.as_deref()
    }

    /// Whether a file defines this agent, or may do so once it is mended.
    pub fn may_define(&self, agent: &str) -> bool {
        self.entries.contains_key(agent) || self.broken_family_of(agent).is_some()
    }

    /// A file that does not load has rows that nobody knows.
    fn broken_family_of(&self, agent: &str) -> Option<&AgentFile> {
        let mut files = agent.match_indices('-').filter_map(|(dash, _)| self.entries.get(&agent[..dash]));
        files.find(|entry| entry.may_have_rows)
    }

    /// In the order of its file. One that cannot be used is the sentence that says why.
    pub fn skills_of(&self, agent: &Agent) -> impl Iterator<Item = Result<&Skill, &String>> {
        agent.skills.iter().filter_map(|written| Some(self.skills.get(written)?.as_ref()))
    }

    /// What no agent may change: the skills in use, and the folders in which another could take the place of one.
    pub fn skill_folders(&self) -> BTreeSet<PathBuf> {
        let folders = self.skills.values().flatten().map(|skill| skill.folder.clone());
        let searched = self.skills.keys().flat_map(|written| Skill::searched_for(&self.root, written));
        folders.chain(searched).collect()
    }

    /// Those outside `agents/` and `.veil/` whose edits change an agent. They need not exist.
    pub fn other_files(&self) -> Vec<PathBuf> {
        let mut files =
            Vec::from_iter(self.linked_files.iter().chain(&self.row_files).map(|file| self.root.join(file)));
        let home = self.secrets.get("HOME").map(Path::new);
        for (written, skill) in &self.skills {
            match skill {
                Ok(skill) => files.push(skill.file.clone()),
                Err(_) => files.extend(Skill::candidates(&self.root, home, written)),
            }
        }
        files
    }

    /// Each once, though a mistake under `defaults` belongs to every agent.
    pub fn all_problems(&self) -> Vec<&Problem> {
        let mut seen = BTreeSet::new();
        let all = self.problems.iter().chain(self.entries.values().flat_map(|entry| &entry.problems));
        all.filter(|problem| seen.insert((&problem.file, problem.line, &problem.key, &problem.message))).collect()
    }

    /// Whether an alert of this agent reaches a person: by a sink, or by an agent that reports to one.
    pub fn alerts_reach_a_sink(&self, agent: &Agent) -> bool {
        let sink = |name: &String| self.settings.sinks.contains_key(name);
        let relays = |other: &Arc<Agent>| other.alerts_to.iter().chain(&other.deliver_to).any(sink);
        agent.alerts_to.iter().any(|name| sink(name) || self.agent(name).is_some_and(relays))
    }

    /// The built-in tools of a group that an agent's ticks are offered by default, each with its permission.
    pub fn tools_of(&self, agent: &Agent, group: &str) -> impl Iterator<Item = (&'static str, Decision)> {
        let all = self.catalog.tools.iter().filter(move |tool| tool.group == group && agent.thinks());
        let decided = all.map(|tool| (tool.name, agent.tick.tools.decide(tool.name, tool.group, Offer::ByDefault)));
        decided.filter(|(_, decision)| *decision != Decision::Deny)
    }

    pub(crate) fn findings(&self) -> Findings<'_> {
        Findings::new(&self.catalog, &self.secrets)
    }

    fn with_agents(
        mut self,
        before: &BTreeMap<String, AgentFile>,
        counts: &mut dyn FnMut(&str, Change) -> bool,
    ) -> Self {
        self.problems = self.settings_problems.iter().cloned().chain(references::not_carried_over(&self)).collect();
        self.read_entries(before, counts);
        let skills = BTreeSet::from_iter(self.agents().flat_map(|agent| &agent.skills));
        let home = self.secrets.get("HOME").map(Path::new);
        self.skills =
            skills.into_iter().map(|written| (written.clone(), Skill::find(&self.root, home, written))).collect();
        self.check_references();
        self.build_mask();
        let any = self.root.join(".veil/memory/agents").is_dir();
        self.memory_files = self
            .entries
            .iter()
            .filter(|_| any)
            .map(|(name, _)| MemoryFile {
                agent: Some(name.clone()),
                path: format!(".veil/memory/agents/{name}/MEMORY.md"),
            })
            .chain([MemoryFile { agent: None, path: ".veil/memory/MEMORY.md".into() }])
            .filter(|file| self.root.join(&file.path).is_file())
            .collect();
        let heartbeats = self.agents().filter_map(|agent| Some(&agent.schedule.heartbeat.as_ref()?.path));
        self.heartbeat_files = heartbeats.filter(|path| !path.starts_with(".veil/")).cloned().collect();
        let files = BTreeSet::from_iter(self.entries.values().map(|entry| &entry.file));
        self.linked_files = files.into_iter().filter(|file| self.root.join(file).is_symlink()).cloned().collect();
        let providers = self.agents().map(|agent| agent.model().map(|options| &options.primary.provider));
        self.providers_in_use = providers.collect::<BTreeSet<_>>().len();
        self
    }

    pub(super) fn locate(&self, findings: Findings<'_>, source: &FileText) -> Vec<Problem> {
        findings.locate(|key| {
            let own = if source.file.ends_with(".json") { veil::spellings(key) } else { vec![key.into()] };
            own.into_iter()
                .map(|key| (source, key))
                .chain([(&*self.settings_source, format!("defaults.{key}"))])
                .collect()
        })
    }

    fn check_references(&mut self) {
        let mut found = Vec::new();
        for (name, entry) in &self.entries {
            let findings = self.findings();
            entry.agent.iter().for_each(|agent| references::check_neighbours(agent, self, &findings));
            // The text is not kept, so the rare file with something to point at is read again.
            if !findings.is_empty() {
                let source = FileText::read(&self.root, &entry.file)
                    .unwrap_or(FileText { file: entry.file.clone(), text: String::new() });
                found.push((name.clone(), self.locate(findings, &source)));
            }
        }
        for (name, problems) in found {
            self.entries.entry(name).and_modify(|entry| entry.problems.extend(problems));
        }
        let findings = self.findings();
        for (name, hook) in &self.settings.hooks {
            for message in hook.agents.iter().filter_map(|agent| self.find(agent).err()) {
                findings.add(Severity::Warning, &format!("hooks.{name}.agent"), message);
            }
        }
        let of_hooks = findings.locate(|key| vec![(&*self.settings_source, key.into())]);
        self.problems.extend(of_hooks);
        let heartbeats = self.agents().filter_map(|agent| Some(agent.schedule.heartbeat.as_ref()?.path.clone()));
        let heartbeats: BTreeSet<_> = heartbeats.collect();
        self.problems.retain(|problem| !heartbeats.contains(&problem.file));
    }

    fn build_mask(&mut self) {
        let settings = &self.settings;
        let mut credentials: BTreeSet<&str> = settings.reserved_variables().collect();
        credentials.extend(settings.providers.values().flat_map(|provider| &provider.key_env).map(String::as_str));
        credentials.extend(settings.named_secrets.variables.iter().map(String::as_str));
        for agent in self.agents() {
            let of_tools = agent.custom_tools.values().flat_map(|tool| &tool.credentials);
            credentials.extend(agent.credentials.iter().chain(of_tools).map(String::as_str));
        }
        let of_sources = || self.agents().filter_map(|agent| agent.named_secrets.as_deref());
        credentials.extend(of_sources().flat_map(|named| &named.variables).map(String::as_str));
        for server in settings.mcp.values() {
            if let McpTransport::Stdio { credentials: names, .. } = &server.transport {
                credentials.extend(names.iter().map(String::as_str));
            }
        }
        let names = self.secrets.masked_names(&settings.mask_rules, |name| credentials.contains(name));
        let mut current: BTreeSet<&str> = names.iter().flat_map(|name| self.secrets.values(name)).collect();
        current.extend(self.overrides.token.as_deref());
        current.extend(settings.named_secrets.values.iter().map(String::as_str));
        current.extend(of_sources().flat_map(|named| &named.values).map(String::as_str));
        current.extend(settings.store.as_deref().into_iter().chain(settings.ping_url.as_deref()));

        let now_plain: BTreeSet<_> =
            settings.mask_rules.plain.iter().flat_map(|name| self.secrets.values(name)).collect();
        let former = self.masked_values.iter().map(String::as_str);
        let former = former.filter(|value| !current.contains(value) && !now_plain.contains(value));
        let values = current.iter().copied().chain(former.take(MAX_FORMER_SECRETS));
        let values: Arc<[String]> = values.map(String::from).collect();
        self.mask = Mask::new(values.iter().map(String::as_str));
        self.masked_values = values;
        self.masked_names = names;
    }
}
