//! Slack's incoming webhooks.

use reqwest::RequestBuilder;
use serde_json::json;
use tickd_actors::{ports::Sink, records::Delivery};
use tickd_config::Section;

use super::webhook::{Webhook, with_title};

const TEXT_LIMIT: usize = 3500;

pub fn read(s: &mut Section<'_>) -> Option<Box<dyn Sink>> {
    Some(Box::new(Webhook::read(s, TEXT_LIMIT, compose)))
}

fn compose(post: RequestBuilder, delivery: &Delivery) -> RequestBuilder {
    // Slack reads mentions and links only between angle brackets.
    let text = with_title(delivery).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    post.json(&json!({"text": text, "unfurl_links": false, "unfurl_media": false}))
}
