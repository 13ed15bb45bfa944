//! Following the workspace's files: agents as they are saved, and everything on SIGHUP.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use tickd_actors::Handle;
use tickd_actors::ports::Service;
use tickd_config::{Problem, Settling, Severity, Workspace};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{Mutex, Notify};

use crate::sandbox::placeholders::is_placeholder;
use crate::{logging, net};

/// A save is several changes in a row, which need only one reading.
const GATHER: Duration = Duration::from_millis(100);
/// For when the system has no watches left.
const POLL_EVERY: Duration = Duration::from_secs(1);

pub fn log(problem: &Problem) {
    match problem.severity {
        Severity::Error => tracing::error!("{problem}"),
        Severity::Warning => tracing::warn!("{problem}"),
        Severity::Note => tracing::debug!("{problem}"),
    }
}

fn folders(root: &Path) -> Vec<PathBuf> {
    ["agents", ".veil", ".veil/agents"]
        .iter()
        .map(|name| root.join(name))
        .filter(|folder| folder.is_dir() && !is_placeholder(folder))
        .collect()
}

/// The other files that define agents, by their real paths, since an edit leaves a link untouched. For one that is
/// missing, the first step towards it that is.
fn targets_of(workspace: &Workspace) -> BTreeSet<PathBuf> {
    let target = |file: PathBuf| {
        let first_missing = file.ancestors().take_while(|step| !step.exists()).last();
        let real = |step: &Path| Some(step.parent()?.canonicalize().ok()?.join(step.file_name()?));
        first_missing.map_or_else(|| file.canonicalize().ok(), real)
    };
    workspace.other_files().into_iter().filter_map(target).collect()
}

/// The folders that hold agents, and those above them, in which such a folder may appear or be replaced.
fn watch(root: &Path, targets: &BTreeSet<PathBuf>, changed: &Arc<Notify>) -> notify::Result<RecommendedWatcher> {
    let changed = changed.clone();
    let top = root.to_owned();
    let known = folders(root);
    let linked = targets.clone();
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
        let concerns_agents = |path: &PathBuf| match path.strip_prefix(&top).ok().and_then(Path::to_str) {
            // The sandbox makes and removes placeholders with these names.
            Some("agents" | ".veil") => known.contains(path) || path.is_dir() && !is_placeholder(path),
            _ => {
                let is_or_holds_one = linked.range(path.clone()..).next().is_some_and(|file| file.starts_with(path));
                is_or_holds_one && *path != top
                    || path.starts_with(top.join("agents"))
                    || path.starts_with(top.join(".veil/agents"))
            }
        };
        if event.map_or(true, |event| {
            event.need_rescan()
                || !matches!(event.kind, EventKind::Access(_)) && event.paths.iter().any(concerns_agents)
        }) {
            changed.notify_one();
        }
    })?;
    for folder in targets.iter().filter_map(|target| target.parent()).chain([root]).collect::<BTreeSet<_>>() {
        watcher.watch(folder, RecursiveMode::NonRecursive)?;
    }
    for folder in folders(root) {
        watcher.watch(
            &folder,
            if folder.ends_with(".veil/agents") { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive },
        )?;
    }
    Ok(watcher)
}

pub struct Reload {
    handle: Handle,
    at_start: Arc<Workspace>,
    hangup: Mutex<Signal>,
}

impl Reload {
    pub fn new(handle: Handle) -> io::Result<Self> {
        Ok(Self { at_start: handle.workspace(), handle, hangup: Mutex::new(signal(SignalKind::hangup())?) })
    }
}

#[async_trait]
impl Service for Reload {
    fn name(&self) -> &'static str {
        "reload"
    }

    async fn run(&self) -> io::Error {
        follow(&self.handle, &self.at_start, &mut *self.hangup.lock().await).await
    }
}

async fn follow(handle: &Handle, at_start: &Workspace, hangup: &mut Signal) -> io::Error {
    let changed = Arc::new(Notify::new());
    let mut everything = false;
    let mut warned = false;
    let mut watcher = None;
    let mut settling = Settling::new(Instant::now());
    loop {
        let old = handle.workspace();
        let notify = changed.clone();
        let previous = watcher.take();
        // Watched first and read second, so that no change falls between. That also covers the time since the start.
        let read = tokio::task::spawn_blocking(move || {
            drop(previous);
            let targets = targets_of(&old);
            let watching = watch(&old.root, &targets, &notify);
            let mut found = settling.at(Instant::now());
            let read = if everything { old.reload(&mut found) } else { Ok(old.reload_agents(&mut found)) };
            if read.as_ref().is_ok_and(|new| targets_of(new) != targets) {
                notify.notify_one();
            }
            // If the settings are broken, no agent file has been looked at.
            let settling = if read.is_ok() { found } else { settling };
            (watching, read, settling)
        });
        let Ok((watching, read, found)) = read.await else { return io::Error::other("reading the files panicked") };
        settling = found;
        match read {
            Ok(new) => {
                let waiting = at_start.needing_restart(&new).join(", ");
                report(&handle.workspace(), &new);
                net::configure(&new);
                handle.reload(new).await;
                match (everything, waiting.is_empty()) {
                    (false, _) => {}
                    (true, true) => tracing::info!("reloaded the settings, the secrets and every agent"),
                    (true, false) => tracing::warn!("reloaded, but these settings need a restart: {waiting}"),
                }
            }
            Err(problems) => {
                problems.iter().for_each(log);
                tracing::error!("nothing was reloaded; the settings in force stay");
            }
        }
        if let (Err(error), false) = (&watching, warned) {
            tracing::warn!(
                "agent files cannot be watched ({error}), so they are read every second; \
                 raise fs.inotify.max_user_watches"
            );
        }
        warned = watching.is_err();
        watcher = watching.ok();
        let longest_wait = if watcher.is_some() { Duration::MAX } else { POLL_EVERY };
        let unsettled = settling.next_look().map(|at| at.saturating_duration_since(Instant::now()));
        let longest_wait = unsettled.map_or(longest_wait, |wait| wait.min(longest_wait));
        everything = tokio::select! {
            _ = hangup.recv() => true,
            _ = tokio::time::timeout(longest_wait, changed.notified()) => false,
        };
        if !everything {
            tokio::time::sleep(GATHER).await;
        }
    }
}

fn report(old: &Workspace, new: &Workspace) {
    logging::mask_with(&new.mask);
    let known: HashSet<_> = old.all_problems().into_iter().map(Problem::to_string).collect();
    new.all_problems().into_iter().filter(|problem| !known.contains(&problem.to_string())).for_each(log);
    for (name, entry) in
        new.entries.iter().filter(|(name, entry)| old.entries.get(*name).is_none_or(|old| old.digest != entry.digest))
    {
        match (entry.problems.iter().any(Problem::is_error), entry.agent.is_some()) {
            (false, _) => tracing::info!(agent = %name, "loaded {}", entry.file),
            (true, true) => tracing::warn!(agent = %name, "its last good definition stays in force"),
            (true, false) => {}
        }
    }
    for name in old.entries.keys().filter(|name| !new.entries.contains_key(*name)) {
        tracing::info!(agent = %name, "removed");
    }
}
