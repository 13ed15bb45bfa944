//! Socket Mode: what Slack tells an app, each in an envelope that is acknowledged once it has been dealt with.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tickd_actors::ports::{Act, Heard, Listener, SinkError, Written};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::place::Place;
use crate::net::WebSocket;

/// After this long a silence the line is pinged, and after another it is given up.
const SILENCE: Duration = Duration::from_secs(30);

fn broken(error: Error) -> SinkError {
    SinkError::passing(format!("its socket broke: {error}"))
}

async fn next_text(socket: &mut WebSocket) -> Result<Value, SinkError> {
    let mut has_pinged = false;
    loop {
        match tokio::time::timeout(SILENCE, socket.next()).await {
            Ok(Some(Ok(Message::Text(text)))) => return Ok(serde_json::from_str(&text).unwrap_or_default()),
            Ok(Some(Ok(_))) => has_pinged = false,
            Ok(Some(Err(error))) => return Err(broken(error)),
            Ok(None) => return Err(SinkError::passing("its socket was closed")),
            Err(_) if has_pinged => return Err(SinkError::passing("its socket has gone silent")),
            Err(_) => {
                has_pinged = true;
                socket.send(Message::Ping(Default::default())).await.map_err(broken)?;
            }
        }
    }
}

pub async fn follow(mut socket: WebSocket, own_id: &str, listener: &dyn Listener) -> Result<(), SinkError> {
    loop {
        let envelope = next_text(&mut socket).await?;
        let payload = &envelope["payload"];
        let heard = match envelope["type"].as_str().unwrap_or_default() {
            "hello" => {
                listener.connected().await;
                continue;
            }
            "disconnect" if envelope["reason"] == "link_disabled" => {
                return Err(SinkError::lasting("Socket Mode has been turned off; turn it on in the app's settings"));
            }
            "disconnect" => return Ok(()),
            "events_api" => message_in(&payload["event"], own_id),
            "interactive" => tap_in(payload),
            _ => None,
        };
        if let Some(heard) = heard {
            listener.hear(heard).await?;
        }
        if let Some(id) = envelope["envelope_id"].as_str() {
            socket.send(Message::text(json!({"envelope_id": id}).to_string())).await.map_err(broken)?;
        }
    }
}

/// The ids of direct messages begin so.
fn is_private(channel: &str) -> bool {
    channel.starts_with('D')
}

fn tap_in(payload: &Value) -> Option<Heard> {
    let channel = payload["channel"]["id"].as_str()?;
    Some(Heard {
        person: payload["user"]["id"].as_str()?.into(),
        name: payload["user"]["username"].as_str().map(Into::into),
        place: channel.into(),
        is_private: is_private(channel),
        act: Act::Tap(payload["actions"][0]["value"].as_str()?.into()),
    })
}

/// A mention comes twice, as `message` and as `app_mention`, under one name. Edits, joins and bots are not heard.
fn message_in(event: &Value, own_id: &str) -> Option<Heard> {
    let is_said = matches!(event["type"].as_str()?, "message" | "app_mention")
        && matches!(event["subtype"].as_str(), None | Some("thread_broadcast" | "file_share"));
    let person = event["user"].as_str().filter(|user| is_said && *user != own_id && event["bot_id"].is_null())?;
    let channel = event["channel"].as_str()?;
    let name = |ts| Place { channel, ts }.name();
    let message = name(event["ts"].as_str()?);
    let parent = event["thread_ts"].as_str().map(name).filter(|parent| *parent != message);
    let text = event["text"].as_str().unwrap_or_default().trim();
    let to_the_bot = text.strip_prefix(&format!("<@{own_id}>"));
    let written = Written {
        answer_under: parent.clone().unwrap_or(message.clone()),
        message,
        parent,
        begins_thread: true,
        text: as_typed(to_the_bot.unwrap_or(text).trim_start()),
        is_to_the_bot: to_the_bot.is_some(),
    };
    let act = Act::Message(written);
    Some(Heard { person: person.into(), name: None, place: channel.into(), is_private: is_private(channel), act })
}

/// Slack escapes three characters, and puts what it takes for a link in angle brackets.
fn as_typed(text: &str) -> String {
    let mut pieces = text.split('<');
    let mut typed = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (inside, rest) = piece.split_once('>').unwrap_or((piece, ""));
        typed += &match inside.split_once('|') {
            Some((address, label)) if address.ends_with(label) => label.into(),
            Some((address, label)) => format!("{label} ({address})"),
            None => inside.into(),
        };
        typed += rest;
    }
    typed.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_reads_as_it_was_typed() {
        let sent = "a &amp;&amp; b &gt; &amp;lt; <http://x.org|x.org> <mailto:a@x.org|a@x.org> <https://y.org/?a> <http://z|Z!>";
        assert_eq!(as_typed(sent), "a && b > &lt; x.org a@x.org https://y.org/?a Z! (http://z)");
    }
}
