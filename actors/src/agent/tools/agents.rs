//! The tools by which agents reach each other, and people.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tickd_config::{Agent, Offer};

use super::{Answered, StoreTool, done, done_with, list_or, told};
use crate::agent::run::Run;
use crate::ledger::{Paging, SessionFilter, Tx};
use crate::ports::{Definition, Effect};
use crate::records::{CallEffect, Cause, Event, IncidentKey, NewEvent, Session, Status, ToolResult};
use crate::rules::events::MAX_HOPS;
use crate::rules::incidents::NewIncident;
use crate::rules::journal;
use crate::util::text;

const MAX_ALERTS: usize = 20;

#[derive(Deserialize, JsonSchema)]
pub(super) struct SendEvent {
    agent: String,
    summary: String,
    #[serde(default)]
    #[schemars(with = "String")]
    payload: Value,
}

impl Definition for SendEvent {
    const NAME: &str = "send_event";
    const GROUP: &str = "agents";
    const EFFECT: Effect = Effect::Store;
    const DESCRIPTION: &str = "Put an event in an agent's inbox.";
}

#[async_trait]
impl StoreTool for SendEvent {
    async fn call(self, run: &Run<'_>, tx: &mut Tx) -> Answered {
        let ledger = run.ledger();
        let workspace = ledger.workspace();
        let target = workspace.find(&self.agent).map_err(told)?;
        if run.assignment.hops >= MAX_HOPS {
            let why = format!("the chain of agents waking agents has made {MAX_HOPS} hops");
            let output = format!("an event for {} was not sent: {why}", target.name);
            ledger.raise(tx, run.own(NewIncident::new(&run.agent.name, IncidentKey::HopLimit, output.clone()))).await?;
            let effect = Some(CallEffect::Alerted(IncidentKey::HopLimit));
            return Ok(ToolResult { output, error: true, effect, ..ToolResult::default() });
        }
        if let Some(full) = ledger.lack_of_room(&target.name).await? {
            return Err(full.into());
        }
        let structured =
            self.payload.as_str().and_then(|text| serde_json::from_str(text).ok()).filter(Value::is_object);
        let event = NewEvent {
            kind: "message".into(),
            source: format!("{}{}", Event::FROM_AGENT, run.agent.name),
            summary: self.summary,
            payload: structured.unwrap_or(self.payload),
            wakes: !target.daemon,
            cause: Some(Cause::Session(run.assignment.session.id)),
            hops: run.assignment.hops + 1,
            origin: run.origin(),
            ..NewEvent::default()
        };
        ledger.add_event(tx, &target.name, event)?;
        done("Sent.")
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SendAlert {
    message: String,
    key: Option<String>,
}

impl Definition for SendAlert {
    const NAME: &str = "send_alert";
    const GROUP: &str = "agents";
    const EFFECT: Effect = Effect::Store;
    const DESCRIPTION: &str = "Alert the operators. One key is one ongoing problem.";
}

#[async_trait]
impl StoreTool for SendAlert {
    fn offer(agent: &Agent, _: bool) -> Offer {
        if agent.alerts_to.is_empty() { Offer::IfNamed } else { Offer::Always }
    }

    async fn call(self, run: &Run<'_>, tx: &mut Tx) -> Answered {
        let key = text::line(&run.ledger().workspace().mask.text(&self.key.unwrap_or_default()), 100);
        if key.starts_with("approval:") {
            return Err(told("Keys that start with `approval:` are tickd's own. Use another."));
        }
        let key = IncidentKey::chosen_by_a_model(if key.is_empty() { "alert".into() } else { key });
        if journal::alerted(journal::turn(&run.steps)).filter(|earlier| *earlier != key).count() >= MAX_ALERTS {
            return Err(told(format!(
                "Nothing was sent: one run raises at most {MAX_ALERTS} alerts. Put the rest in your reply."
            )));
        }
        let incident = run.own(NewIncident::new(&run.agent.name, key.clone(), self.message));
        let said = if run.ledger().raise(tx, incident).await? {
            "Sent.".into()
        } else {
            format!(
                "The operators already know of `{key}`, so nothing new was sent. Use another key for another problem."
            )
        };
        done_with(said, CallEffect::Alerted(key))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ListSessions {
    agent: Option<String>,
    #[schemars(with = "Option<String>")]
    status: Option<Status>,
}

impl Definition for ListSessions {
    const NAME: &str = "list_sessions";
    const GROUP: &str = "agents";
    const EFFECT: Effect = Effect::Store;
    const DESCRIPTION: &str = "List recent sessions, e.g. with status running.";
}

#[async_trait]
impl StoreTool for ListSessions {
    async fn call(self, run: &Run<'_>, _: &mut Tx) -> Answered {
        let agent = self.agent.filter(|name| !name.is_empty());
        let filter = SessionFilter { agent, status: self.status, ..SessionFilter::default() };
        let line = |session: &Session| {
            let mut line = json!({
                "id": session.id,
                "agent": session.agent,
                "mode": session.mode,
                "status": session.status(),
                "startedAt": session.started_at,
                "reason": session.outcome().and_then(|outcome| Some(outcome.failure()?.reason)),
            });
            if session.id == run.assignment.context.scope {
                line["this_is_you"] = true.into();
            }
            line.to_string()
        };
        let page = run.ledger().sessions(&filter, Paging::first(50)).await?;
        list_or(page.records.iter().map(line).collect(), "No sessions.")
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct CancelSession {
    id: String,
}

impl Definition for CancelSession {
    const NAME: &str = "cancel_session";
    const GROUP: &str = "agents";
    const EFFECT: Effect = Effect::Store;
    const DESCRIPTION: &str = "Cancel an open session.";
}

#[async_trait]
impl StoreTool for CancelSession {
    const ACTS_AT_ONCE: bool = true;

    async fn call(self, run: &Run<'_>, _: &mut Tx) -> Answered {
        let found = run.ledger().by_id::<Session>(&self.id).await?;
        let [session] = found.as_slice() else {
            return Err(told("There is no such session; list_sessions shows the ids."));
        };
        if [run.assignment.context.scope, run.assignment.session.id].contains(&session.id) {
            return Err(told("That is this run. Call fail to end it."));
        }
        // The other daemon commits this itself. Repeating it after a crash finds the session ended.
        run.needs().requests.cancel(session).await?;
        done("Cancelled.")
    }
}
