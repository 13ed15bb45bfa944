//! A webhook for programs, which gets each field by itself.

use reqwest::RequestBuilder;
use serde_json::json;
use tickd_actors::ports::{Outgoing, Sink};
use tickd_config::Section;

use super::webhook::{Format, Webhook};

const FORMAT: Format = Format { text_limit: 256 << 10, renders_markdown: false, compose };

pub fn read(s: &mut Section<'_>) -> Option<Box<dyn Sink>> {
    Some(Box::new(Webhook::read(s, FORMAT)))
}

fn compose(post: RequestBuilder, outgoing: &Outgoing<'_>) -> RequestBuilder {
    let delivery = outgoing.delivery;
    let notification = &delivery.notification;
    let mut fields = json!({
        "id": delivery.id,
        "type": notification.kind,
        "agent": notification.agent,
        "key": notification.key,
        "sessionId": notification.session,
        "text": notification.text,
        "part": delivery.part.number,
        "parts": delivery.part.of,
        "at": delivery.created_at,
    });
    if let Some(link) = &outgoing.link {
        fields["url"] = link.as_str().into();
    }
    post.json(&fields)
}
