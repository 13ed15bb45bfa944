//! The tools by which agents reach each other, and people.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answered, Mishap, done, marked};
use crate::{
    daemon,
    inbox::{self, NewEvent},
    incidents::{self, Trouble},
    ports::arguments,
    queries::{self, SessionFilter},
    records::{Mark, Session, Status, ToolResult},
    rules::events::MAX_HOPS,
    store::Tx,
    text,
    tick::Run,
};

pub(super) async fn send_event(run: &Run, given: &Value, tx: &mut Tx) -> Answered {
    #[derive(Deserialize)]
    struct Send {
        agent: String,
        summary: String,
        #[serde(default)]
        payload: Value,
    }
    let (send, world): (Send, _) = (arguments(given)?, &run.job.world);
    let workspace = world.workspace();
    let target = workspace.find(&send.agent).map_err(Mishap::Told)?;
    if run.job.hops >= MAX_HOPS {
        let message = format!(
            "an event for {} was not sent: the chain of agents waking agents has made {MAX_HOPS} hops",
            target.name
        );
        let trouble = Trouble::new(&run.agent.name, incidents::HOP_LIMIT, message.clone())
            .during(run.job.session.id, run.job.hops);
        incidents::raise(world, &run.db, tx, trouble).await?;
        return Ok(ToolResult {
            output: message,
            error: true,
            mark: Some(Mark::Alerted(incidents::HOP_LIMIT.into())),
            ..ToolResult::default()
        });
    }
    if !inbox::has_room(&run.db, &target.name, inbox::MAX_EVENT_BYTES).await? {
        return Err(inbox::full(&target.name).into());
    }
    let structured = send.payload.as_str().and_then(|text| serde_json::from_str(text).ok()).filter(Value::is_object);
    let event = NewEvent {
        kind: "message".into(),
        source: format!("agent:{}", run.agent.name),
        summary: send.summary,
        payload: structured.unwrap_or(send.payload),
        wakes: !target.daemon,
        hops: run.job.hops + 1,
        ..NewEvent::default()
    };
    inbox::add(world, tx, &target.name, event)?;
    done("Sent.")
}

pub(super) async fn send_alert(run: &Run, given: &Value, tx: &mut Tx) -> Answered {
    #[derive(Deserialize)]
    struct Send {
        message: String,
        key: Option<String>,
    }
    let send: Send = arguments(given)?;
    let mask = &run.job.world.workspace().mask;
    let key =
        send.key.map(|key| text::line(&mask.text(&key), 100)).filter(|key| !key.is_empty()).unwrap_or("alert".into());
    if crate::tick::approval::is_about_one(&key) {
        return Err(Mishap::Told("Keys that start with `approval:` are tickd's own. Use another.".into()));
    }
    let trouble = Trouble::new(&run.agent.name, &key, send.message).during(run.job.session.id, run.job.hops);
    let said = match incidents::raise(&run.job.world, &run.db, tx, trouble).await? {
        true => "Sent.".into(),
        false => format!(
            "The operators already know of `{key}`, so nothing new was sent. Use another key for another problem."
        ),
    };
    marked(said, Mark::Alerted(key))
}

pub(super) async fn list_sessions(run: &Run, given: &Value) -> Answered {
    #[derive(Deserialize)]
    struct List {
        agent: Option<String>,
        status: Option<Status>,
    }
    let List { agent, status } = arguments(given)?;
    let filter = SessionFilter { agent: agent.filter(|name| !name.is_empty()), status, ..SessionFilter::default() };
    let line = |session: &Session| {
        let reason = session.outcome().and_then(|outcome| Some(outcome.failure()?.reason));
        let mut line = json!({"id": session.id, "agent": session.agent, "mode": session.mode, "status": session.status(), "startedAt": session.started_at, "reason": reason});
        if session.id == run.job.context.scope {
            line["this_is_you"] = true.into();
        }
        line.to_string()
    };
    let lines: Vec<_> = queries::sessions(&run.db, &filter, None, 50).await?.records.iter().map(line).collect();
    done(if lines.is_empty() { "No sessions.".into() } else { lines.join("\n") })
}

/// The other daemon commits the cancellation itself. Repeating it after a crash finds the session ended.
pub(super) async fn cancel_session(run: &Run, given: &Value) -> Answered {
    let found = queries::by_id::<Session>(&run.db, given["id"].as_str().unwrap_or_default()).await?;
    match found.as_slice() {
        [session] if [run.job.context.scope, run.job.session.id].contains(&session.id) => {
            Err(Mishap::Told("That is this run. Call fail to end it.".into()))
        }
        [session] => daemon::cancel(&run.job.world, session).await.map_err(Mishap::from).and(done("Cancelled.")),
        _ => Err(Mishap::Told("There is no such session; list_sessions shows the ids.".into())),
    }
}
