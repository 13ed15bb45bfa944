//! Discord's webhooks.

use reqwest::RequestBuilder;
use serde_json::json;
use tickd_actors::{ports::Sink, records::Delivery};
use tickd_config::Section;

use super::webhook::{Webhook, with_title};

const TEXT_LIMIT: usize = 1700;
/// Keeps Discord from fetching links for previews.
const SUPPRESS_EMBEDS: u32 = 4;

pub fn read(s: &mut Section<'_>) -> Option<Box<dyn Sink>> {
    Some(Box::new(Webhook::read(s, TEXT_LIMIT, compose)))
}

fn compose(post: RequestBuilder, delivery: &Delivery) -> RequestBuilder {
    let message = json!({"content": with_title(delivery), "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS});
    // Without `wait`, Discord reports no failure to save.
    post.query(&[("wait", "true")]).json(&message)
}
