//! `web_fetch` and `http_request`. Neither reaches this machine or its network unless the agent's file says so.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use reqwest::{Method, Response, Url, header};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tickd_actors::{
    ports::{Definition, Effect, ToolOutput},
    records::{Attachment, MediaType},
};
use tickd_config::Sandbox;

use super::built_in::{BuiltIn, Done, Reads, Surroundings, is_binary};
use crate::net::{self, Destination, NoWay};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BYTES: usize = 2 << 20;
const MAX_REDIRECTS: usize = 5;

#[derive(Deserialize, JsonSchema)]
pub struct WebFetch {
    url: String,
}

impl Definition for WebFetch {
    const NAME: &str = "web_fetch";
    const GROUP: &str = "web";
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "Get a web page as text, or an image or PDF.";
}

#[async_trait]
impl BuiltIn for WebFetch {
    const READS: Reads = Reads::TheWeb;

    async fn vet(self, on: Surroundings<'_>) -> Result<(), ToolOutput> {
        in_time(destination(&parse(&self.url)?, &on.context.agent.sandbox)).await.map(drop)
    }

    async fn call(self, on: Surroundings<'_>) -> Done {
        let request = HttpRequest { url: self.url, method: None, headers: None, body: None };
        in_time(fetch(request, Shown::AsPage, &on.context.agent.sandbox)).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct HttpRequest {
    url: String,
    method: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    // Asked for as text, and taken as JSON too.
    #[schemars(with = "Option<String>")]
    body: Option<Value>,
}

impl Definition for HttpRequest {
    const NAME: &str = "http_request";
    const GROUP: &str = "web";
    const EFFECT: Effect = Effect::External;
    const DESCRIPTION: &str = "Make an HTTP request.";
}

#[async_trait]
impl BuiltIn for HttpRequest {
    const READS: Reads = Reads::TheWeb;

    async fn vet(self, on: Surroundings<'_>) -> Result<(), ToolOutput> {
        in_time(destination(&parse(&self.url)?, &on.context.agent.sandbox)).await.map(drop)
    }

    async fn call(self, on: Surroundings<'_>) -> Done {
        in_time(fetch(self, Shown::AsItCame, &on.context.agent.sandbox)).await
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Shown {
    AsPage,
    AsItCame,
}

fn parse(url: &str) -> Result<Url, ToolOutput> {
    Url::parse(url.trim()).map_err(|error| ToolOutput::error(format!("Bad URL: {error}")))
}

async fn destination(url: &Url, sandbox: &Sandbox) -> Result<Destination, ToolOutput> {
    let target = url.host_str().zip(url.port_or_known_default()).filter(|_| ["http", "https"].contains(&url.scheme()));
    let (host, port) = target.ok_or(ToolOutput::error("Only http:// and https:// addresses can be fetched."))?;
    Destination::find(sandbox, host, port).await.map_err(|no_way| match no_way {
        NoWay::Refused(why) => ToolOutput::denied(format!("Denied: {why}.")),
        unknown @ NoWay::Unknown(..) => ToolOutput::error(unknown.to_string()),
    })
}

fn failed(error: reqwest::Error) -> ToolOutput {
    ToolOutput::error(net::describe(error))
}

async fn send(mut given: HttpRequest, sandbox: &Sandbox) -> Result<Response, ToolOutput> {
    let mut url = parse(&given.url)?;
    let mut method: Method = given
        .method
        .as_deref()
        .unwrap_or("GET")
        .to_uppercase()
        .parse()
        .map_err(|_| ToolOutput::error("Bad method."))?;
    for _ in 0..=MAX_REDIRECTS {
        let client = destination(&url, sandbox).await?.client().map_err(failed)?;
        let mut request = given
            .headers
            .iter()
            .flatten()
            .fold(client.request(method.clone(), url.clone()), |request, (name, value)| request.header(name, value));
        request = match &given.body {
            Some(Value::String(text)) => request.body(text.clone()),
            Some(structured) => request.json(structured),
            None => request,
        };
        let response = request.send().await.map_err(failed)?;
        let location = response.headers().get(header::LOCATION).and_then(|to| url.join(to.to_str().ok()?).ok());
        let Some(next) = location.filter(|_| response.status().is_redirection()) else { return Ok(response) };
        if !matches!(response.status().as_u16(), 307 | 308) {
            method = Method::GET;
            given.body = None;
        }
        if next.origin() != url.origin() {
            given.headers = None;
        }
        url = next;
    }
    Err(ToolOutput::error(format!("More than {MAX_REDIRECTS} redirects.")))
}

async fn fetch(request: HttpRequest, shown: Shown, sandbox: &Sandbox) -> Done {
    let response = send(request, sandbox).await?;
    let status = response.status();
    let content_type = response.headers().get(header::CONTENT_TYPE);
    let content_type = content_type.and_then(|kind| kind.to_str().ok()).unwrap_or_default().to_ascii_lowercase();
    let name = response.url().path().to_owned();
    let may_be_a_file = shown == Shown::AsPage && status.is_success() && !content_type.starts_with("text/");
    let (mut bytes, _) =
        net::body(response, 1 + if may_be_a_file { Attachment::MAX_BYTES } else { MAX_BYTES }).await.map_err(failed)?;
    let cut = bytes.len() > MAX_BYTES;
    let readable = move || {
        if may_be_a_file && MediaType::of(&bytes).is_visual() {
            return Err(ToolOutput::showing(&name, &bytes));
        }
        bytes.truncate(MAX_BYTES);
        let text = net::decode(&bytes, &content_type);
        if is_binary(text.as_bytes()) {
            return Ok(format!("[{} bytes that are not text]", bytes.len()));
        }
        let is_html = shown == Shown::AsPage && content_type.contains("html");
        Ok(if is_html { net::text_of_html(&text, Instant::now() + TIMEOUT) } else { text })
    };
    let mut text =
        tokio::task::spawn_blocking(readable).await.map_err(|error| ToolOutput::error(error.to_string()))??;
    if shown == Shown::AsItCame || !status.is_success() {
        text.insert_str(0, &format!("HTTP {status}\n"));
    }
    if cut {
        text += "\n[cut at 2 MiB]";
    }
    if status.is_success() { Ok(text) } else { Err(ToolOutput::error(text)) }
}

async fn in_time<T>(work: impl Future<Output = Result<T, ToolOutput>>) -> Result<T, ToolOutput> {
    tokio::time::timeout(TIMEOUT, work).await.map_err(|_| ToolOutput::error("No complete answer in 30 seconds."))?
}
