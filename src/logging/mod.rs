//! Logs go to standard error, with secrets masked.

mod backlog;

use std::{
    io::{self, IsTerminal, Write},
    sync::{OnceLock, RwLock},
};

use rustix::fs::FileType;
use serde_json::{Map, Value};
use tickd_actors::util::text::{json_escape, spelt_out};
use tickd_config::Mask;
use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use self::backlog::Backlog;

static BACKLOG: OnceLock<Backlog> = OnceLock::new();
static MASK: RwLock<Option<Mask>> = RwLock::new(None);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn mask_with(mask: &Mask) {
    if let Ok(mut current) = MASK.write() {
        *current = Some(mask.clone());
    }
}

pub fn mask() -> Mask {
    MASK.read().ok().and_then(|mask| mask.clone()).unwrap_or_default()
}

pub fn masked(text: &str) -> String {
    mask().text(text).into()
}

/// The subscriber writes each line whole, so no secret is split between two writes.
struct Masking(Format);

impl Write for Masking {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = masked(&String::from_utf8_lossy(line));
        let text = if self.0 == Format::Json { flattened(&text).unwrap_or(text) } else { text };
        // The subscriber has spelt out each ESC in a message, so one that is left belongs to its colours.
        let text = spelt_out(&text, |c| if c == '\x1b' { c.into() } else { json_escape(c) });
        match BACKLOG.get() {
            Some(backlog) => backlog.add(text),
            // A full disk or a closed pipe under the log must not stop the server.
            None => drop(io::stderr().write_all(text.as_bytes())),
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// With the span's fields beside the event's own, so that `agent` and `session` are always found in one place.
fn flattened(line: &str) -> Option<String> {
    let mut fields: Map<String, Value> = serde_json::from_str(line).ok()?;
    let Value::Object(span) = fields.shift_remove("span")? else { return None };
    for (name, value) in span.into_iter().filter(|(name, _)| name != "name") {
        fields.entry(name).or_insert(value);
    }
    Some(format!("{}\n", Value::Object(fields)))
}

/// From now on, a reader that stalls costs lines, and holds nothing up. A file has no reader to wait for, and is
/// written at once, so that it has the last line before a crash.
pub fn never_wait() {
    let is_file = rustix::fs::fstat(io::stderr()).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file());
    if !is_file {
        BACKLOG.get_or_init(Backlog::start);
    }
}

pub fn finish() {
    if let Some(backlog) = BACKLOG.get() {
        backlog.finish();
    }
}

pub fn init(format: Format, level: Level) {
    let targets = Targets::new().with_target("tickd", level).with_target("tickd_actors", level);
    let registry = tracing_subscriber::registry().with(targets);
    let layer = tracing_subscriber::fmt::layer();
    let layer = layer.with_writer(move || Masking(format)).with_target(false);
    match format {
        Format::Json => registry.with(layer.json().flatten_event(true).with_span_list(false)).init(),
        Format::Text => {
            registry.with(layer.with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())).init()
        }
    }
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}
