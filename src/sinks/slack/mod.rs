//! Slack: an incoming webhook, which only posts, or an app, which also listens.

mod app;
mod place;
mod socket;

use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tickd_actors::{
    ports::{Outgoing, Sink},
    util::markdown::Dialect,
};
use tickd_config::Section;

use super::{
    webhook::{Format, Webhook},
    wording::Wording,
};

const TEXT_LIMIT: usize = 3500;
const WEBHOOK: Format = Format { text_limit: TEXT_LIMIT, renders_markdown: true, compose };

const MRKDWN: Dialect = Dialect {
    bold: ("*", "*"),
    italic: ("_", "_"),
    struck: ("~", "~"),
    code: ("`", "`"),
    block: ("```\n", "```"),
    link: |address| format!("<{}|", escaped(address).replace('|', "%7C")),
    link_end: ">",
    prose: escaped,
    verbatim: escaped,
};

pub fn read(s: &mut Section<'_>) -> Option<Box<dyn Sink>> {
    if ["channel", "app_token_env"].iter().any(|key| s.keys().contains(key)) {
        return Some(Box::new(app::App::read(s)));
    }
    Some(Box::new(Webhook::read(s, WEBHOOK)))
}

/// Slack reads mentions and links only between angle brackets.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn message(text: String) -> Value {
    json!({"text": text, "unfurl_links": false, "unfurl_media": false})
}

fn compose(post: RequestBuilder, outgoing: &Outgoing<'_>) -> RequestBuilder {
    let mut body = message(Wording::titled(outgoing).styled(&MRKDWN));
    // The stars and underscores of a command must not turn into styles.
    if outgoing.delivery.notification.approval.is_some() {
        body["mrkdwn"] = false.into();
    }
    post.json(&body)
}
