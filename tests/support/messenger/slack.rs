//! The Web API and Socket Mode, as far as tickd uses them.

use std::collections::BTreeSet;

use axum::{
    Json, Router,
    body::Bytes,
    extract::Path,
    http::{HeaderMap, StatusCode},
    response::IntoResponse,
    routing::post,
};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_tungstenite::tungstenite::Message;

use super::{Act, Facts, Shared, Update, fields_of};

pub const BOT_TOKEN: &str = "xoxb-made-up-bot-token";
pub const APP_TOKEN: &str = "xapp-made-up-app-token";

type Buttons = Vec<(String, String)>;

fn ts(id: usize) -> String {
    format!("1800000000.{id:06}")
}

fn id_of(ts: &Value) -> Option<usize> {
    ts.as_str()?.split_once('.')?.1.parse().ok()
}

pub async fn routes(facts: Shared, tasks: &mut JoinSet<()>) -> Router {
    let sockets = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let socket_url = format!("ws://{}/link/?ticket=1", sockets.local_addr().unwrap());
    let shared = facts.clone();
    tasks.spawn(async move {
        let mut open = JoinSet::new();
        loop {
            let wire = sockets.accept().await.unwrap().0;
            let facts = shared.clone();
            open.spawn(async move {
                facts.update(|facts| {
                    facts.listeners += 1;
                    facts.clashes += usize::from(facts.polling > 0);
                    facts.polling += 1;
                });
                serve(wire, &facts).await;
                facts.update(|facts| facts.polling -= 1);
            });
        }
    });
    let answer = move |Path(method): Path<String>, headers: HeaderMap, body: Bytes| async move {
        let token = if method == "apps.connections.open" { APP_TOKEN } else { BOT_TOKEN };
        let result = match method.as_str() {
            _ if headers["authorization"] != format!("Bearer {token}") => Err("invalid_auth"),
            "apps.connections.open" => Ok(json!({"ok": true, "url": socket_url})),
            "auth.test" => Ok(json!({"ok": true, "user_id": "UBOT", "bot_id": "B1"})),
            _ if facts.update(Facts::is_throttled) => {
                let error = Json(json!({"ok": false, "error": "ratelimited"}));
                return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "2")], error).into_response();
            }
            _ => facts.update(|facts| call(facts, &method, fields_of(&body))),
        };
        Json(result.unwrap_or_else(|error| json!({"ok": false, "error": error}))).into_response()
    };
    Router::new().route("/{method}", post(answer))
}

fn call(facts: &mut Facts, method: &str, request: Value) -> Result<Value, &'static str> {
    if request["channel"] != "C1" {
        return Err("channel_not_found");
    }
    let (text, buttons) = content_of(&request).inspect_err(|why| facts.objections.push(why.to_string()))?;
    let id = match method {
        "chat.postMessage" => {
            let id = facts.post(id_of(&request["thread_ts"]), text, buttons, request);
            // An app hears its own messages too.
            facts.updates.push(Update {
                person: 0,
                act: Act::Say { id, text: "…".into(), parent: None },
                is_confirmed: false,
            });
            id
        }
        "chat.update" => {
            let post = facts.posts.iter_mut().find(|post| Some(post.id) == id_of(&request["ts"]));
            let post = post.ok_or("message_not_found")?;
            post.text = text;
            // Blocks that are left out stay as they were.
            if request["blocks"].is_array() {
                post.buttons = buttons;
            }
            post.id
        }
        _ => return Err("unknown_method"),
    };
    Ok(json!({"ok": true, "channel": "C1", "ts": ts(id)}))
}

/// It also refuses a mention, which Slack would deliver.
fn content_of(request: &Value) -> Result<(String, Buttons), &'static str> {
    let word = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let items = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut text = word(&request["text"]);
    if text.contains("<!") || text.contains("<@") || request.get("link_names").is_some() {
        return Err("it mentions somebody");
    }
    let as_shown = text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    if text.is_empty() || as_shown.chars().count() > 4000 {
        return Err("msg_too_long");
    }
    let mut buttons = Vec::new();
    let mut ids = BTreeSet::new();
    for block in items(&request["blocks"]) {
        if block["type"] == "rich_text" {
            let pieces = items(&block["elements"][0]["elements"]);
            text = pieces.iter().map(|piece| word(&piece["text"]) + &word(&piece["url"])).collect();
            continue;
        }
        for button in items(&block["elements"]) {
            let label = word(&button["text"]["text"]);
            if block["type"] != "actions" || label.chars().count() > 75 || !ids.insert(word(&button["action_id"])) {
                return Err("invalid_blocks");
            }
            buttons.push((label, word(&button["value"])));
        }
    }
    Ok((text, buttons))
}

async fn serve(wire: TcpStream, facts: &Shared) -> Option<()> {
    let mut socket = tokio_tungstenite::accept_async(wire).await.ok()?;
    socket.send(Message::text(json!({"type": "hello", "num_connections": 1}).to_string())).await.ok()?;
    let mut in_flight = BTreeSet::new();
    loop {
        let due = facts.wait_for(|facts| {
            let mut waiting = facts.updates.iter().cloned().enumerate();
            let next = waiting.find(|(place, update)| !update.is_confirmed && !in_flight.contains(place));
            (facts.refresh || next.is_some()).then_some(next.filter(|_| !facts.refresh))
        });
        tokio::select! {
            due = due => {
                let Some((place, update)) = due else {
                    facts.update(|facts| facts.refresh = false);
                    let notice = json!({"type": "disconnect", "reason": "refresh_requested"});
                    return socket.send(Message::text(notice.to_string())).await.ok();
                };
                in_flight.insert(place);
                for envelope in envelopes(place, &update) {
                    socket.send(Message::text(envelope.to_string())).await.ok()?;
                }
            }
            heard = socket.next() => {
                let ack: Value = serde_json::from_slice(&heard?.ok()?.into_data()).unwrap_or_default();
                if let Some(place) = ack["envelope_id"].as_str().and_then(|id| id.parse::<usize>().ok()) {
                    in_flight.remove(&place);
                    facts.update(|facts| facts.updates[place].is_confirmed = true);
                }
            }
        }
    }
}

/// A mention comes twice.
fn envelopes(place: usize, Update { person, act, .. }: &Update) -> Vec<Value> {
    let user = format!("U{person}");
    let envelope = |id: String, kind: &str, payload: Value| json!({"envelope_id": id, "type": kind, "payload": payload, "accepts_response_payload": false});
    let event = |kind: &str, id: usize, text: &str, parent: Option<usize>| {
        let mut event = json!({"type": kind, "user": user, "channel": "C1", "ts": ts(id), "text": text});
        if let Some(parent) = parent {
            event["thread_ts"] = ts(parent).into();
        }
        if *person == 0 {
            event["bot_id"] = "B1".into();
        }
        json!({"type": "event_callback", "event_id": format!("Ev{kind}{id}"), "event": event})
    };
    match act {
        Act::Tap { on, data } => {
            let tap = json!({
                "type": "block_actions", "user": {"id": user, "username": "Somebody"}, "channel": {"id": "C1"},
                "message": {"ts": ts(*on)}, "actions": [{"type": "button", "action_id": data, "value": data}],
            });
            vec![envelope(place.to_string(), "interactive", tap)]
        }
        Act::Say { id, text, parent } => {
            let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            vec![envelope(place.to_string(), "events_api", event("message", *id, &text, *parent))]
        }
        Act::Command { id, text } => {
            let text = format!("<@UBOT> {text}");
            let first = envelope("mention".into(), "events_api", event("app_mention", *id, &text, None));
            vec![first, envelope(place.to_string(), "events_api", event("message", *id, &text, None))]
        }
    }
}
