//! Opening a path that has been checked.

use std::{fs::File, io, os::fd::OwnedFd, path::Path};

use rustix::fs::{Mode, OFlags};

/// Opens a real path one name at a time, following no link: a command of another tick may have planted one
/// since the path was checked.
pub fn descend(real: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    const THROUGH: OFlags = OFlags::PATH.union(OFlags::DIRECTORY);
    #[cfg(not(target_os = "linux"))]
    const THROUGH: OFlags = OFlags::DIRECTORY;
    let always = OFlags::NOFOLLOW | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let mut folder = rustix::fs::open("/", THROUGH | always, Mode::empty())?;
    for name in real.parent().into_iter().flat_map(|parent| parent.iter().skip(1)) {
        if flags.contains(OFlags::CREATE) {
            let _ = rustix::fs::mkdirat(&folder, name, Mode::from_raw_mode(0o777));
        }
        folder = rustix::fs::openat(&folder, name, THROUGH | always, Mode::empty())?;
    }
    Ok(rustix::fs::openat(
        folder,
        real.file_name().unwrap_or(".".as_ref()),
        flags | always,
        Mode::from_raw_mode(0o666),
    )?)
}

pub fn about(real: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", real.display()))
}

pub fn open(real: &Path, flags: OFlags) -> io::Result<File> {
    let named = |error| about(real, error);
    let file = File::from(descend(real, flags).map_err(named)?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(named(io::Error::other("not a regular file"))) }
}
