//! A provider's replies in each format, whole and as a stream. The makers' own clients are made to read them all.

use serde_json::{Value, json};

use super::{Format, items};

pub enum Said {
    Text(String),
    Call { id: String, name: String, input: Value },
}

/// Every reply reports 100 tokens in and 10 out.
pub fn whole(format: Format, said: Said) -> Value {
    match format {
        Format::Chat => {
            let (message, finish) = match said {
                Said::Text(text) => (json!({"role": "assistant", "content": text}), "stop"),
                Said::Call { id, name, input } => {
                    let call = json!({"id": id, "type": "function", "function": {"name": name, "arguments": input.to_string()}});
                    (json!({"role": "assistant", "content": null, "tool_calls": [call]}), "tool_calls")
                }
            };
            chat(message, finish)
        }
        Format::Anthropic => match said {
            Said::Text(text) => anthropic(json!([{"type": "text", "text": text}]), "end_turn"),
            Said::Call { id, name, input } => {
                anthropic(json!([{"type": "tool_use", "id": id, "name": name, "input": input}]), "tool_use")
            }
        },
        Format::Responses => responses(json!([match said {
            Said::Text(text) => json!({
                "type": "message", "id": "msg_1", "role": "assistant", "status": "completed",
                "content": [{"type": "output_text", "text": text, "annotations": []}],
            }),
            Said::Call { id, name, input } => json!({
                "type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name,
                "arguments": input.to_string(), "status": "completed",
            }),
        }])),
    }
}

pub fn chat(message: Value, finish: &str) -> Value {
    json!({
        "id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": "mock",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
    })
}

pub fn anthropic(content: Value, stop: &str) -> Value {
    json!({
        "id": "msg_1", "type": "message", "role": "assistant", "model": "mock", "content": content,
        "stop_reason": stop, "usage": {"input_tokens": 100, "output_tokens": 10},
    })
}

pub fn responses(output: Value) -> Value {
    json!({
        "id": "resp_1", "object": "response", "created_at": 1, "model": "mock", "status": "completed", "error": null,
        "output": output, "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
        "usage": {
            "input_tokens": 100, "output_tokens": 10, "total_tokens": 110,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    })
}

/// The events that stream a whole reply, each as it goes over the wire.
pub fn events(format: Format, whole: &Value) -> Vec<String> {
    let named = |event: Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    match format {
        Format::Chat => {
            let chunks = chat_chunks(whole).into_iter().map(|chunk| format!("data: {chunk}\n\n"));
            chunks.chain(["data: [DONE]\n\n".into()]).collect()
        }
        Format::Anthropic => anthropic_events(whole).into_iter().map(named).collect(),
        Format::Responses => {
            let numbered = response_events(whole).into_iter().zip(0..);
            numbered.map(|(event, number)| named(with(&event, json!({"sequence_number": number})))).collect()
        }
    }
}

pub fn with(value: &Value, changes: Value) -> Value {
    let mut fields = value.as_object().unwrap().clone();
    fields.extend(changes.as_object().unwrap().clone());
    fields.into()
}

fn pieces(text: &str) -> Vec<String> {
    Vec::from_iter(text.chars()).chunks(5).map(String::from_iter).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn chat_chunks(whole: &Value) -> Vec<Value> {
    let choice = &whole["choices"][0];
    let mut deltas = vec![json!({"role": "assistant", "content": ""})];
    for field in ["reasoning_content", "content"] {
        deltas.extend(pieces(text(&choice["message"][field])).into_iter().map(|piece| json!({field: piece})));
    }
    for (index, call) in items(&choice["message"]["tool_calls"]).iter().enumerate() {
        let function = json!({"name": call["function"]["name"], "arguments": ""});
        deltas.push(json!({"tool_calls": [with(call, json!({"index": index, "function": function}))]}));
        for piece in pieces(text(&call["function"]["arguments"])) {
            deltas.push(json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}));
        }
    }
    let chunk =
        |choices, usage| with(whole, json!({"object": "chat.completion.chunk", "choices": choices, "usage": usage}));
    let step =
        |delta, finish: &Value| chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish}]), Value::Null);
    let mut chunks: Vec<_> = deltas.into_iter().map(|delta| step(delta, &Value::Null)).collect();
    chunks.extend([step(json!({}), &choice["finish_reason"]), chunk(json!([]), whole["usage"].clone())]);
    chunks
}

fn anthropic_events(whole: &Value) -> Vec<Value> {
    let usage = with(&whole["usage"], json!({"output_tokens": 1}));
    let start = with(whole, json!({"content": [], "stop_reason": null, "stop_details": null, "usage": usage}));
    let mut events = vec![json!({"type": "message_start", "message": start}), json!({"type": "ping"})];
    for (index, block) in items(&whole["content"]).iter().enumerate() {
        let deltas = |kind: &str, field: &str, text: &str| {
            Vec::from_iter(pieces(text).into_iter().map(|piece| json!({"type": kind, field: piece})))
        };
        let (empty, deltas) = match text(&block["type"]) {
            "text" => (json!({"text": ""}), deltas("text_delta", "text", text(&block["text"]))),
            "tool_use" => {
                (json!({"input": {}}), deltas("input_json_delta", "partial_json", &block["input"].to_string()))
            }
            "thinking" => {
                let mut deltas = deltas("thinking_delta", "thinking", text(&block["thinking"]));
                deltas.push(json!({"type": "signature_delta", "signature": block["signature"]}));
                (json!({"thinking": "", "signature": ""}), deltas)
            }
            _ => (json!({}), Vec::new()),
        };
        events.push(json!({"type": "content_block_start", "index": index, "content_block": with(block, empty)}));
        events.extend(
            deltas.into_iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let ending = json!({"stop_reason": whole["stop_reason"], "stop_details": whole["stop_details"]});
    let usage = json!({"input_tokens": null, "output_tokens": whole["usage"]["output_tokens"]});
    events.extend([json!({"type": "message_delta", "delta": ending, "usage": usage}), json!({"type": "message_stop"})]);
    events
}

fn response_events(whole: &Value) -> Vec<Value> {
    let start = with(whole, json!({"status": "in_progress", "output": [], "usage": null}));
    let mut events = vec![json!({"type": "response.created", "response": start})];
    for (index, item) in items(&whole["output"]).iter().enumerate() {
        let at = json!({"output_index": index, "item_id": item["id"]});
        let mut deltas = Vec::new();
        let empty = match text(&item["type"]) {
            "message" => {
                let part = with(&item["content"][0], json!({"text": ""}));
                deltas.push(json!({"type": "response.content_part.added", "content_index": 0, "part": part}));
                for piece in pieces(text(&item["content"][0]["text"])) {
                    deltas.push(json!({"type": "response.output_text.delta", "content_index": 0, "delta": piece, "logprobs": []}));
                }
                json!({"content": [], "status": "in_progress"})
            }
            "function_call" => {
                for piece in pieces(text(&item["arguments"])) {
                    deltas.push(json!({"type": "response.function_call_arguments.delta", "delta": piece}));
                }
                json!({"arguments": "", "status": "in_progress"})
            }
            _ => json!({"encrypted_content": "incomplete"}),
        };
        events.push(json!({"type": "response.output_item.added", "output_index": index, "item": with(item, empty)}));
        events.extend(deltas.into_iter().map(|delta| with(&at, delta)));
        events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
    }
    events.push(json!({"type": format!("response.{}", text(&whole["status"])), "response": whole}));
    events
}
