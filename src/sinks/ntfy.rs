//! A topic at an ntfy server.

use reqwest::RequestBuilder;
use tickd_actors::{
    ports::Sink,
    records::{Delivery, NotificationKind},
};
use tickd_config::Section;

use super::webhook::{Webhook, with_title};

const TEXT_LIMIT: usize = 3800;

pub fn read(s: &mut Section<'_>) -> Option<Box<dyn Sink>> {
    Some(Box::new(Webhook::read(s, TEXT_LIMIT, compose)))
}

fn compose(post: RequestBuilder, delivery: &Delivery) -> RequestBuilder {
    let priority = if delivery.notification.kind == NotificationKind::Alert { "high" } else { "default" };
    post.header("title", "tickd").header("priority", priority).body(with_title(delivery))
}
