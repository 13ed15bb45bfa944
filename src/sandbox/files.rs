//! Opening and replacing a path that has been checked.

use std::ffi::OsStr;
use std::fs::{File, Metadata, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags};
use uuid::Uuid;

#[cfg(target_os = "linux")]
const THROUGH: OFlags = OFlags::PATH.union(OFlags::DIRECTORY);
#[cfg(not(target_os = "linux"))]
const THROUGH: OFlags = OFlags::DIRECTORY;
const ALWAYS: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);

/// Opens a real path's folder one name at a time, following no link: a command of another tick may have planted one
/// since the path was checked. With `CREATE` among the flags, it makes the folders that are missing.
fn folder_of(real: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let mut folder = rustix::fs::open("/", THROUGH | ALWAYS, Mode::empty())?;
    for name in real.parent().into_iter().flat_map(|parent| parent.iter().skip(1)) {
        if flags.contains(OFlags::CREATE) {
            let _ = rustix::fs::mkdirat(&folder, name, Mode::from_raw_mode(0o777));
        }
        folder = rustix::fs::openat(&folder, name, THROUGH | ALWAYS, Mode::empty())?;
    }
    Ok(folder)
}

fn name_of(real: &Path) -> &OsStr {
    real.file_name().unwrap_or(".".as_ref())
}

pub fn descend(real: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    Ok(rustix::fs::openat(folder_of(real, flags)?, name_of(real), flags | ALWAYS, Mode::from_raw_mode(0o666))?)
}

/// On a thread that may block.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

pub fn about(real: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", real.display()))
}

pub fn open(real: &Path, flags: OFlags) -> io::Result<File> {
    let named = |error| about(real, error);
    let file = File::from(descend(real, flags).map_err(named)?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(named(io::Error::other("not a regular file"))) }
}

/// Gives a file new contents, or on failure leaves it as it was. `old` is that file, open for writing, if it exists.
pub fn replace(real: &Path, old: Option<&File>, bytes: &[u8]) -> io::Result<()> {
    let Some(old) = old else { return swap(real, None, bytes) };
    let metadata = old.metadata()?;
    if metadata.nlink() > 1 {
        return overwrite(old, bytes);
    }
    // The folder is not ours to write in, or the file is another's, or it is a mount point.
    let cannot_be_swapped = [ErrorKind::PermissionDenied, ErrorKind::ReadOnlyFilesystem, ErrorKind::ResourceBusy];
    match swap(real, Some(&metadata), bytes) {
        Err(error) if cannot_be_swapped.contains(&error.kind()) => overwrite(old, bytes),
        swapped => swapped,
    }
}

fn swap(real: &Path, like: Option<&Metadata>, bytes: &[u8]) -> io::Result<()> {
    let folder = folder_of(real, OFlags::CREATE)?;
    let name = format!(".tickd-draft-{}", Uuid::new_v4().simple());
    let mode = Mode::from_raw_mode(if like.is_some() { 0o600 } else { 0o666 });
    let mut draft =
        File::from(rustix::fs::openat(&folder, &name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | ALWAYS, mode)?);
    let mut finish = || {
        draft.write_all(bytes)?;
        if let Some(old) = like {
            fchown(&draft, Some(old.uid()), Some(old.gid()))?;
            draft.set_permissions(old.permissions())?;
        }
        draft.sync_all()?;
        Ok(rustix::fs::renameat(&folder, &name, &folder, name_of(real))?)
    };
    finish().inspect_err(|_| _ = rustix::fs::unlinkat(&folder, &name, AtFlags::empty()))
}

/// Of a file, or of an empty folder.
pub fn remove(real: &Path) -> io::Result<()> {
    let flags = if real.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    let removed = rustix::fs::unlinkat(folder_of(real, OFlags::empty())?, name_of(real), flags);
    removed.map_err(|error| about(real, error.into()))
}

/// Never over a file that is there.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let mut source = open(from, OFlags::RDONLY)?;
    let mut copy = open(to, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
    let mut fill = || {
        copy.set_permissions(Permissions::from_mode(source.metadata()?.mode() & 0o777))?;
        io::copy(&mut source, &mut copy)?;
        copy.sync_all()
    };
    fill().inspect_err(|_| drop(remove(to)))
}

/// Likewise.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    open(from, OFlags::RDONLY)?;
    let old_folder = folder_of(from, OFlags::empty())?;
    let new_folder = folder_of(to, OFlags::CREATE)?;
    // A link fails between file systems, and on those that have none.
    if rustix::fs::linkat(old_folder, name_of(from), new_folder, name_of(to), AtFlags::empty()).is_err() {
        copy(from, to)?;
    }
    remove(from)
}

/// For a file that must stay the same file. What needs new room goes first, so a full disk finds the old text whole.
pub fn overwrite(file: &File, bytes: &[u8]) -> io::Result<()> {
    let old_length = file.metadata()?.len();
    let (over_old, beyond) = bytes.split_at(bytes.len().min(old_length as usize));
    file.write_all_at(beyond, old_length).inspect_err(|_| drop(file.set_len(old_length)))?;
    file.write_all_at(over_old, 0)?;
    file.set_len(bytes.len() as u64)
}
