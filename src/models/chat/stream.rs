//! A streamed Chat Completion, put together again.

use serde_json::{Map, Value, json};
use tickd_actors::ports::ModelError;

use crate::models::{
    errors,
    wire::{self, Assembly, Streamed, items, text},
};

/// The fields whose text comes in pieces. Any other comes whole, and may be repeated.
const IN_PIECES: [&str; 7] = ["content", "refusal", "reasoning", "reasoning_content", "arguments", "text", "summary"];

#[derive(Default)]
pub struct Chunks {
    /// Without its `delta`.
    choice: Map<String, Value>,
    message: Map<String, Value>,
    usage: Value,
}

impl Assembly for Chunks {
    fn add(&mut self, data: &str) -> Result<Streamed, ModelError> {
        if data.trim() == "[DONE]" {
            return Ok(Streamed::End(std::mem::take(self).whole()));
        }
        let chunk = wire::event(data)?;
        if !chunk["error"].is_null() {
            return Err(errors::classify(200, &chunk).billed());
        }
        if let Some(usage) = [&chunk["usage"], &chunk["x_groq"]["usage"]].into_iter().find(|usage| usage.is_object()) {
            self.usage = usage.clone();
        }
        let choice = &chunk["choices"][0];
        for (name, value) in choice.as_object().into_iter().flatten() {
            match value {
                Value::Object(delta) if name == "delta" => merge(&mut self.message, delta),
                _ if value.is_null() || value == "" => {}
                // A gateway may add a `stop` of its own after the real ending.
                _ if name == "finish_reason" && value == "stop" && self.choice.contains_key(name) => {}
                _ => drop(self.choice.insert(name.clone(), value.clone())),
            }
        }
        Ok(Streamed::Text(super::text_of(&choice["delta"]["content"])))
    }
}

impl Chunks {
    fn whole(mut self) -> Value {
        let calls = self.message.get_mut("tool_calls").and_then(Value::as_array_mut);
        let mut has_calls = false;
        for call in calls.into_iter().flatten().filter_map(Value::as_object_mut) {
            call.shift_remove("index");
            has_calls = true;
        }
        // A stream opens with empty text where a whole reply has none.
        if has_calls && self.message.get("content").is_none_or(|content| content == "") {
            self.message.insert("content".into(), Value::Null);
        }
        self.choice.entry("finish_reason").or_insert(Value::Null);
        self.choice.insert("message".into(), self.message.into());
        json!({"choices": [self.choice], "usage": self.usage})
    }
}

fn merge(whole: &mut Map<String, Value>, delta: &Map<String, Value>) {
    for (name, piece) in delta {
        let so_far = whole.entry(name).or_insert(Value::Null);
        // Mistral's content may turn from text into a list of parts, and back.
        if name == "content" && (piece.is_array() || so_far.is_array()) {
            let mut parts = as_parts(so_far);
            extend(&mut parts, &as_parts(piece));
            *so_far = parts.into();
            continue;
        }
        match (so_far, piece) {
            (_, Value::Null) => {}
            (Value::String(text), Value::String(piece)) if IN_PIECES.contains(&name.as_str()) || piece.is_empty() => {
                text.push_str(piece);
            }
            (Value::Object(fields), Value::Object(piece)) => merge(fields, piece),
            (Value::Array(list), Value::Array(pieces)) => extend(list, pieces),
            (so_far, Value::Array(pieces)) => {
                let mut list = Vec::new();
                extend(&mut list, pieces);
                *so_far = list.into();
            }
            (so_far, piece) => *so_far = piece.clone(),
        }
    }
}

fn as_parts(content: &Value) -> Vec<Value> {
    match text(content) {
        "" => items(content).to_vec(),
        text => vec![json!({"type": "text", "text": text})],
    }
}

fn extend(list: &mut Vec<Value>, pieces: &[Value]) {
    for piece in pieces {
        let index = &piece["index"];
        let latest = list.iter_mut().rev().find(|item| index.is_null() || item["index"] == *index);
        match (latest.filter(|item| continues(item, piece)), piece) {
            (Some(Value::Object(item)), Value::Object(piece)) => merge(item, piece),
            _ => list.push(piece.clone()),
        }
    }
}

/// The index is not enough: Gemini gives every call the same one, or none.
fn continues(item: &Value, piece: &Value) -> bool {
    let differs =
        |name: &str| !text(&piece[name]).is_empty() && !text(&item[name]).is_empty() && piece[name] != item[name];
    let is_another_call = !text(&piece["function"]["name"]).is_empty()
        && text(&piece["function"]["arguments"]).starts_with('{')
        && serde_json::from_str::<Value>(text(&item["function"]["arguments"])).is_ok();
    let comes_in_pieces = ["function", "text", "summary", "thinking", "signature", "extra_content"];
    !differs("id") && !differs("type") && !is_another_call && comes_in_pieces.iter().any(|name| !piece[name].is_null())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(deltas: Value) -> Value {
        let mut chunks = Chunks::default();
        for delta in items(&deltas) {
            chunks.add(&json!({"choices": [{"delta": delta}]}).to_string()).unwrap();
        }
        chunks.whole()["choices"][0]["message"].take()
    }

    #[test]
    fn interleaved_calls_are_told_apart_by_their_index() {
        let opening = |index, id| json!({"index": index, "id": id, "function": {"name": "f", "arguments": ""}});
        let more = |index, text| json!({"tool_calls": [{"index": index, "id": "", "function": {"arguments": text}}]});
        let openings = json!({"tool_calls": [opening(0, "a"), opening(1, "b")]});
        let deltas = json!([{"content": ""}, openings, more(0, "{"), more(1, "[]"), more(0, "}")]);
        let call = |id, text| json!({"id": id, "function": {"name": "f", "arguments": text}});
        assert_eq!(message(deltas), json!({"content": null, "tool_calls": [call("a", "{}"), call("b", "[]")]}));
    }

    #[test]
    fn whole_calls_with_one_index_and_no_id_stay_apart() {
        let call = json!({"tool_calls": [{"index": 0, "id": "", "function": {"name": "f", "arguments": "{}"}}]});
        assert_eq!(items(&message(json!([call, call]))["tool_calls"]).len(), 2);
    }

    #[test]
    fn reasoning_in_parts_is_joined_with_its_signature() {
        let detail = |fields| json!({"reasoning_details": [fields]});
        let deltas = json!([
            detail(json!({"type": "reasoning.text", "index": 0, "text": "Hm"})),
            detail(json!({"type": "reasoning.text", "index": 0, "text": "m.", "signature": "seal"})),
            detail(json!({"type": "reasoning.encrypted", "index": 0, "data": "blob"})),
            {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "a"}]}]},
            {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "b"}]}]},
            {"content": "Ye"},
            {"content": "s"},
        ]);
        let expected = json!({
            "reasoning_details": [
                {"type": "reasoning.text", "index": 0, "text": "Hmm.", "signature": "seal"},
                {"type": "reasoning.encrypted", "index": 0, "data": "blob"},
            ],
            "content": [
                {"type": "thinking", "thinking": [{"type": "text", "text": "ab"}]},
                {"type": "text", "text": "Yes"},
            ],
        });
        assert_eq!(message(deltas), expected);
    }
}
