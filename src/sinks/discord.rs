//! Discord's webhooks.

use reqwest::RequestBuilder;
use serde_json::json;
use tickd_actors::ports::{Outgoing, Sink};
use tickd_config::Section;

use super::{
    webhook::{Format, Webhook},
    wording::Wording,
};

const FORMAT: Format = Format { text_limit: 1600, renders_markdown: true, compose };
/// Keeps Discord from fetching links for previews.
const SUPPRESS_EMBEDS: u32 = 4;

pub fn read(s: &mut Section<'_>) -> Option<Box<dyn Sink>> {
    Some(Box::new(Webhook::read(s, FORMAT)))
}

fn compose(post: RequestBuilder, outgoing: &Outgoing<'_>) -> RequestBuilder {
    let message = json!({"content": Wording::titled(outgoing).plain(), "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS});
    // Without `wait`, Discord reports no failure to save.
    post.query(&[("wait", "true")]).json(&message)
}
