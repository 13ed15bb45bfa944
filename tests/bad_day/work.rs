//! Work that used to be changed, or lost, without a word.

use reqwest::Method;
use serde_json::json;

use crate::{
    approvals::{decide, question},
    hooks,
    models::{alerts, said},
    support::{
        Site, assert_has,
        mock::{Mock, call},
        until,
    },
    tools::{FAILS, WORKS, assert_cases, playing, write},
};

#[tokio::test]
async fn nobody_is_asked_about_a_call_that_cannot_run_and_any_text_goes_by_stdin() {
    let cases = [
        (call("post", json!({"title": "- a list", "body": "x"})), FAILS, "may not start with a dash"),
        (call("bash", json!({})), FAILS, "`command` must be given"),
        (write("tickd.yaml", "x"), FAILS, "Denied"),
        (call("edit_file", json!({"path": "kept", "old_text": "absent", "new_text": ""})), FAILS, "occurs 0 times"),
        (call("web_fetch", json!({"url": "ftp://127.0.0.1/"})), FAILS, "Only http"),
        (call("memory_write", json!({})), FAILS, "Bad arguments"),
        (call("post", json!({"title": "/dev/stdin", "body": "- one\n- two"})), WORKS, "- one\n- two"),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    let tool = "custom_tools: {post: {description: Post., run: [sh, -c, cat, '{title}'], stdin: '{body}'}}";
    site.write("kept", "text")
        .agent("a", &format!("tools: {{ask: ['*']}}\nlimits: {{circuit_breaker_threshold: 9}}\n{tool}"));
    let server = site.start().await;
    let id = server.trigger("a").await;
    let approval = question(&server).await;
    assert_eq!(approval["arguments"]["body"], "- one\n- two");
    decide(&server, &approval, "approve").await;
    assert_cases(&server.ended(&id).await, &cases);
}

#[tokio::test]
async fn a_chats_next_turn_has_todays_prompt_time_and_notes() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    let server = site.agent("a", "system_prompt: Old rules.").start().await;
    let (_, first) = server.post("/agents/a/chat", json!({"message": "First."})).await;
    server.stop().await;
    let server = site.agent("a", "system_prompt: New rules.").start().await;
    server.post("/memory", json!({"content": "Deploys are frozen."})).await;
    server.post("/agents/a/chat", json!({"message": "Second.", "sessionId": first["sessionId"]})).await;
    let sent = mock.model_requests().pop().unwrap();
    let texts = Vec::from_iter(sent.messages().iter().map(|message| message["content"].as_str().unwrap()));
    assert_eq!(texts[..3], ["New rules.", "First.", "done"]);
    assert!(texts[3].starts_with("Time: ") && texts[3].ends_with("Deploys are frozen.\n\nSecond."), "{texts:?}");
    assert_eq!(said(&server.ended(first["sessionId"].as_str().unwrap()).await, "system"), ["New rules."]);
}

#[tokio::test]
async fn a_misspelt_schedule_says_what_runs_instead_and_raises_one_alert() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    site.agent("a", "schedule: {evry: 1h}")
        .agent("set", "schedule: {interval: 1h, promt: Go.}")
        .agent("plain", "schedule: {}");
    let said = site.ok(&["check"]).await;
    assert_has(&said, "schedule.evry: unknown key, ignored, so it runs every 5m");
    assert_eq!(said.matches("so it runs").count(), 1);
    for _ in 0..2 {
        let server = site.start().await;
        server.tick("a").await;
        assert_eq!(alerts(&server).await, ["a default_schedule opened"]);
        server.stop().await;
    }
}

#[tokio::test]
async fn what_a_hook_keeps_out_is_counted() {
    let mock = Mock::script(vec![]).await;
    let mut site = Site::new(&mock);
    site.set("SECRET", hooks::SECRET);
    site.write("tickd.yaml", "hooks: {alarms: {agent: a, verify: bearer, secret_env: SECRET, match: {team: ops}}}");
    let server = site.agent("a", "").start().await;
    for (id, body) in [("1", r#"{"team": "ops"}"#), ("2", "{}"), ("3", r#"{"team": "web"}"#)] {
        hooks::deliver(&server, "alarms", hooks::sign("bearer", hooks::SECRET, id, 0, body), body).await;
    }
    assert_has(site.ok(&["status"]).await, "hook alarms: its filters have kept out 2 event(s)");
    let metrics = server.request(Method::GET, "/metrics").send().await.unwrap().text().await.unwrap();
    assert_has(metrics, r#"tickd_hook_events_dropped_total{hook="alarms"} 2"#);
}

#[tokio::test]
async fn a_file_of_unknown_keys_is_a_hundred_warnings_and_hides_no_error() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    let keys = String::from_iter((0..20_000).map(|n| format!("k{n}: 1\n")));
    let server = site.agent("a", "").agent("data", &format!("{keys}limits: {{max_iterations: none}}")).start().await;
    let data = server.get("/agents/data").await;
    assert_eq!(data["warnings"].as_array().unwrap().len(), 101);
    assert_has(&data["errors"], "limits.max_iterations");
    site.agent("a", "description: edited");
    until("the edit is in force", async || (server.get("/agents/a").await["description"] == "edited").then_some(()))
        .await;
}
