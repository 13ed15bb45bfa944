//! The temp folders of sessions and of MCP servers.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use uuid::Uuid;

const OF_SESSIONS: &str = "tickd-";
const OF_SERVERS: &str = "tickd-mcp-";
const COVERS: &str = "covers";

#[derive(Clone)]
pub struct Scratch {
    pub path: PathBuf,
}

impl Scratch {
    /// Named after the session, so that it is still there after a resume.
    pub fn of_session(id: Uuid) -> Self {
        Self { path: std::env::temp_dir().join(format!("{OF_SESSIONS}{}", id.simple())) }
    }

    /// Beside it, where no command reaches: the files that are mounted over others.
    pub fn covers(&self) -> PathBuf {
        self.path.with_extension(COVERS)
    }

    pub fn create(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path)
    }

    pub fn remove(&self) {
        remove_all(&self.covers());
        remove_all(&self.path);
    }

    /// What its files take up on disk.
    pub fn bytes(&self) -> u64 {
        let entries = ignore::WalkBuilder::new(&self.path).standard_filters(false).build().flatten();
        entries.filter_map(|entry| entry.metadata().ok()).map(|about| about.blocks() * 512).sum()
    }
}

pub fn remove_all(folder: &Path) {
    if fs::remove_dir_all(folder).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
        make_writable(folder);
        let _ = fs::remove_dir_all(folder);
    }
}

/// Go's module cache, for one, leaves folders that are read-only.
fn make_writable(top: &Path) {
    let mut ahead = vec![top.to_owned()];
    while let Some(folder) = ahead.pop() {
        if folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
            ahead.extend(fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
}

/// That of an MCP server. Its lock tells a sweep that it is in use, and it is removed when this is dropped.
pub struct Locked {
    pub scratch: Scratch,
    _lock: File,
}

impl Locked {
    pub fn create() -> io::Result<Self> {
        let scratch = Scratch { path: std::env::temp_dir().join(format!("{OF_SERVERS}{}", Uuid::new_v4().simple())) };
        // It gets its name only once it is locked.
        let draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
        let lock = File::open(draft.path())?;
        lock.try_lock()?;
        fs::rename(draft.path(), &scratch.path)?;
        Ok(Self { scratch, _lock: lock })
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        self.scratch.remove();
    }
}

/// Removes the folders of MCP servers that are gone. Returns the sessions, of whichever workspace, that have one.
pub fn sweep() -> Vec<Uuid> {
    let mut sessions = Vec::new();
    for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let id_after = |prefix| name.to_str()?.strip_prefix(prefix)?.parse::<Uuid>().ok();
        sessions.extend(id_after(OF_SESSIONS));
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        if is_folder
            && id_after(OF_SERVERS).is_some()
            && File::open(entry.path()).is_ok_and(|open| open.try_lock().is_ok())
        {
            Scratch { path: entry.path() }.remove();
        }
    }
    sessions
}
