//! A cgroup for each command, where systemd has delegated ours to us.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use tickd_config::ResourceLimits;
use uuid::Uuid;

/// The one that holds the server's and the commands'.
static DELEGATED: OnceLock<PathBuf> = OnceLock::new();

/// For a server, before it starts any process. A cgroup that has processes of its own cannot limit those below it, so
/// the server moves into a leaf.
pub fn claim() {
    let own = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let Some(own) = own.lines().find_map(|line| line.strip_prefix("0::/")) else { return };
    let top = Path::new("/sys/fs/cgroup").join(own);
    // That it can be written is not enough: all of a user's units can, and systemd would then fail to reload ours.
    let is_marked = |name: &&str| rustix::fs::getxattr(&top, *name, &mut [0; 1]).is_ok();
    if !["user.delegate", "trusted.delegate"].iter().any(is_marked) {
        return;
    }
    let divide = || {
        let leaf = top.join("server");
        fs::create_dir_all(&leaf)?;
        for process in fs::read_to_string(top.join("cgroup.procs"))?.lines() {
            fs::write(leaf.join("cgroup.procs"), process)?;
        }
        fs::write(top.join("cgroup.subtree_control"), "+memory +pids")
    };
    match divide() {
        Ok(()) => drop(DELEGATED.set(top)),
        Err(error) => tracing::debug!("the cgroup {} is delegated, but cannot be used: {error}", top.display()),
    }
}

pub fn is_available() -> bool {
    DELEGATED.get().is_some()
}

/// It is removed when this is dropped.
pub struct Cgroup {
    pub path: PathBuf,
}

impl Cgroup {
    /// `None` if there are no cgroups to be had.
    pub fn create(limits: &ResourceLimits, own_processes: u32) -> io::Result<Option<Self>> {
        let Some(top) = DELEGATED.get() else { return Ok(None) };
        let group = Self { path: top.join(format!("command-{}", Uuid::new_v4().simple())) };
        fs::create_dir(&group.path)?;
        if let Some(memory) = limits.memory {
            fs::write(group.path.join("memory.max"), memory.as_u64().to_string())?;
            // There is no such file on a host that does not count swap.
            let _ = fs::write(group.path.join("memory.swap.max"), "0");
        }
        if let Some(processes) = limits.processes {
            fs::write(group.path.join("pids.max"), (processes + own_processes).to_string())?;
        }
        Ok(Some(group))
    }

    fn has_counted(&self, file: &str, event: &str) -> bool {
        let counts = fs::read_to_string(self.path.join(file)).unwrap_or_default();
        counts.lines().filter_map(|line| line.split_once(' ')).any(|(name, count)| name == event && count != "0")
    }

    pub fn ran_out_of_memory(&self) -> bool {
        self.has_counted("memory.events", "oom")
    }

    pub fn ran_out_of_processes(&self) -> bool {
        self.has_counted("pids.events", "max")
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // The kernel may still be taking the last process off its books.
        for _ in 0..100 {
            if !fs::remove_dir(&self.path).is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy) {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
}
