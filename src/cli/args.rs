//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use tickd_actors::records::{EventStatus, Mode, Status};
use tickd_config::SUGGESTED_MODEL;

use crate::logging::Format;

/// Runs LLM agents unattended, on schedules and on events.
#[derive(Parser)]
#[command(
    name = "tickd",
    version,
    after_help = "Examples:\n  tickd demo\n  tickd init && tickd check && tickd start\n  tickd status"
)]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Everywhere")]
pub struct Global {
    /// The workspace
    #[arg(short = 'C', global = true, value_name = "DIR", default_value = ".")]
    pub dir: PathBuf,
    /// Where the store and the token are kept [default: .tickd in the workspace]
    #[arg(long, global = true, value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// Print data as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Log each step
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// The form of the log lines on standard error
    #[arg(long, global = true, value_enum, default_value = "text")]
    pub log_format: Format,
}

#[derive(Args, Clone, Default)]
pub struct Running {
    /// Use this model for every agent, as PROVIDER/MODEL
    #[arg(long, value_name = "M")]
    pub model: Option<String>,
    /// KEY=VALUE, or a file of such lines; may be repeated
    #[arg(short, long, value_name = "S")]
    pub secrets: Vec<String>,
}

fn interval(text: &str) -> Result<String, String> {
    tickd_config::Timing::interval(text).map(|_| text.into())
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the server
    #[command(after_help = "Examples:\n  tickd start\n  tickd start --port 8080 --secrets prod.env")]
    Start {
        /// The address to listen on [default: server.host]
        #[arg(long)]
        host: Option<String>,
        /// 0 takes any free port [default: server.port]
        #[arg(long)]
        port: Option<u16>,
        #[command(flatten)]
        running: Running,
    },
    /// Run some daemons in the foreground, first cycle at once
    #[command(after_help = "Examples:\n  tickd daemon monitor --interval 1m\n  tickd daemon monitor --dry-run")]
    Daemon {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        /// Use this interval instead of their schedules
        #[arg(short, long, value_name = "X", value_parser = interval)]
        interval: Option<String>,
        /// Run one real cycle and exit; 1 if it fails
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        running: Running,
    },
    /// Run an example workspace in a temporary folder
    #[command(after_help = format!("Examples:\n  tickd demo\n  tickd demo --model {SUGGESTED_MODEL}"))]
    Demo {
        /// 0 takes any free port
        #[arg(long, default_value = "0")]
        port: u16,
        #[command(flatten)]
        running: Running,
    },
    /// Write a starter workspace, or one of the examples
    #[command(after_help = "Examples:\n  tickd -C ~/agents init\n  tickd init mail-triage")]
    Init {
        /// An example; any other name lists them
        name: Option<String>,
    },
    /// Validate every file and forecast costs; run nothing
    #[command(after_help = "Examples:\n  tickd check --live\n  tickd check --json")]
    Check {
        /// Also make one small call to each model, and reach each MCP server, source and sink
        #[arg(long)]
        live: bool,
        #[command(flatten)]
        running: Running,
    },
    /// Print the coming slots of an agent or a cron expression
    #[command(after_help = "Examples:\n  tickd next report\n  tickd next '0 9 * * 1-5' --tz Europe/Berlin -n 3")]
    Next {
        #[arg(value_name = "AGENT-or-CRON")]
        what: String,
        /// An IANA time zone
        #[arg(long, value_name = "Z", value_parser = tickd_config::zone)]
        tz: Option<jiff::tz::TimeZone>,
        /// Start from this time instead of now
        #[arg(long, value_name = "RFC3339")]
        after: Option<jiff::Timestamp>,
        /// How many
        #[arg(short, default_value = "5", value_parser = clap::value_parser!(u32).range(1..=100_000))]
        n: u32,
    },
    #[command(flatten)]
    Operate(Operate),
    /// Run a past session's input against today's prompt, executing nothing
    #[command(after_help = format!("Example:\n  tickd replay 019b5c1e3fa2 --model {SUGGESTED_MODEL}"))]
    Replay {
        session: String,
        #[command(flatten)]
        running: Running,
    },
    /// Try today's file, or another model, on an agent's recent ticks and kept cases; 1 if one regressed
    #[command(after_help = format!("Examples:\n  tickd eval triage --model {SUGGESTED_MODEL}\n  tickd eval triage --keep 019b5c1e3fa2"))]
    Eval(Eval),
    /// Fill an empty store from a backup
    #[command(after_help = "Example:\n  tickd restore monday.jsonl")]
    Restore { file: PathBuf },
    /// Shrink the store's file; the server must be stopped
    #[command(after_help = "Example:\n  tickd compact")]
    Compact,
    /// Print the JSON Schema of an agent's file, or of tickd.yaml
    #[command(after_help = "Example:\n  tickd schema settings > .schemas/settings.json")]
    Schema {
        #[arg(default_value = "agent")]
        of: super::schema::Of,
    },
    /// Take over supyagent's keys and memory, and turn on its powers, cloud tools and goals
    #[command(after_help = "Examples:\n  tickd import supyagent --dry-run\n  tickd import supyagent")]
    Import {
        from: Origin,
        /// Say what it would do, and write nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Print a sign-in link to the dashboard
    #[command(after_help = "Example:\n  tickd open")]
    Open,
    /// Print a systemd unit for this workspace
    #[command(after_help = "Example:\n  tickd service > ~/.config/systemd/user/tickd.service")]
    Service {
        /// Make it a system unit that runs as this user
        #[arg(long)]
        user: Option<String>,
    },
    /// Print shell completions
    #[command(after_help = "Example:\n  tickd completions bash > ~/.local/share/bash-completion/completions/tickd")]
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    #[command(after_help = "Example:\n  tickd man ~/.local/share/man/man1")]
    Man { folder: PathBuf },
}

#[derive(Clone, clap::ValueEnum)]
pub enum Origin {
    Supyagent,
}

#[derive(Args)]
pub struct Page {
    /// How many
    #[arg(short = 'n', long, default_value = "20", value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: u32,
}

/// The commands that go through the API.
#[derive(Subcommand)]
pub enum Operate {
    /// Show each daemon, open alerts and waiting approvals
    #[command(after_help = "Examples:\n  tickd status\n  tickd status monitor")]
    Status {
        /// Only daemons whose name holds this, or matches this glob
        name: Option<String>,
    },
    /// Run a tick now
    #[command(
        after_help = "Examples:\n  tickd trigger report --wait\n  tickd trigger report --input 'Only the EU region'"
    )]
    Trigger {
        /// A name, or a glob
        agent: String,
        /// Follow the tick, and exit with its result
        #[arg(short, long)]
        wait: bool,
        /// Text for this tick's prompt, and for its commands' TICKD_INPUT
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        input: Option<String>,
    },
    /// Run past slots that were missed, skipped or failed
    #[command(
        after_help = "Examples:\n  tickd backfill report --from 2026-01-05 --to 2026-01-09\n  tickd backfill report \
                            --cancel"
    )]
    Backfill(Backfill),
    /// Stop a daemon's scheduling, also across restarts
    #[command(after_help = "Examples:\n  tickd pause report\n  tickd pause 'report-*'")]
    Pause {
        /// A name, or a glob
        agent: String,
    },
    /// Start a paused or parked daemon again
    #[command(after_help = "Example:\n  tickd unpause report")]
    Unpause {
        /// A name, or a glob
        agent: String,
        /// Bring back a slot cursor that a wrong clock left in the future
        #[arg(long)]
        reset_cursor: bool,
    },
    /// Cancel an open session, or an agent's running tick
    #[command(after_help = "Examples:\n  tickd cancel 019b5c1e3fa2\n  tickd cancel report")]
    Cancel {
        #[arg(value_name = "SESSION-or-AGENT")]
        what: String,
    },
    /// List sessions, newest first
    #[command(after_help = "Examples:\n  tickd sessions report --all\n  tickd sessions --status failed")]
    Sessions {
        /// A name, or a glob
        agent: Option<String>,
        /// Only those with this status
        #[arg(long, value_parser = Vec::from_iter(Status::ALL.iter().map(|status| status.word())))]
        status: Option<String>,
        /// Only those of this mode
        #[arg(long, value_parser = Vec::from_iter(Mode::ALL.iter().map(|mode| mode.word())))]
        mode: Option<String>,
        /// Idle, skipped and missed ones too
        #[arg(long)]
        all: bool,
        /// Only those made at this date or time, or later
        #[arg(long, value_name = "T")]
        from: Option<String>,
        /// Or earlier; a date takes in all of its day
        #[arg(long, value_name = "T")]
        to: Option<String>,
        #[command(flatten)]
        page: Page,
    },
    /// Show the bill
    #[command(after_help = "Examples:\n  tickd cost --by model\n  tickd cost --month 2026-11 --csv > november.csv")]
    Cost(Cost),
    /// Compare an agent's failures and cost before and after each edit
    #[command(after_help = "Example:\n  tickd versions triage")]
    Versions { agent: String },
    /// Show what has gone wrong, recovered or not, what waits, and what was spent
    #[command(after_help = "Examples:\n  tickd digest\n  tickd digest --since '2027-01-15 18:00'")]
    Digest {
        /// How long ago, or a time
        #[arg(long, default_value = "24h")]
        since: String,
    },
    /// Show a session's transcript, or an agent's latest
    #[command(after_help = "Examples:\n  tickd show 019b5c1e3fa2\n  tickd show report")]
    Show {
        #[arg(value_name = "SESSION-or-AGENT")]
        what: String,
    },
    /// Print how the latest sessions ended, oldest first
    #[command(after_help = "Example:\n  tickd logs -f monitor")]
    Logs {
        agent: Option<String>,
        /// Go on printing sessions as they start and end
        #[arg(short, long)]
        follow: bool,
        #[command(flatten)]
        page: Page,
    },
    /// Put an event in an agent's inbox
    #[command(
        after_help = "Examples:\n  tickd send triage 'Disk full on db1'\n  curl -s https://example.com/feed.json | \
                      tickd send triage"
    )]
    Send(SendEvent),
    /// Show each source's last look, last event and error
    #[command(after_help = "Examples:\n  tickd sources\n  tickd sources triage")]
    Sources { agent: Option<String> },
    /// List an inbox, or act on its events
    #[command(after_help = "Examples:\n  tickd inbox triage --status dead\n  tickd inbox triage retry 019b5c1e3fa2")]
    Inbox {
        agent: String,
        /// Only events with this status [default: all but archived]
        #[arg(long, value_parser = Vec::from_iter(EventStatus::ALL.iter().map(|status| status.word())))]
        status: Option<String>,
        /// Only events of this type
        #[arg(long = "type", value_name = "TYPE")]
        kind: Option<String>,
        /// Only events from this source
        #[arg(long)]
        source: Option<String>,
        #[command(flatten)]
        page: Page,
        #[command(subcommand)]
        action: Option<InboxAction>,
    },
    /// List alerts, or test a sink
    #[command(after_help = "Examples:\n  tickd alerts --open\n  tickd alerts test oncall")]
    Alerts {
        /// Only this agent's
        #[arg(long)]
        agent: Option<String>,
        /// Only incidents that have not ended
        #[arg(long)]
        open: bool,
        #[command(flatten)]
        page: Page,
        #[command(subcommand)]
        action: Option<AlertsAction>,
    },
    /// List, search, add, forget and export notes
    #[command(
        after_help = "Examples:\n  tickd memory search invoice --agent triage\n  tickd memory add 'Deploys freeze on \
                      Fridays'\n  tickd memory export > MEMORY.md"
    )]
    Memory {
        /// This agent's memory instead of the global one
        #[arg(long, global = true)]
        agent: Option<String>,
        /// How many
        #[arg(short = 'n', long, global = true, default_value = "20")]
        #[arg(value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
        #[command(subcommand)]
        action: Option<MemoryAction>,
    },
    /// Let a waiting call run; with no id, list those that wait
    #[command(after_help = "Examples:\n  tickd approve 019b5c1e3fa2\n  tickd approve 019b5c1e3fa2 --edit")]
    Approve {
        id: Option<String>,
        /// Change its arguments first, in $VISUAL or $EDITOR
        #[arg(long, requires = "id")]
        edit: bool,
    },
    /// Refuse a waiting call
    #[command(after_help = "Example:\n  tickd deny 019b5c1e3fa2 'Not before Monday'")]
    Deny {
        id: String,
        /// The model is told this
        reason: Vec<String>,
    },
    /// Answer an agent's question
    #[command(after_help = "Example:\n  tickd answer 019b5c1e3fa2 'The blue one'")]
    Answer {
        id: String,
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Ask an agent something, and print its answer
    #[command(after_help = "Examples:\n  tickd ask monitor 'How full is the disk?'\n  tickd ask monitor --session \
                      019b5c1e3fa2 'And yesterday?'")]
    Ask {
        agent: String,
        #[arg(required = true)]
        message: Vec<String>,
        /// Go on with this chat
        #[arg(long, conflicts_with = "task")]
        session: Option<String>,
        /// Begin a chat that knows this session, or this agent's last tick
        #[arg(long, value_name = "SESSION", conflicts_with_all = ["task", "session"])]
        from: Option<String>,
        /// Run it as a task instead of a chat
        #[arg(long)]
        task: bool,
    },
    /// Write a backup of the store, with or without a running server
    #[command(after_help = "Example:\n  tickd backup monday.jsonl")]
    Backup { file: PathBuf },
}

#[derive(Args)]
pub struct Cost {
    /// Only this agent's, or those of a glob
    pub agent: Option<String>,
    /// Such as 2026-11 [default: this month]
    #[arg(long, conflicts_with_all = ["from", "to"])]
    pub month: Option<String>,
    /// The first day
    #[arg(long, value_name = "DAY")]
    pub from: Option<String>,
    /// The last day
    #[arg(long, value_name = "DAY")]
    pub to: Option<String>,
    /// What a row is
    #[arg(long, default_value = "agent", value_parser = ["agent", "model", "day"])]
    pub by: String,
    /// Print it for a spreadsheet
    #[arg(long)]
    pub csv: bool,
}

#[derive(Args)]
pub struct Eval {
    pub agent: String,
    /// How many of its latest ticks that did work; 0 runs only the kept cases
    #[arg(long, default_value = "20", value_parser = clap::value_parser!(u32).range(0..=1000))]
    pub last: u32,
    /// Have the model compare the old result and the new against this sentence
    #[arg(long, value_name = "TEXT")]
    pub judge: Option<String>,
    /// Write this session as a case under evals/, and run nothing
    #[arg(long, value_name = "SESSION", conflicts_with_all = ["judge", "last"])]
    pub keep: Option<String>,
    /// Do not ask before spending over a dollar
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub running: Running,
}

#[derive(Args)]
pub struct SendEvent {
    pub agent: String,
    /// Without it or an attachment, the payload is read from standard input
    pub summary: Vec<String>,
    /// The event's type
    #[arg(long = "type", value_name = "TYPE")]
    pub kind: Option<String>,
    /// Where it comes from
    #[arg(long, default_value = "cli")]
    pub source: String,
    /// JSON or text; - reads standard input
    #[arg(long)]
    pub payload: Option<String>,
    /// An idempotency key: the same key again adds nothing
    #[arg(long)]
    pub key: Option<String>,
    /// Wake the agent with it after this long, such as 20m
    #[arg(long = "in", value_name = "DURATION", value_parser = tickd_config::duration::parse, conflicts_with = "at")]
    pub after: Option<std::time::Duration>,
    /// Wake the agent with it at this time, such as 09:00 or "2027-01-15 09:00", in the agent's zone
    #[arg(long, value_name = "TIME")]
    pub at: Option<String>,
    /// A file for the model to see; may be repeated
    #[arg(long, value_name = "FILE")]
    pub attach: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Backfill {
    pub agent: String,
    /// The start of the range: a date, with or without a time, in the agent's zone
    #[arg(long, value_name = "T", required_unless_present = "cancel")]
    pub from: Option<String>,
    /// Its end, which counts too
    #[arg(long, value_name = "T", required_unless_present = "cancel")]
    pub to: Option<String>,
    /// Send the results to deliver.to
    #[arg(long)]
    pub deliver: bool,
    /// Also run slots that may have done their work
    #[arg(long)]
    pub force: bool,
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
    /// End the backfill that is under way
    #[arg(long, conflicts_with_all = ["from", "to", "deliver", "force"])]
    pub cancel: bool,
}

#[derive(Subcommand)]
pub enum InboxAction {
    /// Make an event pending again, with fresh attempts
    Retry { id: String },
    /// Mark an event as handled, which cancels one that waits for its time
    #[command(visible_alias = "cancel")]
    Archive { id: String },
    /// Remove the dead events
    Purge,
}

#[derive(Subcommand)]
pub enum AlertsAction {
    /// Send a test message to a sink
    Test { sink: String },
}

#[derive(Subcommand)]
pub enum MemoryAction {
    /// Newest first
    List,
    /// Best match first
    Search {
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// Save a note
    Add {
        #[arg(required = true)]
        content: Vec<String>,
        /// Whom or what it is about
        #[arg(long)]
        subject: Option<String>,
    },
    /// Remove a note
    Forget { id: String },
    /// Print the global notes, or those of --agent, as Markdown
    Export,
}
