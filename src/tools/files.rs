//! Reading and writing files.

use std::io::{self, BufRead, BufReader, Read, Seek, Write};

use async_trait::async_trait;
use rustix::fs::OFlags;
use schemars::JsonSchema;
use serde::Deserialize;
use tickd_actors::ports::{Definition, Effect, ToolOutput, lenient};

use super::built_in::{BuiltIn, Done, Surroundings, is_binary};
use crate::sandbox::{
    files::{about, descend, open},
    paths::{Access, Paths},
};

/// Under the limit on a tool's output, so that a page is never cut in the middle.
const PAGE_BYTES: usize = 15_000;
const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_EDIT_BYTES: u64 = 8 << 20;
const MAX_ENTRIES: usize = 1000;

#[derive(Deserialize, JsonSchema)]
pub struct ReadFile {
    path: String,
    start_line: Option<usize>,
}

impl Definition for ReadFile {
    const NAME: &str = "read_file";
    const GROUP: &str = "files";
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "Read a text file.";
}

#[async_trait]
impl BuiltIn for ReadFile {
    async fn call(self, on: Surroundings<'_>) -> Done {
        on.with_files(move |paths| self.run(paths)).await
    }
}

impl ReadFile {
    fn run(self, paths: &Paths) -> Done {
        let Self { path, start_line } = self;
        let mut reader = BufReader::new(open(&paths.check(&path, Access::Read)?, OFlags::RDONLY)?);
        if is_binary(reader.fill_buf()?) {
            return Err(ToolOutput::error(format!("{path} is not text.")));
        }
        let mut page = String::new();
        let mut line = Vec::new();
        let first = start_line.unwrap_or(1).max(1);
        for number in 1.. {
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
    async fn call(self, on: Surroundings<'_>) -> Done {
        on.with_files(move |paths| self.run(paths)).await
    }
}

impl WriteFile {
    fn run(self, paths: &Paths) -> Done {
        let Self { path, content } = self;
        open(&paths.check(&path, Access::Write)?, OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC)?
            .write_all(content.as_bytes())?;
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
    async fn call(self, on: Surroundings<'_>) -> Done {
        on.with_files(move |paths| self.run(paths)).await
    }
}

impl EditFile {
    fn run(self, paths: &Paths) -> Done {
        let Self { path, old_text, new_text } = self;
        let mut file = open(&paths.check(&path, Access::Write)?, OFlags::RDWR)?;
        if file.metadata()?.len() > MAX_EDIT_BYTES {
            return Err(ToolOutput::error("The file is over 8 MiB, too large to edit this way."));
        }
        let text = io::read_to_string(&mut file)?;
        let found = text.matches(&old_text).count();
        if found != 1 {
            return Err(ToolOutput::error(format!(
                "`old_text` occurs {found} times, and must occur once. Nothing was changed."
            )));
        }
        let edited = text.replace(&old_text, &new_text);
        file.rewind()?;
        file.write_all(edited.as_bytes())?;
        file.set_len(edited.len() as u64)?;
        Ok("Edited.".into())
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
