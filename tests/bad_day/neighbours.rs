//! Everything misbehaves at once, beside one daemon that does not.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};

use super::network::{idle_clients, start_with_1024_descriptors};
use crate::{
    models::{openai, tool_call},
    support::{
        Site,
        mock::{Answer, Mock, bash, call, raw, say},
        until,
    },
};

const BUSY: &str = "schedule: {interval: 1s, prompt: Go.}";

#[tokio::test(flavor = "multi_thread")]
async fn beside_bad_neighbours_a_one_second_daemon_misses_no_slot_and_its_alert_arrives() {
    let flood = Value::from_iter((0..1000).map(|n| tool_call(&format!("c{n}"), "send_alert", r#"{"message": "x"}"#)));
    let mock = Mock::new(move |request| match request.turn() {
        _ if request.path == "/hanging" => Answer::Hang,
        _ if request.path == "/oncall" && request.text.contains("poison") => raw(403, json!({})),
        _ if request.is_from("poison") => call("fail", json!({"reason": "no"})),
        _ if request.is_from("hung") => Answer::Hang,
        _ if request.is_from("wordy") => say(&"word ".repeat(100_000)),
        _ if request.is_from("flood") => openai(json!({"tool_calls": flood}), "tool_calls"),
        _ if request.is_from("locked") => bash("true"),
        0 if request.is_from("good") && request.text.contains("smoke") => {
            call("send_alert", json!({"message": "Fire!"}))
        }
        _ => say("done"),
    })
    .await;
    let site = Site::new(&mock);
    let settings = json!({
        "max_concurrent_ticks": 4,
        "sinks": {
            "oncall": {"format": "slack", "url": format!("{}/oncall", mock.url)},
            "hanging": {"url": format!("{}/hanging", mock.url)},
        },
        "mcp": {"mute": {"command": ["sleep", "600"]}},
        "defaults": {"alerts": {"to": ["hanging", "oncall"]}},
    });
    site.write("tickd.yaml", settings.to_string());
    for name in ["poison", "hung", "flood", "locked"] {
        site.agent(name, BUSY);
    }
    for n in 0..6 {
        site.agent(&format!("waits{n}"), &format!("{BUSY}\ntools: {{allow: [mute]}}"));
    }
    site.agent("wordy", "schedule: {interval: 5s, prompt: Go.}\ndeliver: {to: [oncall, hanging]}");
    // It queues, so that a test machine which is busy with other things does not count as a neighbour.
    site.agent("good", "schedule: {interval: 1s, prompt: Go., conflict_policy: queue}");
    site.write("agents/data.yaml", String::from_iter((0..8000).map(|n| format!("k{n}: 1\n"))));
    let folder = fs::File::open(&site.root).unwrap();
    folder.lock().unwrap();

    let server = start_with_1024_descriptors(&site).await;
    let mut unread = Vec::new();
    for path in ["/backup", "/stream"].repeat(8) {
        unread.push(server.request(Method::GET, path).send().await.unwrap());
    }
    let _idle = idle_clients(&server, 1050).await;
    let good = async || server.list("/sessions?agent=good&all=true&limit=1000", "sessions").await;
    let so_far = good().await.len();
    until("it has ticked ten times more", async || (good().await.len() >= so_far + 10).then_some(())).await;
    server.post("/agents/good/inbox", json!({"summary": "smoke"})).await;
    until("its alert has arrived", async || {
        mock.requests_to("/oncall").into_iter().find(|sent| sent.text.contains("Fire!"))
    })
    .await;

    for session in good().await {
        assert!(session["reason"].is_null() && session["count"] == 1, "{session}");
    }
    assert_eq!(server.get("/health").await["status"], "ok");
    assert!(mock.requests_to("/oncall").iter().any(|sent| sent.text.contains("poison")));
    assert!(mock.model_requests().iter().any(|sent| sent.is_from("locked")));
}
