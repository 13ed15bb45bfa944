//! A topic at an ntfy server. Its buttons have the phone itself post to an approval's link.

use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tickd_actors::{
    ports::{Button, Outgoing, Sink},
    records::NotificationKind,
};
use tickd_config::Section;

use super::{
    webhook::{Format, Webhook},
    wording::Wording,
};

const FORMAT: Format = Format { text_limit: 3700, renders_markdown: false, compose };
const MAX_ACTIONS: usize = 3;

pub fn read(s: &mut Section<'_>) -> Option<Box<dyn Sink>> {
    Some(Box::new(Webhook::read(s, FORMAT)))
}

fn compose(mut post: RequestBuilder, outgoing: &Outgoing<'_>) -> RequestBuilder {
    let delivery = outgoing.delivery;
    let notification = &delivery.notification;
    let priority = match notification.kind {
        NotificationKind::Alert => "high",
        NotificationKind::Settled => "low",
        _ => "default",
    };
    // A later message with this id takes the place of the earlier, and of its buttons.
    if let Some(approval) = notification.approval.filter(|_| delivery.part.number == delivery.part.of) {
        post = post.header("x-sequence-id", approval.simple().to_string());
    }
    if let Some(link) = &outgoing.link {
        post = post.header("click", link);
        if (1..=MAX_ACTIONS).contains(&outgoing.buttons.len()) {
            post = post.header("actions", actions(link, &outgoing.buttons).into_bytes());
        }
    }
    post.header("title", "tickd").header("priority", priority).body(Wording::titled(outgoing).plain())
}

fn actions(link: &str, buttons: &[Button]) -> String {
    let action = |Button { label, data }: &Button| json!({"action": "http", "label": label, "url": link, "body": format!("button={data}"), "clear": true});
    Value::from_iter(buttons.iter().map(action)).to_string()
}
