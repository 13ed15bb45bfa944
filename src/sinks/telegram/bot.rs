//! Calling the Bot API. Its addresses hold the token, so no error quotes one.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tickd_actors::{
    ports::SinkError,
    util::{digest::digest, text},
};
use tickd_config::{Section, url};

use crate::{net, sinks::webhook::secret};

const MAX_REPLY_BYTES: usize = 16 << 20;

pub struct Bot {
    base: String,
    /// Or why there is none.
    token: Result<String, String>,
}

/// Of a message.
pub struct Place {
    pub chat: i64,
    pub message: i64,
}

impl Place {
    pub fn of(message: &Value) -> Option<Self> {
        Some(Self { chat: message["chat"]["id"].as_i64()?, message: message["message_id"].as_i64()? })
    }

    /// From what [`Bot::name`] gave.
    pub fn parse(name: &str) -> Option<Self> {
        match Vec::from_iter(name.split(':'))[..] {
            ["telegram", _, chat, message] => Some(Self { chat: chat.parse().ok()?, message: message.parse().ok()? }),
            _ => None,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    ok: bool,
    result: Value,
    description: String,
    parameters: Value,
}

impl Reply {
    fn error(&self, status: u16) -> SinkError {
        let advice = match status {
            401 | 404 => "; check the token".into(),
            409 => "; a bot is heard by one program, so stop the other or remove its webhook".into(),
            _ if self.parameters["migrate_to_chat_id"].is_number() => {
                format!("; set `chat` to {}", self.parameters["migrate_to_chat_id"])
            }
            _ if status == 403 || self.description.contains("chat not found") => {
                "; check `chat`, and write to the bot or add it to the group first".into()
            }
            _ => String::new(),
        };
        SinkError {
            message: format!("Telegram answered {status}: {}{advice}", text::line(&self.description, 300)),
            // What there is advice for can be mended while the delivery waits.
            permanent: status == 400 && advice.is_empty(),
            status: Some(status),
            retry_after: self.parameters["retry_after"].as_u64().map(Duration::from_secs),
        }
    }
}

impl Bot {
    pub fn read(s: &mut Section<'_>) -> Self {
        s.required("token_env", "name the variable that holds the token from BotFather");
        let base = s.parsed("url", url).unwrap_or("https://api.telegram.org".into());
        Self { base, token: secret(s, "token_env").unwrap_or(Err(String::new())) }
    }

    pub fn missing(&self) -> Option<&str> {
        self.token.as_ref().err().map(String::as_str)
    }

    pub fn connection(&self) -> String {
        digest(&[&self.base, self.token.as_ref().unwrap_or_else(|lack| lack)])
    }

    /// The public part of its token.
    pub fn id(&self) -> &str {
        self.token.as_deref().unwrap_or_default().split_once(':').map_or("", |(id, _)| id)
    }

    /// Two bots number their messages to one person alike.
    pub fn name(&self, Place { chat, message }: &Place) -> String {
        format!("telegram:{}:{chat}:{message}", self.id())
    }

    pub async fn username(&self) -> Result<String, SinkError> {
        Ok(self.call("getMe", json!({})).await?["username"].as_str().unwrap_or_default().into())
    }

    pub async fn call(&self, method: &str, body: Value) -> Result<Value, SinkError> {
        let token = self.token.as_ref().map_err(SinkError::passing)?;
        let lost = |error| SinkError::passing(net::describe(error));
        let post = net::client().post(net::join(&self.base, &format!("/bot{token}/{method}")));
        let response = post.json(&body).timeout(net::TIMEOUT).send().await.map_err(lost)?;
        let status = response.status().as_u16();
        let (bytes, _) = net::body(response, MAX_REPLY_BYTES).await.map_err(lost)?;
        let reply: Reply = serde_json::from_slice(&bytes).unwrap_or_default();
        if reply.ok { Ok(reply.result) } else { Err(reply.error(status)) }
    }
}
