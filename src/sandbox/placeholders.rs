//! Stand-ins for protected names that do not exist, because only what exists can be mounted over.
//!
//! A placeholder is empty and dated 1970. It lasts while any command runs in the workspace, in any process:
//! removing one would undo the mount in a command that is still running.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Read},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use rustix::fs::OFlags;

use super::paths::{Access, Paths};

pub fn is_placeholder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| {
        let is_empty = || {
            if found.is_dir() { fs::read_dir(path).is_ok_and(|mut all| all.next().is_none()) } else { found.len() == 0 }
        };
        found.modified().is_ok_and(|at| at == SystemTime::UNIX_EPOCH) && is_empty()
    })
}

pub struct Placeholders {
    /// The workspace folder, under a shared lock.
    lock: File,
    paths: Vec<PathBuf>,
}

impl Placeholders {
    /// Waits while anything else, such as `flock` on the host, has the folder to itself.
    pub async fn hold(root: &Path) -> io::Result<Self> {
        let lock = File::open(root)?;
        while let Err(refusal) = lock.try_lock_shared() {
            match refusal {
                TryLockError::WouldBlock => tokio::time::sleep(Duration::from_millis(5)).await,
                TryLockError::Error(error) => return Err(error),
            }
        }
        Ok(Self { lock, paths: Vec::new() })
    }

    pub fn ensure(&mut self, path: &Path, is_folder: bool) -> io::Result<()> {
        let created =
            if is_folder { fs::create_dir(path).and_then(|()| File::open(path)) } else { File::create_new(path) };
        match created {
            Ok(file) => file.set_modified(SystemTime::UNIX_EPOCH)?,
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
        self.paths.push(path.into());
        Ok(())
    }

    /// A repository's list of excludes, and a longer one to mount over it. Without that, git would show the
    /// placeholders and hidden files as new, and `git add --all` would commit the former and fail on the latter.
    pub fn hide_from_git(&self, paths: &Paths) -> io::Result<Option<(PathBuf, Vec<u8>)>> {
        let list = paths.root.join(".git/info/exclude");
        // Commands can write there, so it may be a link to something secret.
        let Ok(file) = super::files::open(&list, OFlags::RDONLY) else { return Ok(None) };
        let mut longer = Vec::new();
        file.take(1 << 20).read_to_end(&mut longer)?;
        let unreal = self.paths.iter().filter(|path| is_placeholder(path) || paths.access(path) == Access::Hidden);
        for name in unreal.filter_map(|path| path.strip_prefix(&paths.root).ok()) {
            longer.extend(format!("\n/{}", name.display()).bytes());
        }
        Ok(Some((list, longer)))
    }
}

/// Removes those that a killed server has left, unless a command is running.
pub fn sweep(paths: &Paths) {
    let Ok(lock) = File::open(&paths.root) else { return };
    let inside = paths.rules.keys().flat_map(|path| path.ancestors()).filter(|path| path.starts_with(&paths.root));
    let paths = inside.filter(|path| *path != paths.root).map(Path::to_owned).collect();
    drop(Placeholders { lock, paths });
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        if self.lock.unlock().is_ok() && self.lock.try_lock().is_ok() {
            for path in self.paths.iter().filter(|path| is_placeholder(path)) {
                let _ = fs::remove_dir(path).or_else(|_| fs::remove_file(path));
            }
        }
        // A process being forked shares the descriptor for a moment, so closing it would not be enough.
        let _ = self.lock.unlock();
    }
}
