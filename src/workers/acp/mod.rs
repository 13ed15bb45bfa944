//! An agent that speaks version 1 of the Agent Client Protocol: JSON-RPC, a message a line.

mod updates;

use std::path::Path;

use async_trait::async_trait;
use serde_json::{Value, json};
use tickd_actors::ports::{Command, Guest, GuestFault, Line, News, Visit};
use tickd_actors::records::{Failure, Reason};
use tickd_config::Section;

use updates::Calls;

const VERSION: u64 = 1;
const AUTH_REQUIRED: i64 = -32000;
const NO_SUCH_METHOD: i64 = -32601;

struct Acp(Command);

pub fn read(root: &mut Section<'_>) -> Option<Box<dyn Guest>> {
    root.value("worker")?;
    let mut s = root.section("worker");
    if s.value("acp").is_none() {
        s.error("acp", "is missing; give the agent's command, as in [gemini, --acp]");
    }
    s.inert(&["timeout"], "use `limits.max_duration`");
    // The tick's own limit is the only one, and it works in the agent's folder.
    let command = Command::read(&mut s, "acp").unwrap_or_default();
    Some(Box::new(Acp(Command { timeout: None, in_workspace: false, ..command })))
}

#[async_trait]
impl Guest for Acp {
    fn command(&self) -> &Command {
        &self.0
    }

    async fn open(&self, line: Line, folder: &Path, earlier: Option<&str>) -> Result<Box<dyn Visit>, GuestFault> {
        let mut peer = Peer { line, last_id: 0 };
        // With no capabilities of ours, it reads and runs things itself, inside its sandbox.
        let client = json!({"name": "tickd", "version": env!("CARGO_PKG_VERSION")});
        let hello = peer
            .call("initialize", json!({"protocolVersion": VERSION, "clientCapabilities": {}, "clientInfo": client}))
            .await?;
        if hello["protocolVersion"] != VERSION {
            return Err(unusable(format!(
                "it speaks version {} of ACP, and tickd speaks {VERSION}",
                hello["protocolVersion"]
            )));
        }
        let capabilities = &hello["agentCapabilities"];
        let resumes = capabilities["sessionCapabilities"]["resume"].is_object().then_some("session/resume");
        let way_back = resumes.or((capabilities["loadSession"] == true).then_some("session/load"));
        let session = match earlier {
            Some(session) => {
                let method = way_back.ok_or_else(|| unusable("it cannot resume a session".into()))?;
                peer.call(method, json!({"sessionId": session, "cwd": folder, "mcpServers": []})).await?;
                session.to_owned()
            }
            None => {
                let opened = peer.call("session/new", json!({"cwd": folder, "mcpServers": []})).await?;
                opened["sessionId"].as_str().ok_or_else(|| unusable("it gave its session no id".into()))?.into()
            }
        };
        Ok(Box::new(Session {
            peer,
            id: session,
            can_resume: way_back.is_some(),
            calls: Calls::default(),
            request: Value::Null,
        }))
    }
}

fn unusable(why: String) -> GuestFault {
    GuestFault::Failed(Failure::new(Reason::ToolsUnavailable, why))
}

struct Peer {
    line: Line,
    last_id: u64,
}

enum Heard {
    Result(Value),
    Update(Value),
    /// The whole request.
    Permission(Value),
}

impl Peer {
    fn send(&self, mut message: Value) -> Result<(), GuestFault> {
        message["jsonrpc"] = "2.0".into();
        self.line.send.send(message.to_string()).map_err(|_| GuestFault::Gone)
    }

    fn request(&mut self, method: &str, params: Value) -> Result<(), GuestFault> {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params}))
    }

    /// For the requests before a prompt. A session that is loaded tells its past again, which is passed over.
    async fn call(&mut self, method: &str, params: Value) -> Result<Value, GuestFault> {
        self.request(method, params)?;
        loop {
            match self.hear(Reason::ToolsUnavailable).await? {
                Heard::Result(result) => return Ok(result),
                Heard::Permission(request) => self.answer(&request, &[])?,
                Heard::Update(_) => {}
            }
        }
    }

    /// With the first option that is of one of these kinds.
    fn answer(&self, request: &Value, kinds: &[&str]) -> Result<(), GuestFault> {
        let options = || request["params"]["options"].as_array().into_iter().flatten();
        let outcome = match kinds.iter().find_map(|kind| options().find(|option| option["kind"] == *kind)) {
            Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
            None => json!({"outcome": "cancelled"}),
        };
        self.send(json!({"id": request["id"], "result": {"outcome": outcome}}))
    }

    /// An error in answer to our request is a failure for this `reason`. Lines that are no JSON are passed over.
    async fn hear(&mut self, reason: Reason) -> Result<Heard, GuestFault> {
        loop {
            let line = self.line.receive.recv().await.ok_or(GuestFault::Gone)?;
            let Ok(mut message @ Value::Object(_)) = serde_json::from_str(&without_lone_surrogates(&line)) else {
                continue;
            };
            match message["method"].as_str() {
                Some("session/update") => return Ok(Heard::Update(message["params"]["update"].clone())),
                Some("session/request_permission") => return Ok(Heard::Permission(message)),
                Some(_) if message["id"].is_null() => {}
                Some(_) => self.send(
                    json!({"id": message["id"], "error": {"code": NO_SUCH_METHOD, "message": "Method not found"}}),
                )?,
                None if message["id"] != self.last_id => {}
                None if message["error"].is_null() => return Ok(Heard::Result(message["result"].take())),
                None => return Err(GuestFault::Failed(failure(&message["error"], reason))),
            }
        }
    }
}

/// JavaScript writes half a pair when it cuts a text within an emoji, and that is no text to Rust.
fn without_lone_surrogates(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut whole = String::new();
    let mut rest = json;
    while let Some(at) = rest.find('\\') {
        whole += &rest[..at];
        rest = &rest[at..];
        let (length, is_lone) = match (unit(rest), rest.get(6..).and_then(unit)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => (12, false),
            (Some(0xD800..=0xDFFF), _) => (6, true),
            _ => (rest.ceil_char_boundary(2), false),
        };
        whole += if is_lone { "\\ufffd" } else { &rest[..length] };
        rest = &rest[length..];
    }
    whole + rest
}

fn failure(error: &Value, reason: Reason) -> Failure {
    let said = error["message"].as_str().unwrap_or("an error");
    let said = if error["data"].is_null() { said.into() } else { format!("{said} {}", error["data"]) };
    if error["code"] == AUTH_REQUIRED {
        return Failure::new(Reason::ProviderAuth, format!("{said}; name its key in `credentials`"));
    }
    Failure::new(reason, said)
}

struct Session {
    peer: Peer,
    id: String,
    can_resume: bool,
    calls: Calls,
    /// The last request for permission.
    request: Value,
}

#[async_trait]
impl Visit for Session {
    fn session(&self) -> &str {
        &self.id
    }

    fn can_resume(&self) -> bool {
        self.can_resume
    }

    async fn prompt(&mut self, text: &str) -> Result<(), GuestFault> {
        self.peer.request("session/prompt", json!({"sessionId": self.id, "prompt": [{"type": "text", "text": text}]}))
    }

    async fn next(&mut self) -> Result<News, GuestFault> {
        loop {
            let news = match self.peer.hear(Reason::Worker).await? {
                Heard::Result(result) => Some(updates::ending(&result)),
                Heard::Update(update) => self.calls.news(update),
                Heard::Permission(request) => {
                    self.request = request;
                    Some(News::Asks(self.calls.asked(self.request["params"]["toolCall"].clone())))
                }
            };
            if let Some(news) = news {
                return Ok(news);
            }
        }
    }

    /// Never `allow_always`, after which it would not ask again.
    async fn permit(&mut self, is_allowed: bool) -> Result<(), GuestFault> {
        self.peer.answer(&self.request, if is_allowed { &["allow_once"] } else { &["reject_once", "reject_always"] })
    }
}
