//! What the real APIs refuse.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Format, Request, items};

fn require(holds: bool, rule: &'static str) -> Result<(), &'static str> {
    holds.then_some(()).ok_or(rule)
}

pub fn check(format: Format, request: &Request) -> Result<(), &'static str> {
    let body = &request.body;
    require(body["model"].is_string() && !request.messages().is_empty(), "model and messages are required")?;
    require(body.get("tools").is_none_or(|tools| !items(tools).is_empty()), "tools may not be empty")?;
    let mut names = BTreeSet::new();
    for tool in items(&body["tools"]) {
        let (name, schema) = match format {
            Format::Anthropic => (&tool["name"], &tool["input_schema"]),
            Format::Chat => (&tool["function"]["name"], &tool["function"]["parameters"]),
            Format::Responses => (&tool["name"], &tool["parameters"]),
        };
        let name = name.as_str().unwrap_or_default();
        let well_formed =
            (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        require(well_formed && names.insert(name) && schema["type"] == "object", "a tool is malformed or repeated")?;
        let combines = ["anyOf", "oneOf", "allOf"].iter().any(|keyword| schema.get(keyword).is_some());
        require(!combines, "a schema may not combine others at its root")?;
    }
    match format {
        Format::Chat => check_openai(request),
        Format::Responses => check_responses(request),
        Format::Anthropic => check_anthropic(request),
    }
}

fn check_responses(request: &Request) -> Result<(), &'static str> {
    require(request.body["store"] == false, "this mock stores nothing")?;
    let mut open: Vec<&Value> = Vec::new();
    let mut after_reasoning = false;
    for item in request.messages() {
        let is_models = item["role"] == "assistant" || item["type"] == "function_call" || item["type"] == "reasoning";
        require(is_models || !after_reasoning, "a reasoning item lacks the item that followed it")?;
        after_reasoning = item["type"] == "reasoning";
        match item["type"].as_str() {
            Some("reasoning") => require(item["encrypted_content"].is_string(), "Items are not persisted")?,
            Some("function_call") => open.push(&item["call_id"]),
            Some("function_call_output") => {
                open.remove(open.iter().position(|id| **id == item["call_id"]).ok_or("a tool result has no call")?);
            }
            _ => require(open.is_empty() || is_models, "a tool call has no result")?,
        }
    }
    require(open.is_empty(), "a tool call has no result")
}

fn check_openai(request: &Request) -> Result<(), &'static str> {
    require(
        request.body["max_tokens"].is_null() || request.body["max_completion_tokens"].is_null(),
        "only one token limit",
    )?;
    let mut open: Vec<&Value> = Vec::new();
    for message in request.messages() {
        if message["role"] == "tool" {
            open.remove(open.iter().position(|id| **id == message["tool_call_id"]).ok_or("a tool result has no call")?);
            require(message["content"].is_string(), "a tool result must be text")?;
            continue;
        }
        require(open.is_empty(), "a tool call has no result")?;
        require(!message["content"].is_null() || !items(&message["tool_calls"]).is_empty(), "a message is empty")?;
        for call in items(&message["tool_calls"]) {
            let arguments = call["function"]["arguments"].as_str().unwrap_or_default();
            require(serde_json::from_str::<Value>(arguments).is_ok(), "arguments must be JSON")?;
            open.push(&call["id"]);
        }
    }
    require(open.is_empty(), "a tool call has no result")
}

fn check_anthropic(request: &Request) -> Result<(), &'static str> {
    require(
        request.headers.contains_key("anthropic-version") && request.body["max_tokens"].is_u64(),
        "a version and max_tokens are required",
    )?;
    require(request.text.matches("\"cache_control\"").count() <= 4, "at most four cache markers")?;
    let (mut open, mut used): (Vec<&Value>, _) = (Vec::new(), BTreeSet::new());
    for (message, role) in request.messages().iter().zip(["user", "assistant"].iter().cycle()) {
        let blocks = items(&message["content"]);
        require(message["role"] == *role && !blocks.is_empty(), "roles must alternate, and no turn be empty")?;
        let results: Vec<_> = blocks
            .iter()
            .take_while(|block| block["type"] == "tool_result")
            .map(|block| &block["tool_use_id"])
            .collect();
        require(results == open, "tool results must come first, and match the calls before them")?;
        require(
            blocks.iter().all(|block| {
                block["type"] != "text" || block["text"].as_str().is_some_and(|text| !text.trim().is_empty())
            }),
            "text may not be empty",
        )?;
        open = blocks.iter().filter(|block| block["type"] == "tool_use").map(|block| &block["id"]).collect();
        require(open.iter().all(|id| used.insert(id.to_string())), "call ids must be unique")?;
    }
    require(open.is_empty() && request.messages().len() % 2 == 1, "the last turn must be the user's")
}
