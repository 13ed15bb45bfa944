//! How data looks in a terminal. Text from agents and events cannot control it.

use std::io::IsTerminal;
use std::sync::LazyLock;
pub use tickd_actors::util::text::counted;

use comfy_table::Table;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use tickd_actors::records::Usage;
use tickd_actors::util;
use tickd_actors::util::text::{json_escape, spelt_out};

use crate::api::replies::{Message, SessionView, Spend, Time};

static COLOUR: LazyLock<bool> =
    LazyLock::new(|| std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none());

/// With control characters, and those that reorder text, spelt out.
pub fn text(raw: &str) -> String {
    spelt_out(&raw.replace("\r\n", "\n"), |c| c.escape_unicode().to_string())
}

/// The same JSON, but with escapes also for the control characters that JSON itself lets through.
pub fn json_text(json: &str) -> String {
    spelt_out(json, json_escape)
}

/// A string's own text, nothing for null, and JSON for the rest.
pub fn plain(value: &Value) -> String {
    match value {
        Value::String(string) => text(string),
        Value::Null => String::new(),
        other => text(&other.to_string()),
    }
}

pub fn brief(raw: &str, width: usize) -> String {
    util::text::line(&text(raw), width)
}

pub fn brief_if_any(raw: &Option<String>, width: usize) -> String {
    brief(raw.as_deref().unwrap_or_default(), width)
}

pub fn paint(word: &str) -> String {
    let colour = match word {
        "succeeded" | "active" | "delivered" | "recovered" | "ok" => 32,
        "failed" | "timed_out" | "interrupted" | "dead" | "regressed" | "parked" | "open" | "error" => 31,
        "running" | "leased" => 36,
        "waiting" | "paused" | "missed" | "pending" | "queued" | "warning" => 33,
        _ => return word.into(),
    };
    if *COLOUR { format!("\x1b[{colour}m{word}\x1b[0m") } else { word.into() }
}

pub fn span(seconds: f64) -> String {
    match seconds.abs() {
        s if s < 1.0 => format!("{:.0}ms", s * 1000.0),
        s if s < 90.0 => format!("{s:.0}s"),
        s if s < 5400.0 => format!("{:.0}m", s / 60.0),
        s if s < 129_600.0 => format!("{:.0}h", s / 3600.0),
        s => format!("{:.0}d", s / 86_400.0),
    }
}

pub fn relative(time: impl Into<Option<Time>>) -> String {
    match time.into().map(|Time(at)| at.duration_since(Timestamp::now()).as_secs_f64()) {
        None => "-".into(),
        Some(ahead) if ahead.abs() < 1.0 => "now".into(),
        Some(ahead) if ahead > 0.0 => format!("in {}", span(ahead)),
        Some(ago) => format!("{} ago", span(ago)),
    }
}

pub fn took(session: &SessionView) -> String {
    match (session.started_at, session.finished_at) {
        (Some(Time(start)), Some(Time(end))) => span(end.duration_since(start).as_secs_f64()),
        _ => "-".into(),
    }
}

pub fn dollars(cost: Option<f64>) -> String {
    cost.map_or("cost unknown".into(), |usd| {
        if usd >= 1.0 || usd == 0.0 { format!("${usd:.2}") } else { format!("${usd:.4}") }
    })
}

pub fn spent(tokens: u64, cost_usd: Option<f64>) -> String {
    match (tokens, cost_usd) {
        (0, Some(0.0)) => "-".into(),
        (0, _) => dollars(cost_usd),
        _ => format!("{tokens} tokens, {}", dollars(cost_usd)),
    }
}

pub fn usage(usage: Usage) -> String {
    spent(usage.tokens(), usage.cost_usd)
}

pub fn spend(day: &Spend) -> String {
    spent(day.tokens.try_into().unwrap_or(0), day.cost_usd)
}

/// How a session ended, in words.
pub fn gist(session: &SessionView, width: usize) -> String {
    let slot = session.scheduled_for.filter(|_| session.trigger == tickd_actors::records::Trigger::Backfill);
    let mut labels = slot.map(|slot| format!("(for {}) ", slot.0)).unwrap_or_default();
    if session.scripted {
        labels += "(scripted) ";
    }
    let Some(reason) = session.reason else { return format!("{labels}{}", brief_if_any(&session.result, width)) };
    let count = if session.count > 1 { format!("{} slots; ", session.count) } else { String::new() };
    format!("{labels}{count}{reason}: {}", brief_if_any(&session.error, width))
}

/// The column headed STATUS or STATE is coloured, after the layout, which escape codes would upset.
pub fn table(header: &[&str], rows: Vec<Vec<String>>) {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header).add_rows(rows.clone());
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    let coloured = header.iter().position(|name| ["STATUS", "STATE"].contains(name));
    let words = std::iter::once(None).chain(rows.iter().map(|row| row.get(coloured?)));
    for (line, word) in table.lines().zip(words.chain(std::iter::repeat(None))) {
        say!(
            "{}",
            word.map_or(line.clone(), |word| line.replacen(&format!("  {word} "), &format!("  {} ", paint(word)), 1))
                .trim_end()
        );
    }
}

pub fn json(value: &impl Serialize) {
    say!("{}", json_text(&format!("{:#}", json!(value))));
}

pub fn message(message: &Message) -> String {
    let facts = [
        message.name.as_deref().map(text),
        message.duration_ms.map(|ms| span(ms as f64 / 1000.0)),
        message.usage.map(usage),
    ];
    let facts: Vec<_> = facts.into_iter().flatten().filter(|fact| fact.len() > 1).collect();
    let mut shown = message.role.word().to_owned();
    if !facts.is_empty() {
        shown += &format!(" ({})", facts.join(", "));
    }
    for line in text(&message.content).lines() {
        shown += &format!("\n  {line}");
    }
    for file in &message.attachments {
        shown += &format!("\n  + {} ({}, {} bytes) {}", text(&file.name), file.media_type, file.bytes, file.id);
    }
    for call in &message.tool_calls {
        shown += &format!("\n  -> {} {}", text(&call.name), plain(&call.arguments));
    }
    for denial in message.denial.iter().flat_map(|all| all.lines()) {
        shown += &format!("\n  !! {}", text(denial));
    }
    shown
}
