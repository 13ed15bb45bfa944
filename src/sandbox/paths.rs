//! What an agent may read and write. File tools check these rules, and the sandbox mounts them.

use std::{
    collections::BTreeMap,
    io,
    path::{Component, Path, PathBuf},
};

use tickd_actors::ports::{CallContext, ToolOutput};
use tickd_config::{Enforcement, McpTransport, PROTECTED, Workspace};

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
const INTERPRETERS: [&str; 8] = ["sh", "bash", "zsh", "python", "node", "ruby", "perl", "php"];
const SCRIPT_ENDINGS: [&str; 10] = ["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb", "pl", "php"];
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

/// The programs and scripts that custom tools and MCP servers run. Whoever could rewrite one would get its secrets,
/// and an MCP server runs outside the sandbox.
fn tool_scripts(workspace: &Workspace) -> impl Iterator<Item = String> {
    let custom = workspace
        .agents()
        .flat_map(|agent| agent.custom_tools.values())
        .filter_map(|tool| tool.argv(&tool.parameters.keys().map(|name| (name.as_str(), "")).collect()).ok());
    let servers = workspace.settings.mcp.values().filter_map(|server| match &server.transport {
        McpTransport::Stdio { argv, .. } => Some(argv.clone()),
        McpTransport::Http { .. } => None,
    });
    custom.chain(servers).flat_map(|argv| code_in(&argv))
}

/// The words of a command that may name code: its program, what follows an interpreter, and what ends like a script.
fn code_in(argv: &[String]) -> Vec<String> {
    let interprets = |word: &str| {
        let name = word.rsplit('/').next().unwrap_or(word);
        INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
    };
    let mut code = Vec::new();
    let mut before = None;
    for item in argv.iter().filter(|item| !item.starts_with('-')) {
        let runs = before.map_or(item.contains('/'), interprets);
        // An item may be one path with spaces in it, or a line for `sh -c`.
        for word in [item.as_str()].into_iter().chain(item.split_whitespace()) {
            let is_script = word.rsplit_once('.').is_some_and(|(_, ending)| SCRIPT_ENDINGS.contains(&ending));
            if is_script || (runs && item.starts_with(word)) {
                code.push(word.to_owned());
            }
        }
        before = Some(item);
    }
    code
}

impl Paths {
    pub fn new(context: &CallContext, private: &[PathBuf], temp: &Path) -> Self {
        let workspace = &context.workspace;
        let sandbox = &context.agent.sandbox;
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
        workspace.heartbeat_files.iter().for_each(|file| paths.add(file, Access::Read, false));
        workspace.linked_files.iter().for_each(|file| paths.add(file, Access::Read, false));
        for script in tool_scripts(workspace) {
            if paths.real(&script).is_ok_and(|real| real.is_file() && paths.access(&real) == Access::Write) {
                paths.add(script, Access::Read, false);
            }
        }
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

    fn add(&mut self, path: impl AsRef<Path>, access: Access, is_folder: bool) {
        if let Ok(real) = self.real(path) {
            self.rules.insert(real, Rule { access, is_folder });
        }
    }

    fn real(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        let path = path.as_ref();
        let in_home = path.strip_prefix("~").ok().zip(self.home.as_ref()).map(|(rest, home)| home.join(rest));
        resolve(&in_home.unwrap_or_else(|| self.root.join(path)))
    }

    pub fn access(&self, real: &Path) -> Access {
        real.ancestors().find_map(|path| self.rules.get(path)).map_or(Access::Hidden, |rule| rule.access)
    }

    /// The real path, if the agent has this access to it.
    pub fn check(&self, path: &str, needed: Access) -> Result<PathBuf, ToolOutput> {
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

#[cfg(test)]
mod tests {
    #[test]
    fn code_is_told_from_data() {
        for (argv, code) in [
            (&["tools/close", "data/list"][..], "tools/close"),
            (&["/usr/bin/python3.12", "-u", "tools/close", "data/list"], "tools/close"),
            (&["sh", "-c", "tools/close data/list"], "tools/close"),
            (&["sh", "-c", "cd . && tools/close.sh data/list"], "tools/close.sh"),
            (&["uv", "run", "my tools/close.py", "data/list"], "my tools/close.py"),
        ] {
            let found = super::code_in(&Vec::from_iter(argv.iter().map(|word| word.to_string())));
            assert!(found.contains(&code.into()) && !found.contains(&"data/list".into()), "{argv:?}: {found:?}");
        }
    }
}
