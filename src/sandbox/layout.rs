//! Working out the paths of an agent, or of something that belongs to none. It all blocks.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tickd_actors::ports::CallContext;
use tickd_actors::util::digest::digest;
use tickd_config::{EVALS, Enforcement, PROTECTED, Sandbox, Supyagent, Workdir, Workspace};

use super::clones::Clones;
use super::guarded::Guarded;
use super::paths::{Access, Paths, SCRATCH};
use super::scratch::Scratch;
use super::workdir::{self, Place};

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

/// What no agent may see, beside what the workspace's layout says. The paths are whole.
#[derive(Clone)]
pub struct Private {
    pub state: PathBuf,
    pub secrets_files: Vec<PathBuf>,
}

pub struct Layout {
    pub clones: Clones,
    caches: PathBuf,
    private: Vec<PathBuf>,
    /// Worked out once for each reading of the workspace.
    guarded: Mutex<(Weak<Workspace>, Arc<Guarded>)>,
}

/// Whose paths are wanted.
struct Tenant<'a> {
    workspace: &'a Arc<Workspace>,
    sandbox: &'a Sandbox,
    scratch: &'a Scratch,
    heartbeat: Option<&'a str>,
    place: &'a Place,
    /// What the command at hand runs, and the agent's skills.
    code: &'a [PathBuf],
}

impl Layout {
    pub fn new(Private { state, secrets_files }: Private) -> Self {
        let clones = Clones::new(&state);
        let caches = state.join("caches");
        Self { clones, caches, private: secrets_files.into_iter().chain([state]).collect(), guarded: Mutex::default() }
    }

    pub fn cache_of(&self, agent: &str) -> PathBuf {
        self.caches.join(digest(&[agent]))
    }

    pub fn place(&self, context: &CallContext) -> io::Result<Place> {
        Ok(match &context.agent.workdir {
            None => Place::Workspace,
            Some(Workdir::Git { .. }) => Place::Clone(self.clones.checkout(context).work()),
            Some(folder) => Place::Folder(workdir::locate(&context.workspace, folder)?),
        })
    }

    pub fn for_agent(&self, context: &CallContext, place: &Place, code: &[PathBuf]) -> Paths {
        let skills = context.workspace.skills_of(&context.agent).flatten().map(|skill| skill.folder.clone());
        let code = &Vec::from_iter(skills.chain(code.iter().cloned()));
        self.paths(&Tenant {
            workspace: &context.workspace,
            sandbox: &context.agent.sandbox,
            scratch: &Scratch::of_session(context.scope),
            heartbeat: context.agent.schedule.heartbeat.as_ref().map(|heartbeat| heartbeat.path.as_str()),
            place,
            code,
        })
    }

    pub fn for_workspace(&self, workspace: &Arc<Workspace>, sandbox: &Sandbox, scratch: &Scratch) -> Paths {
        self.paths(&Tenant { workspace, sandbox, scratch, heartbeat: None, place: &Place::Workspace, code: &[] })
    }

    fn guarded(&self, workspace: &Arc<Workspace>) -> Arc<Guarded> {
        let mut known = self.guarded.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.0.ptr_eq(&Arc::downgrade(workspace)) {
            *known = (Arc::downgrade(workspace), Arc::new(Guarded::of(workspace)));
        }
        known.1.clone()
    }

    fn paths(&self, tenant: &Tenant<'_>) -> Paths {
        let guarded = self.guarded(tenant.workspace);
        let mut paths = tenant.ground(&guarded);
        // Before the protections, which then hold inside what is given; and after, so that naming one lifts it.
        tenant.give(&mut paths);
        tenant.protect(&mut paths, &guarded);
        self.private.iter().for_each(|path| paths.restrict(path, Access::Hidden, true));
        tenant.give(&mut paths);
        paths
    }
}

impl Tenant<'_> {
    fn ground(&self, guarded: &Guarded) -> Paths {
        let start = self.place.folder().unwrap_or(&self.workspace.root);
        let mut paths = Paths::new(self.workspace, start, &self.scratch.path);
        let confined = self.sandbox.enforcement != Enforcement::Off;
        paths.add("/", if confined { Access::Read } else { Access::Write }, true);
        if confined {
            for folder in SCRATCH.iter().map(PathBuf::from).chain([std::env::temp_dir()]) {
                paths.add(folder, Access::Hidden, true);
            }
        }
        // The server's own environment and open files are in /proc.
        for folder in ["/proc", "/dev"] {
            paths.add(folder, Access::Hidden, true);
        }
        if let Some(own) = self.place.folder() {
            paths.add(".", Access::Hidden, true);
            for other in guarded.workdirs_outside().iter().filter(|other| !other.starts_with(own)) {
                paths.restrict(other, Access::Hidden, true);
            }
        }
        paths.add(start, Access::Write, true);
        paths.add(&self.scratch.path, Access::Write, true);
        self.code.iter().for_each(|path| paths.reveal(path));
        paths
    }

    fn give(&self, paths: &mut Paths) {
        self.sandbox.read.iter().for_each(|path| paths.reveal(path));
        self.sandbox.write.iter().for_each(|path| paths.add(path, Access::Write, true));
    }

    fn protect(&self, paths: &mut Paths, guarded: &Guarded) {
        let root = &self.workspace.root;
        let home = self.workspace.secrets.get("HOME").map(PathBuf::from);
        let in_home = home.iter().flat_map(|home| SECRET_IN_HOME.map(|name| home.join(name)));
        for secret in in_home.chain([root.join(".supyagent")]).filter(|path| path.exists()) {
            paths.restrict(secret, Access::Hidden, true);
        }
        // The host's git obeys these. It never runs in a clone.
        let own = if let Place::Folder(own) = self.place { Some(own) } else { None };
        for folder in [root].into_iter().chain(own) {
            let git = folder.join(".git");
            if git.join("HEAD").exists() {
                paths.restrict(git.join("hooks"), Access::Read, true);
                paths.restrict(git.join("config"), Access::Read, false);
            } else if git.is_file() || folder == root {
                paths.restrict(git, Access::Read, true);
            }
        }
        for own in PROTECTED.iter().filter(|own| !own.is_secret) {
            paths.restrict(own.path, Access::Read, own.is_folder);
        }
        let mut of_cases = root.join(EVALS).read_dir().into_iter().flatten().flatten();
        if of_cases.any(|folder| self.workspace.may_define(&folder.file_name().to_string_lossy())) {
            paths.restrict(EVALS, Access::Read, true);
        }
        let supyagent = &self.workspace.settings.supyagent;
        if supyagent.powers {
            paths.restrict(Supyagent::POWERS, Access::Read, true);
        }
        if supyagent.goals {
            paths.restrict(Supyagent::GOALS, Access::Read, false);
        }
        guarded.protect(paths, self.sandbox, self.heartbeat);
        for own in PROTECTED.iter().filter(|own| own.is_secret) {
            paths.restrict(own.path, Access::Hidden, own.is_folder);
        }
    }
}
