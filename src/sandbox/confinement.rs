//! The bubblewrap command line that enforces an agent's paths.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use tickd_config::{Network, Sandbox};

use super::{
    availability::{BWRAP, ISOLATE, Level},
    covers::Covers,
    paths::{Access, Paths, SCRATCH, resolve},
    placeholders::{Placeholders, is_placeholder},
    relays::Relays,
};

/// The arguments that go before a command's own. `placeholders` are there if the paths need them.
pub fn bubblewrap(
    sandbox: &Sandbox,
    paths: &Paths,
    temp: &Path,
    mut placeholders: Option<&mut Placeholders>,
    covers: &mut Covers,
) -> io::Result<Vec<String>> {
    let mut mounts = mounts(paths, placeholders.as_deref_mut())?;
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let mut argv: Vec<String> = BWRAP.iter().map(|path| text(path)).chain(ISOLATE.map(Into::into)).collect();
    if sandbox.network == Network::Open {
        let resolver = first_step_into(Path::new("/run"), Path::new("/etc/resolv.conf"));
        mounts.extend(resolver.map(|path| (path, Access::Read)));
    } else {
        argv.push("--unshare-net".into());
    }
    // These are in memory, which no rlimit counts.
    let most_bytes = sandbox.limits.temp.into_iter().chain(sandbox.limits.memory).min();
    let size = Vec::from_iter(most_bytes.into_iter().flat_map(|most| ["--size".into(), most.as_u64().to_string()]));
    let mut sealed = Vec::new();
    for (path, access) in &mounts {
        let name = text(path);
        match access {
            Access::Write => argv.extend(["--bind".into(), name.clone(), name]),
            Access::Read => argv.extend(["--ro-bind".into(), name.clone(), name]),
            Access::Hidden if name == "/tmp" => argv.extend(["--bind".into(), text(temp), name]),
            Access::Hidden if SCRATCH.contains(&name.as_str()) => {
                argv.extend(size.iter().cloned().chain(["--tmpfs".into(), name]));
            }
            Access::Hidden if path.is_dir() => {
                sealed.push(name.clone());
                argv.extend(["--tmpfs".into(), name]);
            }
            // Reading /dev/null is refused there, which would fail `grep -r` over a file that does not even exist.
            Access::Hidden if is_placeholder(path) => argv.extend(["--ro-bind".into(), text(&covers.add(b"")?), name]),
            Access::Hidden => argv.extend(["--ro-bind".into(), "/dev/null".into(), name]),
        }
        if path == Path::new("/") {
            let processes: &[&str] = if sandbox.host_processes { &[] } else { &["--unshare-pid", "--proc", "/proc"] };
            argv.extend(["--dev", "/dev"].iter().chain(processes).map(|word| word.to_string()));
            if !size.is_empty() {
                argv.extend(size.iter().cloned().chain(["--tmpfs".into(), "/dev/shm".into()]));
                sealed.push("/dev".into());
            }
        }
    }
    let mut covered = Vec::new();
    if let Some(placeholders) = placeholders {
        covered.extend(placeholders.hide_from_git(paths)?);
    }
    if let Network::Hosts(rules) = &sandbox.network {
        covered.push((resolve("/etc/hosts".as_ref())?, Relays::of(rules).hosts_file().into()));
    }
    for (file, content) in covered {
        argv.extend(["--ro-bind".into(), text(&covers.add(&content)?), text(&file)]);
    }
    argv.extend(sealed.into_iter().flat_map(|name| ["--remount-ro".into(), name]));
    argv.extend(["--chdir".into(), text(&paths.root), "--".into()]);
    Ok(argv)
}

fn mounts(paths: &Paths, mut placeholders: Option<&mut Placeholders>) -> io::Result<BTreeMap<PathBuf, Access>> {
    let is_bubblewraps = |path: &Path| ["/proc", "/dev", "/dev/shm"].iter().any(|own| path == Path::new(own));
    let mut mounts = BTreeMap::new();
    for (path, rule) in paths.rules.iter().filter(|(path, _)| !is_bubblewraps(path)) {
        let mut path = path.as_path();
        if rule.access != Access::Write && paths.could_be_made(path) {
            if let Some(placeholders) = &mut placeholders {
                // One made inside another command's placeholder would change that one's date, and so keep it for good.
                let first_missing =
                    path.ancestors().take_while(|path| !path.exists() || is_placeholder(path)).last().unwrap_or(path);
                let is_beyond_us = [io::ErrorKind::PermissionDenied, io::ErrorKind::ReadOnlyFilesystem];
                match placeholders.ensure(first_missing, rule.is_folder || first_missing != path) {
                    // What the server cannot create, its commands cannot either.
                    Err(error) if is_beyond_us.contains(&error.kind()) => {}
                    made => made?,
                }
                path = first_missing;
            }
            // A mount point cannot be renamed, so nobody can move a folder away and put another in its place.
            let above = path.ancestors().skip(1).take_while(|folder| paths.access(folder) == Access::Write);
            for folder in above.filter(|folder| folder.exists()) {
                mounts.entry(folder.to_owned()).or_insert(Access::Write);
            }
        }
        if path.exists() {
            mounts.insert(path.to_owned(), rule.access);
        }
    }
    Ok(mounts)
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
            if sandbox.network != Network::Open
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
