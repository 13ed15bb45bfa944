//! Anthropic Messages.

use serde_json::{Map, Value, json};
use tickd_actors::ports::ModelError;
use tickd_actors::records::{Call, Reply, Stop, Usage};
use tickd_config::{Habit, Reasoning, Section};

use super::errors;
use super::wire::{self, Assembly, Plan, Streamed, Turn, Wire, count, items, text};
use crate::net;

/// This format requires a limit, also of a model that the table does not have.
const UNLISTED_OUTPUT_LIMIT: u32 = 8192;
const LEAST_THINKING_BUDGET: u32 = 1024;

struct Anthropic;

pub fn read(_: &mut Section<'_>) -> Option<Box<dyn Wire>> {
    Some(Box::new(Anthropic))
}

impl Wire for Anthropic {
    fn url(&self, base: &str) -> String {
        net::join(base, if base.trim_end_matches('/').ends_with("/v1") { "/messages" } else { "/v1/messages" })
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        let mut headers = vec![("anthropic-version", "2023-06-01".into())];
        headers.extend(key.map(|key| ("x-api-key", key.into())));
        headers
    }

    fn body(&self, plan: &Plan<'_>) -> Value {
        let turns = plan.turns(self);
        let takes_over = matches!(turns.last(), Some(Turn::Result { .. }))
            && turns.iter().any(|turn| matches!(turn, Turn::Retold { .. }));
        let mut messages = messages(turns);
        let mut system = json!({"type": "text", "text": plan.request.system});
        if plan.marks_cache() {
            // One marker keeps the tools and the system prompt for the next tick, the other this tick's turns so far.
            let last = messages.last_mut().and_then(|message| message.content.last_mut());
            for block in last.into_iter().chain([&mut system]) {
                block["cache_control"] = json!({"type": "ephemeral"});
            }
        }
        let listed = plan.output_limit.unwrap_or(UNLISTED_OUTPUT_LIMIT);
        let is_too_high = plan.has(Habit::ModestLimit) || plan.has(Habit::CrowdedWindow);
        let by_default = if is_too_high { listed.min(UNLISTED_OUTPUT_LIMIT) } else { listed };
        let most = plan.request.options.max_tokens.unwrap_or(by_default);
        let mut body = json!({"model": plan.model(), "max_tokens": most, "system": [system], "messages": messages});
        if !plan.tools().is_empty() {
            let tools = plan.tools().iter();
            body["tools"] = tools
                .map(
                    |tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}),
                )
                .collect();
        }
        match plan.reasoning() {
            None => {}
            Some(Reasoning::None) => body["thinking"] = json!({"type": "disabled"}),
            // These models think in a turn only if its earlier calls came with thinking too.
            Some(effort) if plan.has(Habit::ThinkingBudget) => {
                let budget = thinking_budget(effort).min(most / 2);
                if budget >= LEAST_THINKING_BUDGET && !takes_over {
                    body["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
                }
            }
            Some(effort) => {
                let effort = if effort == Reasoning::Minimal { Reasoning::Low } else { effort };
                body["thinking"] = json!({"type": "adaptive"});
                body["output_config"] = json!({"effort": effort.word()});
            }
        }
        if let Some(structured) = plan.structured() {
            body["output_config"]["format"] = json!({"type": "json_schema", "schema": structured.schema});
        }
        let thinks = body.get("thinking").is_some_and(|thinking| thinking["type"] != "disabled");
        if let Some(temperature) = plan.temperature().filter(|_| !thinks) {
            body["temperature"] = temperature.min(1.0).into();
        }
        if plan.streams() {
            body["stream"] = true.into();
        }
        body
    }

    fn wrote(&self, raw: &Value) -> bool {
        raw.is_array()
    }

    fn stream(&self) -> Box<dyn Assembly> {
        Box::<Events>::default()
    }

    fn usage(&self, body: &Value) -> Usage {
        usage(&body["usage"])
    }

    fn reply(&self, model: String, mut body: Value) -> Result<Reply, ModelError> {
        let Value::Array(mut blocks) = body["content"].take() else {
            return Err(wire::unreadable("the reply holds no content"));
        };
        let stop = match body.get("stop_reason").map_or("end_turn", text) {
            "tool_use" if !blocks.iter().any(|block| block["type"] == "tool_use") => Stop::BrokenCall,
            "end_turn" | "tool_use" | "stop_sequence" => Stop::Finished,
            "max_tokens" | "model_context_window_exceeded" => Stop::Length,
            "refusal" => Stop::Refused,
            reason @ ("pause_turn" | "schema_enforcement_failed") => {
                return Err(wire::unreadable(format!("the reply is unfinished ({reason})")));
            }
            "" => return Err(wire::unfinished("the reply does not say that it is finished")),
            reason => return Err(wire::unfinished(format!("the reply was broken off ({reason})"))),
        };
        // The API may send an empty text block, and refuses one when it comes back.
        blocks
            .retain(|block| block.is_object() && (block["type"] != "text" || !text(&block["text"]).trim().is_empty()));
        let mut calls = Vec::new();
        for block in blocks.iter_mut().filter(|block| block["type"] == "tool_use") {
            let arguments = block["input"].to_string();
            calls.push(Call { id: text(&block["id"]).into(), name: text(&block["name"]).into(), arguments });
            if !block["input"].is_object() {
                block["input"] = json!({});
            }
        }
        let mut said: String =
            blocks.iter().filter(|block| block["type"] == "text").map(|b| text(&b["text"])).collect();
        if stop == Stop::Refused {
            let details = &body["stop_details"];
            let parts = [text(&details["category"]), text(&details["explanation"]), &said];
            said = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(": ");
        }
        Ok(Reply { model, text: said, calls, stop, usage: usage(&body["usage"]), raw: blocks.into() })
    }
}

fn thinking_budget(effort: Reasoning) -> u32 {
    match effort {
        Reasoning::None | Reasoning::Minimal => LEAST_THINKING_BUDGET,
        Reasoning::Low => 2048,
        Reasoning::Medium => 8192,
        Reasoning::High => 16_384,
        Reasoning::ExtraHigh | Reasoning::Max => 32_000,
    }
}

#[derive(serde::Serialize)]
struct Message {
    role: &'static str,
    content: Vec<Value>,
}

/// Roles must alternate, so results and whatever follows them share one user message.
fn messages(turns: Vec<Turn<'_>>) -> Vec<Message> {
    let mut messages: Vec<Message> = Vec::new();
    for turn in turns {
        let (role, content) = match turn {
            Turn::User(text) => ("user", vec![json!({"type": "text", "text": text})]),
            Turn::Media(media) => {
                let source = json!({"type": "base64", "media_type": media.about.media_type, "data": media.base64});
                ("user", vec![json!({"type": if media.is_pdf() { "document" } else { "image" }, "source": source})])
            }
            Turn::Result { id, output, error } => {
                ("user", vec![json!({"type": "tool_result", "tool_use_id": id, "content": output, "is_error": error})])
            }
            Turn::Own(raw) => ("assistant", items(raw).to_vec()),
            Turn::Retold { text, calls } => {
                let mut blocks = Vec::new();
                if !text.trim().is_empty() {
                    blocks.push(json!({"type": "text", "text": text}));
                }
                for call in calls {
                    blocks.push(json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}));
                }
                ("assistant", blocks)
            }
        };
        match messages.last_mut() {
            Some(last) if last.role == role => last.content.extend(content),
            // A refusal may have no content at all.
            _ if content.is_empty() => {}
            _ => messages.push(Message { role, content }),
        }
    }
    messages
}

fn usage(usage: &Value) -> Usage {
    let cache_read_tokens = count(&usage["cache_read_input_tokens"]);
    let cache_write_tokens = count(&usage["cache_creation_input_tokens"]);
    Usage {
        estimated: false,
        // Here, unlike in the other formats, cached tokens are not part of `input_tokens`.
        input_tokens: count(&usage["input_tokens"]) + cache_read_tokens + cache_write_tokens,
        output_tokens: count(&usage["output_tokens"]),
        cache_read_tokens,
        cache_write_tokens,
        cost_usd: wire::reported_cost(usage),
    }
}

#[derive(Default)]
struct Events {
    message: Map<String, Value>,
    usage: Map<String, Value>,
    blocks: Vec<Block>,
}

struct Block {
    index: Value,
    fields: Value,
    /// A call's input, which comes as pieces of JSON text.
    input: String,
}

impl Assembly for Events {
    fn add(&mut self, data: &str) -> Result<Streamed, ModelError> {
        let mut event = wire::event(data)?;
        match text(&event["type"]) {
            "ping" => return Ok(Streamed::Ping),
            "message_start" => lay_over(&mut self.usage, &event["message"]["usage"]),
            "content_block_start" if event["content_block"].is_object() => {
                let fields = event["content_block"].take();
                self.blocks.push(Block { index: event["index"].take(), fields, input: String::new() });
            }
            "content_block_delta" => {
                let block = self.blocks.iter_mut().rfind(|block| block.index == event["index"]);
                let block =
                    block.ok_or_else(|| wire::unfinished("the stream continues a block that it never began"))?;
                let delta = &event["delta"];
                block.input += text(&delta["partial_json"]);
                for field in ["text", "thinking", "signature"] {
                    if let Some(piece) = delta[field].as_str() {
                        wire::append(&mut block.fields[field], piece);
                    }
                }
                return Ok(Streamed::Text(text(&delta["text"]).into()));
            }
            "message_delta" => {
                lay_over(&mut self.message, &event["delta"]);
                lay_over(&mut self.usage, &event["usage"]);
            }
            "message_stop" => return Ok(Streamed::End(std::mem::take(self).whole())),
            kind if kind == "error" || !event["error"].is_null() => return Err(errors::classify(200, &event).billed()),
            _ => {}
        }
        Ok(Streamed::Text(String::new()))
    }
}

impl Events {
    fn whole(mut self) -> Value {
        let blocks = self.blocks.into_iter().map(|Block { mut fields, input, .. }| {
            if !input.trim().is_empty() {
                fields["input"] = serde_json::from_str(&input).unwrap_or(Value::String(input));
            }
            fields
        });
        self.message.entry("stop_reason").or_insert(Value::Null);
        self.message.insert("content".into(), blocks.collect());
        self.message.insert("usage".into(), self.usage.into());
        self.message.into()
    }
}

fn lay_over(fields: &mut Map<String, Value>, newer: &Value) {
    for (name, value) in newer.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        fields.insert(name.clone(), value.clone());
    }
}
