//! Files and commands.

use std::{io, path::Path, time::Duration};

use async_trait::async_trait;
use uuid::Uuid;

use super::CallContext;

#[derive(Clone, Debug, Default)]
pub struct Command {
    pub argv: Vec<String>,
    /// Secrets in addition to the agent's own.
    pub credentials: Vec<String>,
    pub stdin: Option<String>,
    pub timeout: Option<Duration>,
}

impl Command {
    pub fn shell(script: &str) -> Self {
        Self { argv: vec!["bash".into(), "-c".into(), script.into()], ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CommandExit {
    Code(i32),
    TimedOut,
    NotStarted(String),
    /// The server lost its lease, so the command was ended wherever it had got to.
    CutOff,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub exit: CommandExit,
    pub stdout: String,
    pub stderr: String,
    /// There was more than [`Output::MAX_BYTES`] of stdout, and its middle is missing.
    pub overflowed: bool,
    /// Of all of stdout, the part that was cut included.
    pub digest: String,
    /// What the sandbox seems to have refused, with the key that would allow it.
    pub denial: Option<String>,
}

impl Output {
    /// Of each of stdout and stderr.
    pub const MAX_BYTES: usize = 1 << 20;

    pub fn of(exit: CommandExit) -> Self {
        Self {
            exit,
            stdout: String::new(),
            stderr: String::new(),
            overflowed: false,
            digest: String::new(),
            denial: None,
        }
    }

    /// Everything a reader needs, in one text.
    pub fn report(&self) -> String {
        let ending = match &self.exit {
            CommandExit::Code(0) => String::new(),
            CommandExit::Code(code) => format!("[exit status {code}]"),
            CommandExit::TimedOut => "[timed out, and was killed]".into(),
            CommandExit::NotStarted(why) => format!("[could not start: {why}]"),
            CommandExit::CutOff => {
                "[killed part-way because the server lost its database; its effect is unknown]".into()
            }
        };
        let parts = [self.stdout.trim_end(), self.stderr.trim_end(), &ending];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    }
}

#[async_trait]
pub trait Host: Send + Sync {
    fn name(&self) -> String;
    /// A text file that the operator named; `None` if there is none.
    async fn read(&self, path: &Path) -> io::Result<Option<String>>;
    /// Up to `most` bytes of a file that the agent itself may read.
    async fn read_as(&self, context: &CallContext, path: &Path, most: usize) -> io::Result<Vec<u8>>;

    async fn text_of_pdf(&self, pdf: Vec<u8>) -> io::Result<String>;

    /// Dropping the future kills the command and its descendants.
    async fn run(&self, context: &CallContext, command: Command) -> Output;
    /// The ends of what the scope's command has printed so far. That of one which was dropped is given once.
    fn printed(&self, scope: Uuid) -> Option<String>;

    /// Returns once every process of this scope is gone.
    async fn wait_until_gone(&self, scope: Uuid);
    /// Removes what the scope kept on disk.
    async fn release(&self, scope: Uuid);
    /// Commands must be dead `remaining` from now, unless this is called again.
    fn extend_lease(&self, remaining: Duration);
}
