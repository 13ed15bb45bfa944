//! Reading and writing files.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use rustix::fs::OFlags;
use schemars::JsonSchema;
use serde::Deserialize;
use tickd_actors::ports::{Definition, Effect, ToolOutput, lenient};
use tickd_actors::records::{Attachment, MediaType};

use super::built_in::{BuiltIn, Done, Surroundings, is_binary};
use crate::sandbox::files::{about, descend, open, overwrite, replace};
use crate::sandbox::paths::{Access, Paths};

/// Under the limit on a tool's output, so that a page is never cut in the middle.
const PAGE_BYTES: usize = 15_000;
const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_EDIT_BYTES: u64 = 8 << 20;
const MAX_ENTRIES: usize = 1000;

#[derive(Deserialize, JsonSchema)]
pub struct ReadFile {
    pub(super) path: String,
    pub(super) start_line: Option<usize>,
    #[serde(default, deserialize_with = "lenient")]
    pub(super) end_line: Option<usize>,
}

impl Definition for ReadFile {
    const NAME: &str = "read_file";
    const GROUP: &str = "files";
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "Read a text file, image or PDF.";
}

#[async_trait]
impl BuiltIn for ReadFile {
    async fn vet(self, on: Surroundings<'_>) -> Result<(), ToolOutput> {
        on.may_reach(self.path, Access::Read).await
    }

    async fn call(self, on: Surroundings<'_>) -> Done {
        on.with_files(move |paths| self.run(paths)).await
    }
}

impl ReadFile {
    pub(super) fn run(self, paths: &Paths) -> Done {
        let Self { path, start_line, end_line } = self;
        let mut reader = BufReader::new(open(&paths.check(&path, Access::Read)?, OFlags::RDONLY)?);
        if MediaType::of(reader.fill_buf()?).is_visual() {
            let mut bytes = Vec::new();
            reader.take(Attachment::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
            return Err(ToolOutput::showing(&path, &bytes));
        }
        if is_binary(reader.fill_buf()?) {
            return Err(ToolOutput::error(format!("{path} is not text.")));
        }
        let mut page = String::new();
        let mut line = Vec::new();
        let first = start_line.unwrap_or(1).max(1);
        for number in 1..=end_line.filter(|last| *last >= first).unwrap_or(usize::MAX) {
            line.clear();
            if reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
                break;
            }
            if number > first && page.len() + line.len() > PAGE_BYTES {
                return Ok(format!("{page}\n[cut here; go on with start_line {number}]"));
            }
            if number >= first {
                page += &String::from_utf8_lossy(&line);
            }
        }
        Ok(page)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct WriteFile {
    path: String,
    content: String,
}

impl Definition for WriteFile {
    const NAME: &str = "write_file";
    const GROUP: &str = "files";
    const EFFECT: Effect = Effect::External;
    const DESCRIPTION: &str = "Create or replace a file.";
}

#[async_trait]
impl BuiltIn for WriteFile {
    async fn vet(self, on: Surroundings<'_>) -> Result<(), ToolOutput> {
        on.may_reach(self.path, Access::Write).await
    }

    async fn call(self, on: Surroundings<'_>) -> Done {
        on.with_files(move |paths| self.run(paths)).await
    }
}

impl WriteFile {
    fn run(self, paths: &Paths) -> Done {
        let Self { path, content } = self;
        let real = paths.check(&path, Access::Write)?;
        let old = match open(&real, OFlags::RDWR) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            opened => Some(opened?),
        };
        let old_text = old.as_ref().and_then(|file| io::read_to_string(file.take(MAX_EDIT_BYTES)).ok());
        let content = with_line_ends_of(&old_text.unwrap_or_default(), content);
        save(paths, &real, old.as_ref(), &content)?;
        Ok(format!("Wrote {} bytes.", content.len()))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct EditFile {
    path: String,
    old_text: String,
    new_text: String,
}

impl Definition for EditFile {
    const NAME: &str = "edit_file";
    const GROUP: &str = "edit";
    const EFFECT: Effect = Effect::External;
    const DESCRIPTION: &str = "Replace text that occurs exactly once in a file.";
}

#[async_trait]
impl BuiltIn for EditFile {
    async fn vet(self, on: Surroundings<'_>) -> Result<(), ToolOutput> {
        on.with_files(move |paths| self.edited(paths).map(|edited| edited.text)).await.map(drop)
    }

    async fn call(self, on: Surroundings<'_>) -> Done {
        on.with_files(move |paths| self.run(paths)).await
    }
}

/// A text file that is open to be changed.
pub(super) struct Edited {
    real: PathBuf,
    file: File,
    pub text: String,
}

impl Edited {
    pub fn open(paths: &Paths, path: &str) -> Result<Self, ToolOutput> {
        let real = paths.check(path, Access::Write)?;
        let mut file = open(&real, OFlags::RDWR)?;
        if file.metadata()?.len() > MAX_EDIT_BYTES {
            return Err(ToolOutput::error("The file is over 8 MiB, too large to edit this way."));
        }
        let text = io::read_to_string(&mut file)?;
        Ok(Self { real, file, text })
    }

    pub fn save(&self, paths: &Paths) -> Done {
        save(paths, &self.real, Some(&self.file), &self.text)?;
        Ok("Edited.".into())
    }
}

impl EditFile {
    fn run(self, paths: &Paths) -> Done {
        self.edited(paths)?.save(paths)
    }

    fn edited(self, paths: &Paths) -> Result<Edited, ToolOutput> {
        let Self { path, old_text, new_text } = self;
        let Edited { real, file, text } = Edited::open(paths, &path)?;
        let old_text = with_line_ends_of(&text, old_text);
        let new_text = with_line_ends_of(&text, new_text);
        let found = text.matches(&old_text).count();
        if found != 1 {
            return Err(ToolOutput::error(format!(
                "`old_text` occurs {found} times, and must occur once. Nothing was changed."
            )));
        }
        Ok(Edited { real, file, text: text.replace(&old_text, &new_text) })
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ListDir {
    #[serde(default, deserialize_with = "lenient")]
    path: Option<String>,
}

impl Definition for ListDir {
    const NAME: &str = "list_dir";
    const GROUP: &str = "files";
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "List a folder.";
}

#[async_trait]
impl BuiltIn for ListDir {
    async fn call(self, on: Surroundings<'_>) -> Done {
        on.with_files(move |paths| self.run(paths)).await
    }
}

impl ListDir {
    fn run(self, paths: &Paths) -> Done {
        let real = paths.check(self.path.as_deref().unwrap_or("."), Access::Read)?;
        let folder = descend(&real, OFlags::RDONLY | OFlags::DIRECTORY).map_err(|error| about(&real, error))?;
        let entries = rustix::fs::Dir::new(folder).map_err(io::Error::from)?;
        let names = entries.flatten().map(|entry| {
            let slash = if entry.file_type() == rustix::fs::FileType::Directory { "/" } else { "" };
            format!("{}{slash}", entry.file_name().to_string_lossy())
        });
        let mut names: Vec<_> = names.filter(|name| name != "./" && name != "../").take(MAX_ENTRIES + 1).collect();
        let more = if names.len() > MAX_ENTRIES { "\n[there are more; use find_files]" } else { "" };
        names.sort();
        Ok(names.join("\n") + more)
    }
}

/// Models write LF, whatever they have read. A file whose every line ends in CRLF stays so.
pub(super) fn with_line_ends_of(file: &str, text: String) -> String {
    let lines = file.matches('\n').count();
    let is_all_crlf = lines > 0 && file.matches("\r\n").count() == lines;
    if is_all_crlf && !text.contains('\r') { text.replace('\n', "\r\n") } else { text }
}

fn save(paths: &Paths, real: &Path, old: Option<&File>, text: &str) -> io::Result<()> {
    let saved = match old {
        // Running commands have a mount on a file that has a rule of its own, and a new file would be without it.
        Some(old) if paths.rules.contains_key(real) => overwrite(old, text.as_bytes()),
        _ => replace(real, old, text.as_bytes()),
    };
    saved.map_err(|error| about(real, error))
}
