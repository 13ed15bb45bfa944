//! Changing files by line numbers, and by patches in the form that supyagent's models write.

use std::collections::BTreeSet;
use std::path::PathBuf;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tickd_actors::ports::{Definition, Effect, ToolOutput};

use super::built_in::{BuiltIn, Done, Surroundings};
use super::files::{Edited, with_line_ends_of};
use super::moving::removable;
use crate::sandbox::files;
use crate::sandbox::paths::{Access, Paths};

const MAX_FILES: usize = 100;

#[derive(Deserialize, JsonSchema)]
pub struct EditLines {
    path: String,
    start_line: usize,
    end_line: usize,
    new_text: String,
}

impl Definition for EditLines {
    const NAME: &str = "edit_lines";
    const GROUP: &str = "edit";
    const EFFECT: Effect = Effect::External;
    const GIVES_WAY: bool = true;
    const DESCRIPTION: &str = "Replace a range of lines. To insert, make end_line start_line - 1.";
}

#[async_trait]
impl BuiltIn for EditLines {
    async fn vet(self, on: Surroundings<'_>) -> Result<(), ToolOutput> {
        on.may_reach(self.path, Access::Write).await
    }

    async fn call(self, on: Surroundings<'_>) -> Done {
        on.with_files(move |paths| {
            let mut file = Edited::open(paths, &self.path)?;
            let mut lines = Vec::from_iter(file.text.lines());
            if self.start_line == 0 || self.start_line - 1 > self.end_line || self.end_line > lines.len() {
                return Err(ToolOutput::error(format!("The lines are 1 to {}. Nothing was changed.", lines.len())));
            }
            lines.splice(self.start_line - 1..self.end_line, self.new_text.lines());
            file.text = joined_like(&file.text, &lines);
            file.save(paths)
        })
        .await
    }
}

fn joined_like(file: &str, lines: &[&str]) -> String {
    let ends_bare = lines.is_empty() || !file.is_empty() && !file.ends_with('\n');
    with_line_ends_of(file, lines.join("\n") + if ends_bare { "" } else { "\n" })
}

#[derive(Deserialize, JsonSchema)]
pub struct ApplyPatch {
    patch: String,
}

impl Definition for ApplyPatch {
    const NAME: &str = "apply_patch";
    const GROUP: &str = "patch";
    const EFFECT: Effect = Effect::External;
    const GIVES_WAY: bool = true;
    const DESCRIPTION: &str = "Change files. After `*** Add File: PATH`, `*** Update File: PATH` or `*** Delete File: \
                               PATH` come lines that begin with +, - or a space. @@ begins a hunk.";
}

#[async_trait]
impl BuiltIn for ApplyPatch {
    async fn vet(self, on: Surroundings<'_>) -> Result<(), ToolOutput> {
        on.with_files(move |paths| plan(paths, &self.patch).map(|_| String::new())).await.map(drop)
    }

    async fn call(self, on: Surroundings<'_>) -> Done {
        on.with_files(move |paths| {
            let changes = plan(paths, &self.patch)?;
            for change in &changes {
                match change {
                    Change::Add(real, text) => files::replace(real, None, text.as_bytes())?,
                    Change::Update(file) => drop(file.save(paths)?),
                    Change::Delete(real) => files::remove(real)?,
                }
            }
            Ok(format!("Changed {} file(s).", changes.len()))
        })
        .await
    }
}

enum Change {
    Add(PathBuf, String),
    Update(Edited),
    Delete(PathBuf),
}

/// Every change is worked out before any is made, so that a patch that does not fit changes nothing.
fn plan(paths: &Paths, patch: &str) -> Result<Vec<Change>, ToolOutput> {
    let refuse = |why: String| ToolOutput::error(format!("{why}. Nothing was changed."));
    let lines = Vec::from_iter(
        patch.trim().lines().filter(|line| !["*** Begin", "*** End"].iter().any(|mark| line.starts_with(mark))),
    );
    let mut changes = Vec::new();
    let mut seen = BTreeSet::new();
    for part in lines.chunk_by(|_, next| !next.starts_with("*** ")) {
        let (verb, path) = part[0].split_once(':').map_or(("", ""), |(verb, path)| (verb, path.trim()));
        let body = &part[1..];
        changes.push(match verb {
            "*** Add File" => match paths.check(path, Access::Write)? {
                real if real.exists() => return Err(refuse(format!("{path} exists already"))),
                real => Change::Add(real, joined_like("", &Hunk::of(body).map_err(refuse)?.new)),
            },
            "*** Update File" => {
                let mut file = Edited::open(paths, path)?;
                file.text = updated(&file.text, body).map_err(|why| refuse(format!("{path}: {why}")))?;
                Change::Update(file)
            }
            "*** Delete File" => match removable(paths, path)? {
                real if real.is_file() => Change::Delete(real),
                _ => return Err(refuse(format!("{path} is no file"))),
            },
            _ => return Err(refuse(format!("`{}` is not Add File, Update File or Delete File", part[0]))),
        });
        if !seen.insert(paths.check(path, Access::Write)?) || seen.len() > MAX_FILES {
            return Err(refuse(format!("A patch names up to {MAX_FILES} files, each once")));
        }
    }
    if changes.is_empty() { Err(refuse("The patch is empty".into())) } else { Ok(changes) }
}

#[derive(Default)]
struct Hunk<'a> {
    /// A part of a line at or above the change.
    anchor: &'a str,
    old: Vec<&'a str>,
    new: Vec<&'a str>,
}

impl<'a> Hunk<'a> {
    fn of(lines: &[&'a str]) -> Result<Self, String> {
        let mut hunk = Self::default();
        let length = lines.iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1);
        for line in &lines[..length] {
            match line.split_at_checked(1).unwrap_or((if line.is_empty() { " " } else { "?" }, "")) {
                ("@", rest) => hunk.anchor = rest.trim_matches(['@', ' ']),
                ("-", text) => hunk.old.push(text),
                ("+", text) => hunk.new.push(text),
                (" ", text) => {
                    hunk.old.push(text);
                    hunk.new.push(text);
                }
                _ => return Err(format!("`{line}` begins with none of +, - and a space")),
            }
        }
        Ok(hunk)
    }

    /// Where its old lines begin, at `from` or later.
    fn place_in(&self, lines: &[&str], from: usize) -> Option<usize> {
        let anchor = (from..lines.len()).find(|at| !self.anchor.is_empty() && lines[*at].contains(self.anchor));
        if self.old.is_empty() {
            return if self.anchor.is_empty() { Some(lines.len()) } else { Some(anchor? + 1) };
        }
        let start = anchor.unwrap_or(from);
        let fits = |run: &[&str]| run.iter().zip(&self.old).all(|(own, old)| own.trim_end() == old.trim_end());
        Some(start + lines[start..].windows(self.old.len()).position(fits)?)
    }
}

fn updated(text: &str, body: &[&str]) -> Result<String, String> {
    let mut lines = Vec::from_iter(text.lines());
    let mut from = 0;
    for (hunk, number) in body.chunk_by(|_, next| !next.starts_with("@@")).zip(1..) {
        let hunk = Hunk::of(hunk)?;
        let at = hunk.place_in(&lines, from).ok_or(format!("the lines of hunk {number} are not there"))?;
        from = at + hunk.new.len();
        lines.splice(at..at + hunk.old.len(), hunk.new);
    }
    Ok(joined_like(text, &lines))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hunk_applies_at_its_anchor_and_keeps_the_line_ends() {
        let text = "fn a\r\n  x\r\nfn b\r\n  x\r\n";
        assert_eq!(updated(text, &["@@ fn b", "-  x", "+  y", ""]).unwrap(), "fn a\r\n  x\r\nfn b\r\n  y\r\n");
        assert_eq!(updated("a\nb", &["@@ a", "+1", "@@", "+2"]).unwrap(), "a\n1\nb\n2");
        assert!(updated(text, &["-  z"]).is_err() && updated(text, &["é"]).is_err());
    }
}
