//! Rehearsing a change against a past tick.

use serde_json::{Value, json};

use crate::models::{assert_ended, error, in_order, request, said, solo};
use crate::support::mock::{Mock, bash, call, say};
use crate::support::{Site, assert_has};

async fn replay(site: &Site, session: &Value, more: &[&str]) -> (i32, Value) {
    let ran = site.run(&[&["replay", session["id"].as_str().unwrap(), "--json"], more].concat()).await;
    (ran.code, serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{}{}", ran.out, ran.err)))
}

/// Every record of the store but the bill, and the count at the end.
async fn records(site: &Site) -> String {
    let file = site.outside().join("backup");
    site.ok(&["backup", file.to_str().unwrap()]).await;
    let backup = std::fs::read_to_string(file).unwrap();
    let (records, _) = backup.trim_end().rsplit_once('\n').unwrap();
    Vec::from_iter(records.lines().filter(|line| !line.contains("\"bill-"))).join("\n")
}

#[tokio::test]
async fn a_replay_shows_where_todays_prompt_leads_and_leaves_workspace_and_store_as_they_were() {
    let mock = Mock::new(|request| match (request.turn(), request.text.contains("Be bold.")) {
        (0, _) => bash("echo once >> ran; cat level"),
        (1, true) => call("write_file", json!({"path": "new", "content": "x"})),
        (2, true) => call("memory_write", json!({"content": "a rehearsed note"})),
        _ => say("done"),
    })
    .await;
    let site = Site::new(&mock);
    site.write("level", "was-low").write("tickd.yaml", "prices: {openai/mock: {input: 1000, output: 1000}}");
    let server = site.agent("a", "schedule: {interval: off, wake_on_event: false, prompt: Be shy.}").start().await;
    server.post("/agents/a/inbox", json!({"summary": "a letter"})).await;
    let session = server.tick("a").await;
    server.stop().await;
    site.write("level", "now-high")
        .agent("a", "system_prompt: You are new.\nschedule: {interval: off, prompt: Be bold.}");
    let before = records(&site).await;

    let (code, both) = replay(&site, &session, &[]).await;
    assert_eq!((code, &both["firstDifference"]), (0, &json!(2)));
    assert_eq!([&both["recorded"]["usage"]["inputTokens"], &both["replayed"]["usage"]["inputTokens"]], [200, 400]);
    let sent = request(&mock, 3).await.text;
    assert!(["You are new.", "a letter", "was-low"].iter().all(|part| sent.contains(part)) && !sent.contains("shy"));
    let table = site.ok(&["replay", "a"]).await;
    for part in ["1 same", "2 DIFFERS", "$0.2200", "$0.4400", "first differ at step 2"] {
        assert_has(&table, part);
    }
    assert_eq!(records(&site).await, before);
    assert!(site.read("ran") == "once\n" && !site.root.join("new").exists());
}

#[tokio::test]
async fn another_model_can_be_tried_while_the_server_runs() {
    let mock = Mock::new(|request| match (request.turn(), request.body["model"] == "other") {
        (0, false) => call("write_file", json!({"path": "f", "content": "x"})),
        (0, true) => call("write_file", json!({"content": "x", "path": "f"})),
        _ => say("done"),
    })
    .await;
    let (site, server) = solo(&mock, "").await;
    let (code, both) = replay(&site, &server.tick("a").await, &["--model", "anthropic/other"]).await;
    assert_eq!([&both["recorded"]["model"], &both["replayed"]["model"]], ["openai/mock", "anthropic/other"]);
    assert_eq!((code, &both["firstDifference"]), (0, &Value::Null));
    assert_eq!(server.list("/sessions?all=true", "sessions").await.len(), 1);
}

#[tokio::test]
async fn todays_permissions_apply_and_not_the_recordings() {
    for (then, now, result) in [("deny", "allow", "recording has no result"), ("allow", "deny", "Denied")] {
        let mock = Mock::script(vec![bash("echo hello")]).await;
        let (site, server) = solo(&mock, &format!("tools: {{{then}: [bash]}}")).await;
        let session = server.tick("a").await;
        let (_, both) = replay(site.agent("a", &format!("tools: {{{now}: [bash]}}")), &session, &[]).await;
        assert_has(said(&both["replayed"], "tool")[0], result);
    }
}

#[tokio::test]
async fn an_unchanged_agent_replays_through_its_postcheck_and_its_compaction() {
    let big = |n| bash(&format!("seq {n} 1200"));
    let mock = Mock::script(vec![big(1), big(2), say("Written."), bash("touch report")]).await;
    let keys = "model: {provider: openai/mock, context_window: 4000}\ntools: {allow: [bash]}\n\
                postcheck: {command: echo >> checked; test -e report}";
    let (site, server) = solo(&mock, keys).await;
    let session = server.tick("a").await;
    assert_ended(&session, "succeeded");
    let (_, both) = replay(&site, &session, &[]).await;
    assert_eq!(both["firstDifference"], Value::Null);
    let sent: Vec<_> = mock.model_requests().into_iter().map(|request| request.text).collect();
    assert_has(&sent[4], "old output dropped");
    assert_eq!(sent[..5], sent[5..]);
    assert_eq!(site.read("checked"), "\n\n");
}

#[tokio::test]
async fn a_replay_that_fails_or_has_nothing_to_go_on_exits_1() {
    let answers = vec![say("done"), call("fail", json!({"reason": "no"})), error(401, "bad key"), bash("true")];
    let mock = in_order(answers).await;
    let site = Site::new(&mock);
    let server = site.agent("a", "budget: {tokens_per_tick: 200}").agent("job", "command: 'true'").start().await;
    let session = server.tick("a").await;
    for reason in ["gave_up", "provider_auth", "budget"] {
        let (code, both) = replay(&site, &session, &[]).await;
        assert_eq!((code, &both["replayed"]["reason"]), (1, &json!(reason)));
    }
    server.tick("job").await;
    let ran = site.run(&["replay", "job"]).await;
    assert_eq!(ran.code, 1);
    assert_has(ran.err, "nothing to replay");
}
