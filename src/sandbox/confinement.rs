//! The bubblewrap command line that enforces an agent's paths.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use tickd_config::Sandbox;

use super::{
    availability::{BWRAP, ISOLATE, Level},
    paths::{Access, Paths, SCRATCH, resolve},
    placeholders::{Placeholders, is_placeholder},
};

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
            // One made inside another command's placeholder would change that one's date, and so keep it for good.
            let first_missing =
                path.ancestors().take_while(|path| !path.exists() || is_placeholder(path)).last().unwrap_or(path);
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
        mounts
            .extend(first_step_into(Path::new("/run"), Path::new("/etc/resolv.conf")).map(|path| (path, Access::Read)));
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
                argv.extend(["--ro-bind".into(), text(&placeholders.empty_file()?), name]);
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

/// Where a chain of links first leads into a folder that commands do not see, as with systemd-resolved.
fn first_step_into(hidden: &Path, link: &Path) -> Option<PathBuf> {
    let mut path = link.to_owned();
    // A chain that exists has an end.
    while path.exists() {
        path = resolve(path.parent()?).ok()?.join(path.file_name()?);
        if path.starts_with(hidden) {
            return Some(path);
        }
        path = path.parent()?.join(path.read_link().ok()?);
    }
    None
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

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    #[test]
    fn a_chain_of_links_is_mounted_where_it_first_leaves_sight() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        fs::create_dir_all(top.join("run/resolve")).unwrap();
        fs::write(top.join("run/resolve/stub"), "").unwrap();
        for (link, target) in
            [("run/first", "resolve/stub"), ("var-run", "run"), ("conf", "var-run/first"), ("loop", "loop")]
        {
            symlink(target, top.join(link)).unwrap();
        }
        assert_eq!(super::first_step_into(&top.join("run"), &top.join("conf")), Some(top.join("run/first")));
        assert_eq!(super::first_step_into(&top.join("run"), &top.join("loop")), None);
    }
}
