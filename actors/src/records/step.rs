//! A session's journal, which is its transcript and its resume point. `rules::grammar` says in which order
//! its entries may come.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tickd_config::Mask;
use uuid::Uuid;

use super::{Attachment, Exposure, Failure, Hint, IncidentKey, Kind, Reason, Record, Ruling, Usage, keys, words};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub session: Uuid,
    pub index: usize,
    pub at: Timestamp,
    /// How much of the time limit had been used.
    pub elapsed_ms: u64,
    pub entry: Entry,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Leased {
        events: Vec<Uuid>,
        hops: u32,
    },
    /// A source could not be read, and the tick went on without it.
    SourceFailed {
        error: String,
    },
    /// A task, a delegated job or a chat message. Limits count from the last of these.
    Input {
        text: String,
    },
    /// `context` is what was true at the time, and `instruction` what the files said; a replay swaps the latter.
    Prompt {
        system: String,
        context: String,
        instruction: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
    },
    /// tickd's own word to the model.
    Notice {
        text: String,
    },
    /// A model call is about to go out. It is charged now, so that a crash cannot hide its cost.
    Calling {
        estimate: Usage,
    },
    Reply(Reply),
    Unanswered {
        error: String,
        refunded: bool,
        /// What the provider said that it cost, in place of the estimate.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        usage: Option<Usage>,
        /// The incident that it raised, because a fallback would otherwise hide it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        alerted: Option<Reason>,
    },
    /// From here on, the replies before this step go to the model without their reasoning.
    ReasoningDropped,
    /// Something that must not happen twice is about to.
    Began(Stage),
    Asked {
        approval: Uuid,
    },
    /// With no refusal, the call is approved.
    Answered {
        refusal: Option<String>,
        /// Its time ran out, and no person decided.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        expired: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ruling: Option<Box<Ruling>>,
    },
    Delegated {
        session: Uuid,
    },
    /// The result of the first call of the last reply that has none yet.
    Result(ToolResult),
    Checked(Check),
    /// The model no longer sees tool output from before this step; with a summary, nor the turns themselves.
    Compacted {
        before: usize,
        summary: Option<String>,
        usage: Usage,
    },
    /// The model no longer sees the attachments from before this step.
    AttachmentsDropped {
        before: usize,
    },
    /// The session has read outside text. It is kept together with the step that holds that text.
    Exposed(Exposure),
    /// It has a clone to work in, and must go on in no other.
    Cloned {
        commit: String,
    },
    /// Its commits have gone to the repository that it was cloned from.
    Published {
        report: String,
    },
    Guest(GuestStep),
    /// Stands for a step that was damaged, and may have been anything.
    Lost,
}

/// What another program's agent has done. It runs its calls itself, and several at a time.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GuestStep {
    /// A prompt is about to go to this session of its own. What that costs is unknown until it says.
    Prompted {
        session: String,
        can_resume: bool,
    },
    Said(String),
    Called(Call),
    /// It asks whether it may make this call, and a person is about to be asked.
    Requested(Call),
    /// It is about to be told that it may.
    Granted,
    Returned {
        id: String,
        result: ToolResult,
    },
    /// `usd` is what is new since its last figure, and `total` is its figure.
    Cost {
        usd: f64,
        total: f64,
    },
    Ended {
        failure: Option<Failure>,
        tokens: Usage,
    },
    /// What its sandbox has refused.
    Confined {
        denial: String,
    },
}

words!(Stage { Tool "tool", Precheck "precheck", Postcheck "postcheck", Command "command" });
words!(Stop { Finished "finished", Length "length", Refused "refused", BrokenCall "broken_call" });

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reply {
    pub model: String,
    pub text: String,
    pub calls: Vec<Call>,
    pub stop: Stop,
    pub usage: Usage,
    /// The assistant message as it came, to be sent back to the same model: it may hold signed reasoning.
    pub raw: Value,
}

impl Reply {
    /// Stands for a reply that the provider kept back, because the model had got a call wrong.
    pub fn broken_call(model: String) -> Self {
        let usage = Usage { cost_usd: None, ..Usage::default() };
        Self { model, text: String::new(), calls: Vec::new(), stop: Stop::BrokenCall, usage, raw: Value::Null }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// As the model wrote them, valid JSON or not.
    pub arguments: String,
}

impl Call {
    /// For showing.
    pub fn masked(mut self, mask: &Mask) -> Self {
        mask.string(&mut self.arguments);
        self
    }

    /// The order of its arguments is no difference, and neither is white space.
    pub fn does_the_same_as(&self, other: &Self) -> bool {
        fn plain(value: Value) -> Value {
            match value {
                Value::String(text) => Vec::from_iter(text.split_whitespace()).join(" ").into(),
                Value::Array(items) => items.into_iter().map(plain).collect(),
                Value::Object(fields) => fields
                    .into_iter()
                    .filter(|(_, value)| !value.is_null())
                    .map(|(key, value)| (key, plain(value)))
                    .collect(),
                other => other,
            }
        }
        self.name == other.name && self.parsed().map(plain) == other.parsed().map(plain)
    }

    pub fn parsed(&self) -> Option<Value> {
        let text = if self.arguments.trim().is_empty() { "{}" } else { &self.arguments };
        serde_json::from_str(text).ok().filter(|value: &Value| value.is_object() && !super::is_too_deep(value))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ToolResult {
    pub output: String,
    pub error: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub denial: Option<String>,
    #[serde(default, rename = "mark", skip_serializing_if = "Option::is_none")]
    pub effect: Option<CallEffect>,
    /// The output holds the mask's marker only because the tool itself printed that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub own_marker: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// It is stored as a step of its own.
    #[serde(skip)]
    pub exposure: Option<Exposure>,
}

/// What a call did that matters when the session ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallEffect {
    /// The call was not run.
    Refused,
    GaveUp(String),
    Archived,
    Deferred {
        events: Box<[Uuid]>,
        reason: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        until: Option<Timestamp>,
    },
    /// With the event that will wake the agent.
    FollowUp(Uuid),
    Alerted(IncidentKey),
    Spent(Usage),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    pub stage: Stage,
    /// `None` if it was cut off, timed out or never started.
    pub code: Option<i32>,
    /// It was cut off, so nobody knows what it did.
    pub unknown: bool,
    pub printed: bool,
    pub complained: bool,
    /// It printed more than is kept.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overflowed: bool,
    pub digest: String,
    pub output: String,
    /// Of a job's result: how much of `output` is standard output, if the rest is not empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stdout_bytes: Option<usize>,
    pub denial: Option<String>,
}

impl Step {
    /// For showing. The operator's prompts and the model's calls are stored as they are used, secrets and all.
    pub fn masked(mut self, mask: &Mask) -> Self {
        match &mut self.entry {
            Entry::Prompt { system, instruction, .. } => {
                mask.string(system);
                mask.string(instruction);
            }
            Entry::Input { text } => mask.string(text),
            Entry::Answered { ruling: Some(ruling), .. } => ruling.mask(mask),
            Entry::Reply(reply) => {
                mask.json(&mut reply.raw);
                reply.calls = reply.calls.drain(..).map(|call| call.masked(mask)).collect();
            }
            _ => {}
        }
        self
    }
}

impl Record for Step {
    const KIND: Kind = Kind::Step;

    fn id(&self) -> String {
        keys::step(self.session, self.index)
    }

    fn hint(&self) -> Option<Hint> {
        Some(Hint::Step { session: self.session, index: self.index })
    }
}
