//! A Telegram bot in one chat.

mod bot;
mod updates;

use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tickd_actors::{
    ports::{Button, Channel, Outgoing, Room, Sink, SinkError},
    util::markdown::{Dialect, escaped},
};
use tickd_config::Section;

use self::bot::{Bot, Place};
use super::{pace, wording::Wording};

/// Telegram takes 4,096 characters, of which a title, a link and an outcome need some.
const TEXT_LIMIT: usize = 3500;
const GAP_IN_A_CHAT: Duration = Duration::from_secs(1);
const GAP_IN_A_GROUP: Duration = Duration::from_secs(3);
const GAP_OF_A_BOT: Duration = Duration::from_millis(35);

const HTML: Dialect = Dialect {
    bold: ("<b>", "</b>"),
    italic: ("<i>", "</i>"),
    struck: ("<s>", "</s>"),
    code: ("<code>", "</code>"),
    block: ("<pre>", "</pre>"),
    link: |address| format!("<a href=\"{}\">", escaped(address)),
    link_end: "</a>",
    prose: without_mentions,
    verbatim: escaped,
};

struct Chat {
    bot: Bot,
    id: String,
    room: Option<Room>,
}

pub fn read(s: &mut Section<'_>) -> Option<Box<dyn Sink>> {
    let bot = Bot::read(s);
    let id = s.required("chat", "give the chat's id; with `chat: 0` and `people: []`, the log names whoever writes");
    let room = Room::read(s, bot.connection(), id.trim());
    let named =
        room.iter().flat_map(|room| room.people.iter().map(|person| ("people", person)).chain([("chat", &room.place)]));
    for (key, name) in named.filter(|(_, name)| name.parse::<i64>().is_err()) {
        s.error(key, format!("`{name}` is no id; give the number, which the log shows for whoever writes to the bot"));
    }
    Some(Box::new(Chat { bot, id: id.trim().into(), room }))
}

/// Telegram makes a mention of any `@name` outside of code.
fn without_mentions(text: &str) -> String {
    let is_of_a_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut pieces = text.split('@');
    let mut before = pieces.next().unwrap_or_default();
    let mut html = escaped(before);
    for piece in pieces {
        let (name, rest) = piece.split_at(piece.find(|c| !is_of_a_name(c)).unwrap_or(piece.len()));
        html += &if before.ends_with(is_of_a_name) { format!("@{name}") } else { format!("<code>@{name}</code>") };
        html += &escaped(rest);
        before = piece;
    }
    html
}

/// Two buttons stand side by side, and more below each other.
fn keyboard(buttons: &[Button]) -> Value {
    let keys = Vec::from_iter(buttons.iter().map(|button| json!({"text": button.label, "callback_data": button.data})));
    json!({"inline_keyboard": Vec::from_iter(keys.chunks(if keys.len() == 2 { 2 } else { 1 }))})
}

#[async_trait]
impl Sink for Chat {
    fn text_limit(&self) -> usize {
        TEXT_LIMIT
    }

    fn renders_markdown(&self) -> bool {
        true
    }

    fn missing(&self) -> Option<&str> {
        self.bot.missing()
    }

    fn channel(&self) -> Option<(&Room, &dyn Channel)> {
        Some((self.room.as_ref()?, &self.bot))
    }

    async fn send(&self, outgoing: &Outgoing<'_>) -> Result<Option<String>, SinkError> {
        let text = Wording::in_a_chat(outgoing).styled(&HTML);
        let mut body = json!({"text": text, "parse_mode": "HTML", "link_preview_options": {"is_disabled": true}});
        if !outgoing.buttons.is_empty() {
            body["reply_markup"] = keyboard(&outgoing.buttons);
        }
        let revised = outgoing.revision.as_ref().and_then(|revision| Place::parse(revision.message));
        let thread = outgoing.delivery.notification.thread.as_ref().and_then(|thread| Place::parse(&thread.message));
        let (method, chat) = match (revised, thread) {
            (Some(Place { chat, message }), _) => {
                body["message_id"] = message.into();
                ("editMessageText", chat.to_string())
            }
            (None, Some(Place { chat, message })) => {
                body["reply_parameters"] = json!({"message_id": message, "allow_sending_without_reply": true});
                ("sendMessage", chat.to_string())
            }
            (None, None) => ("sendMessage", self.id.clone()),
        };
        let gap = if chat.starts_with(['-', '@']) { GAP_IN_A_GROUP } else { GAP_IN_A_CHAT };
        pace::keep(format!("telegram {} {chat}", self.bot.id()), gap).await;
        pace::keep(format!("telegram {}", self.bot.id()), GAP_OF_A_BOT).await;
        body["chat_id"] = chat.into();
        let sent = self.bot.call(method, body).await?;
        Ok(Place::of(&sent).map(|place| self.bot.name(&place)))
    }

    async fn reach(&self) -> Result<String, String> {
        let name = self.bot.username().await.map_err(|error| error.message)?;
        self.bot.call("getChat", json!({"chat_id": self.id})).await.map_err(|error| error.message)?;
        Ok(format!("the bot {name} knows its chat; `tickd alerts test` sends it a message"))
    }
}
