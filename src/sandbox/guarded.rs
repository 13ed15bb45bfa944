//! The files that no agent may change because agents' files name them: heartbeats, linked definitions, rows, skills and tools' code.
//! Also the agents' own folders, which are kept from each other.
//!
//! Each is a mount in every command, so a folder that holds many is made read-only as a whole.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use tickd_actors::ports::{Code, Guest, sink_named, sources_of};
use tickd_config::{McpTransport, Problem, Sandbox, Severity, Worker, Workspace};

use super::code::code_in;
use super::paths::{Access, Paths, real_path};

const MOST_IN_A_FOLDER: usize = 32;
/// For links, in each folder of skills.
const MOST_SEARCHED: usize = 10_000;

#[derive(Clone)]
struct Named {
    /// As it is written, since a link may be pointed elsewhere at any time.
    path: String,
    /// A word of a command line, which may as well name nothing.
    is_script: bool,
}

/// All by their real paths.
#[derive(Default)]
pub struct Guarded {
    root: PathBuf,
    /// Those in the workspace that have a mount of their own.
    loose: BTreeMap<PathBuf, Named>,
    crowded_folders: Vec<PathBuf>,
    /// Those in crowded folders and outside the workspace, which only an agent's own rules could make writable.
    covered: BTreeMap<PathBuf, Named>,
    /// The agents' folders and repositories outside the workspace, or the folder that holds many of them.
    workdirs_outside: Vec<PathBuf>,
    skill_folders: BTreeSet<PathBuf>,
}

impl Guarded {
    pub fn of(workspace: &Workspace) -> Self {
        let scripts = tools_code(workspace).flat_map(|code| match code {
            Code::Declared(paths) => Vec::from_iter(paths.into_iter().map(|path| Named { path, is_script: false })),
            Code::NamedIn(words) => code_in(&words).into_iter().map(|path| Named { path, is_script: true }).collect(),
        });
        let files = workspace.heartbeat_files.iter().chain(&workspace.linked_files).chain(&workspace.row_files);
        let skill_folders = workspace.skill_folders();
        let linked =
            skill_folders.iter().flat_map(|folder| links_in(folder)).map(|path| Named { path, is_script: false });
        let all = scripts.chain(linked).chain(files.map(|path| Named { path: path.clone(), is_script: false }));
        let home = workspace.secrets.get("HOME").map(Path::new);
        let all = all.filter_map(|named| Some((real_path(&workspace.root, home, named.path.as_ref()).ok()?, named)));
        let all: BTreeMap<_, _> = all.collect();
        let root = workspace.root.clone();
        let crowded_folders = crowded(&root, all.keys());
        let is_loose = |real: &Path| {
            real.starts_with(&root)
                && !real.ancestors().any(|above| crowded_folders.binary_search(&above.into()).is_ok())
        };
        let (loose, covered) = all.into_iter().partition(|(real, _)| is_loose(real));
        let workdirs = workspace.agents().filter_map(|agent| agent.workdir.as_ref());
        let workdirs = workdirs.filter_map(|workdir| real_path(&root, home, workdir.path().as_ref()).ok());
        let outside = BTreeSet::from_iter(workdirs.filter(|real| !real.starts_with(&root)));
        let crowds = crowded("/".as_ref(), outside.iter());
        let apart = outside.into_iter().filter(|own| !crowds.iter().any(|crowd| own.starts_with(crowd)));
        let workdirs_outside = apart.chain(crowds.clone()).collect();
        Self { root, loose, crowded_folders, covered, workdirs_outside, skill_folders }
    }

    pub fn workdirs_outside(&self) -> &[PathBuf] {
        &self.workdirs_outside
    }

    /// Adds the rules for an agent that has this `heartbeat` file.
    pub fn protect(&self, paths: &mut Paths, sandbox: &Sandbox, heartbeat: Option<&str>) {
        let mut opened = Vec::from_iter(sandbox.write.iter().filter_map(|path| paths.real(path).ok()));
        if paths.root != self.root {
            opened.push(paths.root.clone());
        }
        if paths.access(Path::new("/")) == Access::Write {
            opened.push("/".into());
        }
        // A folder of the agent's own stays writable, as `customers/acme` does when `customers` is crowded.
        let own_folder = heartbeat.and_then(|path| Some(paths.real(path).ok()?.parent()?.to_owned()));
        let own_folder = own_folder.filter(|own| self.is_within_a_crowd(own) && paths.access(own) == Access::Write);
        for folder in &self.crowded_folders {
            paths.restrict(folder, Access::Read, true);
        }
        if let Some(own) = own_folder {
            paths.add(&own, Access::Write, true);
            opened.push(own);
        }
        self.skill_folders.iter().for_each(|folder| paths.restrict(folder, Access::Read, true));
        let mut files = Vec::from_iter(self.loose.values());
        for folder in &opened {
            let inside = self.covered.range(folder.clone()..).take_while(|(real, _)| real.starts_with(folder));
            // A rule for the workspace, or for more, leaves the crowded folders in it as they are.
            let exposed = inside.filter(|(real, _)| !self.root.starts_with(folder) || !real.starts_with(&self.root));
            files.extend(exposed.map(|(_, named)| named));
        }
        for named in files {
            let is_writable_code = |real: PathBuf| real.is_file() && paths.access(&real) == Access::Write;
            if !named.is_script || paths.real(&named.path).is_ok_and(is_writable_code) {
                paths.restrict(&named.path, Access::Read, false);
            }
        }
        if let Some(own) = heartbeat.filter(|path| !path.starts_with(".veil/")) {
            paths.add(own, Access::Read, false);
        }
    }

    fn is_within_a_crowd(&self, folder: &Path) -> bool {
        self.crowded_folders.iter().any(|crowded| folder.starts_with(crowded) && folder != crowded)
    }

    pub fn problems(&self) -> Vec<Problem> {
        let name = |folder: &Path| folder.strip_prefix(&self.root).unwrap_or(folder).display().to_string();
        let crowded = format!(
            "holds over {MOST_IN_A_FOLDER} heartbeat files or tools' scripts, so all of it is read-only to agents; \
             keep what they write elsewhere, or name it in `sandbox.write`"
        );
        let note = |folder: &PathBuf| Problem { severity: Severity::Note, ..Problem::warning(&name(folder), &crowded) };
        let mut problems = Vec::from_iter(self.crowded_folders.iter().map(note));
        if self.loose.len() > 4 * MOST_IN_A_FOLDER {
            let message = format!(
                "{} heartbeat files and tools' scripts are protected one by one, which slows every command; move them \
                 under one folder",
                self.loose.len()
            );
            problems.push(Problem::warning("sandbox", message));
        }
        problems
    }
}

/// What a link leads to is as much a part of a skill as the rest.
fn links_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().take(MOST_SEARCHED).flatten();
    entries
        .filter(|entry| entry.depth() > 0 && entry.path_is_symlink())
        .map(|entry| entry.path().to_string_lossy().into())
}

/// The folders below `root` that would need too many mounts, in order. None lies in another.
fn crowded<'a>(root: &Path, files: impl Iterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    let mut mounts: BTreeMap<&Path, usize> = BTreeMap::new();
    for folder in files.filter_map(|file| file.parent()) {
        *mounts.entry(folder).or_default() += 1;
    }
    let mut crowded: Vec<PathBuf> = Vec::new();
    // A folder sorts before what it holds, so it is counted after that.
    while let Some((folder, count)) = mounts.pop_last() {
        let Some(parent) = folder.parent().filter(|parent| parent.starts_with(root)) else { continue };
        if count > MOST_IN_A_FOLDER {
            crowded.retain(|inner| !inner.starts_with(folder));
            crowded.push(folder.into());
        }
        *mounts.entry(parent).or_default() += if count > MOST_IN_A_FOLDER { 1 } else { count };
    }
    crowded.reverse();
    crowded
}

/// The programs and scripts that custom tools, sources, sinks and MCP servers run. Whoever could rewrite one would get
/// its secrets, and the last two run outside the sandbox.
fn tools_code(workspace: &Workspace) -> impl Iterator<Item = Code> {
    let tools = workspace.agents().flat_map(|agent| agent.custom_tools.values());
    let custom = tools.map(|tool| Code::new(tool.code.clone(), &tool.fixed_words()));
    let servers = workspace.settings.mcp.values().filter_map(|server| match &server.transport {
        McpTransport::Stdio { argv, code, .. } => Some(Code::new(code.clone(), argv)),
        McpTransport::Http { .. } => None,
    });
    let sources =
        workspace.agents().flat_map(|agent| sources_of(agent, workspace)).filter_map(|source| source.port.command());
    let sinks = workspace.settings.sinks.keys().filter_map(|name| sink_named(workspace, name)?.command());
    let guests = workspace.agents().filter_map(|agent| match &agent.worker {
        Worker::Guest(adapter) => Some(adapter.port::<dyn Guest>()?.command()),
        _ => None,
    });
    custom.chain(servers).chain(sources.chain(sinks).chain(guests).map(|command| command.code.clone()))
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    #[test]
    fn the_deepest_folder_with_too_many_is_crowded_and_the_workspace_never() {
        let layouts = ["a{}.md", "data/beats/{}.md", "customers/{}/beat.md", "../elsewhere/{}.md"];
        let files = layouts.iter().flat_map(|layout| (0..33).map(|n| layout.replace("{}", &n.to_string())));
        let files = files
            .chain(["few/one.md".into()])
            .map(|name| super::super::paths::resolve(format!("/w/{name}").as_ref()).unwrap());
        let crowded = super::crowded("/w".as_ref(), Vec::from_iter(files).iter());
        assert_eq!(crowded, ["/w/customers", "/w/data/beats"].map(PathBuf::from));
    }
}
