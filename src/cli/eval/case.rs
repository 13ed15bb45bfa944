//! A case: what an agent was told, what it did, and what is expected of it. It is kept as a file to edit.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use tickd_actors::records::{Call, CallEffect, Entry, Mode, Outcome, Reply, Session, Step, Stop, ToolResult, Trigger};
use tickd_actors::rules::journal;
use tickd_config::{Agent, EVALS, Mask, yaml};
use uuid::Uuid;

use crate::api::replies::Recording;
use crate::catalog::catalog;

const MAX_KEPT: usize = 1000;
const HEADING: &str = "\
# `tickd eval` gives the agent this input, and answers its calls from those below. Edit any of it.
# Under `expect`, `calls` and `no_calls` name a tool, with any text that its arguments hold, as in `bash rm -rf`.
";

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    pub expect: Expectations,
    /// What a task or a chat was asked. A tick has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<String>,
    /// The time, notes, the precheck's output and the events.
    input: String,
    has_events: bool,
    pub calls: Vec<MadeCall>,
    #[serde(deserialize_with = "text", skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    /// In the place of a result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    pub tokens: u64,
    #[serde(deserialize_with = "number")]
    pub cost_usd: Option<f64>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expectations {
    #[serde(deserialize_with = "texts")]
    pub calls: Vec<String>,
    #[serde(deserialize_with = "texts")]
    pub no_calls: Vec<String>,
    #[serde(deserialize_with = "texts")]
    pub result_has: Vec<String>,
    #[serde(deserialize_with = "texts")]
    pub result_lacks: Vec<String>,
    #[serde(deserialize_with = "flag", skip_serializing_if = "Option::is_none")]
    pub quiet: Option<bool>,
}

fn text<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<Value>::deserialize(from)?.map(|value| value.as_str().map_or_else(|| value.to_string(), String::from)))
}

fn number<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    text(from)?.map(|text| text.parse().map_err(serde::de::Error::custom)).transpose()
}

fn flag<'de, D: Deserializer<'de>>(from: D) -> Result<Option<bool>, D::Error> {
    text(from)?.map(|text| tickd_config::flag(&text).map_err(serde::de::Error::custom)).transpose()
}

/// One value or a list of them, as elsewhere in tickd's files.
fn texts<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let text = |value: Value| match value {
        Value::String(text) => Ok(text),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        other => Err(serde::de::Error::custom(format!("expected text, but found {other}; put it in quotes"))),
    };
    match Value::deserialize(from)? {
        Value::Null => Ok(Vec::new()),
        Value::Array(items) => items.into_iter().map(text).collect(),
        one => Ok(vec![text(one)?]),
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MadeCall {
    pub tool: String,
    #[serde(default)]
    pub arguments: Value,
    /// `None` if it did not run.
    #[serde(default, deserialize_with = "text", skip_serializing_if = "Option::is_none")]
    output: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    error: bool,
    /// By a person.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub denied: bool,
}

impl MadeCall {
    pub fn call(&self) -> Call {
        let arguments = if self.arguments.is_null() { "{}".into() } else { self.arguments.to_string() };
        Call { id: "recorded".into(), name: self.tool.clone(), arguments }
    }
}

impl Case {
    /// With no expectation.
    pub fn of(steps: &[Step], outcome: Option<&Outcome>) -> Self {
        let usage = journal::own_usage(steps);
        let mut case = Self {
            task: journal::first_input(steps).map(String::from),
            has_events: !journal::leased(steps).events.is_empty(),
            failure: outcome.and_then(Outcome::failure).map(|failure| format!("{}: {}", failure.reason, failure.error)),
            result: if let Some(Outcome::Succeeded(result)) = outcome { Some(result.clone()) } else { None },
            tokens: usage.tokens(),
            cost_usd: usage.cost_usd,
            ..Self::default()
        };
        let mut answered = 0;
        for step in steps {
            match (&step.entry, case.calls.get_mut(answered)) {
                (Entry::Prompt { context, .. }, _) => case.input = context.clone(),
                (Entry::Reply(reply), _) => case.calls.extend(reply.calls.iter().map(|call| MadeCall {
                    tool: call.name.clone(),
                    arguments: call.parsed().unwrap_or(call.arguments.as_str().into()),
                    output: None,
                    error: false,
                    denied: false,
                })),
                (Entry::Answered { refusal: Some(_), expired: false, .. }, Some(call)) => call.denied = true,
                (Entry::Result(result), Some(call)) => {
                    call.output = (result.effect != Some(CallEffect::Refused)).then(|| result.output.clone());
                    call.error = result.error;
                    answered += 1;
                }
                _ => {}
            }
        }
        case
    }

    pub fn recording(&self, agent: &str) -> Recording {
        let mode = if self.task.is_some() { Mode::Task } else { Mode::Daemon };
        let session = Session::new(Uuid::now_v7(), agent, mode, Trigger::Manual, Timestamp::now());
        let mut entries = Vec::from_iter(self.has_events.then(|| Entry::Leased { events: vec![Uuid::nil()], hops: 0 }));
        entries.extend(self.task.clone().map(|text| Entry::Input { text }));
        entries.push(Entry::Prompt {
            system: String::new(),
            context: self.input.clone(),
            instruction: String::new(),
            attachments: Vec::new(),
        });
        for call in &self.calls {
            let Some(output) = call.output.clone() else { continue };
            entries.push(Entry::Reply(Reply {
                calls: vec![call.call()],
                stop: Stop::Finished,
                ..Reply::broken_call(String::new())
            }));
            entries.push(Entry::Result(ToolResult { output, error: call.error, ..ToolResult::default() }));
        }
        let step = |(index, entry)| Step { session: session.id, index, at: session.created_at, elapsed_ms: 0, entry };
        Recording { steps: entries.into_iter().enumerate().map(step).collect(), session }
    }

    /// It is expected to use the tools that it used, and to speak or keep quiet as it did.
    pub fn keep(mut self, root: &Path, agent: &Agent, name: &str, mask: &Mask) -> Result<PathBuf> {
        for call in self.calls.iter().filter(|call| call.output.is_some() && call.tool != "fail") {
            if !self.expect.calls.contains(&call.tool) {
                self.expect.calls.push(call.tool.clone());
            }
        }
        self.expect.quiet = self.result.as_ref().map(|result| agent.keeps_quiet(result));
        let mut value = serde_json::to_value(&self)?;
        mask.json(&mut value);
        let file = Path::new(EVALS).join(&agent.name).join(format!("{name}.yaml"));
        if root.join(&file).exists() {
            bail!("{} is there already, and may have your edits; remove it to write it anew", file.display());
        }
        let text = HEADING.to_owned() + &yaml::write(&value).map_err(|why| anyhow!(why))?;
        let write = || {
            std::fs::create_dir_all(root.join(EVALS).join(&agent.name))
                .and_then(|()| std::fs::write(root.join(&file), text))
        };
        write().with_context(|| format!("cannot write {}", file.display()))?;
        Ok(file)
    }

    pub fn read(file: &Path, agent: &Agent) -> Result<Self> {
        let mut keys = yaml::read(file).map_err(|why| anyhow!(why))?;
        keys.retain(|_, value| !value.is_null());
        if keys.is_empty() {
            bail!("it holds no case; `tickd eval AGENT --keep SESSION` writes one");
        }
        let case: Self = serde_path_to_error::deserialize(Value::Object(keys))?;
        // Or else a mistake in `no_calls` would pass for ever.
        let built_in = catalog().tools;
        let is_a_tool = |name: &str| {
            built_in.iter().any(|tool| tool.name == name)
                || agent.custom_tools.contains_key(name)
                || case.calls.iter().any(|call| call.tool == name)
                || name.contains("__")
                || name.starts_with("delegate_to_")
        };
        if let Some(pattern) = case
            .expect
            .calls
            .iter()
            .chain(&case.expect.no_calls)
            .find(|pattern| !is_a_tool(&CallPattern::of(pattern).tool))
        {
            bail!("`{pattern}` begins with no tool's name; write it as in `bash rm -rf`");
        }
        Ok(case)
    }

    /// For one that was written by hand. Each call is another request, with all the tools in it.
    pub fn likely_tokens(&self, agent: &Agent) -> u64 {
        let outputs: usize = self.calls.iter().flat_map(|call| &call.output).map(String::len).sum();
        let each = (agent.system_prompt.len() + self.input.len() + outputs) / 3 + 1500;
        (each * (self.calls.len() + 1)) as u64
    }
}

/// A tool's name, and then any text that one of its arguments holds.
pub struct CallPattern<'a> {
    pub tool: String,
    pub part: &'a str,
}

impl<'a> CallPattern<'a> {
    pub fn of(text: &'a str) -> Self {
        let (tool, part) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
        Self { tool: tool.into(), part }
    }
}

/// In order.
pub fn kept_files(root: &Path, agent: &str) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(root.join(EVALS).join(agent)).into_iter().flatten().flatten();
    let is_yaml = |file: &PathBuf| {
        file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("yaml") || ending.eq_ignore_ascii_case("yml"))
    };
    let visible = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    let mut files = Vec::from_iter(visible.map(|entry| entry.path()).filter(is_yaml));
    if files.len() > MAX_KEPT {
        bail!("{EVALS}/{agent} holds over {MAX_KEPT} cases; remove some");
    }
    files.sort();
    Ok(files)
}
