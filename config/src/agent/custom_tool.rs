//! A user's own tool: a fixed command line in which the model fills whole arguments.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{agent::definition::read_credentials, read::section::Section};

#[derive(Clone, Debug)]
pub struct CustomTool {
    pub description: String,
    run: Vec<String>,
    /// The parameter whose text goes to its standard input.
    stdin: Option<String>,
    /// Each placeholder in `run`, with its description.
    pub parameters: BTreeMap<String, String>,
    pub credentials: Vec<String>,
    pub code: Option<Vec<String>>,
}

pub(crate) fn is_tool_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

fn placeholder(item: &str) -> Option<&str> {
    item.strip_prefix('{')?.strip_suffix('}').filter(|name| is_tool_name(name))
}

impl CustomTool {
    pub(crate) fn read(name: &str, s: &mut Section<'_>) -> Self {
        if !is_tool_name(name) || s.catalog().has_tool(name) || name.starts_with("delegate_to_") {
            s.error(
                "run",
                format!(
                    "`{name}` cannot name a tool; use up to 64 letters, digits, _ and -, and no built-in tool's name"
                ),
            );
        }
        let run = s.texts("run");
        if !s.value("run").is_some_and(Value::is_array)
            || run.first().is_none_or(|program| placeholder(program).is_some())
        {
            s.error("run", "must be a list that starts with a fixed program, as in [gh, issue, view, \"{number}\"]");
        }
        for item in run.iter().filter(|item| placeholder(item).is_none()) {
            if let Some(inner) = item.match_indices('{').find_map(|(open, _)| {
                let close = open + item[open..].find('}')?;
                placeholder(&item[open..=close]).filter(|_| !item[..open].ends_with(['$', '{', '%']))
            }) {
                s.warn("run", format!("`{{{inner}}}` is not filled inside `{item}`; make it a list item of its own"));
            }
        }
        let mut described = s.text_map("parameters");
        let stdin = s.parsed("stdin", |text| match placeholder(text).unwrap_or(text) {
            name if is_tool_name(name) => Ok(name.to_owned()),
            _ => Err("must name one parameter, as in \"{body}\"".into()),
        });
        let names = run.iter().filter_map(|item| placeholder(item)).chain(stdin.as_deref());
        let parameters = names.map(|name| (name.to_owned(), described.get(name).cloned().unwrap_or_default()));
        let parameters: BTreeMap<_, _> = parameters.collect();
        described.retain(|name, _| !parameters.contains_key(name));
        for name in described.keys() {
            s.warn("parameters", format!("`{name}` is never used; put \"{{{name}}}\" in `run`, or remove it"));
        }
        Self {
            description: s.required("description", "tell the model what the tool does"),
            credentials: read_credentials(s),
            code: s.code(),
            parameters,
            stdin,
            run,
        }
    }

    /// Its command line without the places that the model fills.
    pub fn fixed_words(&self) -> Vec<String> {
        self.run.iter().map(|item| if placeholder(item).is_some() { String::new() } else { item.clone() }).collect()
    }

    /// The command line for one call. No shell reads it, and no argument can pass for an option.
    pub fn argv(&self, arguments: &Value) -> Result<Vec<String>, String> {
        let fill = |item: &String| {
            let Some(name) = placeholder(item) else { return Ok(item.clone()) };
            let value = argument(arguments, name)?;
            if value.starts_with('-') || value.contains('\0') {
                return Err(format!("`{name}` may not start with a dash or hold a NUL"));
            }
            Ok(value)
        };
        self.run.iter().map(fill).collect()
    }

    /// Any text will do here, since no program takes it for an option.
    pub fn stdin(&self, arguments: &Value) -> Result<Option<String>, String> {
        self.stdin.as_ref().map(|name| argument(arguments, name)).transpose()
    }
}

fn argument(arguments: &Value, name: &str) -> Result<String, String> {
    crate::read::section::text(&arguments[name]).map_err(|_| format!("`{name}` must be given, as text"))
}
