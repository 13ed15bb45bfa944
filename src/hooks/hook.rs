//! What a sender of webhooks is, and what all of them share.

use std::collections::HashMap;

use axum::http::HeaderMap;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tickd_actors::records::{Cause, NewEvent};
use tickd_actors::util::text;

use crate::net;

const TOLERANCE_SECONDS: u64 = 300;

pub trait Hook: Send + Sync {
    fn verify(&self, secret: &str, request: &Incoming<'_>) -> Result<(), Rejection>;

    /// The answer to a request that only tests the address, and is no event.
    fn handshake(&self, _payload: &Value) -> Option<Value> {
        None
    }

    /// Whether the sender would show a reply's body to a person, and so must get an empty 200.
    fn shows_the_reply(&self, _payload: &Value) -> bool {
        false
    }

    /// Removes what must not be stored.
    fn scrub(&self, _payload: &mut Value) {}

    fn describe<'a>(&self, request: &Incoming<'a>, payload: &'a Value) -> Description<'a>;
}

#[derive(Debug, PartialEq)]
pub enum Rejection {
    /// The fault is the operator's, and the sender should try again later.
    UnusableSecret(&'static str),
    Unproven(&'static str),
}

impl Rejection {
    pub const BAD_SIGNATURE: Self =
        Self::Unproven("the signature is wrong or missing, or its timestamp is over 5 minutes off");
}

pub struct Incoming<'a> {
    /// Its name in tickd.yaml.
    pub hook: &'a str,
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
    pub now: Timestamp,
}

pub struct Description<'a> {
    pub kind: Option<&'a str>,
    pub source: &'a str,
    /// The same whenever the sender repeats the request.
    pub identity: Option<&'a [u8]>,
    pub summary: Option<String>,
}

impl<'a> Incoming<'a> {
    pub fn header(&self, name: &str) -> Option<&'a str> {
        net::header(self.headers, name)
    }

    /// A header that holds Unix seconds, if they are close to now.
    pub fn fresh_time(&self, name: &str) -> Option<&'a str> {
        let written = self.header(name)?;
        self.is_fresh(written.parse().ok()?).then_some(written)
    }

    pub fn is_fresh(&self, unix_seconds: i64) -> bool {
        unix_seconds.abs_diff(self.now.as_second()) <= TOLERANCE_SECONDS
    }

    pub fn hex_header(&self, name: &str, prefix: &str) -> Option<Vec<u8>> {
        hex::decode(self.header(name)?.strip_prefix(prefix)?).ok()
    }

    /// Checks an HMAC-SHA256 of `prefix` and then the body.
    pub fn check_signature(&self, key: &[u8], prefix: &str, signature: &[u8]) -> Result<(), Rejection> {
        let mac = Hmac::<Sha256>::new_from_slice(key).map_err(|_| Rejection::BAD_SIGNATURE)?;
        mac.chain_update(prefix).chain_update(self.body).verify_slice(signature).map_err(|_| Rejection::BAD_SIGNATURE)
    }

    /// Without an id, a signed body is its own.
    pub fn id_or_body(&self, id: Option<&'a str>) -> Option<&'a [u8]> {
        Some(id.filter(|id| !id.is_empty()).map_or(self.body, str::as_bytes))
    }

    /// JSON, or a form, or else text.
    pub fn payload(&self) -> Value {
        let structured = serde_json::from_slice(self.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(self.body))
            .ok()
            .or_else(|| self.form());
        structured.unwrap_or_else(|| String::from_utf8_lossy(self.body).into())
    }

    /// GitHub and Slack may put their JSON in a form's `payload` field.
    fn form(&self) -> Option<Value> {
        if !self.header("content-type")?.starts_with("application/x-www-form-urlencoded") || !self.body.contains(&b'=')
        {
            return None;
        }
        let fields: HashMap<_, _> = form_urlencoded::parse(self.body).collect();
        let inner = fields.get("payload").and_then(|json| serde_json::from_str(json).ok());
        Some(inner.unwrap_or_else(|| json!(fields)))
    }

    pub fn event(&self, sender: &dyn Hook, payload: Value) -> NewEvent {
        let Description { kind, source, identity, summary } = sender.describe(self, &payload);
        let kind = text::line(kind.unwrap_or("webhook"), 150);
        let summary = summary.filter(|text| !text.is_empty()).unwrap_or(format!("{kind} from {}", self.hook));
        let digest =
            identity.map(|id| Sha256::new().chain_update(self.hook).chain_update("/").chain_update(id).finalize());
        NewEvent {
            key: digest.map(|digest| format!("hook:{}", hex::encode(digest))),
            summary: text::line(&summary, 300),
            source: text::line(source, 150),
            kind,
            payload,
            cause: self.headers.get("traceparent").and_then(|value| Cause::of_header(value.as_bytes())),
            wakes: true,
            ..NewEvent::default()
        }
    }
}

/// The first text that is not blank at one of these JSON pointers.
pub fn first<'a>(payload: &'a Value, pointers: &[&str]) -> Option<&'a str> {
    pointers.iter().find_map(|pointer| payload.pointer(pointer)?.as_str().filter(|text| !text.trim().is_empty()))
}

/// For a sender whose fields are not known: by the names that most use.
pub fn guess<'a>(request: &Incoming<'a>, payload: &'a Value) -> Description<'a> {
    let id = request.header("webhook-id").or(request.header("idempotency-key"));
    let summaries = [
        "/summary",
        "/title",
        "/subject",
        "/message",
        "/text",
        "/data/title",
        "/data/subject",
        "/commonAnnotations/summary",
        "/commonLabels/alertname",
        "",
    ];
    Description {
        kind: first(payload, &["/type", "/event"]),
        source: request.hook,
        identity: id.filter(|id| !id.is_empty()).map(str::as_bytes),
        summary: first(payload, &summaries).map(String::from),
    }
}

#[cfg(test)]
pub fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
    pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}
