//! What an ACP agent's updates mean.

use std::collections::HashMap;

use serde_json::{Map, Value, json};
use tickd_actors::ports::{GuestCall, News};
use tickd_actors::records::{self, Failure, Reason, Usage};

/// Of the calls that have been announced and have not ended.
const MAX_OPEN: usize = 1000;

/// Our tools that do what this kind of call does, each with its group.
fn like(kind: &str) -> &'static [(&'static str, &'static str)] {
    match kind {
        "execute" => &[("bash", "shell")],
        "read" => &[("read_file", "files")],
        "edit" => &[("edit_file", "edit"), ("write_file", "files")],
        "delete" => &[("delete_file", "files")],
        "move" => &[("move_file", "files")],
        "search" => &[("search", "search"), ("find_files", "find")],
        "fetch" => &[("web_fetch", "web")],
        // In another mode it might no longer ask.
        "switch_mode" => &[],
        _ => &[("other", "other")],
    }
}

/// An update holds only the fields that have changed.
#[derive(Default)]
pub struct Calls {
    open: HashMap<String, Map<String, Value>>,
    /// How many have been announced. An agent may use an id again, so each gets its number added.
    count: u64,
    message_id: Value,
}

impl Calls {
    pub fn news(&mut self, update: Value) -> Option<News> {
        match update["sessionUpdate"].as_str()? {
            "agent_message_chunk" => {
                let is_a_new_message =
                    std::mem::replace(&mut self.message_id, update["messageId"].clone()) != update["messageId"];
                Some(News::Says { text: update["content"]["text"].as_str()?.into(), is_a_new_message })
            }
            // Word of one that has ended.
            "tool_call_update"
                if update["title"].is_null() && !self.open.contains_key(&update["toolCallId"].to_string()) =>
            {
                None
            }
            "usage_update" if update["cost"]["currency"].as_str()?.eq_ignore_ascii_case("USD") => {
                Some(News::Costs { usd: update["cost"]["amount"].as_f64().filter(|usd| (0.0..1e6).contains(usd))? })
            }
            "tool_call" | "tool_call_update" => self.progress(update),
            _ => None,
        }
    }

    pub fn asked(&mut self, update: Value) -> GuestCall {
        call_of(&self.merged(update))
    }

    fn merged(&mut self, update: Value) -> Value {
        if self.open.len() > MAX_OPEN {
            self.open.clear();
        }
        let known = self.open.entry(update["toolCallId"].to_string()).or_insert_with(|| {
            self.count += 1;
            Map::from_iter([("ourNumber".into(), self.count.into())])
        });
        if let Value::Object(fields) = update {
            known.extend(fields.into_iter().filter(|(_, value)| !value.is_null()));
        }
        known.clone().into()
    }

    fn progress(&mut self, update: Value) -> Option<News> {
        let fields = self.merged(update);
        let call = call_of(&fields);
        let has_input = fields["rawInput"].as_object().is_some_and(|input| !input.is_empty());
        match fields["status"].as_str() {
            Some(status @ ("completed" | "failed")) => {
                self.open.remove(&fields["toolCallId"].to_string());
                Some(News::Returns { call, output: output_of(&fields), error: status == "failed" })
            }
            // One may be announced before the model has written its arguments.
            status => (has_input || status == Some("in_progress")).then_some(News::Calls(call)),
        }
    }
}

fn call_of(fields: &Value) -> GuestCall {
    let text = |key: &str| fields[key].as_str().unwrap_or_default();
    let arguments = match &fields["rawInput"] {
        input @ Value::Object(all) if !all.is_empty() && !records::is_too_deep(input) => input.clone(),
        _ => json!({"title": text("title"), "content": output_of(fields)}),
    };
    GuestCall {
        id: format!("{}-{}", fields["ourNumber"], text("toolCallId")),
        title: text("title").into(),
        like: like(text("kind")),
        arguments,
    }
}

fn output_of(fields: &Value) -> String {
    let part = |part: &Value| match part["type"].as_str()? {
        "diff" => Some(format!("{}:\n{}", part["path"].as_str()?, part["newText"].as_str()?)),
        _ => part["content"]["text"].as_str().map(String::from),
    };
    let parts = Vec::from_iter(fields["content"].as_array().into_iter().flatten().filter_map(part));
    match &fields["rawOutput"] {
        Value::String(text) => text.clone(),
        raw if parts.is_empty() && !raw.is_null() => raw.to_string(),
        _ => parts.join("\n"),
    }
}

/// Of the answer to a prompt.
pub fn ending(result: &Value) -> News {
    let stop = result["stopReason"].as_str().unwrap_or("no reason");
    let reason = match stop {
        "end_turn" => None,
        "max_tokens" => Some(Reason::Truncated),
        "max_turn_requests" => Some(Reason::MaxIterations),
        "refusal" => Some(Reason::Refused),
        _ => Some(Reason::Worker),
    };
    let count = |key: &str| result["usage"][key].as_u64().unwrap_or_default().min(u32::MAX.into());
    let tokens = Usage {
        input_tokens: count("inputTokens") + count("cachedReadTokens") + count("cachedWriteTokens"),
        output_tokens: count("outputTokens"),
        cache_read_tokens: count("cachedReadTokens"),
        cache_write_tokens: count("cachedWriteTokens"),
        ..Usage::default()
    };
    News::Ends {
        failure: reason.map(|reason| Failure::new(reason, format!("its worker stopped with `{stop}`"))),
        tokens,
    }
}
