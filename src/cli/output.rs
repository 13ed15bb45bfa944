//! What a command prints when it is done: words for a person, or JSON with `--json`.

use std::{io, sync::OnceLock};

use serde::Serialize;
use serde_json::json;

use super::{Exit, Global, render};

pub fn done(global: &Global, reply: &impl Serialize, words: &str) -> Exit {
    if global.json {
        render::json(reply);
    } else {
        say!("{}", render::text(words));
    }
    Ok(true)
}

/// `key` is the list's name in JSON.
pub fn list<T: Serialize>(
    global: &Global,
    key: &str,
    items: &[T],
    header: &[&str],
    row: impl Fn(&T) -> Vec<String>,
) -> Exit {
    if global.json {
        render::json(&json!({ key: items }));
    } else if items.is_empty() {
        eprintln!("No {key}.");
    } else {
        render::table(header, items.iter().map(row).collect());
    }
    Ok(true)
}

static WRITE_ERROR: OnceLock<io::Error> = OnceLock::new();

/// A reader that has gone away has had all that it wanted.
pub fn note_written(result: io::Result<()>) {
    if let Some(error) = result.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        let _ = WRITE_ERROR.set(error);
    }
}

pub fn if_all_written(succeeded: bool) -> Exit {
    WRITE_ERROR.get().map_or(Ok(succeeded), |error| Err(anyhow::anyhow!("the output is not whole: {error}")))
}
