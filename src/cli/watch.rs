//! Following sessions as they run.

use std::collections::HashSet;
use std::io::Write;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use tickd_actors::TextInFlight;
use tickd_actors::records::{Hint, Status, short_id};
use uuid::Uuid;

use super::client::{Client, route};
use super::{Exit, Global, render};
use crate::api::replies::{AgentView, Message, SessionView, Sessions, Speaker, StreamEvent, Time, Transcript};

/// Neither what the agent was told nor its answer.
fn is_work(message: &Message) -> bool {
    match message.role {
        Speaker::System | Speaker::User => false,
        Speaker::Assistant => !message.tool_calls.is_empty(),
        Speaker::Tool | Speaker::Check | Speaker::Note => true,
    }
}

/// Waits for a session to end. With `events`, its work goes to standard error as it happens.
pub async fn until_ended(
    client: &Client,
    id: Uuid,
    mut events: Option<BoxStream<'static, StreamEvent>>,
) -> Result<Transcript> {
    let mut shown = 0;
    let mut was_waiting = false;
    let mut text = TextOnScreen::default();
    loop {
        let transcript: Transcript = client.get(&format!("/sessions/{id}")).await?;
        let session = &transcript.session;
        if events.is_some() {
            for message in transcript.messages.iter().filter(|message| is_work(message) && !message.partial).skip(shown)
            {
                text.end_line();
                eprintln!("{}", render::message(message));
                shown += 1;
            }
        }
        let is_waiting = session.status == Status::Waiting;
        if is_waiting && !was_waiting {
            match session.retry_at {
                None => eprintln!("waiting for an approval; `tickd approve` lists them"),
                Some(at) => eprintln!("waiting for its provider; it goes on {}", render::relative(at)),
            }
        }
        was_waiting = is_waiting;
        let follow = async {
            while let Some(events) = &mut events
                && let Some(event) = events.next().await
            {
                if let StreamEvent::Text(piece) = event
                    && piece.session == id
                {
                    text.show(&piece);
                }
            }
            std::future::pending::<()>().await;
        };
        // The last words of a session that has ended may still be on their way.
        let pause = Duration::from_millis(if session.status.is_open() { 100 } else { 10 });
        let _ = tokio::time::timeout(pause, follow).await;
        if !session.status.is_open() {
            text.end_line();
            for cut_off in transcript.messages.iter().filter(|message| message.partial && events.is_some()) {
                eprintln!("{}", render::message(cut_off));
            }
            return Ok(transcript);
        }
    }
}

/// Replies as they are being written.
#[derive(Default)]
struct TextOnScreen {
    /// The step whose text the cursor stands after.
    open_line: Option<usize>,
}

impl TextOnScreen {
    fn show(&mut self, piece: &TextInFlight) {
        if self.open_line != Some(piece.index) {
            self.end_line();
        }
        self.open_line = Some(piece.index);
        eprint!("{}", render::text(&piece.text));
    }

    fn end_line(&mut self) {
        if self.open_line.take().is_some() {
            eprintln!();
        }
    }
}

/// Prints how a session ended, and returns whether that was well.
pub fn conclude(global: &Global, transcript: &Transcript) -> bool {
    let session = &transcript.session;
    if global.json {
        render::json(transcript);
    } else {
        let agent = render::text(&session.agent);
        eprintln!("{agent} {} {} in {}", short_id(session.id), session.status, render::took(session));
        match &session.result {
            Some(result) => say!("{}{}", if session.scripted { "(scripted) " } else { "" }, render::text(result)),
            None => eprintln!("{}", render::gist(session, 2000)),
        }
    }
    went_well(transcript)
}

/// Having had nothing to do is no failure.
pub fn went_well(transcript: &Transcript) -> bool {
    matches!(transcript.session.status, Status::Succeeded | Status::Idle)
}

/// A line of the log, in both of its forms.
struct Logged {
    session: SessionView,
    json: Value,
}

impl Logged {
    fn listed(session: SessionView) -> Self {
        Self { json: json!(session), session }
    }

    fn followed(transcript: Transcript) -> Self {
        let mut json = json!(transcript);
        if let Some(fields) = json.as_object_mut() {
            fields.shift_remove("messages");
        }
        Self { session: transcript.session, json }
    }

    fn line(&self, global: &Global) -> String {
        if global.json {
            return render::json_text(&self.json.to_string());
        }
        let session = &self.session;
        let Time(at) = session.finished_at.or(session.started_at).unwrap_or(session.created_at);
        let line = format!(
            "{}  {}  {}  {}  {}",
            at.to_zoned_datetime(TimeZone::system()).strftime("%F %T"),
            short_id(session.id),
            render::text(&session.agent),
            render::paint(session.status.word()),
            render::gist(session, 300)
        );
        line.trim_end().into()
    }
}

pub async fn logs(global: &Global, client: &Client, agent: Option<String>, follow: bool, limit: usize) -> Exit {
    if follow && !client.has_server() {
        bail!("no server is running, so there is nothing to follow; run `tickd start`");
    }
    // Hints carry the agent's own name, which need not be the one that was typed.
    let agent = match agent {
        Some(typed) => {
            let found = client.get::<AgentView>(&route(&["agents", &typed], &[])).await;
            Some(found.map_or(typed, |agent| agent.name))
        }
        None => None,
    };
    // Opened first, so that nothing falls between the list and the stream.
    let mut stream = if follow { Some(client.events().await?) } else { None };
    let query = [("agent", agent.clone()), ("all", Some("true".into()))];
    let recent = client.list::<Sessions>(&["sessions"], &query, limit).await?;
    let mut fresh: Vec<_> = recent.into_iter().rev().map(Logged::listed).collect();
    let mut seen = HashSet::new();
    loop {
        if seen.len() > 100_000 {
            seen.clear();
        }
        for logged in fresh.drain(..) {
            let is_new = seen.insert((logged.session.id, logged.session.status, logged.session.finished_at));
            // `tickd logs -f | head` ends when its reader does.
            if is_new && writeln!(std::io::stdout(), "{}", logged.line(global)).is_err() {
                return Ok(true);
            }
        }
        let Some(events) = &mut stream else { return Ok(true) };
        match events.next().await {
            None => bail!("the server has stopped"),
            Some(StreamEvent::Changed(Hint::Resync)) => {
                eprintln!("warning: some sessions went by too fast to be shown; `tickd sessions` lists them");
            }
            Some(StreamEvent::Changed(Hint::Session { id, agent: whose, .. })) => {
                // An idle tick may have joined the record before it by now, and then it is not found.
                if agent.as_ref().is_none_or(|name| *name == whose)
                    && let Ok(transcript) = client.get(&format!("/sessions/{id}")).await
                {
                    fresh.push(Logged::followed(transcript));
                }
            }
            Some(_) => {}
        }
    }
}
