//! Where an agent's commands start.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use tickd_actors::ports::Code;
use tickd_config::{Enforcement, PROTECTED, Problem, Workdir, Workspace};

use super::code::code_in;
use super::paths::real_path;

/// By its real path.
pub enum Place {
    Workspace,
    Folder(PathBuf),
    Clone(PathBuf),
}

impl Place {
    /// `None` for the workspace.
    pub fn folder(&self) -> Option<&Path> {
        match self {
            Self::Workspace => None,
            Self::Folder(folder) | Self::Clone(folder) => Some(folder),
        }
    }
}

fn real(workspace: &Workspace, path: &str) -> io::Result<PathBuf> {
    real_path(&workspace.root, workspace.secrets.get("HOME").map(Path::new), path.as_ref())
}

/// The real path of a `workdir`'s folder or repository.
pub fn locate(workspace: &Workspace, workdir: &Workdir) -> io::Result<PathBuf> {
    let root = &workspace.root;
    let written = workdir.path();
    let whole = root.join(written);
    let is_a_link_inside = |step: &&Path| {
        step.is_symlink() && step.parent().and_then(|up| up.canonicalize().ok()).is_some_and(|up| up.starts_with(root))
    };
    if let Some(link) = whole.ancestors().find(is_a_link_inside) {
        let link = link.display();
        let why = format!("{link} is a symbolic link, which an agent could have planted; write the real path");
        return Err(io::Error::other(why));
    }
    let real = real(workspace, written)?;
    if PROTECTED.iter().map(|own| own.path).chain([".git"]).any(|own| real.starts_with(root.join(own))) {
        return Err(io::Error::other(format!("{written} is kept from agents; choose another folder, such as work/")));
    }
    let is_fit = match workdir {
        Workdir::Folder(_) => real.is_dir() || !real.exists(),
        Workdir::Git { .. } => [".git", "HEAD"].iter().any(|sign| real.join(sign).exists()),
    };
    match workdir {
        _ if is_fit => Ok(real),
        Workdir::Folder(_) => Err(io::Error::other(format!("{written} is a file; name a folder"))),
        Workdir::Git { .. } => Err(io::Error::other(format!(
            "{} is not a git repository; give the path of its top folder",
            real.display()
        ))),
    }
}

pub fn problems(workspace: &Workspace) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut folders = BTreeMap::new();
    for (entry, agent) in workspace.entries.values().filter_map(|entry| Some((entry, entry.agent.as_ref()?))) {
        let Some(workdir) = &agent.workdir else { continue };
        match locate(workspace, workdir) {
            Err(error) => problems.push(Problem::error(&entry.file, error.to_string())),
            Ok(_) if agent.sandbox.enforcement == Enforcement::Off => {
                problems.push(Problem::warning(
                    &entry.file,
                    "hides nothing from commands while `sandbox.enabled` is false",
                ));
            }
            Ok(real) if matches!(workdir, Workdir::Folder(_)) => {
                if folders.insert(real, &entry.file) == Some(&entry.file) {
                    problems.push(Problem::warning(&entry.file, "is the same folder for two rows; put {{name}} in it"));
                }
            }
            Ok(_) => {}
        }
    }
    let home = real(workspace, "~").unwrap_or(workspace.root.clone());
    for (folder, file) in &folders {
        let next = folders.range::<Path, _>((Bound::Excluded(folder.as_path()), Bound::Unbounded)).next();
        let held = match next.filter(|(other, _)| other.starts_with(folder)) {
            _ if home.starts_with(folder) || workspace.root.starts_with(folder) => "your home or the workspace".into(),
            Some((_, other)) => format!("the folder of {other}"),
            None => continue,
        };
        problems.push(Problem::warning(
            file,
            format!("holds {held}, which this agent can then reach; choose another folder"),
        ));
    }
    problems.into_iter().map(|problem| Problem { key: Some("workdir".into()), ..problem }).collect()
}

/// For a command that starts in a `workdir`: the words that name its code in the workspace are made whole paths.
/// Returns that code, which it must be able to read.
pub fn point_at_code(workspace: &Workspace, code: &Code, argv: &mut [String]) -> Vec<PathBuf> {
    let found: Vec<_> = match code {
        Code::Declared(paths) => paths.iter().flat_map(|path| real(workspace, path)).collect(),
        Code::NamedIn(words) => {
            code_in(words).iter().flat_map(|word| real(workspace, word)).filter(|path| path.is_file()).collect()
        }
    };
    for word in argv.iter_mut().filter(|word| !found.is_empty() && !word.is_empty()) {
        let path = workspace.root.join(&word);
        if let Ok(real) = path.canonicalize()
            && found.iter().any(|code| real.starts_with(code))
            && path.starts_with(&workspace.root)
        {
            *word = path.to_string_lossy().into();
        }
    }
    found
}
