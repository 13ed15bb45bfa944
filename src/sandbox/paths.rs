//! What an agent may read and write. File tools check these rules, and the sandbox mounts them.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};

use tickd_actors::ports::ToolOutput;
use tickd_config::Workspace;

/// Sockets live in these. Commands get empty ones of their own.
pub const SCRATCH: [&str; 4] = ["/run", "/tmp", "/var/tmp", "/dev/shm"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Hidden,
    Read,
    Write,
}

#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub access: Access,
    /// What stands in for it while it does not exist.
    pub is_folder: bool,
}

/// By real path, so parents come before what they hold. The longest match decides.
pub struct Paths {
    /// Where commands start, and what a model's paths go from.
    pub root: PathBuf,
    /// What the paths in an agent's file go from.
    workspace: PathBuf,
    pub rules: BTreeMap<PathBuf, Rule>,
    home: Option<PathBuf>,
    /// What commands see as `/tmp` in the full sandbox.
    temp: PathBuf,
}

/// The real path of what `path` names, or would name once created. Links are followed even if they dangle.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut real = PathBuf::new();
    let mut links = 0;
    let mut ahead: Vec<PathBuf> = path.components().rev().map(|part| PathBuf::from(part.as_os_str())).collect();
    while let Some(part) = ahead.pop() {
        match part.components().next() {
            Some(Component::ParentDir) => drop(real.pop()),
            Some(Component::CurDir) | None => {}
            Some(_) => real.push(part),
        }
        if let Ok(target) = real.read_link() {
            links += 1;
            if links > 40 {
                return Err(io::Error::other("too many levels of symbolic links"));
            }
            real.pop();
            ahead.extend(target.components().rev().map(|part| PathBuf::from(part.as_os_str())));
        }
    }
    Ok(real)
}

/// Of a path as an agent's file or a model writes it.
pub(super) fn real_path(root: &Path, home: Option<&Path>, path: &Path) -> io::Result<PathBuf> {
    let in_home = path.strip_prefix("~").ok().zip(home).map(|(rest, home)| home.join(rest));
    resolve(&in_home.unwrap_or_else(|| root.join(path)))
}

impl Paths {
    /// With no rule yet.
    pub(super) fn new(workspace: &Workspace, root: &Path, temp: &Path) -> Self {
        let home = workspace.secrets.get("HOME").map(PathBuf::from);
        Self { root: root.into(), workspace: workspace.root.clone(), rules: BTreeMap::new(), home, temp: temp.into() }
    }

    pub(super) fn add(&mut self, path: impl AsRef<Path>, access: Access, is_folder: bool) {
        if let Ok(real) = self.real(path) {
            self.rules.insert(real, Rule { access, is_folder });
        }
    }

    /// It never gives access that there was not.
    pub(super) fn restrict(&mut self, path: impl AsRef<Path>, most: Access, is_folder: bool) {
        if let Some(real) = self.real(path).ok().filter(|real| self.access(real) > most) {
            self.rules.insert(real, Rule { access: most, is_folder });
        }
    }

    pub(super) fn reveal(&mut self, path: impl AsRef<Path>) {
        if let Some(real) = self.real(path).ok().filter(|real| self.access(real) == Access::Hidden) {
            self.rules.insert(real, Rule { access: Access::Read, is_folder: true });
        }
    }

    pub(super) fn real(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        real_path(&self.workspace, self.home.as_deref(), path.as_ref())
    }

    /// Whether a command could create or replace what has this path.
    pub fn could_be_made(&self, real: &Path) -> bool {
        real.parent().is_some_and(|parent| self.access(parent) == Access::Write)
    }

    /// Whether something in the workspace is protected in a folder that commands can write in.
    pub(super) fn need_placeholders(&self) -> bool {
        let mut inside =
            self.rules.iter().filter(|(path, _)| path.parent().is_some_and(|up| up.starts_with(&self.workspace)));
        inside.any(|(path, rule)| rule.access != Access::Write && self.could_be_made(path))
    }

    pub fn access(&self, real: &Path) -> Access {
        real.ancestors().find_map(|path| self.rules.get(path)).map_or(Access::Hidden, |rule| rule.access)
    }

    /// The real path, if the agent has this access to it.
    pub fn check(&self, path: impl AsRef<Path>, needed: Access) -> Result<PathBuf, ToolOutput> {
        let real = real_path(&self.root, self.home.as_deref(), path.as_ref())?;
        if self.access(&real) >= needed {
            return Ok(real);
        }
        // A model that has just sent output to /tmp/x looks for it under that name.
        let own = real.strip_prefix("/tmp").ok().and_then(|rest| resolve(&self.temp.join(rest)).ok());
        let is_scratch = |own: &PathBuf| own.is_file() && self.access(own) >= needed;
        if let Some(own) = own.filter(|own| self.access(&real) == Access::Hidden && is_scratch(own)) {
            return Ok(own);
        }
        let (verb, key) = if needed == Access::Write { ("write", "sandbox.write") } else { ("read", "sandbox.read") };
        Err(ToolOutput::denied(format!(
            "Denied: this agent may not {verb} {}; `{key}` would allow it.",
            real.display()
        )))
    }
}
