//! Changing files by line numbers, and by patches in the form that supyagent's models write.

use std::collections::BTreeSet;
use std::path::PathBuf;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tickd_actors::ports::{Definition, Effect, ToolOutput};

use super::built_in::{BuiltIn, Done, Surroundings};
use super::files::Edited;
use super::moving::removable;
use crate::sandbox::files;
use crate::sandbox::paths::{Access, Paths};

const MAX_FILES: usize = 100;
const BOM: char = '\u{feff}';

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
            let mut lines = Lines::of(&file.text);
            if self.start_line == 0 || self.start_line - 1 > self.end_line || self.end_line > lines.all.len() {
                return Err(ToolOutput::error(format!("The lines are 1 to {}. Nothing was changed.", lines.all.len())));
            }
            lines.all.splice(self.start_line - 1..self.end_line, self.new_text.lines());
            file.text = lines.joined();
            file.save(paths)
        })
        .await
    }
}

/// A file's text, of which no byte changes but in the lines that are replaced.
struct Lines<'a> {
    /// The file's own have their ends, and new ones do not.
    all: Vec<&'a str>,
    file: &'a str,
}

impl<'a> Lines<'a> {
    fn of(file: &'a str) -> Self {
        Self { all: file.trim_start_matches(BOM).split_inclusive('\n').collect(), file }
    }

    fn joined(&self) -> String {
        let end = if self.file.split('\n').next().is_some_and(|first| first.ends_with('\r')) { "\r\n" } else { "\n" };
        let ends_bare = !self.file.is_empty() && !self.file.ends_with('\n');
        let mut text = String::from_iter(self.file.starts_with(BOM).then_some(BOM));
        for (line, number) in self.all.iter().zip(1..) {
            text += line;
            if !(line.ends_with('\n') || ends_bare && number == self.all.len()) {
                text += end;
            }
        }
        text
    }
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
                real if real.ancestors().any(|above| above.is_file() || seen.contains(above))
                    || seen.iter().any(|other: &PathBuf| other.starts_with(&real)) =>
                {
                    return Err(refuse(format!("{path} would be both a file and a folder")));
                }
                real => {
                    Change::Add(real, Lines { all: Hunk::of(body).map_err(refuse)?.applied_to(&[]), file: "" }.joined())
                }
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

enum NewLine<'a> {
    Added(&'a str),
    /// With its place among the old lines.
    Kept(usize),
}

#[derive(Default)]
struct Hunk<'a> {
    /// A part of a line at or above the change.
    anchor: &'a str,
    old: Vec<&'a str>,
    new: Vec<NewLine<'a>>,
}

impl<'a> Hunk<'a> {
    fn of(lines: &[&'a str]) -> Result<Self, String> {
        let mut hunk = Self::default();
        let length = lines.iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1);
        for line in &lines[..length] {
            match line.split_at_checked(1).unwrap_or((if line.is_empty() { " " } else { "?" }, "")) {
                ("@", rest) => hunk.anchor = rest.trim_matches(['@', ' ']),
                ("-", text) => hunk.old.push(text),
                ("+", text) => hunk.new.push(NewLine::Added(text)),
                (" ", text) => {
                    hunk.new.push(NewLine::Kept(hunk.old.len()));
                    hunk.old.push(text);
                }
                _ => return Err(format!("`{line}` begins with none of +, - and a space")),
            }
        }
        Ok(hunk)
    }

    fn applied_to(&self, old: &[&'a str]) -> Vec<&'a str> {
        let line = |line: &NewLine<'a>| match *line {
            NewLine::Added(text) => text,
            NewLine::Kept(place) => old.get(place).unwrap_or(&self.old[place]),
        };
        self.new.iter().map(line).collect()
    }

    /// Where its old lines begin, at `from` or later. `shift` is how many lines earlier hunks have added.
    fn place_in(&self, lines: &[&str], from: usize, shift: isize) -> Option<usize> {
        let fits = |at: &usize| {
            let run = lines.get(*at..at + self.old.len());
            run.is_some_and(|run| run.iter().zip(&self.old).all(|(own, old)| own.trim_end() == old.trim_end()))
        };
        // As in `@@ -3,2 +3,2 @@`, whose numbers models often get a little wrong.
        let numbered =
            self.anchor.strip_prefix('-').and_then(|rest| rest.split([',', ' ']).next()?.parse::<usize>().ok());
        if let Some(number) = numbered {
            let meant = number.saturating_sub(usize::from(!self.old.is_empty())).saturating_add_signed(shift);
            return (from..=lines.len()).filter(fits).min_by_key(|at| at.abs_diff(meant));
        }
        if self.anchor.is_empty() {
            return if self.old.is_empty() { Some(lines.len()) } else { (from..lines.len()).find(fits) };
        }
        let anchor = (from..lines.len()).find(|at| lines[*at].contains(self.anchor))?;
        if self.old.is_empty() { Some(anchor + 1) } else { (anchor..lines.len()).find(fits) }
    }
}

fn updated(text: &str, body: &[&str]) -> Result<String, String> {
    let mut lines = Lines::of(text);
    let length = lines.all.len() as isize;
    let mut from = 0;
    for (hunk, number) in body.chunk_by(|_, next| !next.starts_with("@@")).zip(1..) {
        let hunk = Hunk::of(hunk)?;
        let at = hunk.place_in(&lines.all, from, lines.all.len() as isize - length);
        let at = at.ok_or(format!("the lines of hunk {number} are not there"))?;
        let new = hunk.applied_to(&lines.all[at..]);
        from = at + new.len();
        lines.all.splice(at..at + hunk.old.len(), new);
    }
    Ok(lines.joined())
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
        assert!(updated(text, &["@@ fn gone", "-  x"]).is_err());
        assert_eq!(updated("x\ny\nx\ny\n", &["@@ -3,2 +3,2 @@", " x", "-y", "+z"]).unwrap(), "x\ny\nx\nz\n");
        assert_eq!(updated("\u{feff}a\r\nb  \nc\r\n", &["-a", "+1", " b"]).unwrap(), "\u{feff}1\r\nb  \nc\r\n");
    }
}
