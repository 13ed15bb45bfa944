//! The `git` tools.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tickd_actors::ports::{Command, Definition, Effect, Expected, ToolOutput, lenient};

use super::built_in::{BuiltIn, Done, Reads, Surroundings};

/// An optional argument that git must not take for an option.
fn operand<'a>(name: &str, given: &'a Option<String>) -> Result<Option<&'a str>, ToolOutput> {
    match given.as_deref().filter(|text| !text.is_empty()) {
        Some(text) if text.starts_with('-') => {
            Err(ToolOutput::bad_arguments(format!("`{name}` may not start with a dash")))
        }
        text => Ok(text),
    }
}

fn git(words: &[&str]) -> Command {
    let argv = ["git", "--no-pager", "--no-optional-locks"].iter().chain(words);
    Command { argv: argv.map(|word| word.to_string()).collect(), ..Command::default() }
}

#[derive(Deserialize, JsonSchema)]
pub struct Status {}

impl Definition for Status {
    const NAME: &str = "git_status";
    const GROUP: &str = "git";
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "Show the working tree's status.";
}

#[async_trait]
impl BuiltIn for Status {
    const READS: Reads = Reads::ACommand;

    async fn call(self, on: Surroundings<'_>) -> Done {
        on.run(git(&["status", "--short", "--branch"])).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Diff {
    #[serde(default, deserialize_with = "lenient")]
    r#ref: Option<String>,
    #[serde(default, deserialize_with = "lenient")]
    file: Option<String>,
    #[serde(default, deserialize_with = "lenient")]
    staged: Option<bool>,
}

impl Definition for Diff {
    const NAME: &str = "git_diff";
    const GROUP: &str = "git";
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "Show changes.";
}

#[async_trait]
impl BuiltIn for Diff {
    const READS: Reads = Reads::ACommand;

    async fn call(self, on: Surroundings<'_>) -> Done {
        let mut words = vec!["diff"];
        if self.staged == Some(true) {
            words.push("--staged");
        }
        words.extend(operand("ref", &self.r#ref)?);
        words.push("--");
        words.extend(operand("file", &self.file)?);
        on.run(git(&words)).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Log {
    #[serde(default, deserialize_with = "lenient")]
    n: Option<u64>,
    #[serde(default, deserialize_with = "lenient")]
    r#ref: Option<String>,
    #[serde(default, deserialize_with = "lenient")]
    since: Option<String>,
}

impl Definition for Log {
    const NAME: &str = "git_log";
    const GROUP: &str = "git";
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "List commits.";
}

#[async_trait]
impl BuiltIn for Log {
    const READS: Reads = Reads::ACommand;

    async fn call(self, on: Surroundings<'_>) -> Done {
        let most = format!("--max-count={}", self.n.unwrap_or(20).min(1000));
        let since = operand("since", &self.since)?.map(|since| format!("--since={since}"));
        let mut words = vec!["log", "--format=%h %aI %an: %s", &most];
        words.extend(since.as_deref());
        words.extend(operand("ref", &self.r#ref)?);
        words.push("--");
        on.run(git(&words)).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Commit {
    message: Expected<String>,
    files: Option<Vec<String>>,
}

impl Definition for Commit {
    const NAME: &str = "git_commit";
    const GROUP: &str = "git";
    const EFFECT: Effect = Effect::External;
    const DESCRIPTION: &str = "Commit these files, or else all tracked changes.";
}

#[async_trait]
impl BuiltIn for Commit {
    const READS: Reads = Reads::ACommand;

    async fn vet(self, on: Surroundings<'_>) -> Result<(), ToolOutput> {
        self.command()?;
        on.may_run()
    }

    async fn call(self, on: Surroundings<'_>) -> Done {
        on.run(self.command()?).await
    }
}

impl Commit {
    fn command(self) -> Result<Command, ToolOutput> {
        let message = self.message.0.ok_or(ToolOutput::bad_arguments("`message` must be given, as text"))?;
        let files = self.files.unwrap_or_default();
        if files.is_empty() {
            return Ok(git(&["commit", "--all", "--message", &message]));
        }
        // The script is fixed. The model's words reach it only as positional parameters.
        let mut command = Command::shell(r#"git add -- "${@:2}" && git commit --message "$1" -- "${@:2}""#);
        command.argv.extend([Self::NAME.into(), message]);
        command.argv.extend(files);
        Ok(command)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Branch {
    #[serde(default, deserialize_with = "lenient")]
    action: Option<String>,
    #[serde(default, deserialize_with = "lenient")]
    name: Option<String>,
}

impl Definition for Branch {
    const NAME: &str = "git_branch";
    const GROUP: &str = "git";
    const EFFECT: Effect = Effect::External;
    const DESCRIPTION: &str = "action: list, create or switch.";
}

#[async_trait]
impl BuiltIn for Branch {
    const READS: Reads = Reads::ACommand;

    async fn vet(self, on: Surroundings<'_>) -> Result<(), ToolOutput> {
        self.command()?;
        on.may_run()
    }

    async fn call(self, on: Surroundings<'_>) -> Done {
        on.run(self.command()?).await
    }
}

impl Branch {
    fn command(self) -> Result<Command, ToolOutput> {
        let command = match (self.action.as_deref().unwrap_or("list"), operand("name", &self.name)?) {
            ("list", _) => git(&["branch", "--all"]),
            ("create", Some(name)) => git(&["switch", "--create", name]),
            ("switch", Some(name)) => git(&["switch", name]),
            _ => return Err(ToolOutput::bad_arguments("`action` is list, or create or switch with a `name`")),
        };
        Ok(command)
    }
}
