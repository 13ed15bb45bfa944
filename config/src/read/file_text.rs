//! One config file: its text, its values, and the line that a key stands on.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde_json::{Map, Value};
use serde_saphyr::DuplicateKeyPolicy;
use serde_saphyr::granit_parser::{Event, Parser};

use crate::Problem;

const MAX_MEBIBYTES: u64 = 1;
const GENERAL_FIX: &str =
    "check the indentation there, and quote long numbers and values that start with * or @ or hold \": \"";

/// Reads a text file of at most 1 MiB, without its BOM and with LF line ends.
pub fn read_text(path: &Path) -> io::Result<String> {
    read_text_up_to(path, MAX_MEBIBYTES)
}

pub(crate) fn read_text_up_to(path: &Path, mebibytes: u64) -> io::Result<String> {
    let most_bytes = mebibytes << 20;
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > most_bytes {
        return Err(io::Error::other(format!("it is over the limit of {mebibytes} MiB; make it smaller")));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    File::open(path)?.take(most_bytes).read_to_end(&mut bytes)?;
    let text = String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8 text; save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct FileText {
    pub file: String,
    pub text: String,
}

impl FileText {
    pub fn read(root: &Path, file: &str) -> Result<Self, Problem> {
        Self::read_optional(root, file)?.ok_or_else(|| Problem::error(file, "this file is missing; create it"))
    }

    pub fn read_optional(root: &Path, file: &str) -> Result<Option<Self>, Problem> {
        match read_text(&root.join(file)) {
            Ok(text) => Ok(Some(Self { file: file.into(), text })),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Problem::error(file, format!("cannot be read: {error}"))),
        }
    }

    pub fn parse(&self) -> Result<Map<String, Value>, Problem> {
        match self.value(DuplicateKeyPolicy::Error)? {
            Value::Object(map) => Ok(map),
            Value::Null => Ok(Map::new()),
            _ => Err(Problem {
                line: Some(1),
                ..Problem::error(&self.file, "expected keys with values, such as `name: monitor`")
            }),
        }
    }

    pub fn value(&self, duplicate_keys: DuplicateKeyPolicy) -> Result<Value, Problem> {
        let at = |line, message| Problem { line, ..Problem::error(&self.file, message) };
        let mut value = if self.file.to_lowercase().ends_with(".json") {
            serde_json::from_str(&self.text)
                .map_err(|e| at(Some(e.line()), format!("not valid JSON: {e}; check the commas and quotes there")))?
        } else {
            // `off` and `no` stay words, because `interval: off` is one.
            let options =
                serde_saphyr::options! { strict_booleans: true, with_snippet: false, duplicate_keys: duplicate_keys };
            serde_saphyr::from_str_with_options(&self.text, options).map_err(|e| {
                let fix = if self.text.contains(":\u{a0}") {
                    "replace the no-break space after a colon with a plain one"
                } else if self.text.contains(": {{") {
                    "put quotes round a value that starts with {{"
                } else {
                    GENERAL_FIX
                };
                let said = match e.to_string() {
                    said if said.contains("DuplicateKeyPolicy") => "this key is there twice; keep one of them".into(),
                    said => format!("{said}; {fix}"),
                };
                at(e.location().map(|place| place.line() as usize), format!("not valid YAML: {said}"))
            })?
        };
        self.keep_spellings(&mut value);
        Ok(value)
    }

    /// The line of each top-level key, or of the first key in each top-level item, in order and with repeats.
    pub fn top_lines(&self) -> Vec<(String, usize)> {
        let mut lines: Vec<(String, usize)> = Vec::new();
        self.walk(|path, leaf| {
            if let Leaf::Key { line } = leaf
                && (path.len() == 1 || lines.last().is_none_or(|(top, _)| *top != path[0]))
            {
                lines.push((path[0].clone(), line));
            }
        });
        lines
    }

    /// The line of each dotted key. JSON is read as the YAML that it also is.
    pub fn lines(&self) -> HashMap<String, usize> {
        let mut lines = HashMap::new();
        self.walk(|path, leaf| {
            if let Leaf::Key { line } = leaf {
                lines.entry(path.join(".")).or_insert(line);
            }
        });
        lines
    }

    /// `1.10`, `007` and `+4930` may be a version, a code and a phone number, so they stay as they were written.
    fn keep_spellings(&self, all: &mut Value) {
        let mut seen = HashSet::new();
        self.walk(|path, leaf| {
            // What is under `model.extra` goes to a provider as JSON, where a number must stay one.
            if path.windows(2).any(|steps| steps == ["model", "extra"]) {
                return;
            }
            let value = path.iter().try_fold(&mut *all, |value, step| match value {
                Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
                other => other.get_mut(step),
            });
            if let (Leaf::Value(written), Some(value)) = (leaf, value)
                && value.is_number()
                && seen.insert(path.to_vec())
                && value.as_number().is_some_and(|number| number.to_string() != written)
            {
                *value = written.into();
            }
        });
    }

    /// Visits each key and each scalar value, with the keys and list positions that lead to it.
    fn walk(&self, mut visit: impl FnMut(&[String], Leaf<'_>)) {
        enum Next {
            Item(usize),
            Key,
            Value,
        }
        let mut stack = Vec::new();
        let mut path = Vec::new();
        for (event, span) in Parser::new_from_str(&self.text).map_while(Result::ok) {
            match event {
                Event::MappingStart { .. } | Event::SequenceStart { .. } => {
                    stack.push(if matches!(event, Event::MappingStart { .. }) { Next::Key } else { Next::Item(0) });
                    path.push("0".to_owned());
                    continue;
                }
                Event::MappingEnd { .. } | Event::SequenceEnd { .. } => drop((stack.pop(), path.pop())),
                Event::Scalar { value, .. } => match (stack.last(), path.last_mut()) {
                    (Some(Next::Key), Some(name)) => {
                        *name = value.to_string();
                        visit(&path, Leaf::Key { line: span.start.line() });
                    }
                    _ => visit(&path, Leaf::Value(&value)),
                },
                Event::Alias { .. } => {}
                _ => continue,
            }
            match (stack.last_mut(), path.last_mut()) {
                (Some(Next::Item(index)), Some(step)) => {
                    *index += 1;
                    *step = index.to_string();
                }
                (Some(next @ Next::Key), _) => *next = Next::Value,
                (Some(next), _) => *next = Next::Key,
                (None, _) => {}
            }
        }
    }
}

enum Leaf<'a> {
    Key { line: usize },
    Value(&'a str),
}
