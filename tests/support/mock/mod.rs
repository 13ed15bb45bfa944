//! One loopback server that plays the provider, in every wire format, and anything else that tickd calls.
//!
//! As a provider it is strict: it answers 400 to what the real APIs refuse.

pub mod replies;
mod strict;

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use self::replies::Said;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Chat,
    Responses,
    Anthropic,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Close,
    Stall,
}

#[derive(Clone, Debug)]
pub struct Request {
    /// With its query.
    pub path: String,
    pub headers: HeaderMap,
    pub text: String,
    pub bytes: Bytes,
    /// Null if the text is not JSON.
    pub body: Value,
}

impl Request {
    pub fn format(&self) -> Option<Format> {
        let routes = [
            ("/chat/completions", Format::Chat),
            ("/v1/responses", Format::Responses),
            ("/v1/messages", Format::Anthropic),
        ];
        routes.into_iter().find(|(route, _)| self.path.contains(route)).map(|(_, format)| format)
    }

    pub fn is_model(&self) -> bool {
        self.format().is_some()
    }

    pub fn messages(&self) -> &[Value] {
        items(self.body.get("input").unwrap_or(&self.body["messages"]))
    }

    /// How many replies the conversation has had.
    pub fn turn(&self) -> usize {
        let is_models = |item: &Value| item["role"] == "assistant" || item["type"] == "function_call";
        let runs = self.messages().chunk_by(|a, b| is_models(a) == is_models(b));
        runs.filter(|run| is_models(&run[0])).count()
    }

    /// Whether it comes from an agent that `Site::agent` wrote.
    pub fn is_from(&self, agent: &str) -> bool {
        self.text.contains(&format!("You are {agent}."))
    }
}

#[derive(Clone)]
pub enum Answer {
    Say(String),
    Call(String, Value),
    /// A status, headers and a body, sent as they are.
    Raw(u16, Vec<(&'static str, String)>, String),
    /// A content type, and a body that need not be text.
    File(&'static str, Vec<u8>),
    /// A model's whole reply, which is streamed if that was asked for.
    Reply(Value),
    /// Events, with a pause before each.
    Stream(Vec<String>, Duration, Ending),
    Hang,
}

pub fn say(text: &str) -> Answer {
    Answer::Say(text.into())
}

pub fn call(tool: &str, arguments: Value) -> Answer {
    Answer::Call(tool.into(), arguments)
}

pub fn bash(command: &str) -> Answer {
    call("bash", json!({"command": command}))
}

pub fn raw(status: u16, body: Value) -> Answer {
    Answer::Raw(status, Vec::new(), body.to_string())
}

pub struct Mock {
    pub url: String,
    seen: Arc<Mutex<Vec<Request>>>,
    task: JoinHandle<()>,
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Mock {
    /// `answer` gets every request. To one that is not a model's, `Say` and `Call` are a plain 200.
    pub async fn new(answer: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let answer = Arc::new(answer);
        let record = seen.clone();
        let router = Router::new().fallback(move |uri: Uri, headers: HeaderMap, bytes: Bytes| async move {
            let body = serde_json::from_slice(&bytes).unwrap_or_default();
            let request =
                Request { path: uri.to_string(), headers, text: String::from_utf8_lossy(&bytes).into(), bytes, body };
            // It is our requests that are judged, and not a coding agent's.
            let is_ours = !request.headers.contains_key("x-stainless-lang");
            let objection =
                request.format().filter(|_| is_ours).and_then(|format| strict::check(format, &request).err());
            let answer = objection.map_or_else(
                || answer(&request),
                |why| raw(400, json!({"error": {"message": format!("strict mock: {why}")}})),
            );
            record.lock().unwrap().push(request.clone());
            respond(&request, answer).await
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        Self { url, seen, task: tokio::spawn(async { axum::serve(listener, router).await.unwrap() }) }
    }

    /// In every conversation: these answers in order, then "done".
    pub async fn script(answers: Vec<Answer>) -> Self {
        Self::new(move |request| {
            answers.get(request.turn()).filter(|_| request.is_model()).cloned().unwrap_or(say("done"))
        })
        .await
    }

    pub fn model_requests(&self) -> Vec<Request> {
        self.seen.lock().unwrap().iter().filter(|request| request.is_model()).cloned().collect()
    }

    pub fn requests_to(&self, path: &str) -> Vec<Request> {
        self.seen.lock().unwrap().iter().filter(|request| request.path.starts_with(path)).cloned().collect()
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

async fn respond(request: &Request, answer: Answer) -> Response {
    let said = match answer {
        Answer::Hang => std::future::pending().await,
        Answer::Raw(status, headers, body) => {
            let headers: HeaderMap =
                headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            return (StatusCode::from_u16(status).unwrap(), headers, body).into_response();
        }
        Answer::File(kind, bytes) => return ([("content-type", kind)], bytes).into_response(),
        Answer::Stream(events, pause, ending) => return stream(events, pause, ending),
        Answer::Reply(whole) => return reply(request, whole),
        Answer::Say(text) => Said::Text(text),
        Answer::Call(name, input) => Said::Call { id: format!("call_{}", request.turn()), name, input },
    };
    match request.format() {
        Some(format) => reply(request, replies::whole(format, said)),
        None => "ok".into_response(),
    }
}

fn reply(request: &Request, whole: Value) -> Response {
    match request.format().filter(|_| request.body["stream"] == true) {
        Some(format) => stream(replies::events(format, &whole), Duration::ZERO, Ending::Close),
        None => Json(whole).into_response(),
    }
}

fn stream(events: Vec<String>, pause: Duration, ending: Ending) -> Response {
    let events = stream::iter(events).then(move |event| async move {
        tokio::time::sleep(pause).await;
        Ok::<_, Infallible>(event)
    });
    let end = stream::pending().take(usize::from(ending == Ending::Stall));
    ([("content-type", "text/event-stream")], Body::from_stream(events.chain(end))).into_response()
}
