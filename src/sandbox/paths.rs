//! What an agent may read and write. File tools check these rules, and the sandbox mounts them.

use std::{
    collections::BTreeMap,
    io,
    path::{Component, Path, PathBuf},
};

use tickd_actors::ports::ToolOutput;
use tickd_config::{Enforcement, PROTECTED, Sandbox, Workspace};

const SECRET_IN_HOME: [&str; 19] = [
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".netrc",
    ".git-credentials",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".password-store",
    ".cargo/credentials.toml",
    ".config/gh",
    ".config/gcloud",
    ".config/rclone",
    ".local/share/keyrings",
    ".supyagent",
    ".veil/auth.json",
];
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
    pub root: PathBuf,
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
    /// `guard` adds the rules for the files that agents' files name.
    pub(super) fn new(
        workspace: &Workspace,
        sandbox: &Sandbox,
        private: &[PathBuf],
        temp: &Path,
        guard: impl FnOnce(&mut Self),
    ) -> Self {
        let home = workspace.secrets.get("HOME").map(PathBuf::from);
        let mut paths =
            Self { root: workspace.root.clone(), rules: BTreeMap::new(), home: home.clone(), temp: temp.into() };
        let confined = sandbox.enforcement != Enforcement::Off;
        paths.add("/", if confined { Access::Read } else { Access::Write }, true);
        if confined {
            SCRATCH
                .iter()
                .map(PathBuf::from)
                .chain([std::env::temp_dir()])
                .for_each(|folder| paths.add(folder, Access::Hidden, true));
        }
        // The server's own environment and open files are in /proc.
        ["/proc", "/dev"].iter().for_each(|folder| paths.add(folder, Access::Hidden, true));
        paths.add(".", Access::Write, true);
        paths.add(temp, Access::Write, true);
        for secret in
            home.iter().flat_map(|home| SECRET_IN_HOME.map(|name| home.join(name))).filter(|path| path.exists())
        {
            paths.add(secret, Access::Hidden, true);
        }
        let is_repository = workspace.root.join(".git/HEAD").exists();
        let git: &[_] = if is_repository { &[(".git/hooks", true), (".git/config", false)] } else { &[(".git", true)] };
        for (name, is_folder) in git {
            paths.add(name, Access::Read, *is_folder);
        }
        for own in PROTECTED.iter().filter(|own| !own.is_secret) {
            paths.add(own.path, Access::Read, own.is_folder);
        }
        guard(&mut paths);
        for own in PROTECTED.iter().filter(|own| own.is_secret) {
            paths.add(own.path, Access::Hidden, own.is_folder);
        }
        if workspace.root.join(".supyagent").exists() {
            paths.add(".supyagent", Access::Hidden, true);
        }
        private.iter().for_each(|path| paths.add(path, Access::Hidden, true));
        for path in &sandbox.read {
            if paths.real(path).is_ok_and(|real| paths.access(&real) == Access::Hidden) {
                paths.add(path, Access::Read, true);
            }
        }
        sandbox.write.iter().for_each(|path| paths.add(path, Access::Write, true));
        paths
    }

    pub(super) fn add(&mut self, path: impl AsRef<Path>, access: Access, is_folder: bool) {
        if let Ok(real) = self.real(path) {
            self.rules.insert(real, Rule { access, is_folder });
        }
    }

    pub(super) fn real(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        real_path(&self.root, self.home.as_deref(), path.as_ref())
    }

    pub fn access(&self, real: &Path) -> Access {
        real.ancestors().find_map(|path| self.rules.get(path)).map_or(Access::Hidden, |rule| rule.access)
    }

    /// The real path, if the agent has this access to it.
    pub fn check(&self, path: impl AsRef<Path>, needed: Access) -> Result<PathBuf, ToolOutput> {
        let real = self.real(path)?;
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
