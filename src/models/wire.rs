//! What a wire format is, and what all of them share.

use serde_json::{Value, json};
use tickd_actors::{
    ports::{Message, ModelError, Request, ToolSpec},
    records::{Attachment, Call, MediaType, Reason, Reply, Usage},
};
use tickd_config::{Habit, Habits, Provider, Reasoning};
use uuid::Uuid;

use super::structured::Structured;

pub trait Wire: Send + Sync {
    /// Another format at the same address, for a model that needs it.
    fn gives_way_to(&self, _plan: &Plan<'_>) -> Option<&'static dyn Wire> {
        None
    }
    fn url(&self, base: &str) -> String;
    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)>;
    fn body(&self, plan: &Plan<'_>) -> Value;
    /// Whether a stored [`Reply::raw`] is in this format.
    fn wrote(&self, raw: &Value) -> bool;
    fn stream(&self) -> Box<dyn Assembly>;
    fn usage(&self, body: &Value) -> Usage;
    fn reply(&self, model: String, body: Value) -> Result<Reply, ModelError>;
}

/// Builds, from a stream's events, the body that the same call would have had without streaming.
pub trait Assembly: Send {
    fn add(&mut self, data: &str) -> Result<Streamed, ModelError>;
}

pub enum Streamed {
    /// It only keeps the connection open.
    Ping,
    /// Some of the answer's text, or with none, some other progress.
    Text(String),
    End(Value),
}

/// A request, with what is known of the model that gets it.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    pub request: &'a Request<'a>,
    pub provider: &'a Provider,
    /// The provider's own format.
    pub api: &'a dyn Wire,
    pub habits: Habits,
    pub output_limit: Option<u32>,
}

/// A message as a format needs it.
pub enum Turn<'a> {
    User(&'a str),
    /// From the user's side, after a `User` that says what it is.
    Media(Media<'a>),
    /// A reply of this very model, as it came, signed reasoning and all.
    Own(&'a Value),
    /// A reply without its reasoning, which means nothing to another model and may be refused.
    Retold {
        text: &'a str,
        calls: Vec<RetoldCall<'a>>,
    },
    Result {
        id: String,
        output: &'a str,
        error: bool,
    },
}

#[derive(Clone, Copy)]
pub struct Media<'a> {
    pub about: &'a Attachment,
    pub base64: &'a str,
}

impl Media<'_> {
    pub fn is_pdf(self) -> bool {
        self.about.media_type == MediaType::Pdf
    }

    pub fn url(self) -> String {
        format!("data:{};base64,{}", self.about.media_type, self.base64)
    }

    /// Providers go by its ending, and its own name is a stranger's text.
    pub fn file_name(self) -> String {
        format!("{}.pdf", self.about.id)
    }
}

pub struct RetoldCall<'a> {
    pub id: String,
    pub name: &'a str,
    pub arguments: Value,
}

impl<'a> Plan<'a> {
    pub fn wire(&self) -> &'a dyn Wire {
        self.api.gives_way_to(self).unwrap_or(self.api)
    }

    pub fn has(&self, habit: Habit) -> bool {
        self.habits.has(habit)
    }

    pub fn model(&self) -> &'a str {
        self.provider.deployment.as_deref().unwrap_or(self.request.model.own_name())
    }

    pub fn streams(&self) -> bool {
        self.provider.stream && !self.has(Habit::NoStream)
    }

    pub fn temperature(&self) -> Option<f64> {
        self.request.options.temperature.filter(|_| !self.has(Habit::NoTemperature))
    }

    pub fn reasoning(&self) -> Option<Reasoning> {
        self.request.options.reasoning.filter(|_| !self.has(Habit::NoReasoning))
    }

    pub fn structured(&self) -> Option<Structured> {
        let schema = self.request.schema.filter(|_| !self.has(Habit::NoSchema))?;
        Some(Structured::of(schema.json))
    }

    pub fn marks_cache(&self) -> bool {
        self.request.options.cache && !self.has(Habit::NoCacheMarkers)
    }

    /// An agent that was given tools for its job must not seem to do it without them.
    pub fn tools(&self) -> &'a [&'a ToolSpec] {
        if self.has(Habit::NoTools) && !self.request.needs_tools { &[] } else { self.request.tools }
    }

    pub fn turns(&self, wire: &dyn Wire) -> Vec<Turn<'a>> {
        let model = self.request.model.to_string();
        let mut turns = Vec::new();
        let mut replies = 0;
        let mut shown = self.request.shown.iter();
        let mut open_ids = Vec::new().into_iter();
        for (index, message) in self.request.messages.iter().enumerate() {
            let is_the_users = matches!(message, Message::User(_) | Message::Attached(_));
            if is_the_users && self.has(Habit::ReplyAfterResults) && matches!(turns.last(), Some(Turn::Result { .. })) {
                turns.push(Turn::Retold { text: "Noted.", calls: Vec::new() });
            }
            let turn = match message {
                Message::User(text) => Turn::User(text),
                Message::Attached(about) => {
                    let Some(shown) = shown.next() else { continue };
                    turns.push(Turn::User(&shown.text));
                    match &shown.base64 {
                        Some(_) if self.has(Habit::RefusesMedia) => {
                            Turn::User("It is not shown: your provider refused it.")
                        }
                        Some(base64) => Turn::Media(Media { about, base64 }),
                        None => continue,
                    }
                }
                Message::Result { output, error, .. } => {
                    Turn::Result { id: open_ids.next().unwrap_or_default(), output, error: *error }
                }
                Message::Assistant(reply) => {
                    replies += 1;
                    if reply.model == model && wire.wrote(&reply.raw) && replies > self.request.stale_replies {
                        open_ids = Vec::from_iter(reply.calls.iter().map(|call| call.id.clone())).into_iter();
                        Turn::Own(&reply.raw)
                    } else {
                        let calls = retell(index, &reply.calls);
                        open_ids = Vec::from_iter(calls.iter().map(|call| call.id.clone())).into_iter();
                        Turn::Retold { text: &reply.text, calls }
                    }
                }
            };
            turns.push(turn);
        }
        turns
    }
}

fn retell(message: usize, calls: &[Call]) -> Vec<RetoldCall<'_>> {
    let retold = calls.iter().enumerate().map(|(index, call)| RetoldCall {
        id: portable_id(message, index),
        name: &call.name,
        arguments: call.parsed().unwrap_or(json!({})),
    });
    retold.collect()
}

/// Nine letters and digits, which is what the strictest provider takes.
pub fn portable_id(message: usize, call: usize) -> String {
    format!("c{:05}{:03}", message % 100_000, call % 1000)
}

pub fn bearer(key: Option<&str>) -> Vec<(&'static str, String)> {
    Vec::from_iter(key.map(|key| ("authorization", format!("Bearer {key}"))))
}

/// A count from a provider, kept small enough that no sum overflows.
pub fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default().min(1 << 40)
}

/// Empty if it is no text.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Adds a streamed piece to the text that it continues.
pub fn append(to: &mut Value, piece: &str) {
    match to {
        Value::String(text) => text.push_str(piece),
        _ => *to = piece.into(),
    }
}

/// An event's data, which in every format is an object.
pub fn event(data: &str) -> Result<Value, ModelError> {
    let event = serde_json::from_str(data).ok().filter(Value::is_object);
    event.ok_or_else(|| unfinished("the stream holds something that is not an event"))
}

/// A reply that did not come to a known good end. Another try may.
pub fn unfinished(why: impl Into<String>) -> ModelError {
    ModelError::new(Reason::ProviderUnavailable, why).billed()
}

pub fn unreadable(why: impl Into<String>) -> ModelError {
    ModelError::new(Reason::BadReply, why).billed()
}

/// Reads a call whose arguments are JSON in a string, and mends in `function` whatever would make a server refuse it
/// when it comes back. The id is made up if there is none.
pub fn read_function(id: &Value, function: &mut Value) -> Call {
    let given = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(String::from);
    let call = Call {
        id: given(id).unwrap_or_else(|| format!("call_{}", Uuid::new_v4().simple())),
        name: given(&function["name"]).unwrap_or("unnamed".into()),
        arguments: match &function["arguments"] {
            written @ (Value::String(_) | Value::Null) => given(written).unwrap_or("{}".into()),
            structured => structured.to_string(),
        },
    };
    let is_whole = serde_json::from_str::<Value>(&call.arguments).is_ok_and(|arguments| arguments.is_object());
    function["name"] = call.name.as_str().into();
    function["arguments"] = if is_whole { &call.arguments } else { "{}" }.into();
    call
}

/// With the user's own key at a gateway, `cost` is the gateway's fee alone.
pub fn reported_cost(usage: &Value) -> Option<f64> {
    let dollars = |value: &Value| value.as_f64().filter(|cost| (0.0..1e6).contains(cost));
    let cost = dollars(&usage["cost"]).or(dollars(&usage["cost"]["total_cost"]))?;
    if usage["is_byok"] == true {
        return Some(cost + dollars(&usage["cost_details"]["upstream_inference_cost"])?);
    }
    Some(cost)
}
