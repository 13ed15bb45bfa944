//! Which sandbox this host has, and the bubblewrap command line that enforces an agent's paths.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

use serde::Serialize;
use tempfile::NamedTempFile;
use tickd_config::{Agent, Enforcement, Problem, Sandbox, Workspace};

use super::{
    guard,
    paths::{Access, Paths, SCRATCH, resolve},
    placeholders::{Placeholders, is_placeholder},
};

const ISOLATE: [&str; 7] = [
    "--die-with-parent",
    "--new-session",
    "--cap-drop",
    "ALL",
    "--unshare-user-try",
    "--unshare-ipc",
    "--unshare-cgroup-try",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// bubblewrap.
    Full,
    /// Landlock: writes stay inside the workspace, and nothing else is enforced.
    Partial,
    None,
}

impl std::fmt::Display for Level {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Full => "full",
            Self::Partial => "partial",
            Self::None => "none",
        })
    }
}

/// Looked up once on the server's `PATH`, so that an agent's `env` cannot choose another.
static BWRAP: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&folders)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join("bwrap"))
        .find(|path| path.is_file())
});

/// Found by trying: containers and some distributions block what is installed.
static AVAILABLE: LazyLock<Level> = LazyLock::new(|| {
    let succeeds = |command: &mut Command, input: &[u8]| {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?;
        let mut pipe = child.stdin.take()?;
        let _ = pipe.write_all(input);
        child.wait().ok()?.success().then_some(())
    };
    let trial = [
        "--unshare-pid",
        "--unshare-net",
        "--ro-bind",
        "/",
        "/",
        "--proc",
        "/proc",
        "--dev",
        "/dev",
        "/bin/sh",
        "-c",
        ":",
    ];
    if BWRAP.as_ref().and_then(|bwrap| succeeds(Command::new(bwrap).args(ISOLATE).args(trial), b"")).is_some() {
        return Level::Full;
    }
    let orders = guard::LaunchSpec {
        argv: ["/bin/sh", "-c", ":"].map(Into::into).into(),
        env: Vec::new(),
        stdin: None,
        writable: Some(Vec::new()),
        lease: None,
    };
    let line = serde_json::to_string(&orders).unwrap_or_default() + "\n";
    succeeds(Command::new(guard::executable()).arg(guard::WORD), line.as_bytes())
        .map_or(Level::None, |()| Level::Partial)
});

/// What is really enforced on this agent's commands.
pub fn level(agent: &Agent) -> Level {
    if agent.sandbox.enforcement == Enforcement::Off { Level::None } else { *AVAILABLE }
}

pub fn refusal(agent: &Agent) -> Option<&'static str> {
    let unmet = agent.sandbox.enforcement == Enforcement::Required && level(agent) != Level::Full;
    unmet.then_some(
        "`sandbox.enabled` is required, and this host has no working bubblewrap; install it. No command \
                     runs until then",
    )
}

/// Where the sandbox falls short of what the agent files ask.
pub fn problems(workspace: &Workspace) -> Vec<Problem> {
    let asking = || {
        workspace
            .entries
            .values()
            .filter_map(|entry| Some((entry, entry.agent.as_ref()?)))
            .filter(|(_, agent)| agent.sandbox.enforcement != Enforcement::Off)
    };
    let shortfall = match asking().next().map(|(_, agent)| level(agent)) {
        None => return Vec::new(),
        Some(Level::Full) => return replaceable(&workspace.root),
        Some(Level::Partial) => {
            "only partial here (Landlock): commands cannot write outside the workspace, but can read secrets, change \
             agent files and use the network"
        }
        Some(Level::None) => "not available here: commands can do whatever you can",
    };
    let refused = asking().filter_map(|(entry, agent)| Some(Problem::error(&entry.file, refusal(agent)?)));
    refused
        .chain([Problem::warning("sandbox", format!("{shortfall}; install bubblewrap for the full sandbox"))])
        .collect()
}

/// A mount lands on what a link points to, so the link itself stays as writable as the workspace.
fn replaceable(root: &Path) -> Vec<Problem> {
    let links = [".env", "tickd.yaml", "agents", ".veil"].into_iter().filter(|name| root.join(name).is_symlink());
    let why = "is a symbolic link, which the sandbox cannot stop a command from replacing; put the real thing here";
    links.map(|name| Problem::warning(name, why)).collect()
}

/// The arguments that go before a command's own.
pub fn bubblewrap(
    sandbox: &Sandbox,
    paths: &Paths,
    temp: &Path,
    placeholders: &mut Placeholders,
) -> io::Result<Vec<String>> {
    let mut mounts = BTreeMap::new();
    for (path, rule) in paths
        .rules
        .iter()
        .filter(|(path, _)| !["/proc", "/dev", "/dev/shm"].iter().any(|own| path.as_path() == Path::new(own)))
    {
        let mut path = path.as_path();
        let could_be_made = |path: &Path| path.parent().is_some_and(|parent| paths.access(parent) == Access::Write);
        if rule.access != Access::Write && could_be_made(path) {
            let first_missing = path.ancestors().take_while(|path| !path.exists()).last().unwrap_or(path);
            match placeholders.ensure(first_missing, rule.is_folder || first_missing != path) {
                // What the server cannot create, its commands cannot either.
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem) => {}
                made => made?,
            }
            path = first_missing;
            // A mount point cannot be renamed, so nobody can move a folder away and put another in its place.
            for folder in path.ancestors().skip(1).take_while(|folder| paths.access(folder) == Access::Write) {
                mounts.entry(folder.to_owned()).or_insert(Access::Write);
            }
        }
        if path.exists() {
            mounts.insert(path.to_owned(), rule.access);
        }
    }
    if sandbox.network {
        // With systemd-resolved this is a link into /run.
        mounts.extend(
            resolve(Path::new("/etc/resolv.conf"))
                .ok()
                .filter(|real| real.starts_with("/run") && real.exists())
                .map(|real| (real, Access::Read)),
        );
    }

    let text = |path: &Path| path.to_string_lossy().into_owned();
    let mut argv: Vec<String> = BWRAP.iter().map(|path| text(path)).chain(ISOLATE.map(Into::into)).collect();
    argv.extend((!sandbox.network).then(|| "--unshare-net".into()));
    let mut seal = Vec::new();
    for (path, access) in &mounts {
        let name = text(path);
        match access {
            Access::Write => argv.extend(["--bind".into(), name.clone(), name]),
            Access::Read => argv.extend(["--ro-bind".into(), name.clone(), name]),
            Access::Hidden if name == "/tmp" => argv.extend(["--bind".into(), text(temp), name]),
            Access::Hidden if path.is_dir() => {
                seal.extend((!SCRATCH.contains(&name.as_str())).then(|| ["--remount-ro".into(), name.clone()]));
                argv.extend(["--tmpfs".into(), name]);
            }
            // Reading /dev/null is refused there, which would fail `grep -r` over a file that does not even exist.
            Access::Hidden if is_placeholder(path) => {
                argv.extend(["--ro-bind".into(), text(&placeholders.keep(NamedTempFile::new()?)), name]);
            }
            Access::Hidden => argv.extend(["--ro-bind".into(), "/dev/null".into(), name]),
        }
        if path == Path::new("/") {
            let processes: &[&str] = if sandbox.host_processes { &[] } else { &["--unshare-pid", "--proc", "/proc"] };
            argv.extend(["--dev", "/dev"].iter().chain(processes).map(|word| word.to_string()));
        }
    }
    if let Some((list, longer)) = placeholders.hide_from_git(paths)? {
        argv.extend(["--ro-bind".into(), text(&longer), text(&list)]);
    }
    argv.extend(seal.into_iter().flatten().chain(["--chdir".into(), text(&paths.root), "--".into()]));
    Ok(argv)
}

/// The kernel does not say who refused, so this goes by what the command printed.
pub fn denial(sandbox: &Sandbox, level: Level, printed: &str) -> Option<String> {
    let keys = |line: &str| match level {
        Level::Full if line.contains("Read-only file system") || line.contains("Device or resource busy") => {
            Some("`sandbox.write`")
        }
        Level::Full if line.contains("Permission denied") => Some("`sandbox.read` or `sandbox.write`"),
        Level::Full
            if !sandbox.network
                && ["Network is unreachable", "resolve host", "name resolution", "connect"]
                    .iter()
                    .any(|sign| line.contains(sign)) =>
        {
            Some("`sandbox.network`")
        }
        Level::Partial if line.contains("Permission denied") => Some("`sandbox.write`"),
        _ => None,
    };
    printed.lines().find_map(|line| {
        Some(format!(
            "the sandbox may have refused this: {}; {} would allow it",
            tickd_actors::util::text::line(line, 200),
            keys(line)?
        ))
    })
}
