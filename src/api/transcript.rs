//! A journal as the API shows it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tickd_actors::records::{
    Attachment, Call, Entry, GuestStep, Printout, Ruling, Stage, Step, Usage, Verdict, short_id,
};
use tickd_actors::rules::approvals;
use utoipa::ToSchema;
use uuid::Uuid;

use super::views::Time;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Speaker {
    System,
    User,
    Assistant,
    Tool,
    Check,
    Note,
}

impl Speaker {
    pub fn word(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
            Self::Check => "check",
            Self::Note => "note",
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// An object, or the model's own text if that was not one.
    pub arguments: Value,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    /// `system`, `user`, `assistant`, `tool`, `check`, or `note` for what tickd records and no model sees.
    #[schema(value_type = String)]
    pub role: Speaker,
    pub content: String,
    pub at: Time,
    /// The tool, the kind of check, or the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub tool_calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_error: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub denial: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub attachments: Vec<Attachment>,
    /// It is what a command has printed so far, or had when it was cut off. Its result takes its place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub partial: bool,
    /// Who decided a call that waited, and where.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ruling: Option<Ruling>,
    /// The session of the delegate that it tells of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delegate_id: Option<Uuid>,
    /// With `html=true`: an agent's Markdown, in which its own HTML is text and an image is a link.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub html: Option<String>,
}

/// A journal as a transcript.
pub fn messages(steps: &[Step], printouts: &[Printout]) -> Vec<Message> {
    let mut all: Vec<Message> = Vec::new();
    let mut calls = [].iter();
    let mut last_ms = 0;
    for step in steps {
        let duration_ms = Some(step.elapsed_ms.saturating_sub(last_ms));
        if !matches!(step.entry, Entry::Delegated { .. } | Entry::Exposed(_)) {
            last_ms = step.elapsed_ms;
        }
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
            attachments: Vec::new(),
            partial: false,
            ruling: None,
            delegate_id: None,
            html: None,
        };
        let shown = |call: &Call| ToolCall {
            id: call.id.clone(),
            name: call.name.clone(),
            arguments: call.parsed().unwrap_or(call.arguments.as_str().into()),
        };
        let message = match &step.entry {
            Entry::Prompt { system, context, instruction, attachments } => {
                all.retain(|earlier| earlier.role != Speaker::System);
                all.insert(0, plain(Speaker::System, system));
                Message {
                    attachments: attachments.clone(),
                    ..plain(Speaker::User, format!("{context}\n\n{instruction}").trim())
                }
            }
            Entry::Input { text } | Entry::Notice { text } => plain(Speaker::User, text),
            Entry::Reply(reply) => {
                calls = reply.calls.iter();
                let tool_calls = reply.calls.iter().map(shown).collect();
                Message {
                    name: Some(reply.model.clone()),
                    tool_calls,
                    duration_ms,
                    usage: Some(reply.usage),
                    ..plain(Speaker::Assistant, &reply.text)
                }
            }
            Entry::Result(result) => {
                let (name, tool_call_id) = calls.next().map(|call| (call.name.clone(), call.id.clone())).unzip();
                Message {
                    name,
                    tool_call_id,
                    is_error: Some(result.error),
                    denial: result.denial.clone(),
                    attachments: result.attachments.clone(),
                    duration_ms,
                    ..plain(Speaker::Tool, &result.output)
                }
            }
            Entry::Checked(check) => {
                let name = Some(check.stage.to_string());
                let is_error = Some(check.code != Some(0));
                Message {
                    name,
                    is_error,
                    denial: check.denial.clone(),
                    duration_ms,
                    ..plain(Speaker::Check, &check.output)
                }
            }
            Entry::Unanswered { error, .. } | Entry::SourceFailed { error } => {
                Message { is_error: Some(true), ..plain(Speaker::Note, error) }
            }
            Entry::Asked { approval } => {
                plain(Speaker::Note, &format!("Waiting for approval {}.", short_id(*approval)))
            }
            Entry::Delegated { session } => Message {
                delegate_id: Some(*session),
                ..plain(Speaker::Note, &format!("Delegated to session {session}."))
            },
            Entry::Compacted { summary: Some(summary), usage, .. } => Message {
                usage: Some(*usage),
                ..plain(Speaker::Note, &format!("Earlier turns were summarised for the model:\n{summary}"))
            },
            Entry::Compacted { .. } => plain(Speaker::Note, "Old tool output was dropped from the model's view."),
            Entry::AttachmentsDropped { .. } => plain(Speaker::Note, "Attachments were dropped from the model's view."),
            Entry::ReasoningDropped => {
                plain(Speaker::Note, "The model's earlier reasoning is no longer sent back to it.")
            }
            Entry::Began(stage) => {
                let Some(printout) = printouts.iter().find(|printout| printout.step == step.index) else { continue };
                let command = printout.command.as_ref().map(|command| format!("$ {command}\n")).unwrap_or_default();
                let (role, name) = match stage {
                    Stage::Tool => (Speaker::Note, "output so far".into()),
                    _ => (Speaker::Check, stage.to_string()),
                };
                Message { name: Some(name), partial: true, ..plain(role, &(command + &printout.text)) }
            }
            Entry::Lost => plain(Speaker::Note, "This step was damaged in the store, and has been set aside."),
            Entry::Cloned { commit } => {
                let kept = format!("If it does not succeed, that is kept in .tickd/kept/*/{}/work.", step.session);
                plain(Speaker::Note, &format!("It works in a clone of its own, from {commit}. {kept}"))
            }
            Entry::Guest(GuestStep::Said(text)) => plain(Speaker::Assistant, text),
            Entry::Guest(GuestStep::Called(call)) => {
                Message { tool_calls: vec![shown(call)], ..plain(Speaker::Assistant, "") }
            }
            Entry::Guest(GuestStep::Returned { id, result }) => Message {
                name: all
                    .iter()
                    .flat_map(|earlier| &earlier.tool_calls)
                    .find(|call| call.id == *id)
                    .map(|call| call.name.clone()),
                tool_call_id: Some(id.clone()),
                is_error: Some(result.error),
                denial: result.denial.clone(),
                ..plain(Speaker::Tool, &result.output)
            },
            Entry::Guest(GuestStep::Confined { denial }) => Message {
                denial: Some(denial.clone()),
                ..plain(Speaker::Note, "The sandbox has refused its worker something.")
            },
            Entry::Guest(GuestStep::Prompted { session, .. }) => {
                plain(Speaker::Note, &format!("Its worker is prompted, in its own session {session}."))
            }
            Entry::Published { report } => plain(Speaker::Note, report),
            Entry::Answered { ruling: Some(ruling), refusal, .. } => {
                let verdict = if refusal.is_none() { Verdict::Approve } else { Verdict::Deny };
                Message {
                    ruling: Some((**ruling).clone()),
                    ..plain(Speaker::Note, &approvals::in_words(verdict, ruling))
                }
            }
            Entry::Guest(_)
            | Entry::Exposed(_)
            | Entry::Leased { .. }
            | Entry::Calling { .. }
            | Entry::Answered { .. } => continue,
        };
        all.push(message);
    }
    all
}
