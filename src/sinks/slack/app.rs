//! A Slack app's side of the Web API.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tickd_actors::{
    ports::{Button, Channel, Listener, Outgoing, Room, Sink, SinkError},
    util::{digest::digest, text},
};
use tickd_config::{Section, url};

use super::{MRKDWN, TEXT_LIMIT, escaped, message, place::Place, socket};
use crate::{
    net,
    sinks::{pace, webhook::secret, wording::Wording},
};

const GAP_IN_A_CHANNEL: Duration = Duration::from_secs(1);
/// With these, Slack refuses the message itself.
const FINAL_ERRORS: [&str; 8] = [
    "cannot_reply_to_message",
    "cant_update_message",
    "edit_window_closed",
    "invalid_blocks",
    "message_not_found",
    "msg_blocks_too_long",
    "msg_too_long",
    "no_text",
];

pub struct App {
    base: String,
    /// Each token, or else why there is none.
    bot_token: Result<String, String>,
    app_token: Result<String, String>,
    channel: String,
    room: Option<Room>,
}

impl App {
    pub fn read(s: &mut Section<'_>) -> Self {
        s.required("token_env", "name the variable that holds the bot token, which begins with xoxb-");
        let channel = s.required("channel", "give the channel's id, as in C0123456789").trim().to_owned();
        let base = s.parsed("url", url).unwrap_or("https://slack.com/api".into());
        let bot_token = secret(s, "token_env").unwrap_or(Err(String::new()));
        let app_token = secret(s, "app_token_env").unwrap_or(Err("`app_token_env` is not given".into()));
        let room = Room::read(s, digest(&[&base, app_token.as_ref().unwrap_or_else(|lack| lack)]), &channel);
        if room.is_some() {
            s.required(
                "app_token_env",
                "to hear `people`, name the variable that holds the token that begins with xapp-",
            );
            if !channel.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit()) {
                s.error("channel", "must be an id, as in C0123456789; it is at the foot of the channel's details");
            }
        }
        Self { base, bot_token, app_token, channel, room }
    }

    async fn call(&self, token: &Result<String, String>, method: &str, body: Value) -> Result<Value, SinkError> {
        let post = net::client().post(net::join(&self.base, &format!("/{method}")));
        let post = post.bearer_auth(token.as_ref().map_err(SinkError::passing)?);
        let reply = net::call(post.header("content-type", "application/json; charset=utf-8").body(body.to_string()));
        let reply: Value = serde_json::from_slice(&reply.await?).unwrap_or_default();
        if reply["ok"] == true {
            return Ok(reply);
        }
        let error = reply["error"].as_str().unwrap_or("something that is not its API's");
        let advice = match error {
            "not_in_channel" | "channel_not_found" => "; check `channel`, and invite the bot there".into(),
            "invalid_auth" | "not_allowed_token_type" => {
                "; `token_env` takes xoxb-…, and `app_token_env` xapp-…".into()
            }
            "missing_scope" => format!("; give the app the scope {}", reply["needed"]),
            _ => String::new(),
        };
        let said = SinkError::passing(format!("Slack answered {method} with {}{advice}", text::line(error, 100)));
        Err(SinkError { permanent: FINAL_ERRORS.contains(&error), ..said })
    }

    async fn own_id(&self) -> Result<String, SinkError> {
        let about = self.call(&self.bot_token, "auth.test", json!({})).await?;
        Ok(about["user_id"].as_str().unwrap_or_default().into())
    }
}

/// What is not Markdown goes as rich text, in which no character has a meaning.
fn body_of(outgoing: &Outgoing<'_>) -> Value {
    let wording = Wording::in_a_chat(outgoing);
    if outgoing.delivery.notification.is_markdown() {
        return message(wording.styled(&MRKDWN));
    }
    let whole = wording.plain();
    let mut pieces = vec![json!({"type": "text", "text": whole})];
    if let Some((link, (before, after))) =
        outgoing.link.as_ref().and_then(|link| Some((link, whole.rsplit_once(link)?)))
    {
        pieces = vec![json!({"type": "text", "text": before}), json!({"type": "link", "url": link})];
        pieces.extend((!after.is_empty()).then(|| json!({"type": "text", "text": after})));
    }
    let mut blocks =
        vec![json!({"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": pieces}]})];
    let button = |Button { label, data }: &Button| json!({"type": "button", "text": {"type": "plain_text", "text": label}, "action_id": data, "value": data});
    if !outgoing.buttons.is_empty() {
        blocks.push(json!({"type": "actions", "elements": Vec::from_iter(outgoing.buttons.iter().map(button))}));
    }
    // Beside blocks, the text is only what a notification shows.
    let mut body = message(escaped(&text::line(&whole, 200)));
    body["blocks"] = blocks.into();
    body
}

#[async_trait]
impl Sink for App {
    fn text_limit(&self) -> usize {
        TEXT_LIMIT
    }

    fn renders_markdown(&self) -> bool {
        true
    }

    fn missing(&self) -> Option<&str> {
        self.bot_token.as_ref().err().map(String::as_str)
    }

    fn channel(&self) -> Option<(&Room, &dyn Channel)> {
        Some((self.room.as_ref()?, self))
    }

    async fn send(&self, outgoing: &Outgoing<'_>) -> Result<Option<String>, SinkError> {
        let revised = outgoing.revision.as_ref().and_then(|revision| Place::parse(revision.message));
        let thread = outgoing.delivery.notification.thread.as_ref().and_then(|thread| Place::parse(&thread.message));
        let mut body = body_of(outgoing);
        let (method, channel) = match (revised, thread) {
            (Some(Place { channel, ts }), _) => {
                body = json!({"ts": ts, "text": body["text"], "blocks": body["blocks"]});
                ("chat.update", channel)
            }
            (None, Some(Place { channel, ts })) => {
                body["thread_ts"] = ts.into();
                ("chat.postMessage", channel)
            }
            (None, None) => ("chat.postMessage", self.channel.as_str()),
        };
        body["channel"] = channel.into();
        pace::keep(format!("slack {channel}"), GAP_IN_A_CHANNEL).await;
        let posted = self.call(&self.bot_token, method, body).await?;
        Ok(posted["channel"].as_str().zip(posted["ts"].as_str()).map(|(channel, ts)| Place { channel, ts }.name()))
    }

    async fn reach(&self) -> Result<String, String> {
        let id = self.own_id().await.map_err(|error| error.message)?;
        Ok(format!("its token is that of the bot {id}; `tickd alerts test` sends it a message"))
    }
}

#[async_trait]
impl Channel for App {
    async fn listen(&self, listener: &dyn Listener) -> Result<(), SinkError> {
        let own_id = self.own_id().await?;
        let opened = self.call(&self.app_token, "apps.connections.open", json!({})).await?;
        let socket = net::open_websocket(opened["url"].as_str().unwrap_or_default()).await;
        socket::follow(socket.map_err(|error| SinkError::passing(format!("{error:#}")))?, &own_id, listener).await
    }
}
