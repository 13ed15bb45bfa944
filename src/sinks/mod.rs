//! Webhook sinks. An agent's text stays text: it mentions nobody and sets no header.

pub mod cloud;

use std::time::Duration;

use async_trait::async_trait;
use reqwest::RequestBuilder;
use serde_json::json;
use tickd_actors::{
    ports::{Sink, SinkError},
    records::{Delivery, WORKSPACE},
    text,
};
use tickd_config::SinkFormat;

use crate::http;

const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Webhooks;

fn title(delivery: &Delivery) -> String {
    let letter = &delivery.letter;
    let who = if letter.agent == WORKSPACE { "tickd" } else { &letter.agent };
    let key = letter.key.as_ref().map(|key| format!(" [{}]", text::line(key, 60))).unwrap_or_default();
    let (part, parts) = delivery.part;
    format!("{who}: {}{key}{}", letter.kind, if parts > 1 { format!(" ({part}/{parts})") } else { String::new() })
}

#[async_trait]
impl Sink for Webhooks {
    async fn send(&self, url: &str, format: SinkFormat, delivery: &Delivery) -> Result<(), SinkError> {
        let (letter, id) = (&delivery.letter, delivery.id.to_string());
        let whole = format!("{}\n{}", title(delivery), letter.text);
        let post = http::CLIENT.post(url).header("idempotency-key", &id).header("webhook-id", &id);
        let request = match format {
            SinkFormat::Json => post.json(&json!({
                "id": id, "type": letter.kind, "agent": letter.agent, "key": letter.key, "sessionId": letter.session,
                "text": letter.text, "part": delivery.part.0, "parts": delivery.part.1, "at": delivery.created_at,
            })),
            // Slack reads mentions and links only between angle brackets.
            SinkFormat::Slack => post.json(&json!({
                "text": whole.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), "unfurl_links": false, "unfurl_media": false,
            })),
            // Flag 4 keeps Discord from fetching links for previews. Without `wait` it reports no failure to save.
            SinkFormat::Discord => post.query(&[("wait", "true")]).json(&json!({"content": whole, "allowed_mentions": {"parse": []}, "flags": 4})),
            SinkFormat::Ntfy => post.header("title", "tickd").header("priority", if letter.kind == "alert" { "high" } else { "default" }).body(whole),
        };
        call(request).await.map(drop)
    }
}

/// Asks the sink's host for the head of its front page, which posts nothing. Any answer shows that it is there.
pub async fn reach(sink: &tickd_config::Sink) -> Result<String, String> {
    let front =
        reqwest::Url::parse(sink.url.as_ref()?).and_then(|url| url.join("/")).map_err(|error| error.to_string())?;
    http::CLIENT.head(front).timeout(TIMEOUT).send().await.map_err(http::describe)?;
    Ok("its host answers; `tickd alerts test` sends it a message".into())
}

/// The body of a 2xx reply.
async fn call(request: RequestBuilder) -> Result<Vec<u8>, SinkError> {
    let lost = |error| SinkError { message: http::describe(error), permanent: false, retry_after: None };
    let response = request.timeout(TIMEOUT).send().await.map_err(lost)?;
    let (status, retry_after) = (response.status(), http::retry_after(&response));
    let (body, _) = http::body(response, 128 << 20).await.map_err(lost)?;
    if status.is_success() {
        return Ok(body);
    }
    // A wrong address or key can be mended while the delivery waits. A message that is refused as such cannot.
    let permanent = matches!(status.as_u16(), 400 | 410 | 413 | 415 | 422);
    Err(SinkError {
        message: format!("HTTP {}: {}", status.as_u16(), text::line(&String::from_utf8_lossy(&body), 300)),
        permanent,
        retry_after,
    })
}
