//! `digest`.

use jiff::Timestamp;
use serde_json::json;

use super::json_of;
use crate::approvals::question;
use crate::support::mock::{Mock, bash};
use crate::support::{Site, assert_has, until};

#[tokio::test]
async fn it_tells_each_thing_once_also_what_has_recovered() {
    let mock = Mock::script(vec![bash("true")]).await;
    let site = Site::new(&mock);
    let job = |keys: &str| format!("type: daemon\ncommand: test -e mended\n{keys}");
    site.write("agents/flaky.yaml", job("schedule: {interval: off}"));
    site.write("agents/choked.yaml", job("schedule: {interval: off}\ninbox: {max_attempts: 1}"));
    site.write("agents/often.yaml", "type: daemon\ncommand: 'true'\nschedule: {cron: '*/2 * * * * *', catch_up: 0s}");
    site.agent("late", "tools: {ask: [bash]}\nlimits: {approval_timeout: 1s}").agent("asking", "tools: {ask: [bash]}");
    site.agent(
        "reader",
        &format!("sources: {{news: {{feed: '{}/none'}}}}\nsandbox: {{private_hosts: [127.0.0.1]}}", mock.url),
    );
    site.write("agents/broken.yaml", "type: [");
    let server = site.start().await;
    server.post("/agents/choked/inbox", json!({"summary": "Poison"})).await;
    for agent in ["flaky", "flaky", "late", "late"] {
        server.tick(agent).await;
    }
    until("it is dead", async || server.list("/agents/choked/inbox?status=dead", "events").await.pop()).await;
    site.write("mended", "");
    server.tick("flaky").await;
    server.trigger("asking").await;
    question(&server).await;
    server.stop().await;
    let stopped = Timestamp::now();
    until("slots have passed", async || (Timestamp::now().duration_since(stopped).as_secs() > 11).then_some(())).await;
    let server = site.start().await;
    let missed =
        until("they are recorded", async || server.list("/sessions?status=missed", "sessions").await.pop()).await;

    let (_, digest) = json_of(&site, &["digest"]).await;
    let told = digest["troubles"].as_array().unwrap().iter().filter(|trouble| trouble["kind"] != "skipped");
    let mut told = Vec::from_iter(
        told.map(|trouble| format!("{} {} {}", trouble["agent"], trouble["kind"], trouble["count"]).replace('"', "")),
    );
    told.sort();
    let missed = format!("often missed {}", missed["count"]);
    let expected = [
        "broken not_loaded 1",
        "choked dead_events 1",
        "choked failed 1",
        "flaky failed 2",
        "late approval_expired 2",
        &missed,
        "reader source_down 1",
    ];
    assert_eq!(told, expected, "{digest}");
    assert_eq!((&digest["waitingCount"], &digest["spent"]["tokens"]), (&json!(1), &json!(550)));
    let words = site.ok(&["digest", "--since", "12h"]).await;
    assert!(
        words.lines().any(|line| line.starts_with("flaky") && line.contains("over") && line.contains("2 failures")),
        "{words}"
    );
    assert!(!site.ok(&["digest", "--since", &Timestamp::now().to_string()]).await.contains("flaky"));
    assert_has(site.run(&["digest", "--since", "dusk"]).await.err, "such as 12h");
}

#[tokio::test]
async fn failures_that_go_on_are_counted_from_their_first_until_their_agent_is_gone() {
    let site = Site::new(&Mock::script(Vec::new()).await);
    let server = site.write("agents/a.yaml", "type: daemon\ncommand: 'false'\nschedule: {interval: off}").start().await;
    let troubles = async |since: Timestamp| server.list(&format!("/digest?since={since}"), "troubles").await;
    for count in 1..=2 {
        let before = Timestamp::now();
        let tick = server.tick("a").await;
        for since in [before, Timestamp::now()] {
            let told = troubles(since).await.remove(0);
            assert_eq!((&told["count"], &told["sessionId"]), (&json!(count), &tick["id"]));
        }
    }
    std::fs::remove_file(site.root.join("agents/a.yaml")).unwrap();
    until("it is no longer wrong", async || troubles(Timestamp::now()).await.is_empty().then_some(())).await;
}
