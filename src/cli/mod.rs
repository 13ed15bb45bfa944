//! The commands. Data goes to standard output, and logs to standard error.

/// `println!`, but a reader that has gone away is no reason to panic.
macro_rules! say {
    ($($argument:tt)*) => {{
        use std::io::Write;
        $crate::cli::output::note_written(writeln!(std::io::stdout(), $($argument)*));
    }};
}

mod approvals;
mod args;
mod backfill;
mod check;
mod client;
mod control;
mod cost;
mod digest;
mod eval;
mod forecast;
mod import;
mod invocation;
mod leaks;
mod lists;
mod live;
mod many;
mod memory;
mod next;
mod output;
mod people;
mod rehearsal;
mod render;
mod replay;
mod schema;
mod send;
mod serve;
mod setup;
mod status;
mod transfer;
mod watch;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};
use tracing::Level;

use self::args::{Cli, Command, Global, Running};
use self::invocation::Invocation;
use crate::logging;

/// A command that has run to its end has succeeded or not, and has said so itself.
type Exit = Result<bool>;

pub fn main() -> ExitCode {
    let Cli { global, command } = Cli::parse();
    let serves = matches!(command, Command::Start { .. } | Command::Daemon { .. } | Command::Demo { .. });
    let level = if serves { Level::INFO } else { Level::WARN };
    logging::init(global.log_format, if global.verbose { Level::DEBUG } else { level });
    if serves {
        logging::never_wait();
    }
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(run(&global, command));
        // A read that blocks for good must not keep the process alive.
        runtime.shutdown_timeout(std::time::Duration::from_millis(500));
        if serves { outcome } else { outcome.and_then(output::if_all_written) }
    });
    logging::finish();
    if let Err(error) = &outcome {
        match global.log_format {
            logging::Format::Json => tracing::error!("{error:#}"),
            logging::Format::Text => eprintln!("error: {}", render::text(&logging::masked(&format!("{error:#}")))),
        }
    }
    logging::finish();
    if outcome.unwrap_or(false) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

async fn run(global: &Global, command: Command) -> Exit {
    match command {
        Command::Start { host, port, running } => serve::start(global, host, port, &running).await,
        Command::Daemon { names, interval, dry_run, running } => {
            serve::daemon(global, names, interval, dry_run, &running).await
        }
        Command::Demo { port, running } => serve::demo(global, port, &running).await,
        Command::Init { name } => setup::init(global, name.as_deref()),
        Command::Check { live, running } => check::check(global, &running, live).await,
        Command::Next { what, tz, after, n } => next::next(global, &what, tz, after, n as usize).await,
        Command::Operate(command) => control::operate(global, command).await,
        Command::Replay { session, running } => replay::replay(global, &session, &running).await,
        Command::Eval(asked) => eval::eval(global, asked).await,
        Command::Restore { file } => transfer::restore(global, &file).await,
        Command::Compact => transfer::compact(global).await,
        Command::Schema { of } => {
            say!("{}", of.json()?);
            Ok(true)
        }
        Command::Man { folder } => {
            std::fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
                .with_context(|| format!("cannot write into the folder {}", folder.display()))?;
            Ok(true)
        }
        Command::Import { from: args::Origin::Supyagent, dry_run } => import::supyagent(global, dry_run).await,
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
