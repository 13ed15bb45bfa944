//! Which sandbox this host has, and where that falls short of what the files ask.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

use serde::Serialize;
use tickd_actors::util::text;
use tickd_config::{Enforcement, Problem, Sandbox, Workspace};

use super::{guard, guarded::Guarded};

pub(super) const ISOLATE: [&str; 7] = [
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
pub(super) static BWRAP: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&folders)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join("bwrap"))
        .find(|path| path.is_file())
});

/// Found by trying: containers and some distributions block what is installed.
static AVAILABLE: LazyLock<Available> = LazyLock::new(|| {
    let trial = "--unshare-pid --unshare-net --ro-bind / / --proc /proc --dev /dev /bin/sh -c :".split(' ');
    let remedy = match BWRAP.as_ref().map(|bwrap| try_out(Command::new(bwrap).args(ISOLATE).args(trial), "")) {
        Some(Ok(())) => return Available { level: Level::Full, remedy: String::new() },
        Some(Err(said)) => format!(
            "bubblewrap is installed, but blocked ({said}). On Ubuntu 24.04 and later, load AppArmor's profile \
             bwrap-userns-restrict, as docs/security.md shows; in a container, allow user namespaces"
        ),
        None => "install bubblewrap for the full sandbox".into(),
    };
    let orders = guard::LaunchSpec {
        argv: ["/bin/sh", "-c", ":"].map(Into::into).into(),
        env: Vec::new(),
        stdin: guard::Input::Empty,
        writable: Some(Vec::new()),
        lease: None,
    };
    let line = serde_json::to_string(&orders).unwrap_or_default() + "\n";
    let has_landlock = try_out(Command::new(guard::executable()).arg(guard::WORD), &line).is_ok();
    Available { level: if has_landlock { Level::Partial } else { Level::None }, remedy }
});

struct Available {
    level: Level,
    /// How to get the full sandbox.
    remedy: String,
}

/// On failure, what it said.
fn try_out(command: &mut Command, input: &str) -> Result<(), String> {
    let child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
    let mut child = child.map_err(|error| error.to_string())?;
    // It stays open, since its end would be a guard's order to kill.
    let mut pipe = child.stdin.take();
    let _ = pipe.as_mut().map(|pipe| pipe.write_all(input.as_bytes()));
    let output = child.wait_with_output().map_err(|error| error.to_string())?;
    if output.status.success() { Ok(()) } else { Err(text::line(&String::from_utf8_lossy(&output.stderr), 200)) }
}

/// What is really enforced.
pub fn level(sandbox: &Sandbox) -> Level {
    if sandbox.enforcement == Enforcement::Off { Level::None } else { AVAILABLE.level }
}

pub fn refusal(sandbox: &Sandbox) -> Option<String> {
    let unmet = sandbox.enforcement == Enforcement::Required && level(sandbox) != Level::Full;
    let why = "`sandbox.enabled` is required, and this host has no working bubblewrap, so no command runs";
    unmet.then(|| format!("{why}; {}", AVAILABLE.remedy))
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
    let shortfall = match asking().next().map(|(_, agent)| level(&agent.sandbox)) {
        None => return Vec::new(),
        Some(Level::Full) => return [replaceable(&workspace.root), Guarded::of(workspace).problems()].concat(),
        Some(Level::Partial) => {
            "only partial here (Landlock): commands cannot write outside the workspace, but can read secrets, change \
             agent files and use the network"
        }
        Some(Level::None) => "not available here: commands can do whatever you can",
    };
    let refused = asking().filter_map(|(entry, agent)| Some(Problem::error(&entry.file, refusal(&agent.sandbox)?)));
    refused.chain([Problem::warning("sandbox", format!("{shortfall}; {}", AVAILABLE.remedy))]).collect()
}

/// A mount lands on what a link points to, so the link itself stays as writable as the workspace.
fn replaceable(root: &Path) -> Vec<Problem> {
    let links = [".env", "tickd.yaml", "agents", ".veil"].into_iter().filter(|name| root.join(name).is_symlink());
    let why = "is a symbolic link, which the sandbox cannot stop a command from replacing; put the real thing here";
    links.map(|name| Problem::warning(name, why)).collect()
}
