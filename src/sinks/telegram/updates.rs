//! Long polling. Telegram keeps an update until a later request confirms it, so no cursor is stored here.

use async_trait::async_trait;
use serde_json::{Value, json};
use tickd_actors::ports::{Act, Channel, Heard, Listener, SinkError, Written};

use super::bot::{Bot, Place};

/// Within the time limit of a request.
const POLL_SECONDS: u32 = 25;

#[async_trait]
impl Channel for Bot {
    async fn listen(&self, listener: &dyn Listener) -> Result<(), SinkError> {
        let username = self.username().await?;
        // Another poller shows only when a request that waits is cut short, so two must have got through.
        let mut answered = 0u32;
        let mut offset = None;
        loop {
            let timeout = if answered == 0 { 0 } else { POLL_SECONDS };
            let mut request = json!({"timeout": timeout, "allowed_updates": ["message", "callback_query"]});
            // It is sent only once, since after a quiet week the next id may be lower.
            if let Some(offset) = offset.take() {
                request["offset"] = json!(offset);
            }
            for update in self.call("getUpdates", request).await?.as_array().into_iter().flatten() {
                self.pass_on(update, &username, listener).await?;
                offset = update["update_id"].as_i64().map(|id| id + 1);
            }
            answered = answered.saturating_add(1);
            if answered == 2 {
                listener.connected().await;
            }
        }
    }
}

impl Bot {
    async fn pass_on(&self, update: &Value, username: &str, listener: &dyn Listener) -> Result<(), SinkError> {
        let tap = &update["callback_query"];
        let message = &update["message"];
        let heard = match tap["data"].as_str() {
            Some(data) => heard(&tap["from"], &tap["message"]["chat"], Act::Tap(data.into())),
            None => self
                .written(message, username)
                .and_then(|said| heard(&message["from"], &message["chat"], Act::Message(said))),
        };
        let Some(heard) = heard else { return Ok(()) };
        let said = listener.hear(heard).await?;
        if let Some(id) = tap["id"].as_str() {
            // It fails for a tap that has had to wait, which has had its effect all the same.
            let _ = self.call("answerCallbackQuery", json!({"callback_query_id": id, "text": said})).await;
        }
        Ok(())
    }

    /// `None` for a command to another bot.
    fn written(&self, message: &Value, username: &str) -> Option<Written> {
        let text = message["text"].as_str().unwrap_or_default();
        let (first, rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
        let is_command = message["entities"][0]["type"] == "bot_command" && message["entities"][0]["offset"] == 0;
        let text = match first.split_once('@').filter(|_| is_command) {
            Some((_, bot)) if !bot.eq_ignore_ascii_case(username) => return None,
            Some((command, _)) => format!("{command}{rest}"),
            None => text.into(),
        };
        let name = self.name(&Place::of(message)?);
        Some(Written {
            parent: Place::of(&message["reply_to_message"]).map(|parent| self.name(&parent)),
            answer_under: name.clone(),
            message: name,
            begins_thread: false,
            text,
            is_to_the_bot: is_command,
        })
    }
}

fn heard(from: &Value, chat: &Value, act: Act) -> Option<Heard> {
    Some(Heard {
        person: from["id"].as_i64()?.to_string(),
        name: from["username"].as_str().or(from["first_name"].as_str()).map(Into::into),
        place: chat["id"].as_i64()?.to_string(),
        is_private: chat["type"] == "private",
        act,
    })
}
