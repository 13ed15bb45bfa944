//! Reading the agent files: one agent for each, or under `for_each` one for each row.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::agent_file::AgentFile;
use super::locations::{self, Location};
use super::rows::{self, Row};
use super::settling::Change;
use super::template::Filling;
use super::workspace::Workspace;
use super::{references, veil};
use crate::agent::definition::Context;
use crate::read::file_text::FileText;
use crate::read::merge::merge;
use crate::read::section::{self, Findings};
use crate::{Agent, Problem, Severity, StableHash, Worker};

/// Which file, and under `for_each` which of its agents.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Origin<'a> {
    file: &'a str,
    member: Option<&'a str>,
}

impl<'a> Origin<'a> {
    fn of(name: &'a str, entry: &'a AgentFile) -> Self {
        Self { file: &entry.file, member: entry.family.as_ref().map(|_| name) }
    }

    fn text(self) -> String {
        format!("{}/{}", self.file, self.member.unwrap_or_default())
    }
}

#[derive(Clone, Copy)]
struct Named<'a> {
    name: &'a str,
    entry: &'a AgentFile,
}

/// An agent as the files have it now. Whether that counts is still to be seen.
struct Found<'a> {
    place: &'a Location,
    rows_file: Option<Arc<str>>,
    name: String,
    entry: AgentFile,
}

#[derive(Default)]
struct Entries {
    entries: BTreeMap<String, AgentFile>,
    problems: Vec<Problem>,
    row_files: BTreeSet<String>,
}

struct Reading<'a> {
    workspace: &'a Workspace,
    before: BTreeMap<Origin<'a>, Named<'a>>,
    found: Vec<Found<'a>>,
    result: Entries,
}

/// A file with `for_each`.
struct Family<'a> {
    name: Arc<str>,
    rows_file: &'a str,
    source: &'a FileText,
    keys: &'a Map<String, Value>,
    /// The variables that any row has.
    known: BTreeSet<&'a str>,
}

impl Workspace {
    pub(super) fn read_entries(
        &mut self,
        before: &BTreeMap<String, AgentFile>,
        counts: &mut dyn FnMut(&str, Change) -> bool,
    ) {
        let Entries { entries, problems, row_files } = Entries::read(self, before, counts);
        self.entries = entries;
        self.problems.extend(problems);
        self.row_files = row_files;
    }
}

impl Entries {
    fn read(
        workspace: &Workspace,
        before: &BTreeMap<String, AgentFile>,
        counts: &mut dyn FnMut(&str, Change) -> bool,
    ) -> Self {
        let mut result = Self::default();
        let places = locations::find(&workspace.root, &mut result.problems);
        let before = before.iter().map(|(name, entry)| (Origin::of(name, entry), Named { name, entry })).collect();
        let mut reading = Reading { workspace, before, found: Vec::new(), result };
        for place in &places {
            if let Err(problem) = reading.read_file(place) {
                reading.give_up_on(place, &place.name, problem);
            }
        }
        reading.settle(counts)
    }
}

impl<'a> Reading<'a> {
    /// The entry as it was, if it was made from this very text.
    fn unchanged(&self, origin: Origin<'_>, digest: u64) -> Option<AgentFile> {
        let old = self.before.get(&origin)?.entry;
        (old.digest == digest && !old.has_old_settings).then(|| old.alone())
    }

    fn read_file(&mut self, place: &'a Location) -> Result<(), Problem> {
        let root = &self.workspace.root;
        let source = FileText::read(root, &place.file)?;
        let prompt = if place.veil {
            FileText::read_optional(root, &format!(".veil/agents/{}/AGENT.md", place.name))?
        } else {
            None
        };
        let prompt = prompt.map(|prompt| prompt.text);
        let digest = StableHash::default().text(&source.text).text(prompt.as_deref().unwrap_or_default()).finish();
        let entry = match self.unchanged(Origin { file: &place.file, member: None }, digest) {
            Some(entry) => entry,
            None => {
                let mut keys = source.parse()?;
                if let Some(rows_file) = keys.get("for_each").filter(|file| !place.veil && !file.is_null()).cloned() {
                    keys.shift_remove("for_each");
                    return self.read_family(place, &source, &keys, &rows_file);
                }
                let findings = self.workspace.findings();
                let agent = self.workspace.define(place, keys, prompt.as_deref(), &findings);
                AgentFile::new(place, agent, self.workspace.locate(findings, &source), digest)
            }
        };
        self.found.push(Found { place, rows_file: None, name: place.name.clone(), entry });
        Ok(())
    }

    fn read_family(
        &mut self,
        place: &'a Location,
        source: &FileText,
        keys: &Map<String, Value>,
        rows_file: &Value,
    ) -> Result<(), Problem> {
        let fault = |key: &str, message: &str| Problem {
            key: Some(key.into()),
            line: source.lines().get(key).copied(),
            ..Problem::error(&place.file, message)
        };
        let rows_file = rows_file
            .as_str()
            .ok_or_else(|| fault("for_each", "must name a file of rows, such as customers.csv"))?
            .trim();
        let name = keys.get("name").and_then(|name| section::text(name).ok()).unwrap_or(place.name.clone());
        if name.contains("{{") {
            return Err(fault("name", "takes no variable; each row's name is added to it"));
        }
        self.result.row_files.insert(rows_file.into());
        let rows = match rows::read(&self.workspace.root, rows_file, &mut self.result.problems) {
            Ok(rows) => rows,
            Err(problem) => {
                self.give_up_on(place, name.trim(), problem);
                return Ok(());
            }
        };
        if rows.is_empty() {
            self.result
                .problems
                .push(Problem::warning(rows_file, format!("has no rows, so {} makes no agent; add some", place.file)));
        }
        let known = rows.iter().flat_map(|row| &row.variables).flat_map(BTreeMap::keys).map(String::as_str).collect();
        let family = Family { name: name.trim().into(), rows_file, source, keys, known };
        let of_file = StableHash::default().text(&source.text).finish().to_string();
        let shared_rows_file = Arc::<str>::from(rows_file);
        for row in &rows {
            let name = format!("{}-{}", family.name, row.name);
            let digest = StableHash::default().text(&of_file).text(&format!("{:?}", row.variables)).finish();
            let old = self.unchanged(Origin { file: &place.file, member: Some(&name) }, digest);
            // What is wrong with a row can depend on the other rows.
            let old = old.filter(|old| !old.problems.iter().any(Problem::is_error));
            let entry = old.unwrap_or_else(|| family.member(self.workspace, place, row, digest));
            self.found.push(Found { place, rows_file: Some(shared_rows_file.clone()), name, entry });
        }
        Ok(())
    }

    /// For a file that cannot be used at all. The agents that it had keep their last good definitions.
    fn give_up_on(&mut self, place: &'a Location, name: &str, problem: Problem) {
        let broken = AgentFile::new(place, None, vec![problem], 0);
        let of_file = self.before.range(Origin { file: &place.file, member: Some("") }..);
        let members = Vec::from_iter(of_file.take_while(|(origin, _)| origin.file == place.file).map(|(_, old)| old));
        if members.is_empty() {
            let entry = AgentFile { may_have_rows: true, ..broken };
            return self.found.push(Found { place, rows_file: None, name: name.into(), entry });
        }
        for old in members {
            let entry = AgentFile { family: old.entry.family.clone(), ..broken.clone() };
            self.found.push(Found { place, rows_file: None, name: old.name.into(), entry });
        }
        // Its rows stay protected while nobody can tell which they are.
        self.result.row_files.extend(self.workspace.row_files.clone());
    }

    fn settle(self, counts: &mut dyn FnMut(&str, Change) -> bool) -> Entries {
        let Self { workspace, before, mut found, mut result } = self;
        // Of two with one name, the one that was already running keeps it, and else the one with a file of its own.
        found.sort_by_cached_key(|Found { name, entry, .. }| {
            let is_running = before.get(&Origin::of(name, entry)).is_some_and(|old| old.entry.agent.is_some());
            (!is_running, entry.family.is_some())
        });
        let mut still_there = BTreeSet::new();
        for Found { place, rows_file, name, mut entry } in found {
            let origin = Origin::of(&name, &entry);
            let old = before.get(&origin).copied();
            still_there.extend(old.map(|old| old.name));
            let is_changed = old.is_none_or(|old| old.entry.digest != entry.digest);
            if is_changed && !counts(&origin.text(), place.written(&workspace.root, rows_file.as_deref(), entry.digest))
            {
                let Some(old) = old else { continue };
                entry = old.entry.alone();
            }
            if entry.agent.is_none() {
                entry.agent = old.and_then(|old| old.entry.agent.clone());
                entry.may_have_rows &= entry.agent.is_none();
            }
            let name = entry.agent.as_ref().map_or(name, |agent| agent.name.clone());
            match result.entries.get(&name) {
                Some(first) => {
                    let message = format!("the name `{name}` is taken by {}; rename one of them", first.file);
                    result.problems.extend(entry.problems.into_iter().chain([Problem::error(&place.file, message)]));
                }
                None => drop(result.entries.insert(name, entry)),
            }
        }
        for (origin, Named { name, entry }) in before.iter().filter(|(_, old)| !still_there.contains(old.name)) {
            let has_its_rows = entry.may_have_rows && result.entries.values().any(|new| new.file == entry.file);
            if !result.entries.contains_key(*name) && !has_its_rows && !counts(&origin.text(), Change::Removed) {
                result.entries.insert(name.to_string(), entry.alone());
            }
        }
        result
    }
}

impl Family<'_> {
    fn member(&self, workspace: &Workspace, place: &Location, row: &Row, digest: u64) -> AgentFile {
        let entry = |agent, problems| AgentFile {
            family: Some(self.name.clone()),
            ..AgentFile::new(place, agent, problems, digest)
        };
        let variables = match &row.variables {
            Ok(variables) => variables,
            Err(why) => {
                let problem = Problem::error(self.rows_file, format!("the row `{}`: {why}", row.name));
                return entry(None, vec![Problem { line: row.line, ..problem }]);
            }
        };
        let mut keys = self.keys.clone();
        keys.insert("name".into(), format!("{}-{}", self.name, row.name).into());
        if let Some(Value::String(folder)) = keys.get_mut("workdir")
            && !folder.contains("{{")
            && ![".", "./"].contains(&folder.trim())
        {
            *folder = format!("{}/{{{{name}}}}", folder.trim().trim_end_matches('/'));
        }
        let findings = workspace.findings();
        let mut filling =
            Filling { row, variables, known: &self.known, findings: &findings, varying: vec!["name".into()] };
        filling.fill(&mut keys);
        let varying = filling.varying;
        let agent = if findings.is_empty() { workspace.define(place, keys, None, &findings) } else { None };
        let mut problems = workspace.locate(findings, self.source);
        // The others are the same for all rows, and so are told once.
        for problem in
            problems.iter_mut().filter(|problem| problem.key.as_ref().is_some_and(|key| varying.contains(key)))
        {
            problem.message = format!("for the row `{}` of {}: {}", row.name, self.rows_file, problem.message);
        }
        entry(agent, problems)
    }
}

impl Workspace {
    fn define(
        &self,
        place: &Location,
        mut keys: Map<String, Value>,
        prompt: Option<&str>,
        findings: &Findings<'_>,
    ) -> Option<Agent> {
        let root = self.root.to_string_lossy();
        let context = Context {
            settings: &self.settings,
            model: self.model.as_ref(),
            name: &place.name,
            veil: place.veil,
            root: &root,
        };
        if keys.is_empty() {
            findings.add(Severity::Error, "name", "the file is empty; define the agent, or remove the file");
            return None;
        }
        if self
            .overrides
            .daemons
            .iter()
            .any(|name| *name == place.name || keys.get("name").is_some_and(|own| own == name))
        {
            let forced = json!({"type": "daemon", "schedule": {"interval": self.overrides.interval}});
            merge(&mut keys, if place.veil { json!({"tickd": forced}) } else { forced }.as_object()?);
        }
        let agent = if place.veil {
            veil::read(&keys, prompt, &context, findings)?
        } else {
            let mut layered = self.settings.defaults.clone();
            merge(&mut layered, &keys);
            let mut agent = Agent::read(&layered, &context, findings)?;
            agent.schedule.explain_default(findings);
            if !agent.daemon && keys.contains_key("schedule") {
                findings.add(
                    Severity::Warning,
                    "schedule",
                    "starts no timer, because this agent is no daemon; add `type: daemon`",
                );
            }
            let for_models_alone: &[&str] = match agent.worker {
                Worker::Guest(_) => &["model", "custom_tools", "delegates", "command"],
                _ => &["model", "system_prompt", "tools", "custom_tools", "delegates", "budget", "memory", "skills"],
            };
            for key in for_models_alone {
                if let Worker::Outside(worker) | Worker::Guest(worker) = &agent.worker
                    && keys.contains_key(*key)
                {
                    findings.add(
                        Severity::Warning,
                        key,
                        format!("has no effect, because `{}` runs instead of a model; remove one of them", worker.kind),
                    );
                }
            }
            agent
        };
        references::check_agent(&agent, &self.settings, findings);
        Some(agent)
    }
}
