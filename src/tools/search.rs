//! Finding files by name and by content. Both skip what git ignores and what the agent may not read.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use globset::Glob;
use grep_regex::RegexMatcher;
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks::Lossy};
use rustix::fs::OFlags;
use schemars::JsonSchema;
use serde::Deserialize;
use tickd_actors::ports::{Definition, Effect, ToolOutput};

use super::built_in::{BuiltIn, Done, Surroundings};
use crate::sandbox::{
    files,
    paths::{Access, Paths},
};

const MAX_RESULTS: usize = 200;
/// One minified file must not crowd out the other matches.
const MAX_LINE_BYTES: usize = 500;
const MAX_TIME: Duration = Duration::from_secs(20);

fn bad(error: impl std::fmt::Display) -> ToolOutput {
    ToolOutput::error(format!("Bad pattern: {error}"))
}

/// Lets `visit` add result lines for each file under `path` that `glob` matches, until there are enough.
fn walk(
    paths: &Paths,
    path: Option<&str>,
    glob: &str,
    mut visit: impl FnMut(&PathBuf, String, &mut Vec<String>),
) -> Done {
    let top = paths.check(path.unwrap_or("."), Access::Read)?;
    let glob = Glob::new(glob).map_err(bad)?.compile_matcher();
    let began = Instant::now();
    top.metadata().map_err(|error| files::about(&top, error))?;
    let hidden: Vec<_> =
        paths.rules.iter().filter(|(_, rule)| rule.access == Access::Hidden).map(|(path, _)| path.clone()).collect();
    let mut walker = ignore::WalkBuilder::new(&top);
    walker
        .hidden(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(move |entry| entry.file_name() != ".git" && !hidden.iter().any(|path| path == entry.path()));
    let mut lines = Vec::new();
    for entry in walker.build().flatten() {
        let is_file = entry.file_type().is_some_and(|kind| kind.is_file());
        let name = entry.file_name().to_owned();
        let file = entry.into_path();
        if is_file && (glob.is_match(name) || glob.is_match(file.strip_prefix(&top).unwrap_or(&file))) {
            visit(&file, file.strip_prefix(&paths.root).unwrap_or(&file).display().to_string(), &mut lines);
        }
        if lines.len() >= MAX_RESULTS || began.elapsed() > MAX_TIME {
            lines.push("[stopped here; narrow the search]".into());
            break;
        }
    }
    Ok(if lines.is_empty() { "Nothing found.".into() } else { lines.join("\n") })
}

#[derive(Deserialize, JsonSchema)]
pub struct FindFiles {
    pattern: String,
    path: Option<String>,
}

impl Definition for FindFiles {
    const NAME: &str = "find_files";
    const GROUP: &str = "find";
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "Find files by glob.";
}

#[async_trait]
impl BuiltIn for FindFiles {
    async fn call(self, on: Surroundings<'_>) -> Done {
        on.with_files(move |paths| self.run(paths)).await
    }
}

impl FindFiles {
    fn run(self, paths: &Paths) -> Done {
        let Self { pattern, path } = self;
        walk(paths, path.as_deref(), &pattern, |_, name, lines| lines.push(name))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Search {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
}

impl Definition for Search {
    const NAME: &str = "search";
    const GROUP: &str = "search";
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "Search file contents by regex.";
}

#[async_trait]
impl BuiltIn for Search {
    async fn call(self, on: Surroundings<'_>) -> Done {
        on.with_files(move |paths| self.run(paths)).await
    }
}

impl Search {
    fn run(self, paths: &Paths) -> Done {
        let Self { pattern, path, glob } = self;
        let mask = crate::logging::mask();
        let matcher = RegexMatcher::new_line_matcher(&pattern).map_err(bad)?;
        let mut searcher =
            SearcherBuilder::new().binary_detection(BinaryDetection::quit(0)).heap_limit(Some(8 << 20)).build();
        walk(paths, path.as_deref(), glob.as_deref().unwrap_or("*"), |file, name, lines| {
            let collect = Lossy(|number, line: &str| {
                let line = line.trim_end();
                let (shown, rest) = line.split_at(mask.safe_cut(line, MAX_LINE_BYTES));
                lines.push(format!("{name}:{number}: {shown}{}", if rest.is_empty() { "" } else { "…" }));
                Ok(lines.len() < MAX_RESULTS)
            });
            // A file that cannot be read has no matches.
            let _ = files::open(file, OFlags::RDONLY).and_then(|file| searcher.search_file(&matcher, &file, collect));
        })
    }
}
