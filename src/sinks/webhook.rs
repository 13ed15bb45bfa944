//! What the sinks that post to one address share.

use async_trait::async_trait;
use reqwest::{RequestBuilder, Url};
use tickd_actors::ports::{Outgoing, Sink, SinkError};
use tickd_config::{Section, url};

use crate::net;

/// Gives a post its body.
type Compose = fn(RequestBuilder, &Outgoing<'_>) -> RequestBuilder;

pub struct Format {
    pub text_limit: usize,
    pub renders_markdown: bool,
    pub compose: Compose,
}

pub struct Webhook {
    /// Or why there is none.
    url: Result<String, String>,
    token: Option<Result<String, String>>,
    format: Format,
}

impl Webhook {
    pub fn read(s: &mut Section<'_>, format: Format) -> Self {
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
        Self { url, token: secret(s, "token_env"), format }
    }
}

#[async_trait]
impl Sink for Webhook {
    fn text_limit(&self) -> usize {
        self.format.text_limit
    }

    fn renders_markdown(&self) -> bool {
        self.format.renders_markdown
    }

    fn missing(&self) -> Option<&str> {
        [&self.url].into_iter().chain(&self.token).find_map(|value| value.as_ref().err()).map(String::as_str)
    }

    async fn send(&self, outgoing: &Outgoing<'_>) -> Result<Option<String>, SinkError> {
        let url = self.url.as_ref().map_err(SinkError::passing)?;
        let id = outgoing.delivery.id.to_string();
        let mut post = net::client().post(url).header("idempotency-key", &id).header("webhook-id", &id);
        if let Some(token) = &self.token {
            post = post.bearer_auth(token.as_ref().map_err(SinkError::passing)?);
        }
        net::call((self.format.compose)(post, outgoing)).await.map(|_| None)
    }

    /// Asks for the head of the host's front page. Any answer shows that it is there.
    async fn reach(&self) -> Result<String, String> {
        let front = Url::parse(self.url.as_ref()?).and_then(|url| url.join("/")).map_err(|error| error.to_string())?;
        net::client().head(front).timeout(net::TIMEOUT).send().await.map_err(net::describe)?;
        Ok("its host answers; `tickd alerts test` sends it a message".into())
    }
}

/// The variable that `key` names: its value, or else what is missing.
pub fn secret(s: &mut Section<'_>, key: &'static str) -> Option<Result<String, String>> {
    let variable = s.text(key)?;
    Some(s.secret(key).ok_or(format!("{variable} is not set")))
}
