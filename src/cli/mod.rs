//! The commands. Data goes to standard output, and logs to standard error.

/// `println!`, but a reader that has gone away is no reason to panic.
macro_rules! say {
    ($($argument:tt)*) => {{
        use std::io::Write;
        let _ = writeln!(std::io::stdout(), $($argument)*);
    }};
}

mod args;
mod check;
mod client;
mod control;
mod lists;
mod live;
mod render;
mod replay;
mod serve;
mod setup;
mod transfer;
mod watch;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, anyhow, ensure};
use clap::{CommandFactory, Parser};
use tickd_config::{Overrides, Problem, Secrets, Workspace};
use tracing::Level;

use self::args::{Cli, Command, Global, Running};
use crate::{logging, state::State};

/// A command that has run to its end has succeeded or not, and has said so itself.
type Exit = Result<bool>;

pub fn main() -> ExitCode {
    let Cli { global, command } = Cli::parse();
    let serves = matches!(command, Command::Start { .. } | Command::Daemon { .. } | Command::Demo { .. });
    let level = if serves { Level::INFO } else { Level::WARN };
    logging::init(global.log_format, if global.verbose { Level::DEBUG } else { level });
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(run(&global, command));
        // A read that blocks for good must not keep the process alive.
        runtime.shutdown_timeout(std::time::Duration::from_millis(500));
        outcome
    });
    if let Err(error) = &outcome {
        match global.log_format {
            logging::Format::Json => tracing::error!("{error:#}"),
            logging::Format::Text => eprintln!("error: {}", render::text(&logging::masked(&format!("{error:#}")))),
        }
    }
    if outcome.unwrap_or(false) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

async fn run(global: &Global, command: Command) -> Exit {
    match command {
        Command::Start { host, port, running } => serve::start(global, host, port, &running).await,
        Command::Daemon { names, interval, dry_run, running } => {
            serve::daemon(global, names, interval, dry_run, &running).await
        }
        Command::Demo { port, running } => serve::demo(global, port, &running).await,
        Command::Init => setup::init(global),
        Command::Check { live, running } => check::check(global, &running, live).await,
        Command::Next { what, tz, after, n } => check::next(global, &what, tz, after, n as usize).await,
        Command::Operate(command) => control::operate(global, command).await,
        Command::Replay { session, running } => replay::replay(global, &session, &running).await,
        Command::Restore { file } => transfer::restore(global, &file).await,
        Command::Open => setup::open(global).await,
        Command::Service { user } => setup::service(global, user),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tickd", &mut script);
            say!("{}", String::from_utf8_lossy(&script));
            Ok(true)
        }
    }
}

fn unusable(problems: Vec<Problem>) -> anyhow::Error {
    anyhow!(
        "{}",
        problems.iter().filter(|problem| problem.is_error()).map(Problem::to_string).collect::<Vec<_>>().join("\n")
    )
}

/// The workspace and the state folder that a command is about.
struct Site {
    root: PathBuf,
    state: State,
    overrides: Overrides,
    /// What no agent may see.
    private: Vec<PathBuf>,
}

impl Site {
    fn new(global: &Global, running: &Running) -> Result<Self> {
        let environment =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let overrides = Overrides {
            environment: environment.collect(),
            secrets: running.secrets.clone(),
            model: running.model.clone(),
            ..Overrides::default()
        };
        let state = State::new(&global.dir, global.state.as_deref());
        let files = running.secrets.iter().filter(|argument| !argument.contains('=')).map(PathBuf::from);
        let private = files.chain([state.dir.clone()]).map(std::path::absolute).collect::<Result<_, _>>()?;
        Ok(Self { root: global.dir.clone(), state, overrides, private })
    }

    /// So that a command in the wrong folder leaves no state there.
    fn require_workspace(&self) -> Result<()> {
        let found = self.state.dir.exists()
            || ["agents", ".veil", "tickd.yaml"].iter().any(|name| self.root.join(name).exists());
        let here = std::path::absolute(&self.root)?;
        ensure!(
            found,
            "{} is not a workspace: it has no agents/ or .veil/; give one with -C, or make one with `tickd init`",
            here.display()
        );
        Ok(())
    }

    fn settings(&self) -> Result<Workspace> {
        Workspace::load_settings(&self.root, self.overrides.clone()).map_err(unusable)
    }

    fn token(&self) -> Result<String> {
        self.require_workspace()?;
        // A mistake in tickd.yaml must not keep anyone from reaching a server that is running.
        let secrets = Secrets::load(&self.root, &self.overrides.environment, &self.overrides.secrets)?;
        let given = secrets.get("TICKD_TOKEN").map(str::trim).filter(|token| !token.is_empty());
        given.map_or_else(|| self.state.token(), |token| Ok(token.into()))
    }

    fn workspace(&self) -> Result<Workspace> {
        let overrides = Overrides { token: Some(self.token()?), ..self.overrides.clone() };
        let workspace = Workspace::load(&self.root, overrides).map_err(unusable)?;
        logging::mask_with(&workspace.mask);
        Ok(workspace)
    }
}
