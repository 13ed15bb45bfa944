//! The Bot API, as far as tickd uses it.

use std::time::Duration;

use axum::{Json, Router, body::Bytes, extract::Path, http::StatusCode, routing::post};
use serde_json::{Value, json};

use super::{Act, Facts, ME, Shared, Update, fields_of};

pub const TOKEN: &str = "7001:made-up-telegram-token";
const FIRST_UPDATE: usize = 900;

type Refusal = (u16, String);

fn bad(why: &str) -> Refusal {
    (400, format!("Bad Request: {why}"))
}

pub fn routes(facts: Shared) -> Router {
    let answer = move |Path((bot, method)): Path<(String, String)>, body: Bytes| async move {
        let request = fields_of(&body);
        let result = match method.as_str() {
            _ if bot != format!("bot{TOKEN}") => Err((401, "Unauthorized".into())),
            "getUpdates" => updates(&facts, &request).await,
            _ => facts.update(|facts| call(facts, &method, request)),
        };
        match result {
            Ok(result) => (StatusCode::OK, Json(json!({"ok": true, "result": result}))),
            Err((code, why)) => {
                let mut error = json!({"ok": false, "error_code": code, "description": why});
                if code == 429 {
                    error["parameters"] = json!({"retry_after": 2});
                }
                (StatusCode::from_u16(code).unwrap(), Json(error))
            }
        }
    };
    Router::new().route("/{bot}/{method}", post(answer))
}

fn message(id: usize, chat: u32, text: &str) -> Value {
    json!({"message_id": id, "date": 1_800_000_000, "chat": {"id": chat, "type": "private"}, "text": text})
}

fn call(facts: &mut Facts, method: &str, request: Value) -> Result<Value, Refusal> {
    let chat = request["chat_id"].to_string().replace('"', "");
    match method {
        "getMe" => return Ok(json!({"id": 7001, "is_bot": true, "first_name": "Agents", "username": "agents_bot"})),
        "answerCallbackQuery" => return Ok(true.into()),
        _ if chat != ME.to_string() => return Err(bad("chat not found")),
        "getChat" => return Ok(json!({"id": ME, "type": "private"})),
        _ if facts.is_throttled() => return Err((429, "Too Many Requests: retry after 2".into())),
        _ => {}
    }
    let read = text_of(&request).and_then(|text| Ok((text, buttons_of(&request)?)));
    let (text, buttons) = read.inspect_err(|(_, why)| facts.objections.push(why.clone()))?;
    let number = |value: &Value| value.as_u64().map(|id| id as usize);
    let id = match method {
        "sendMessage" => facts.post(number(&request["reply_parameters"]["message_id"]), text.clone(), buttons, request),
        "editMessageText" => {
            let post = facts.posts.iter_mut().find(|post| Some(post.id) == number(&request["message_id"]));
            let post = post.ok_or(bad("message to edit not found"))?;
            if post.text == text && post.buttons == buttons {
                return Err(bad("message is not modified"));
            }
            post.text = text.clone();
            post.buttons = buttons;
            post.id
        }
        _ => return Err((404, "Not Found".into())),
    };
    Ok(message(id, ME, &text))
}

/// It also refuses a mention, which Telegram would deliver.
fn text_of(request: &Value) -> Result<String, Refusal> {
    let mut rest = request["text"].as_str().unwrap_or_default();
    let mut text = String::new();
    let mut open = Vec::new();
    while let Some(c) = rest.chars().next() {
        let entities = [("&amp;", '&'), ("&lt;", '<'), ("&gt;", '>'), ("&quot;", '"')];
        if let Some((entity, c)) = entities.into_iter().find(|(entity, _)| rest.starts_with(entity)) {
            text.push(c);
            rest = &rest[entity.len()..];
        } else if c == '<' {
            let (tag, after) = rest[1..].split_once('>').ok_or(bad("can't parse entities: unclosed tag"))?;
            let name = tag.split(' ').next().unwrap();
            if ["b", "i", "s", "code", "pre"].contains(&tag) || tag.starts_with("a href=\"") && !tag.contains("tg:") {
                open.push(name);
            } else if name.strip_prefix('/').is_none_or(|name| open.pop() != Some(name)) {
                return Err(bad(&format!("can't parse entities: unexpected tag {tag}")));
            }
            rest = after;
        } else {
            let is_in_code = open.iter().any(|name| ["code", "pre"].contains(name));
            if c == '@' && !is_in_code && !text.ends_with(char::is_alphanumeric) {
                return Err(bad("it mentions somebody"));
            }
            text.push(c);
            rest = &rest[c.len_utf8()..];
        }
    }
    match text.trim().encode_utf16().count() {
        _ if !open.is_empty() => Err(bad("can't parse entities: can't find end tag")),
        0 => Err(bad("message text is empty")),
        4097.. => Err(bad("message is too long")),
        _ => Ok(text),
    }
}

fn buttons_of(request: &Value) -> Result<Vec<(String, String)>, Refusal> {
    let rows = request["reply_markup"]["inline_keyboard"].as_array().into_iter().flatten();
    let button = |key: &Value| {
        let data = key["callback_data"].as_str().filter(|data| (1..=64).contains(&data.len()));
        Ok((key["text"].as_str().unwrap().into(), data.ok_or(bad("BUTTON_DATA_INVALID"))?.into()))
    };
    rows.flat_map(|row| row.as_array().unwrap()).map(button).collect()
}

/// Counts the requests that wait, however they end.
struct Polling<'a>(&'a Shared);

impl Drop for Polling<'_> {
    fn drop(&mut self) {
        self.0.update(|facts| facts.polling -= 1);
    }
}

async fn updates(facts: &Shared, request: &Value) -> Result<Value, Refusal> {
    let offset = request["offset"].as_u64().unwrap_or(0) as usize;
    let timeout = Duration::from_secs(request["timeout"].as_u64().unwrap_or(0));
    let clashes = facts.update(|facts| {
        let confirmed = facts.updates.iter_mut().take(offset.saturating_sub(FIRST_UPDATE));
        confirmed.for_each(|update| update.is_confirmed = true);
        facts.listeners += usize::from(timeout.is_zero());
        facts.clashes += usize::from(facts.polling > 0);
        facts.polling += 1;
        facts.clashes
    });
    let _polling = Polling(facts);
    let news = facts.wait_for(|facts| {
        let waiting = facts.updates.iter().zip(FIRST_UPDATE..).filter(|(update, _)| !update.is_confirmed);
        let waiting = Vec::from_iter(waiting.take(100).map(|(update, id)| shown(update, id)));
        match facts.clashes > clashes {
            true => Some(Err((409, "Conflict: terminated by other getUpdates request".into()))),
            false => (!waiting.is_empty()).then(|| Ok(waiting.into())),
        }
    });
    tokio::time::timeout(timeout, news).await.unwrap_or(Ok(json!([])))
}

fn shown(Update { person, act, .. }: &Update, update_id: usize) -> Value {
    let from = json!({"id": person, "is_bot": false, "first_name": "Somebody"});
    let mut said = match act {
        Act::Tap { on, data } => {
            let tap =
                json!({"id": "1", "from": from, "chat_instance": "1", "data": data, "message": message(*on, ME, "…")});
            return json!({"update_id": update_id, "callback_query": tap});
        }
        Act::Command { id, text } => {
            let (verb, rest) = text.split_once(' ').unwrap_or((text, ""));
            let command = format!("/{verb}@agents_bot");
            let mut said = message(*id, *person, format!("{command} {rest}").trim());
            said["entities"] = json!([{"type": "bot_command", "offset": 0, "length": command.len()}]);
            said
        }
        Act::Say { id, text, parent } => {
            let mut said = message(*id, *person, text);
            if let Some(parent) = parent {
                said["reply_to_message"] = message(*parent, *person, "…");
            }
            said
        }
    };
    said["from"] = from;
    json!({"update_id": update_id, "message": said})
}
