//! Sessions as the API shows them. These shapes are public; the stored ones are not.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use tickd_actors::{
    records::{Call, Entry, Mode, Outcome, Phase, Reason, Session, Status, Step, Trigger, Usage},
    store::Tally,
};
use utoipa::ToSchema;
use uuid::Uuid;

#[derive(Clone, Copy, Serialize, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Time(pub Timestamp);

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Session)]
pub struct SessionView {
    id: Uuid,
    agent: String,
    mode: Mode,
    trigger: Trigger,
    status: Status,
    reason: Option<Reason>,
    error: Option<String>,
    result: Option<String>,
    /// The first slot that it accounts for.
    scheduled_for: Option<Time>,
    /// The last one, when `count` is more than 1.
    scheduled_until: Option<Time>,
    created_at: Time,
    started_at: Option<Time>,
    finished_at: Option<Time>,
    /// When a tick that lost its provider goes on.
    retry_at: Option<Time>,
    count: u64,
    pub usage: Usage,
    model: Option<String>,
    /// Its replies came from a file, not from a model.
    scripted: bool,
    parent_id: Option<Uuid>,
    /// How often it was cut off.
    crashes: u32,
}

impl From<&Session> for SessionView {
    fn from(session: &Session) -> Self {
        let (failure, result, retry_at) = match &session.phase {
            Phase::Ended { outcome: Outcome::Succeeded(result), .. } => (None, Some(result.clone()), None),
            Phase::Ended { outcome: Outcome::Otherwise(failure), .. } => (Some(failure), None, None),
            Phase::AwaitingRetry { at, failure } => (Some(failure), None, Some(Time(*at))),
            _ => (None, None, None),
        };
        Self {
            id: session.id,
            agent: session.agent.clone(),
            mode: session.mode,
            trigger: session.trigger,
            status: session.status(),
            reason: failure.map(|failure| failure.reason),
            error: failure.map(|failure| failure.error.clone()),
            result,
            scheduled_for: session.scheduled_for().map(Time),
            scheduled_until: session.slots.filter(|(first, last)| first != last).map(|(_, last)| Time(last)),
            created_at: Time(session.created_at),
            started_at: session.started_at.map(Time),
            finished_at: session.finished_at().map(Time),
            retry_at,
            count: session.count,
            usage: session.usage,
            model: session.model.clone(),
            scripted: session.model.as_ref().is_some_and(|model| model.starts_with("script/")),
            parent_id: session.parent,
            crashes: session.crashes,
        }
    }
}

/// What was spent on one day.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spend {
    tokens: i64,
    /// Of the calls whose cost is known.
    known_cost_usd: f64,
    /// Null if any call's cost is unknown.
    cost_usd: Option<f64>,
}

impl From<Tally> for Spend {
    fn from(Tally([tokens, nanos, unknown]): Tally) -> Self {
        let known_cost_usd = nanos as f64 / 1e9;
        Self { tokens, known_cost_usd, cost_usd: (unknown == 0).then_some(known_cost_usd) }
    }
}

#[derive(Serialize, ToSchema)]
pub struct ToolCall {
    id: String,
    pub name: String,
    /// An object, or the model's own text if that was not one.
    pub arguments: Value,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    /// `system`, `user`, `assistant`, `tool`, `check`, or `note` for what tickd records and no model sees.
    pub role: &'static str,
    pub content: String,
    at: Time,
    /// The tool, the kind of check, or the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub tool_calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    is_error: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub denial: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
}

/// A journal as a transcript.
pub fn messages(steps: &[Step]) -> Vec<Message> {
    let (mut all, mut calls, mut last_ms) = (Vec::new(), [].iter(), 0);
    for step in steps {
        let duration_ms = Some(step.elapsed_ms.saturating_sub(last_ms));
        last_ms = if matches!(step.entry, Entry::Delegated { .. }) { last_ms } else { step.elapsed_ms };
        let plain = |role, content: &str| Message {
            role,
            content: content.into(),
            at: Time(step.at),
            name: None,
            tool_calls: Vec::new(),
            tool_call_id: None,
            is_error: None,
            denial: None,
            duration_ms: None,
            usage: None,
        };
        let shown = |call: &Call| ToolCall {
            id: call.id.clone(),
            name: call.name.clone(),
            arguments: call.parsed().unwrap_or(call.arguments.as_str().into()),
        };
        let message = match &step.entry {
            Entry::Prompt { system, context, instruction } => {
                all.insert(0, plain("system", system));
                plain("user", format!("{context}\n\n{instruction}").trim())
            }
            Entry::Input { text } | Entry::Notice { text } => plain("user", text),
            Entry::Reply(reply) => {
                calls = reply.calls.iter();
                let tool_calls = reply.calls.iter().map(shown).collect();
                Message {
                    name: Some(reply.model.clone()),
                    tool_calls,
                    duration_ms,
                    usage: Some(reply.usage),
                    ..plain("assistant", &reply.text)
                }
            }
            Entry::Result(result) => {
                let (name, tool_call_id) = calls.next().map(|call| (call.name.clone(), call.id.clone())).unzip();
                Message {
                    name,
                    tool_call_id,
                    is_error: Some(result.error),
                    denial: result.denial.clone(),
                    duration_ms,
                    ..plain("tool", &result.output)
                }
            }
            Entry::Checked(check) => {
                let (name, is_error) = (Some(check.stage.to_string()), Some(check.code != Some(0)));
                Message { name, is_error, denial: check.denial.clone(), duration_ms, ..plain("check", &check.output) }
            }
            Entry::Unanswered { error, .. } | Entry::SourceFailed { error } => {
                Message { is_error: Some(true), ..plain("note", error) }
            }
            Entry::Asked { approval } => {
                plain("note", &format!("Waiting for approval {}.", tickd_actors::queries::short_id(*approval)))
            }
            Entry::Delegated { session } => plain("note", &format!("Delegated to session {session}.")),
            Entry::Compacted { summary: Some(summary), usage, .. } => Message {
                usage: Some(*usage),
                ..plain("note", &format!("Earlier turns were summarised for the model:\n{summary}"))
            },
            Entry::Compacted { .. } => plain("note", "Old tool output was dropped from the model's view."),
            Entry::ReasoningDropped => plain("note", "The model's earlier reasoning is no longer sent back to it."),
            Entry::Leased { .. } | Entry::Calling { .. } | Entry::Began(_) | Entry::Answered { .. } => continue,
        };
        all.push(message);
    }
    all
}
