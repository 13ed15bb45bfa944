//! What the sinks that post to one address share.

use async_trait::async_trait;
use reqwest::{RequestBuilder, Url};
use tickd_actors::{
    ports::{Sink, SinkError},
    records::{Delivery, Part, WORKSPACE},
    util::text,
};
use tickd_config::{Section, url};

use crate::net;

/// Gives a post its body.
type Compose = fn(RequestBuilder, &Delivery) -> RequestBuilder;

pub struct Webhook {
    /// Or why there is none.
    url: Result<String, String>,
    text_limit: usize,
    compose: Compose,
}

impl Webhook {
    pub fn read(s: &mut Section<'_>, text_limit: usize, compose: Compose) -> Self {
        if s.value("url").is_some() == s.value("url_env").is_some() {
            s.error("url", "a sink takes either `url` or `url_env`; set exactly one");
        }
        let written = s.parsed("url", url);
        let variable = s.text("url_env").unwrap_or_default();
        let from_variable = s
            .secret("url_env")
            .and_then(|value| url(&value).inspect_err(|why| s.error("url_env", format!("its value {why}"))).ok());
        let url = written.or(from_variable).ok_or(format!("{variable} is not set"));
        if let Ok(url) = &url {
            s.mask(url);
        }
        Self { url, text_limit, compose }
    }
}

#[async_trait]
impl Sink for Webhook {
    fn text_limit(&self) -> usize {
        self.text_limit
    }

    fn missing(&self) -> Option<&str> {
        self.url.as_ref().err().map(String::as_str)
    }

    async fn send(&self, delivery: &Delivery) -> Result<(), SinkError> {
        let url = self.url.as_ref().map_err(SinkError::passing)?;
        let id = delivery.id.to_string();
        let post = net::client().post(url).header("idempotency-key", &id).header("webhook-id", &id);
        net::call((self.compose)(post, delivery)).await.map(drop)
    }

    /// Asks for the head of the host's front page. Any answer shows that it is there.
    async fn reach(&self) -> Result<String, String> {
        let front = Url::parse(self.url.as_ref()?).and_then(|url| url.join("/")).map_err(|error| error.to_string())?;
        net::client().head(front).timeout(net::TIMEOUT).send().await.map_err(net::describe)?;
        Ok("its host answers; `tickd alerts test` sends it a message".into())
    }
}

/// For a person: a line that says who speaks and why, then the text.
pub fn with_title(delivery: &Delivery) -> String {
    let notification = &delivery.notification;
    let who = if notification.agent == WORKSPACE { "tickd" } else { &notification.agent };
    let mut title = format!("{who}: {}", notification.kind);
    if let Some(key) = &notification.key {
        title += &format!(" [{}]", text::line(key, 60));
    }
    if let Part { number, of: of @ 2.. } = delivery.part {
        title += &format!(" ({number}/{of})");
    }
    format!("{title}\n{}", notification.text)
}
