//! OpenAI's Responses API. Nothing is stored at the provider, so each reply's items go back whole.

use serde_json::{Value, json};
use tickd_actors::ports::ModelError;
use tickd_actors::records::{Reply, Stop, Usage};
use tickd_config::{Habit, Section};

use super::errors;
use super::structured::Structured;
use super::wire::{self, Assembly, Plan, Streamed, Turn, Wire, count, items, text};
use crate::net;

pub(super) struct Responses;

pub fn read(_: &mut Section<'_>) -> Option<Box<dyn Wire>> {
    Some(Box::new(Responses))
}

impl Wire for Responses {
    fn url(&self, base: &str) -> String {
        net::join(base, "/responses")
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        wire::bearer(key)
    }

    fn body(&self, plan: &Plan<'_>) -> Value {
        let input = Value::from_iter(plan.turns(self).into_iter().flat_map(input_items));
        let mut body =
            json!({"model": plan.model(), "instructions": plan.request.system, "input": input, "store": false});
        if !plan.has(Habit::NoEncryptedReasoning) {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        if !plan.tools().is_empty() {
            // A strict tool would have to require every parameter.
            let tools = plan.tools().iter().map(|tool| {
                json!({
                    "type": "function",
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.parameters,
                    "strict": false,
                })
            });
            body["tools"] = tools.collect();
        }
        if let Some(temperature) = plan.temperature() {
            body["temperature"] = temperature.into();
        }
        if let Some(most) = plan.request.options.max_tokens {
            body["max_output_tokens"] = most.into();
        }
        if let Some(effort) = plan.reasoning() {
            body["reasoning"] = json!({"effort": effort.word()});
        }
        if let Some(Structured { schema, is_strict }) = plan.structured() {
            let format =
                json!({"type": "json_schema", "name": Structured::NAME, "schema": schema, "strict": is_strict});
            body["text"] = json!({"format": format});
        }
        if plan.streams() {
            body["stream"] = true.into();
        }
        body
    }

    fn wrote(&self, raw: &Value) -> bool {
        raw["output"].is_array()
    }

    fn stream(&self) -> Box<dyn Assembly> {
        Box::<Events>::default()
    }

    fn usage(&self, body: &Value) -> Usage {
        usage(&body["usage"])
    }

    fn reply(&self, model: String, mut body: Value) -> Result<Reply, ModelError> {
        if !body["error"].is_null() {
            return Err(errors::classify(200, &body).billed());
        }
        let Value::Array(mut output) = body["output"].take() else {
            return Err(wire::unreadable("the reply holds no output"));
        };
        let mut calls = Vec::new();
        for item in output.iter_mut().filter(|item| item["type"] == "function_call") {
            let call = wire::read_function(&item["call_id"].clone(), item);
            item["call_id"] = call.id.as_str().into();
            calls.push(call);
        }
        let refusal = said(&output, "refusal");
        let stop = match (text(&body["status"]), text(&body["incomplete_details"]["reason"])) {
            _ if !refusal.is_empty() => Stop::Refused,
            ("completed", _) if calls.is_empty() && has_only_commentary(&output) => {
                return Err(wire::unfinished("the reply ends with commentary, and has no answer"));
            }
            ("completed", _) => Stop::Finished,
            ("incomplete", "max_output_tokens") => Stop::Length,
            ("incomplete", "content_filter") => Stop::Refused,
            (status, reason) => {
                let how = format!("{status} {reason}");
                return Err(wire::unfinished(format!("the reply was broken off ({})", how.trim())));
            }
        };
        let text = if refusal.is_empty() { said(&output, "text") } else { refusal };
        Ok(Reply { model, text, calls, stop, usage: usage(&body["usage"]), raw: json!({"output": output}) })
    }
}

fn input_items(turn: Turn<'_>) -> Vec<Value> {
    match turn {
        Turn::User(text) => vec![json!({"role": "user", "content": text})],
        Turn::Media(media) => {
            let part = match media.is_pdf() {
                true => json!({"type": "input_file", "filename": media.file_name(), "file_data": media.url()}),
                false => json!({"type": "input_image", "image_url": media.url(), "detail": "auto"}),
            };
            vec![json!({"role": "user", "content": [part]})]
        }
        Turn::Own(raw) => items(&raw["output"]).to_vec(),
        Turn::Result { id, output, .. } => {
            vec![json!({"type": "function_call_output", "call_id": id, "output": output})]
        }
        Turn::Retold { text, calls } => {
            let mut all = Vec::new();
            if !text.trim().is_empty() {
                all.push(json!({"type": "message", "role": "assistant", "content": text}));
            }
            for call in calls {
                let arguments = call.arguments.to_string();
                all.push(
                    json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}),
                );
            }
            all
        }
    }
}

fn has_only_commentary(output: &[Value]) -> bool {
    let mut messages = output.iter().filter(|item| item["type"] == "message").peekable();
    messages.peek().is_some() && messages.all(|message| message["phase"] == "commentary")
}

/// This field of the messages' parts. Commentary along the way is no part of a final answer.
fn said(output: &[Value], field: &str) -> String {
    let has_answer = output.iter().any(|item| item["phase"] == "final_answer");
    let messages =
        output.iter().filter(|item| item["type"] == "message" && !(has_answer && item["phase"] == "commentary"));
    messages.flat_map(|message| items(&message["content"])).map(|part| text(&part[field])).collect()
}

fn usage(usage: &Value) -> Usage {
    Usage {
        estimated: false,
        input_tokens: count(&usage["input_tokens"]),
        output_tokens: count(&usage["output_tokens"]),
        cache_read_tokens: count(&usage["input_tokens_details"]["cached_tokens"]),
        cache_write_tokens: count(&usage["input_tokens_details"]["cache_write_tokens"]),
        cost_usd: wire::reported_cost(usage),
    }
}

#[derive(Default)]
struct Events {
    finished_items: Vec<Value>,
}

impl Assembly for Events {
    fn add(&mut self, data: &str) -> Result<Streamed, ModelError> {
        let mut event = wire::event(data)?;
        match text(&event["type"]) {
            "response.output_text.delta" => return Ok(Streamed::Text(text(&event["delta"]).into())),
            "response.output_item.done" => self.finished_items.push(event["item"].take()),
            "response.completed" | "response.incomplete" | "response.failed" => {
                let mut response = event["response"].take();
                // Some servers leave out of the last event what they have sent already.
                if response.is_object() && items(&response["output"]).len() <= self.finished_items.len() {
                    response["output"] = std::mem::take(&mut self.finished_items).into();
                }
                return Ok(Streamed::End(response));
            }
            "keepalive" => return Ok(Streamed::Ping),
            kind if kind == "error" || !event["error"].is_null() => return Err(errors::classify(200, &event).billed()),
            _ => {}
        }
        Ok(Streamed::Text(String::new()))
    }
}
