//! Following sessions as they run.

use std::{collections::HashSet, io::Write, time::Duration};

use anyhow::{Result, bail};
use futures_util::{StreamExt, stream::BoxStream};
use serde_json::Value;

use super::{
    Exit, Global,
    client::{Client, route},
    render::{self, plain},
};

fn is_open(session: &Value) -> bool {
    matches!(session["status"].as_str(), Some("queued" | "running" | "waiting"))
}

/// Waits for a session to end. With `events`, its work goes to standard error as it happens.
pub async fn until_ended(client: &Client, id: &str, mut events: Option<BoxStream<'static, Value>>) -> Result<Value> {
    let steps = events.is_some();
    let (mut shown, mut waiting) = (0, false);
    let mut text = TextOnScreen::default();
    loop {
        let session = client.get(&route(&["sessions", id], &[])).await?;
        let all = session["messages"].as_array().into_iter().flatten();
        let is_answer = |message: &Value| message["role"] == "assistant" && message["toolCalls"].is_null();
        let work: Vec<_> = all
            .filter(|message| message["role"] != "system" && message["role"] != "user" && !is_answer(message))
            .collect();
        for message in work.iter().skip(shown).filter(|_| steps) {
            text.end_line();
            eprintln!("{}", render::message(message));
        }
        shown = work.len();
        if !std::mem::replace(&mut waiting, session["status"] == "waiting") && waiting {
            match &session["retryAt"] {
                Value::Null => eprintln!("waiting for an approval; `tickd approve` lists them"),
                at => eprintln!("waiting for its provider; it goes on {}", render::relative(at)),
            }
        }
        let follow = async {
            while let Some(events) = &mut events
                && let Some(event) = events.next().await
            {
                text.show(&event, id);
            }
            std::future::pending::<()>().await;
        };
        // The last words of a session that has ended may still be on their way.
        let pause = Duration::from_millis(if is_open(&session) { 100 } else { 10 });
        let _ = tokio::time::timeout(pause, follow).await;
        if !is_open(&session) {
            text.end_line();
            return Ok(session);
        }
    }
}

/// Replies as they are being written.
#[derive(Default)]
struct TextOnScreen {
    /// The step whose text the cursor stands after.
    open_line: Option<u64>,
}

impl TextOnScreen {
    fn show(&mut self, event: &Value, session: &str) {
        if event["type"] != "text" || event["session"] != session {
            return;
        }
        if self.open_line != event["index"].as_u64() {
            self.end_line();
        }
        self.open_line = event["index"].as_u64();
        eprint!("{}", plain(&event["text"]));
    }

    fn end_line(&mut self) {
        if self.open_line.take().is_some() {
            eprintln!();
        }
    }
}

/// Prints how a session ended. Having had nothing to do is no failure.
pub fn conclude(global: &Global, session: &Value) -> bool {
    let status = plain(&session["status"]);
    if global.json {
        render::json(session);
    } else {
        eprintln!("{} {} {status} in {}", plain(&session["agent"]), render::id(&session["id"]), render::took(session));
        match session["result"].as_str() {
            Some(result) => {
                say!("{}{}", if session["scripted"] == true { "(scripted) " } else { "" }, render::text(result))
            }
            None => eprintln!("{}", render::gist(session, 2000)),
        }
    }
    status == "succeeded" || status == "idle"
}

fn log_line(global: &Global, session: &Value) -> String {
    if global.json {
        return render::json_text(&session.to_string());
    }
    let at = ["finishedAt", "startedAt", "createdAt"]
        .iter()
        .find_map(|key| session[key].as_str()?.parse::<jiff::Timestamp>().ok());
    let at = at.unwrap_or_default().to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T").to_string();
    let line = format!(
        "{at}  {}  {}  {}  {}",
        render::id(&session["id"]),
        plain(&session["agent"]),
        render::paint(&plain(&session["status"])),
        render::gist(session, 300)
    );
    line.trim_end().into()
}

pub async fn logs(global: &Global, client: &Client, agent: Option<String>, follow: bool, limit: usize) -> Exit {
    if follow && !client.has_server() {
        bail!("no server is running, so there is nothing to follow; run `tickd start`");
    }
    // Hints carry the agent's own name, which need not be the one that was typed.
    let agent = match agent {
        Some(typed) => {
            let found = client.get(&route(&["agents", &typed], &[])).await.unwrap_or_default();
            Some(found["name"].as_str().map_or(typed, String::from))
        }
        None => None,
    };
    let recent = route(&["sessions"], &[("agent", agent.clone()), ("all", Some("true".into()))]);
    // Opened first, so that nothing falls between the list and the stream.
    let mut stream = if follow { Some(client.events().await?) } else { None };
    let mut seen = HashSet::new();
    let mut fresh = client.list(&recent, "sessions", limit).await?;
    fresh.reverse();
    loop {
        if seen.len() > 100_000 {
            seen.clear();
        }
        for session in fresh.drain(..) {
            let is_new = seen.insert(format!("{} {} {}", session["id"], session["status"], session["finishedAt"]));
            // `tickd logs -f | head` ends when its reader does.
            if is_new && writeln!(std::io::stdout(), "{}", log_line(global, &session)).is_err() {
                return Ok(true);
            }
        }
        let Some(hints) = &mut stream else { return Ok(true) };
        let Some(hint) = hints.next().await else { bail!("the server has stopped") };
        if hint["type"] == "resync" {
            eprintln!("warning: some sessions went by too fast to be shown; `tickd sessions` lists them");
        }
        // An idle tick may have joined the record before it by now, and then it is not found.
        if hint["type"] == "session"
            && agent.as_ref().is_none_or(|name| hint["agent"] == *name)
            && let Ok(Value::Object(mut session)) = client.get(&route(&["sessions", &plain(&hint["id"])], &[])).await
        {
            session.shift_remove("messages");
            fresh.push(session.into());
        }
    }
}
