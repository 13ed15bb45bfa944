//! OpenAI Chat Completions, which most providers and local servers speak.

mod stream;

use serde_json::{Value, json};
use tickd_actors::ports::ModelError;
use tickd_actors::records::{Call, Reply, Stop, Usage};
use tickd_config::{Habit, Section};

use super::errors;
use super::responses::Responses;
use super::structured::Structured;
use super::wire::{self, Assembly, Plan, RetoldCall, Turn, Wire, count, items, text};
use crate::net;

/// Each `finish_reason` that is known, in lower case. Gemini adds a cause after a colon.
const ENDINGS: [(Stop, &[&str]); 3] = [
    (Stop::Finished, &["stop", "tool_calls", "tool_call", "eos", "eos_token", "end_turn", "stop_sequence", "complete"]),
    (Stop::Length, &["length", "model_length", "max_tokens"]),
    (Stop::Refused, &["content_filter", "safety", "recitation", "refusal"]),
];

struct Chat;

pub fn read(_: &mut Section<'_>) -> Option<Box<dyn Wire>> {
    Some(Box::new(Chat))
}

impl Wire for Chat {
    fn gives_way_to(&self, plan: &Plan<'_>) -> Option<&'static dyn Wire> {
        let needs_responses = plan.has(Habit::NeedsResponses) && !plan.has(Habit::LacksResponses);
        if needs_responses || plan.request.model.asks_for_responses() { Some(&Responses) } else { None }
    }

    fn url(&self, base: &str) -> String {
        net::join(base, "/chat/completions")
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        wire::bearer(key)
    }

    fn body(&self, plan: &Plan<'_>) -> Value {
        let system = plan.request.system;
        let mut messages = vec![json!({"role": "system", "content": system})];
        for turn in plan.turns(self) {
            add(&mut messages, message(plan, turn));
        }
        let mut body = json!({"model": plan.model()});
        body["messages"] = messages.into();
        // Other makers' models cache by themselves.
        if plan.marks_cache() && plan.has(Habit::RelaysCacheMarkers) && plan.model().starts_with("anthropic/") {
            // One marker keeps the tools and the system prompt for the next tick, the other this tick's turns.
            let marker = json!({"type": "ephemeral"});
            body["messages"][0]["content"] = json!([{"type": "text", "text": system, "cache_control": marker}]);
            body["cache_control"] = marker;
        }
        if !plan.tools().is_empty() {
            let tools = plan.tools().iter().map(|tool| {
                // `json!` would copy the schema once for each level.
                let mut entry =
                    json!({"type": "function", "function": {"name": tool.name, "description": tool.description}});
                entry["function"]["parameters"] = tool.parameters.clone();
                entry
            });
            body["tools"] = tools.collect();
        }
        if let Some(temperature) = plan.temperature() {
            body["temperature"] = temperature.into();
        }
        if let Some(most) = plan.request.options.max_tokens {
            let is_new = plan.has(Habit::NewLimitName) && !plan.has(Habit::OldLimitName);
            body[if is_new { "max_completion_tokens" } else { "max_tokens" }] = most.into();
        }
        // Most servers enforce a schema with a grammar, under which the model can call no tool.
        let is_due = plan.request.schema.is_some_and(|schema| schema.is_due);
        if let Some(Structured { schema, is_strict }) =
            plan.structured().filter(|_| is_due || plan.has(Habit::SchemaBesideTools))
        {
            let format = json!({"name": Structured::NAME, "schema": schema, "strict": is_strict});
            body["response_format"] = json!({"type": "json_schema", "json_schema": format});
        }
        match plan.reasoning() {
            Some(effort) if plan.has(Habit::NestedReasoning) => body["reasoning"] = json!({"effort": effort.word()}),
            Some(effort) => body["reasoning_effort"] = effort.word().into(),
            None => {}
        }
        if plan.streams() {
            body["stream"] = true.into();
            if !plan.has(Habit::NoStreamOptions) {
                body["stream_options"] = json!({"include_usage": true});
            }
        }
        body
    }

    fn wrote(&self, raw: &Value) -> bool {
        raw["role"] == "assistant"
    }

    fn stream(&self) -> Box<dyn Assembly> {
        Box::<stream::Chunks>::default()
    }

    fn usage(&self, body: &Value) -> Usage {
        usage(&body["usage"])
    }

    fn reply(&self, model: String, mut body: Value) -> Result<Reply, ModelError> {
        let usage = usage(&body["usage"]);
        let choice = &body["choices"][0];
        // Some servers have no such field at all, and then a body that came whole is the only end there is.
        let finish = choice.get("finish_reason").map_or("stop", text).to_lowercase();
        if errors::is_about_a_broken_call(&format!("{finish} {}", text(&choice["native_finish_reason"]))) {
            return Ok(Reply { usage, ..Reply::broken_call(model) });
        }
        if !choice["error"].is_null() || finish == "error" {
            return Err(errors::classify(200, choice).billed());
        }
        let raw = body.pointer_mut("/choices/0/message").map(Value::take).filter(Value::is_object);
        let mut raw = raw.ok_or_else(|| wire::unreadable("the reply holds no message"))?;
        let calls = mend(&mut raw);
        let known = ENDINGS.iter().find(|(_, words)| words.contains(&finish.split(':').next().unwrap_or_default()));
        let refusal = text(&raw["refusal"]);
        let stop = match known {
            _ if !refusal.is_empty() => Stop::Refused,
            _ if finish.starts_with("tool_call") && calls.is_empty() => Stop::BrokenCall,
            Some((stop, _)) => *stop,
            // A call is not an ending, and its arguments show whether it is whole.
            None if finish.is_empty() && !calls.is_empty() => Stop::Finished,
            None if finish.is_empty() => return Err(wire::unfinished("the reply does not say that it is finished")),
            None => return Err(wire::unfinished(format!("the reply was broken off ({finish})"))),
        };
        let text = if refusal.is_empty() { text_of(&raw["content"]) } else { refusal.into() };
        Ok(Reply { model, text, calls, stop, usage, raw })
    }
}

/// Content is text, or a list of parts.
fn text_of(content: &Value) -> String {
    items(content).iter().map(|part| text(&part["text"])).chain([text(content)]).collect()
}

/// Some chat templates refuse two user messages in a row, and some take a list of parts only from a model that sees.
fn add(messages: &mut Vec<Value>, mut message: Value) {
    let Some(last) = messages.last_mut().filter(|last| last["role"] == "user" && message["role"] == "user") else {
        return messages.push(message);
    };
    let parts = |content| match content {
        Value::Array(parts) => parts,
        text => vec![json!({"type": "text", "text": text})],
    };
    last["content"] = match (last["content"].take(), message["content"].take()) {
        (Value::String(earlier), Value::String(later)) => format!("{earlier}\n\n{later}").into(),
        (earlier, later) => parts(earlier).into_iter().chain(parts(later)).collect(),
    };
}

fn message(plan: &Plan<'_>, turn: Turn<'_>) -> Value {
    match turn {
        Turn::User(text) => json!({"role": "user", "content": text}),
        Turn::Media(media) => {
            let part = match media.is_pdf() {
                true => json!({"type": "file", "file": {"filename": media.file_name(), "file_data": media.url()}}),
                false => json!({"type": "image_url", "image_url": {"url": media.url()}}),
            };
            json!({"role": "user", "content": [part]})
        }
        Turn::Result { id, output, .. } => json!({"role": "tool", "tool_call_id": id, "content": output}),
        Turn::Own(raw) => raw.clone(),
        Turn::Retold { text, calls } => {
            let mut message = json!({"role": "assistant", "content": text});
            if !calls.is_empty() {
                message["tool_calls"] = calls.iter().map(|call| retold_call(plan, call)).collect();
            }
            if plan.has(Habit::ReasonedCalls) {
                message["reasoning_content"] = " ".into();
            }
            message
        }
    }
}

fn retold_call(plan: &Plan<'_>, call: &RetoldCall<'_>) -> Value {
    let function = json!({"name": call.name, "arguments": call.arguments.to_string()});
    let mut call = json!({"id": call.id, "type": "function", "function": function});
    if plan.has(Habit::SignedCalls) {
        call["extra_content"] = json!({"google": {"thought_signature": "skip_thought_signature_validator"}});
    }
    call
}

/// Reads a message's calls, and mends whatever would make a server refuse the message when it comes back.
fn mend(message: &mut Value) -> Vec<Call> {
    message["role"] = "assistant".into();
    let mut calls = Vec::new();
    for raw in message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten() {
        if !raw["function"].is_object() {
            *raw = json!({"id": raw["id"], "function": {}});
        }
        let call = wire::read_function(&raw["id"].clone(), &mut raw["function"]);
        raw["id"] = call.id.as_str().into();
        raw["type"] = "function".into();
        calls.push(call);
    }
    if let (true, Some(fields)) = (calls.is_empty(), message.as_object_mut()) {
        // Some servers send an empty list here, and refuse one when it comes back.
        fields.shift_remove("tool_calls");
        // Nor may a message without calls lack content, as a refusal does.
        if fields.get("content").is_none_or(Value::is_null) {
            fields.insert("content".into(), fields.get("refusal").cloned().unwrap_or_default());
        }
    }
    calls
}

fn usage(usage: &Value) -> Usage {
    let input_tokens = count(&usage["prompt_tokens"]);
    let details = &usage["prompt_tokens_details"];
    Usage {
        estimated: false,
        input_tokens,
        // Gemini counts its thinking only in the total.
        output_tokens: count(&usage["completion_tokens"])
            .max(count(&usage["total_tokens"]).saturating_sub(input_tokens)),
        cache_read_tokens: count(&details["cached_tokens"]).max(count(&usage["prompt_cache_hit_tokens"])),
        cache_write_tokens: count(&details["cache_write_tokens"]),
        cost_usd: wire::reported_cost(usage),
    }
}
