//! `workdir`: the folder that an agent has in place of the workspace.

use crate::Section;

/// Paths are as they are written: from the workspace, from `~`, or from the root.
#[derive(Clone, Debug, PartialEq)]
pub enum Workdir {
    Folder(String),
    /// Each session gets a clone of its own.
    Git {
        repository: String,
        from: Option<String>,
    },
}

impl Workdir {
    pub(crate) fn read(root: &mut Section<'_>) -> Option<Self> {
        if !root.value("workdir")?.is_object() {
            // That is how an agent opts out of a `workdir` in the defaults.
            let is_the_workspace = |path: &String| [".", "./"].contains(&path.as_str());
            let path = root.text("workdir").map(|path| path.trim().to_owned());
            return path.filter(|path| !is_the_workspace(path)).map(Self::Folder);
        }
        let mut s = root.section("workdir");
        let repository = s.required("git", "give the path of a repository").trim().to_owned();
        if repository.contains("://") || repository.starts_with("git@") {
            s.error("git", "must be a repository on this machine, which gets the branches; clone it first");
        }
        let from = s.text("from").map(|name| name.trim().to_owned());
        if from.as_ref().is_some_and(|name| name.starts_with('-')) {
            s.error("from", "must name a branch, a tag or a commit");
        }
        Some(Self::Git { repository, from })
    }

    /// The folder, or the repository.
    pub fn path(&self) -> &str {
        match self {
            Self::Folder(path) | Self::Git { repository: path, .. } => path,
        }
    }
}
