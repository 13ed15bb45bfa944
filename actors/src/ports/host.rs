//! Files and commands.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use tickd_config::{Agent, Network, Section};
use tokio::sync::mpsc;
use uuid::Uuid;

use super::CallContext;

#[derive(Clone, Debug, Default)]
pub struct Command {
    pub argv: Vec<String>,
    /// Secrets in addition to the agent's own.
    pub credentials: Vec<String>,
    pub stdin: Option<String>,
    pub timeout: Option<Duration>,
    pub code: Code,
    /// It runs in the workspace even if its agent has a `workdir`, as a source's does.
    pub in_workspace: bool,
    /// Beneath the agent's own `env`.
    pub env: Vec<(String, String)>,
    /// It can write in a folder that lasts, and that only this agent's commands with a cache can reach. This variable
    /// names that folder.
    pub cache: Option<&'static str>,
}

/// The files and folders that a command from an agent's file runs. No agent may change them.
#[derive(Clone, Debug)]
pub enum Code {
    Declared(Vec<String>),
    /// They are guessed from these words, none of which a model has chosen.
    NamedIn(Vec<String>),
}

impl Code {
    pub fn new(declared: Option<Vec<String>>, words: &[String]) -> Self {
        declared.map_or_else(|| Self::NamedIn(words.into()), Self::Declared)
    }
}

impl Default for Code {
    fn default() -> Self {
        Self::Declared(Vec::new())
    }
}

impl Command {
    /// A shell line, or a list of words that no shell reads.
    pub fn read(s: &mut Section<'_>, key: &'static str) -> Option<Self> {
        let is_a_list = s.value(key)?.is_array();
        let words = s.texts(key);
        let Some(first) = words.first().filter(|first| !first.trim().is_empty()) else {
            s.error(key, "is empty; write a shell line, or a list of words");
            return None;
        };
        let argv = if is_a_list { words } else { Self::shell(first).argv };
        let timeout = s.positive_duration("timeout").unwrap_or(Duration::from_secs(60));
        let code = Code::new(s.code(), &argv);
        Some(Self {
            argv,
            credentials: s.credentials(),
            timeout: Some(timeout),
            code,
            in_workspace: true,
            ..Self::default()
        })
    }

    pub fn shell(script: &str) -> Self {
        Self { argv: vec!["bash".into(), "-c".into(), script.into()], ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CommandExit {
    Code(i32),
    TimedOut,
    NotStarted(String),
    /// With the limit, by its key and value.
    OverLimit(String),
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
    /// What the sandbox has refused, or seems to have: a line for each, with the key that would allow it.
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
            CommandExit::OverLimit(limit) => format!("[it passed {limit}]"),
            CommandExit::CutOff => {
                "[killed part-way because the server lost its database; its effect is unknown]".into()
            }
        };
        let parts = [self.stdout.trim_end(), self.stderr.trim_end(), &ending];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    }
}

/// One end of an exchange of lines with a program. They have no line ends.
pub struct Line {
    pub send: mpsc::UnboundedSender<String>,
    pub receive: mpsc::Receiver<String>,
}

/// The program's end of a [`Line`].
pub struct FarEnd {
    pub input: mpsc::UnboundedReceiver<String>,
    pub output: mpsc::Sender<String>,
}

impl Line {
    pub const MAX_BYTES: usize = 16 << 20;

    /// A program that is not listened to has to wait. We never do, so neither side can block the other.
    pub fn open() -> (Self, FarEnd) {
        let (send, input) = mpsc::unbounded_channel();
        let (output, receive) = mpsc::channel(4);
        (Self { send, receive }, FarEnd { input, output })
    }
}

/// What became of the work in a session's clone.
pub struct Publication {
    /// For a person.
    pub report: String,
    /// It holds nothing that is not in the repository now.
    pub is_spent: bool,
}

#[async_trait]
pub trait Host: Send + Sync {
    fn name(&self) -> String;
    /// A text file that the operator named; `None` if there is none.
    async fn read(&self, path: &Path) -> io::Result<Option<String>>;
    /// Up to `most` bytes of a file that the agent itself may read.
    async fn read_as(&self, context: &CallContext, path: &Path, most: usize) -> io::Result<Vec<u8>>;

    async fn text_of_pdf(&self, pdf: Vec<u8>) -> io::Result<String>;

    /// Whether the agent's commands can reach anything outside.
    fn has_network(&self, agent: &Agent) -> bool {
        agent.sandbox.network != Network::Closed
    }

    /// Makes the agent's `workdir`, unless it is there. Gives the commit that a clone began at. A session that
    /// `has_begun` in a clone gets that one or an error.
    async fn open_workdir(&self, _context: &CallContext, _has_begun: bool) -> Result<Option<String>, String> {
        Ok(None)
    }

    /// Takes a clone's commits to its repository. Doing it again changes nothing.
    async fn publish(&self, _context: &CallContext) -> Result<Publication, String> {
        Err("this host makes no clones".into())
    }

    /// The session's clone need not be kept when its scope is released.
    async fn give_up_clone(&self, _context: &CallContext) {}

    /// Dropping the future kills the command and its descendants.
    async fn run(&self, context: &CallContext, command: Command) -> Output;
    /// Where the agent's commands start.
    fn folder(&self, context: &CallContext) -> io::Result<PathBuf> {
        Ok(context.workspace.root.clone())
    }

    /// As `run`, until the other end is dropped. The program has a `HOME` that lasts as long as its scope.
    async fn talk(&self, _context: &CallContext, _command: Command, _line: FarEnd) -> Output {
        Output::of(CommandExit::NotStarted("this host talks to no program".into()))
    }

    /// The ends of what the scope's command has printed so far. That of one which was dropped is given once.
    fn printed(&self, scope: Uuid) -> Option<String>;

    /// Returns once every process of this scope is gone.
    async fn wait_until_gone(&self, scope: Uuid);
    /// Removes what the scope kept on disk.
    async fn release(&self, scope: Uuid);
    /// Commands must be dead `remaining` from now, unless this is called again.
    fn extend_lease(&self, remaining: Duration);
}
