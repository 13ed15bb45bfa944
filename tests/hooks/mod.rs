//! Webhooks: signatures, the events that they become, and filters.

mod vendors;

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;
use tickd::stores::Embedded;
use tickd_actors::{
    ports::store::{Change, Commit, Store},
    records::{InboxLoad, keys},
};

use crate::{
    inbox::{MANUAL, column, events, reach},
    support::{Server, Site, assert_has, mock::Mock},
};

pub const SECRET: &str = "a-made-up-hook-secret";
const SCHEMES: [&str; 4] = ["github", "slack", "standard", "bearer"];

type Headers = Vec<(&'static str, String)>;

/// What a sender of this scheme would put on `body`, `age` seconds ago.
pub fn sign(scheme: &str, secret: &str, id: &str, age: i64, body: &str) -> Headers {
    let time = (jiff::Timestamp::now().as_second() - age).to_string();
    let mac = |text: String| {
        Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(text).finalize().into_bytes()
    };
    match scheme {
        "github" => vec![
            ("x-hub-signature-256", format!("sha256={}", hex::encode(mac(body.into())))),
            ("x-github-event", "issues".into()),
            ("x-github-delivery", id.into()),
        ],
        "slack" => vec![
            ("x-slack-signature", format!("v0={}", hex::encode(mac(format!("v0:{time}:{body}"))))),
            ("x-slack-request-timestamp", time),
        ],
        "standard" => vec![
            ("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(mac(format!("{id}.{time}.{body}"))))),
            ("webhook-timestamp", time),
            ("webhook-id", id.into()),
        ],
        _ => vec![("authorization", format!("Bearer {secret}")), ("idempotency-key", id.into())],
    }
}

/// Without the token, and with the `Host` that a tunnel would give it.
pub async fn deliver(server: &Server, hook: &str, headers: Headers, body: &str) -> (u16, Value) {
    let request = server.http.post(format!("{}/hooks/{hook}", server.url)).header("host", "hooks.example");
    let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
    Server::send(request.body(body.to_owned())).await
}

async fn signed(server: &Server, scheme: &str, id: &str, body: &str) -> (u16, Value) {
    deliver(server, scheme, sign(scheme, SECRET, id, 0, body), body).await
}

/// A hook for each scheme, named after it, with these further keys.
fn site(mock: &Mock, more: &str) -> Site {
    let mut site = Site::new(mock);
    let hook = |scheme| format!("  {scheme}: {{agent: triage, verify: {scheme}, secret_env: HOOK_{scheme}, {more}}}\n");
    site.write("tickd.yaml", format!("server: {{require_token: true}}\nhooks:\n{}", SCHEMES.map(hook).concat()));
    for scheme in SCHEMES {
        let encoded = format!("whsec_{}", BASE64_STANDARD.encode(SECRET));
        site.set(&format!("HOOK_{scheme}"), if scheme == "standard" { &encoded } else { SECRET });
    }
    site.agent("triage", MANUAL);
    site
}

#[tokio::test]
async fn a_signed_webhook_wakes_its_agent_with_one_described_event_however_often_it_comes() {
    let mock = Mock::script(vec![]).await;
    let site = site(&mock, "");
    let server = site.start().await;
    let issue =
        json!({"action": "opened", "issue": {"number": 7, "title": "Crash"}, "repository": {"full_name": "a/b"}});
    let mention = json!({"type": "event_callback", "event_id": "E1", "event": {"type": "app_mention", "text": "hi"}});
    let cases = [
        ("github", issue, ["issues", "github", "a/b issues opened #7 Crash"]),
        ("slack", mention, ["app_mention", "slack", "hi"]),
        ("standard", json!({"type": "invoice.paid"}), ["invoice.paid", "standard", "invoice.paid from standard"]),
        ("bearer", json!({"title": "", "message": "Disk\nfull"}), ["webhook", "bearer", "Disk full"]),
    ];
    for (scheme, payload, _) in &cases {
        let body = format!("{payload:#}");
        let first = signed(&server, scheme, "d1", &body).await;
        assert_eq!(first.0, 202, "{scheme}");
        assert_eq!(deliver(&server, scheme, sign(scheme, SECRET, "d1", 60, &body), &body).await, first, "{scheme}");
    }
    for (event, (_, payload, described)) in reach(&server, "triage", "archived", 4).await.iter().zip(cases) {
        assert_eq!(["type", "source", "summary"].map(|key| event[key].as_str().unwrap()), described);
        assert_eq!(event["payload"], payload);
    }
    assert_eq!(events(&server, "triage", "").await.len(), 4);
}

#[tokio::test]
async fn a_bad_signature_or_a_stale_timestamp_is_refused_and_stores_nothing() {
    let mock = Mock::script(vec![]).await;
    let site = site(&mock, "");
    let server = site.start().await;
    for scheme in SCHEMES {
        let mut bad = vec![Vec::new(), sign(scheme, "another secret", "d", 0, "{}")];
        bad.extend((scheme != "bearer").then(|| sign(scheme, SECRET, "d", 0, "{ }")));
        if ["slack", "standard"].contains(&scheme) {
            bad.extend([600, -600].map(|age| sign(scheme, SECRET, "d", age, "{}")));
        }
        for headers in bad {
            assert_eq!(deliver(&server, scheme, headers.clone(), "{}").await.0, 401, "{scheme} {headers:?}");
        }
    }
    assert_eq!(signed(&server, "unknown", "d", "{}").await.0, 404);
    assert_eq!(signed(&server, "github", "d", &"x".repeat((1 << 20) + 1)).await.0, 413);
    assert!(events(&server, "triage", "").await.is_empty());
}

#[tokio::test]
async fn a_hook_that_cannot_work_says_why_and_asks_to_be_tried_again() {
    let mock = Mock::script(vec![]).await;
    let mut site = site(&mock, "");
    site.set("HOOK_github", "");
    site.set("HOOK_standard", "whsec_not base64!");
    site.agent("triage", "schedule: {interval: soon}").agent("other", "");
    let server = site.start().await;
    for (scheme, words) in [("github", "secret_env"), ("standard", "base64"), ("bearer", "triage")] {
        let (status, body) = signed(&server, scheme, "d", "{}").await;
        assert_eq!(status, 503, "{scheme}: {body}");
        assert_has(body, words);
    }
}

#[tokio::test]
async fn a_standard_webhooks_secret_may_be_padded_or_not() {
    let mock = Mock::script(vec![]).await;
    let (mut site, key) = (site(&mock, ""), "twenty-five bytes of key!");
    let padded = BASE64_STANDARD.encode(key);
    for secret in [&padded, padded.trim_end_matches('=')] {
        site.set("HOOK_standard", &format!("whsec_{secret}"));
        let server = site.start().await;
        assert_eq!(deliver(&server, "standard", sign("standard", key, "d", 0, "{}"), "{}").await.0, 202);
        server.stop().await;
    }
}

#[tokio::test]
async fn slacks_challenge_is_answered_and_its_forms_are_read_without_their_token() {
    let mock = Mock::script(vec![]).await;
    let site = site(&mock, "");
    let server = site.start().await;
    let challenge = r#"{"type": "url_verification", "challenge": "abc"}"#;
    assert_eq!(deliver(&server, "slack", Vec::new(), challenge).await.0, 401);
    assert_eq!(signed(&server, "slack", "", challenge).await, (200, json!({"challenge": "abc"})));
    let form = "token=older-credential&command=%2Fdeploy&text=web+now";
    let mut headers = sign("slack", SECRET, "", 0, form);
    headers.push(("content-type", "application/x-www-form-urlencoded".into()));
    assert_eq!(deliver(&server, "slack", headers, form).await, (200, Value::Null));
    let held = events(&server, "triage", "").await;
    assert_eq!(column(&held, "type"), ["/deploy"]);
    assert_eq!(held[0]["payload"], json!({"command": "/deploy", "text": "web now"}));
}

#[tokio::test]
async fn match_and_ignore_keep_events_out() {
    let mock = Mock::script(vec![]).await;
    let site = site(&mock, "match: {type: 'issue*', labels.name: [bug, outage]}, ignore: {sender.bot_id: '*'}");
    let server = site.start().await;
    let labels = json!([{"name": "ui"}, {"name": "bug"}]);
    for (payload, kept) in [
        (json!({"type": "issues", "labels": labels}), true),
        (json!({"type": "push", "labels": labels}), false),
        (json!({"type": "issues", "labels": [{"name": "ui"}]}), false),
        (json!({"type": "issues"}), false),
        (json!({"type": "issues", "labels": labels, "sender": {"bot_id": "B1"}}), false),
        (json!({"type": "issues", "labels": labels, "sender": {"bot_id": null}}), true),
    ] {
        // An empty id is no id, so these are not taken for one delivery.
        let (status, body) = signed(&server, "bearer", "", &payload.to_string()).await;
        assert_eq!((status, body["id"].is_string()), (202, kept), "{payload}");
    }
    assert_eq!(events(&server, "triage", "").await.len(), 2);
}

#[tokio::test]
async fn odd_bodies_become_events_that_can_be_listed_and_handled() {
    let mock = Mock::script(vec![]).await;
    let site = site(&mock, "");
    let server = site.start().await;
    let nested = "[".repeat(127) + &"]".repeat(127);
    let secret_at_the_cut = format!("{} {SECRET}", "x".repeat(285));
    for body in ["", "plain\0text", &nested, &secret_at_the_cut] {
        assert_eq!(signed(&server, "bearer", "", body).await.0, 202);
    }
    let held = reach(&server, "triage", "archived", 4).await;
    assert_eq!(column(&held, "payload")[..3], ["", "plain\0text", &nested]);
    assert!(column(&held, "summary")[3].ends_with(" [secret]"));
}

#[tokio::test]
async fn svix_names_the_standard_headers_after_itself() {
    let mock = Mock::script(vec![]).await;
    let site = site(&mock, "");
    let server = site.start().await;
    let send = async |id| {
        let signed = sign("standard", SECRET, id, 0, "{}").into_iter().map(|(_, value)| value);
        let headers = ["svix-signature", "svix-timestamp", "svix-id"].into_iter().zip(signed).collect();
        let (status, body) = deliver(&server, "standard", headers, "{}").await;
        assert_eq!(status, 202);
        body
    };
    assert_eq!(send("one").await, send("one").await);
    assert_ne!(send("one").await, send("two").await);
}

#[tokio::test]
async fn a_full_inbox_gets_the_status_that_senders_retry() {
    let mock = Mock::script(vec![]).await;
    let site = site(&mock, "");
    site.start().await.stop().await;
    let full = InboxLoad { events: 100_000, ..InboxLoad::default() };
    let fill = Commit { changes: vec![Change::Add(keys::inbox_load("triage"), full.into())], ..Commit::default() };
    let store = Embedded::open(&site.root.join(".tickd/tickd.redb")).unwrap();
    store.commit(fill.into()).await.unwrap();
    drop(store);
    let server = site.start().await;
    assert_eq!(server.post("/agents/triage/inbox", json!({})).await.0, 429);
    assert_eq!(signed(&server, "bearer", "d", "{}").await.0, 503);
}
