//! Providers and their faults.

mod faults;
mod habits;
mod listed;
pub mod makers;
mod media;
mod prompt;
mod real;
mod retries;
mod stream;
mod wire;

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::{
    Server, Site,
    mock::{Answer, Format, Mock, Request, raw, replies},
    until,
};

pub const APIS: [&str; 2] = ["openai", "anthropic"];

/// Each format, by its name under `api`.
pub const FORMATS: [(&str, Format); 3] =
    [("openai", Format::Chat), ("responses", Format::Responses), ("anthropic", Format::Anthropic)];

/// A workspace whose provider `own` is the mock, and whose agent `a` uses it with `more` in its `model`.
pub fn with_provider(mock: &Mock, api: &str, stream: bool, more: &str) -> Site {
    let site = Site::new(mock);
    site.write(
        "tickd.yaml",
        format!("providers: {{own: {{api: {api}, stream: {stream}, base_url: '{}/v1'}}}}", mock.url),
    );
    site.agent("a", &model("own", more));
    site
}

/// A reply with reasoning and a call, and the items that its provider demands back.
pub fn reasoned(format: Format) -> (Answer, Vec<Value>) {
    let arguments = r#"{ "command":"echo once >> ran" }"#;
    match format {
        Format::Anthropic => {
            let content = json!([
                {"type": "thinking", "thinking": "PRIVATE musing", "signature": "PRIVATE-seal"},
                {"type": "redacted_thinking", "data": "PRIVATE-blob"},
                {"type": "tool_use", "id": "toolu_1", "name": "bash", "input": {"command": "echo once >> ran"}},
            ]);
            (anthropic(content.clone(), "tool_use"), vec![json!({"role": "assistant", "content": content})])
        }
        Format::Chat => {
            let mut call = tool_call("call.1", "bash", arguments);
            call["extra_content"] = json!({"google": {"thought_signature": "PRIVATE-seal"}});
            let message = json!({"role": "assistant", "content": null, "reasoning_content": "PRIVATE musing", "tool_calls": [call]});
            (openai(message.clone(), "tool_calls"), vec![message])
        }
        Format::Responses => {
            let output = vec![
                json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "PRIVATE-blob"}),
                json!({"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "bash", "arguments": arguments}),
            ];
            (Answer::Reply(replies::responses(json!(output))), output)
        }
    }
}

/// The `model` key of an agent that retries quickly, with `more` inside it.
pub fn model(api: &str, more: &str) -> String {
    format!("model: {{provider: {api}/mock, retry_delay: 0.01, {more}}}\n")
}

/// A workspace with the one agent `a`, and its server.
pub async fn solo(mock: &Mock, keys: &str) -> (Site, Server) {
    let site = Site::new(mock);
    let server = site.agent("a", keys).start().await;
    (site, server)
}

/// Answers by the order of arrival, whatever the conversation. The last answer repeats.
pub async fn in_order(answers: Vec<Answer>) -> Mock {
    let count = AtomicUsize::new(0);
    Mock::new(move |_| answers[count.fetch_add(1, Ordering::SeqCst).min(answers.len() - 1)].clone()).await
}

pub fn error(status: u16, message: &str) -> Answer {
    raw(status, json!({"error": {"message": message}}))
}

pub fn openai(message: Value, finish: &str) -> Answer {
    Answer::Reply(replies::chat(message, finish))
}

pub fn anthropic(content: Value, stop: &str) -> Answer {
    Answer::Reply(replies::anthropic(content, stop))
}

/// A call in the OpenAI format, with its arguments as they are given.
pub fn tool_call(id: &str, name: &str, arguments: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}

/// The nth request to a model, once it has come.
pub async fn request(mock: &Mock, index: usize) -> Request {
    until("the model is called", async || mock.model_requests().get(index).cloned()).await
}

/// `succeeded`, or the reason why not.
#[track_caller]
pub fn assert_ended(session: &Value, how: &str) {
    let ended = session["reason"].as_str().or(session["status"].as_str());
    assert_eq!(ended, Some(how), "{}: {}", session["agent"], session["error"]);
}

/// The texts of a session's messages in this role.
pub fn said<'a>(session: &'a Value, role: &str) -> Vec<&'a str> {
    let messages = session["messages"].as_array().unwrap().iter().filter(|message| message["role"] == role);
    messages.map(|message| message["content"].as_str().unwrap()).collect()
}

/// Each alert as `AGENT KEY KIND`, oldest first.
pub async fn alerts(server: &Server) -> Vec<String> {
    let words = |alert: &Value| ["agent", "key", "kind"].map(|key| alert[key].as_str().unwrap()).join(" ");
    server.list("/alerts", "alerts").await.iter().rev().map(words).collect()
}
