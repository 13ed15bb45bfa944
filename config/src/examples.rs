//! The example workspaces, which are built in.

use std::path::Path;

use include_dir::{Dir, DirEntry, include_dir};

static FOLDERS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/examples");

/// Each with what it does.
pub const ALL: [(&str, &str); 11] = [
    ("starter", "watches this machine's disks"),
    ("coding-agent", "has Claude Code mend failing tests, on a branch"),
    ("customer-reports", "writes a weekly report for each row of a spreadsheet"),
    ("demo", "runs a few scripted agents, and needs no key"),
    ("mail-triage", "sorts mail, and drafts replies that you approve in Telegram"),
    ("morning-briefing", "sums up your feeds each morning"),
    ("on-call", "looks into each alert from Alertmanager"),
    ("release-notes", "writes release notes by a skill"),
    ("repo-janitor", "mends failing tests, on a branch"),
    ("webhook-triage", "labels GitHub issues as they come"),
    ("weekday-report", "reports on a repository each weekday"),
];

pub struct ExampleFile {
    /// In the workspace.
    pub path: &'static Path,
    pub content: &'static [u8],
}

/// Empty if there is no such example.
pub fn files(name: &str) -> Vec<ExampleFile> {
    let mut files = Vec::new();
    let mut folders = Vec::from_iter(FOLDERS.dirs().filter(|folder| folder.path() == Path::new(name)));
    while let Some(folder) = folders.pop() {
        for entry in folder.entries() {
            match entry {
                DirEntry::Dir(inner) => folders.push(inner),
                DirEntry::File(file) => {
                    let path = file.path().strip_prefix(name).unwrap_or(file.path());
                    files.push(ExampleFile { path, content: file.contents() });
                }
            }
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_is_listed() {
        let mut listed = ALL.map(|(name, _)| Path::new(name));
        listed.sort();
        assert_eq!(Vec::from_iter(FOLDERS.dirs().map(Dir::path)), listed);
    }
}
