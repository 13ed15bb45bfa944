//! Which sandbox this host has, and where that falls short of what the files ask.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

use serde::Serialize;
use tickd_actors::{ports::sources_of, util::text};
use tickd_config::{Agent, Enforcement, Network, Problem, Sandbox, Workdir, Workspace};

use super::{guard, guarded::Guarded, workdir};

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
        writable: Some(Vec::new()),
        ..Default::default()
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
    let lists_hosts = matches!(sandbox.network, Network::Hosts(_));
    let demand = match sandbox.enforcement {
        Enforcement::Off if lists_hosts => {
            return Some(
                "`sandbox.network` lists hosts, and the sandbox is off, so no command runs; turn it on".into(),
            );
        }
        Enforcement::Required => "`sandbox.enabled` is required",
        Enforcement::BestAvailable if lists_hosts => "`sandbox.network` lists hosts",
        Enforcement::BestAvailable | Enforcement::Off => return None,
    };
    let why = format!("{demand}, and this host has no working bubblewrap, so no command runs");
    (level(sandbox) != Level::Full).then(|| format!("{why}; {}", AVAILABLE.remedy))
}

/// Where the sandbox falls short of what the agent files ask.
pub fn problems(workspace: &Workspace) -> Vec<Problem> {
    let mut problems = workdir::problems(workspace);
    for entry in workspace.entries.values() {
        let Some(agent) = &entry.agent else { continue };
        // The web tools keep to a list of hosts with no sandbox.
        let matters = agent.sandbox.enforcement == Enforcement::Required || runs_commands(agent, workspace);
        problems.extend(refusal(&agent.sandbox).filter(|_| matters).map(|why| Problem::error(&entry.file, why)));
    }
    let confined = workspace.agents().find(|agent| agent.sandbox.enforcement != Enforcement::Off);
    let shortfall = match confined.map(|agent| level(&agent.sandbox)) {
        None => return problems,
        Some(Level::Full) => {
            return [problems, replaceable(&workspace.root), Guarded::of(workspace).problems()].concat();
        }
        Some(Level::Partial) => {
            "only partial here (Landlock): commands cannot write outside the workspace, but can read secrets, change \
             agent files and use the network"
        }
        Some(Level::None) => "not available here: commands can do whatever you can",
    };
    problems.push(Problem::warning("sandbox", format!("{shortfall}; {}", AVAILABLE.remedy)));
    problems
}

fn runs_commands(agent: &Agent, workspace: &Workspace) -> bool {
    let has_tool = ["shell", "git"].iter().any(|group| workspace.tools_of(agent, group).next().is_some());
    let has_source = sources_of(agent, workspace).iter().any(|source| source.port.command().is_some());
    let has_check = agent.precheck.is_some() || agent.postcheck.is_some();
    let has_clone = matches!(agent.workdir, Some(Workdir::Git { .. }));
    has_tool || has_source || has_check || has_clone || !agent.custom_tools.is_empty() || agent.model().is_none()
}

/// A mount lands on what a link points to, so the link itself stays as writable as the workspace.
fn replaceable(root: &Path) -> Vec<Problem> {
    let links = [".env", "tickd.yaml", "agents", ".veil"].into_iter().filter(|name| root.join(name).is_symlink());
    let why = "is a symbolic link, which the sandbox cannot stop a command from replacing; put the real thing here";
    links.map(|name| Problem::warning(name, why)).collect()
}
