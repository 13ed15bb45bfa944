//! `web_fetch` and `http_request`. Neither reaches this machine or its network unless the agent's file says so.

use std::{
    collections::BTreeMap,
    io::{self, Read},
    net::SocketAddr,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use encoding_rs::{Encoding, UTF_8};
use reqwest::{Method, Response, Url, header};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tickd_actors::ports::{Definition, Effect, ToolOutput};

use super::built_in::{BuiltIn, Done, Surroundings, is_binary};
use crate::net;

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
    const DESCRIPTION: &str = "Get a web page as text.";
}

#[async_trait]
impl BuiltIn for WebFetch {
    async fn vet(self, on: Surroundings<'_>) -> Result<(), ToolOutput> {
        in_time(route(&parse(&self.url)?, &on.context.agent.sandbox.private_hosts)).await.map(drop)
    }

    async fn call(self, on: Surroundings<'_>) -> Done {
        let request = HttpRequest { url: self.url, method: None, headers: None, body: None };
        in_time(fetch(request, Shown::AsPage, &on.context.agent.sandbox.private_hosts)).await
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
    async fn vet(self, on: Surroundings<'_>) -> Result<(), ToolOutput> {
        in_time(route(&parse(&self.url)?, &on.context.agent.sandbox.private_hosts)).await.map(drop)
    }

    async fn call(self, on: Surroundings<'_>) -> Done {
        in_time(fetch(self, Shown::AsItCame, &on.context.agent.sandbox.private_hosts)).await
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Shown {
    AsPage,
    AsItCame,
}

enum Route {
    /// To the addresses that were checked, so that a second answer from DNS changes nothing.
    Direct(Vec<SocketAddr>),
    /// Likewise, unless a proxy is set, which looks the name up itself.
    Outside(Vec<SocketAddr>),
}

fn parse(url: &str) -> Result<Url, ToolOutput> {
    Url::parse(url.trim()).map_err(|error| ToolOutput::error(format!("Bad URL: {error}")))
}

async fn route(url: &Url, private_hosts: &[String]) -> Result<Route, ToolOutput> {
    let target = url.host_str().zip(url.port_or_known_default()).filter(|_| ["http", "https"].contains(&url.scheme()));
    let (host, port) = target.ok_or(ToolOutput::error("Only http:// and https:// addresses can be fetched."))?;
    let bare = host.trim_matches(['[', ']']);
    let listed = private_hosts
        .iter()
        .any(|entry| [host, bare, &format!("{host}:{port}")].iter().any(|name| entry.eq_ignore_ascii_case(name)));
    let addresses = match tokio::net::lookup_host((bare, port)).await {
        Ok(found) => Vec::from_iter(found),
        // Behind a proxy, this machine may know no outside name.
        Err(_) if listed => Vec::new(),
        Err(error) => return Err(ToolOutput::error(format!("{host} cannot be looked up: {error}"))),
    };
    if addresses.iter().all(|address| net::is_public(address.ip())) {
        return Ok(Route::Outside(addresses));
    }
    if listed {
        return Ok(Route::Direct(addresses));
    }
    Err(ToolOutput::denied(format!(
        "Denied: {host} is a private or local address; `sandbox.private_hosts` would allow it."
    )))
}

fn failed(error: reqwest::Error) -> ToolOutput {
    ToolOutput::error(net::describe(error))
}

async fn send(mut given: HttpRequest, private_hosts: &[String]) -> Result<Response, ToolOutput> {
    let mut url = parse(&given.url)?;
    let mut method: Method = given
        .method
        .as_deref()
        .unwrap_or("GET")
        .to_uppercase()
        .parse()
        .map_err(|_| ToolOutput::error("Bad method."))?;
    for _ in 0..=MAX_REDIRECTS {
        let (builder, addresses) = match route(&url, private_hosts).await? {
            Route::Direct(addresses) => (net::builder().no_proxy(), addresses),
            Route::Outside(addresses) => (net::builder(), addresses),
        };
        let client =
            builder.resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses).build().map_err(failed)?;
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

/// Parsing takes quadratic time on deep nesting, and its thread cannot be cancelled, so its input is cut off instead.
struct Until<'a>(&'a [u8], Instant);

impl Read for Until<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if Instant::now() < self.1 { self.0.read(buffer) } else { Err(io::ErrorKind::TimedOut.into()) }
    }
}

/// From a `Content-Type`, or from a `<meta>` tag.
fn charset_in(text: &str) -> Option<&'static Encoding> {
    let text = text.to_ascii_lowercase();
    let value = text.split_once("charset=")?.1.trim_start_matches(['"', '\'', ' ']);
    Encoding::for_label(value.split(['"', '\'', ';', ' ', '>', '/']).next()?.as_bytes())
}

fn decode(bytes: &[u8], content_type: &str) -> String {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(1024)]);
    let in_page = head.split('<').filter(|tag| tag.to_ascii_lowercase().starts_with("meta")).find_map(charset_in);
    let declared = charset_in(content_type).or(in_page.filter(|_| content_type.contains("html")));
    declared.unwrap_or(UTF_8).decode(bytes).0.into()
}

fn readable(text: String, is_html: bool, deadline: Instant) -> String {
    if !is_html {
        return text;
    }
    let plain = html2text::config::plain().allow_width_overflow().raw_mode(true);
    plain.string_from_read(Until(text.as_bytes(), deadline), 10_000).unwrap_or_else(|error| error.to_string())
}

async fn fetch(request: HttpRequest, shown: Shown, private_hosts: &[String]) -> Done {
    let response = send(request, private_hosts).await?;
    let status = response.status();
    let content_type = response.headers().get(header::CONTENT_TYPE);
    let content_type = content_type.and_then(|kind| kind.to_str().ok()).unwrap_or_default().to_ascii_lowercase();
    let (bytes, cut) = net::body(response, MAX_BYTES).await.map_err(failed)?;
    let readable = move || {
        let text = decode(&bytes, &content_type);
        if is_binary(text.as_bytes()) {
            return format!("[{} bytes that are not text]", bytes.len());
        }
        readable(text, shown == Shown::AsPage && content_type.contains("html"), Instant::now() + TIMEOUT)
    };
    let mut text = tokio::task::spawn_blocking(readable).await.map_err(|error| ToolOutput::error(error.to_string()))?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_decoded_as_it_declares() {
        assert_eq!(decode(b"caf\xe9", "text/plain; charset=ISO-8859-1"), "café");
        assert!(decode(b"<META charset='shift_jis'>\x93\xfa\x96\x7b", "text/html").ends_with("日本"));
        assert!(decode("<meta charset=latin1>é".as_bytes(), "text/html; charset=utf-8").ends_with('é'));
        assert_eq!(decode(b"\xff\xfeh\0i\0", "text/plain"), "hi");
    }

    #[test]
    fn a_page_is_not_parsed_past_its_deadline() {
        assert_eq!(readable("<p>word".into(), true, Instant::now() + Duration::from_secs(600)), "word\n");
        assert!(!readable("<p>word".into(), true, Instant::now()).contains("word"));
    }
}
