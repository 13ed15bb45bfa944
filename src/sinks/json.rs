//! A webhook for programs, which gets each field by itself.

use reqwest::RequestBuilder;
use serde_json::json;
use tickd_actors::{ports::Sink, records::Delivery};
use tickd_config::Section;

use super::webhook::Webhook;

const TEXT_LIMIT: usize = 256 << 10;

pub fn read(s: &mut Section<'_>) -> Option<Box<dyn Sink>> {
    Some(Box::new(Webhook::read(s, TEXT_LIMIT, compose)))
}

fn compose(post: RequestBuilder, delivery: &Delivery) -> RequestBuilder {
    let notification = &delivery.notification;
    post.json(&json!({
        "id": delivery.id,
        "type": notification.kind,
        "agent": notification.agent,
        "key": notification.key,
        "sessionId": notification.session,
        "text": notification.text,
        "part": delivery.part.number,
        "parts": delivery.part.of,
        "at": delivery.created_at,
    }))
}
