//! Slack's Events API, slash commands and interactions.

use serde_json::{Value, json};
use tickd_config::Section;

use super::hook::{Description, Hook, Incoming, Rejection, first};

struct Slack;

pub fn read(_: &mut Section<'_>) -> Option<Box<dyn Hook>> {
    Some(Box::new(Slack))
}

impl Hook for Slack {
    fn verify(&self, secret: &str, request: &Incoming<'_>) -> Result<(), Rejection> {
        let time = request.fresh_time("x-slack-request-timestamp").ok_or(Rejection::BAD_SIGNATURE)?;
        let signature = request.hex_header("x-slack-signature", "v0=").ok_or(Rejection::BAD_SIGNATURE)?;
        request.check_signature(secret.as_bytes(), &format!("v0:{time}:"), &signature)
    }

    fn handshake(&self, payload: &Value) -> Option<Value> {
        (payload["type"] == "url_verification").then(|| json!({"challenge": payload["challenge"]}))
    }

    fn shows_the_reply(&self, payload: &Value) -> bool {
        payload["command"].is_string()
    }

    /// Slack still sends the app's older credential in every request.
    fn scrub(&self, payload: &mut Value) {
        if let Some(fields) = payload.as_object_mut() {
            fields.shift_remove("token");
        }
    }

    fn describe<'a>(&self, request: &Incoming<'a>, payload: &'a Value) -> Description<'a> {
        Description {
            kind: first(payload, &["/event/type", "/type", "/command"]),
            source: "slack",
            identity: request.id_or_body(first(payload, &["/event_id", "/trigger_id"])),
            summary: first(payload, &["/event/text", "/text"]).map(String::from),
        }
    }
}
