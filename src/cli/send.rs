//! `send`.

use std::{
    io::{IsTerminal, Read},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use axum::http::Method;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};
use tickd_actors::{
    records::{Attachment, Event, short_id},
    util::text,
};

use super::{
    Exit, Global,
    args::SendEvent,
    client::{self, Client, route},
    output::done,
    render,
};
use crate::api::replies::EventId;

/// If that is where the payload is.
pub fn read_standard_input(event: &mut SendEvent) -> Result<()> {
    let has_nothing_else = event.payload.is_none() && event.summary.is_empty() && event.attach.is_empty();
    if has_nothing_else || event.payload.as_deref() == Some("-") {
        event.payload = Some(standard_input()?);
    }
    Ok(())
}

fn standard_input() -> Result<String> {
    if std::io::stdin().is_terminal() {
        bail!("give the event's summary, or pipe its payload in");
    }
    let mut bytes = Vec::new();
    std::io::stdin().take(Event::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > Event::MAX_BYTES || bytes.trim_ascii().is_empty() {
        bail!("standard input must hold the event's payload, of up to 1 MiB");
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.context("standard input is not UTF-8 text, and nothing was sent; send the file with --attach")?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn attachment(path: &Path) -> Result<Value> {
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(path).and_then(|file| file.take(Attachment::MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("{} cannot be read, and nothing was sent", path.display()))?;
    ensure!(bytes.len() <= Attachment::MAX_BYTES, "{} is over 10 MiB, and nothing was sent", path.display());
    Ok(json!({"name": path.file_name().unwrap_or_default().to_string_lossy(), "data": BASE64_STANDARD.encode(bytes)}))
}

pub async fn send(global: &Global, client: &Client, given: SendEvent) -> Exit {
    let SendEvent { agent, summary, kind, source, payload, key, after, at, attach } = given;
    let summary = match (&payload, attach.first()) {
        _ if !summary.is_empty() => summary.join(" "),
        (None, Some(file)) => file.file_name().unwrap_or_default().to_string_lossy().into(),
        _ => text::line(payload.as_deref().unwrap_or_default(), 120),
    };
    let payload = payload.map(|text| serde_json::from_str(&text).unwrap_or(Value::String(text)));
    let mut event = json!({"type": kind, "source": source, "summary": summary, "payload": payload});
    if let Some(time) = after.map(|length| (Timestamp::now() + length).to_string()).or(at) {
        event["notBefore"] = time.into();
    }
    if !attach.is_empty() {
        event["attachments"] = attach.iter().map(|path| attachment(path)).collect::<Result<_>>()?;
    }
    let inbox = route(&["agents", &agent, "inbox"], &[]);
    let sent: EventId = client::read(client.open(Method::POST, &inbox, Some(event), key.as_deref()).await?).await?;
    match sent.not_before {
        Some(time) if time.0 < Timestamp::now() => eprintln!("warning: {} has passed, so it is due now", time.0),
        Some(time) => eprintln!("due {}", render::relative(time)),
        None => {}
    }
    done(global, &sent, &sent.id.map(short_id).unwrap_or_default())
}
