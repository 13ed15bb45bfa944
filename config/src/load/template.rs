//! Filling a row's variables into an agent's keys. That happens after parsing, so no value can change the structure.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value};

use super::rows::{Row, Variables, variable_name};
use crate::Severity;
use crate::problem::suggest;
use crate::read::section::Findings;

const IN_AN_ADDRESS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// What a text is used as, which decides what may go into it.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Text,
    Path,
    Address,
    CommandLine,
}

impl Use {
    /// `path` has no list positions.
    fn of(path: &[&str]) -> Self {
        match path {
            ["command"] | ["worker", ..] | ["precheck" | "postcheck", "command"] => Self::CommandLine,
            ["sources", _, "command"] | ["custom_tools", _, "run"] => Self::CommandLine,
            ["workdir" | "skills"] | ["workdir", "git"] | ["sandbox", "read" | "write"] => Self::Path,
            ["schedule", "heartbeat_file"] | ["sources" | "custom_tools", _, "files" | "code"] => Self::Path,
            ["sources", _, "feed" | "page"] => Self::Address,
            _ => Self::Text,
        }
    }
}

enum Piece<'a> {
    Text(&'a str),
    Variable(&'a str),
}

/// Braces that hold no name, as in `{{.State}}`, are text. So are those after a backslash, which is dropped.
fn pieces(mut text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some(open) = text.find("{{") {
        let is_a_name = |name: &str| {
            name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "_- ".contains(c))
        };
        let Some((name, rest)) = text[open + 2..].split_once("}}").filter(|(name, _)| is_a_name(name.trim())) else {
            pieces.push(Piece::Text(&text[..=open]));
            text = &text[open + 1..];
            continue;
        };
        pieces.extend(match text[..open].strip_suffix('\\') {
            Some(before) => [Piece::Text(before), Piece::Text(&text[open..text.len() - rest.len()])],
            None => [Piece::Text(&text[..open]), Piece::Variable(name.trim())],
        });
        text = rest;
    }
    pieces.push(Piece::Text(text));
    pieces
}

fn is_one_step_of_a_path(value: &str) -> bool {
    !value.trim().is_empty()
        && !value.trim().starts_with(['.', '~'])
        && !value.contains(|c: char| c.is_control() || "/\\*?[{".contains(c))
}

/// One row, on its way into the keys.
pub(super) struct Filling<'a> {
    pub row: &'a Row,
    pub variables: &'a Variables,
    /// The variables that any row has.
    pub known: &'a BTreeSet<&'a str>,
    pub findings: &'a Findings<'a>,
    /// The dotted keys whose values depend on the row.
    pub varying: Vec<String>,
}

impl Filling<'_> {
    pub fn fill(&mut self, keys: &mut Map<String, Value>) {
        for (key, value) in keys {
            self.fill_under(&[key], value);
        }
    }

    fn fill_under(&mut self, path: &[&str], value: &mut Value) {
        match value {
            Value::Object(keys) => {
                for (key, value) in keys {
                    self.fill_under(&[path, &[key]].concat(), value);
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.fill_under(path, item)),
            Value::String(text) if text.contains("{{") => match self.filled(path, text) {
                Ok(filled) => *text = filled,
                Err(why) => self.findings.add(Severity::Error, &path.join("."), why),
            },
            _ => {}
        }
    }

    fn filled(&mut self, path: &[&str], text: &str) -> Result<String, String> {
        let mut filled = String::new();
        for piece in pieces(text) {
            match piece {
                Piece::Text(text) => filled += text,
                Piece::Variable(name) => filled += &self.value(path, name, filled.is_empty())?,
            }
        }
        Ok(filled)
    }

    fn value(&mut self, path: &[&str], written: &str, is_first: bool) -> Result<String, String> {
        let name = variable_name(written);
        let used_as = Use::of(path);
        let braced = format!("{{{{{written}}}}}");
        if used_as == Use::CommandLine {
            let variable = name.to_uppercase();
            return Err(format!(
                "`{braced}` is never filled into a command; add `env: {{{variable}: \"{braced}\"}}`, and write \"${variable}\""
            ));
        }
        if name != "name" && !self.known.contains(name.as_str()) {
            let fix = suggest(
                &name,
                self.known.iter().copied(),
                &format!("add it, or write `\\{braced}` for the text itself"),
            );
            return Err(format!("no row has `{written}`; {fix}"));
        }
        self.varying.push(path.join("."));
        let value = if name == "name" { Some(&self.row.name) } else { self.variables.get(&name) };
        let value = value.ok_or_else(|| format!("`{written}` is missing; give the row a text for it"))?;
        match used_as {
            Use::Path if !is_one_step_of_a_path(value) => Err(format!(
                "`{}` cannot go into a path; use the name of one file or folder, with no / or *, and no leading . or ~",
                value.escape_debug()
            )),
            Use::Address if !is_first => Ok(utf8_percent_encode(value, IN_AN_ADDRESS).to_string()),
            _ => Ok(value.clone()),
        }
    }
}
