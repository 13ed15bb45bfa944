//! The bill, monthly budgets and versions.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{PRICES, json_of};
use crate::support::mock::{Answer, Mock, call, say};
use crate::support::{Site, assert_has, until};

async fn delegating(hangs: &'static [usize]) -> Mock {
    let count = Arc::new(AtomicUsize::new(0));
    Mock::new(move |request| match request.turn() {
        _ if hangs.contains(&count.fetch_add(1, SeqCst)) => Answer::Hang,
        0 if request.is_from("a") => call("delegate_to_b", json!({"task": "Help"})),
        _ => say("done"),
    })
    .await
}

fn rows(costs: &Value) -> Vec<(&str, i64)> {
    costs["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| (row["key"].as_str().unwrap(), row["tokens"].as_i64().unwrap()))
        .collect()
}

#[tokio::test]
async fn the_bill_is_the_providers_own_count_across_kills_and_outlasts_retention() {
    let mock = delegating(&[1, 3]).await;
    let site = Site::new(&mock);
    site.write("tickd.yaml", PRICES).agent("a", "delegates: [b]").agent("b", "model: openai/unlisted");
    let mut server = site.start().await;
    let id = server.trigger("a").await;
    for requests in [2, 4] {
        until("a call hangs", async || (mock.model_requests().len() == requests).then_some(())).await;
        server.kill().await;
        server = site.start().await;
    }
    assert_eq!(server.ended(&id).await["status"], "succeeded");
    let answered = mock.model_requests().len() as i64 - 2;
    let costs = server.get("/costs").await;
    assert_eq!((rows(&costs), &costs["total"]["tokens"]), (vec![("a", 220), ("b", 110)], &json!(answered * 110)));
    assert_eq!([&costs["rows"][0]["costUsd"], &costs["rows"][1]["costUsd"]], [&json!(0.22), &Value::Null]);
    assert!(costs["rows"].as_array().unwrap().iter().all(|row| row["estimatedTokens"].as_i64() > Some(100)), "{costs}");
    assert_eq!(
        rows(&server.get("/costs?by=model&from=2020-02-11&to=2999-01-01").await),
        [("openai/mock", 220), ("openai/unlisted", 110)]
    );
    assert_eq!(rows(&server.get("/costs?by=day&agent=b").await)[0].1, 110);
    assert_eq!(rows(&server.get("/costs?from=2020-01-01&to=2020-12-31").await), []);
    server.stop().await;

    site.write("tickd.yaml", format!("{PRICES}retention: {{days: 0.00001, min_sessions_per_agent: 0}}"));
    let server = site.start().await;
    until("they are swept", async || server.list("/sessions?agent=a", "sessions").await.is_empty().then_some(())).await;
    assert_eq!(server.get("/costs").await["total"], costs["total"]);
    assert_has(site.ok(&["cost"]).await, "1 call of unknown cost; an estimated");
}

#[tokio::test]
async fn spending_from_before_the_bill_is_taken_over_once() {
    let mock = delegating(&[]).await;
    let site = Site::new(&mock);
    let server = site.write("tickd.yaml", PRICES).agent("a", "delegates: [b]").agent("b", "").start().await;
    server.tick("a").await;
    server.stop().await;
    site.ok(&["backup", "all.jsonl"]).await;
    let backup = site.read("all.jsonl");
    let (records, _) = backup.trim_end().rsplit_once('\n').unwrap();
    let earlier = Vec::from_iter(records.lines().filter(|line| !line.contains("\"bill")));
    site.write("earlier.jsonl", format!("{}\n{}\n", earlier.join("\n"), json!({"records": earlier.len() - 1})));
    std::fs::remove_dir_all(site.root.join(".tickd")).unwrap();
    site.ok(&["restore", "earlier.jsonl"]).await;
    assert_eq!(rows(&json_of(&site, &["cost"]).await.1), [("a", 220), ("b", 110)]);
    for spent in [220, 330] {
        site.ok(&["ask", "b", "Hello"]).await;
        assert_eq!(json_of(&site, &["cost", "b"]).await.1["total"]["tokens"], spent);
    }
}

#[tokio::test]
async fn a_name_stays_text_in_a_spreadsheet() {
    let mock = Mock::script(Vec::new()).await;
    let site = Site::new(&mock);
    site.write("tickd.yaml", PRICES)
        .write("agents/odd.yaml", "name: '=1+1,\"x\"'\nmodel: openai/mock\nsystem_prompt: Hi.");
    site.ok(&["ask", "odd", "Hello"]).await;
    let month = Timestamp::now().strftime("%Y-%m").to_string();
    assert_has(site.ok(&["cost", "--csv", "--month", &month]).await, "\n\"'=1+1,\"\"x\"\"\",110,0.110000,0,");
    assert_has(site.run(&["cost", "--month", "November"]).await.err, "is not a month");
}

#[tokio::test]
async fn a_monthly_budget_holds_an_agent_and_the_workspace() {
    for (of_agent, of_workspace, who) in
        [("budget: {usd_per_month: 0.2}", "", "a has"), ("", "budget: {usd_per_month: 0.2}", "the workspace has")]
    {
        let mock = Mock::script(Vec::new()).await;
        let site = Site::new(&mock);
        let server = site.write("tickd.yaml", PRICES.to_owned() + of_workspace).agent("a", of_agent).start().await;
        server.tick("a").await;
        assert_eq!(server.tick("a").await["status"], "succeeded");
        assert_has(&server.tick("a").await["error"], &format!("{who} spent this month's budget"));
    }
}

#[tokio::test]
async fn sessions_are_told_apart_by_version_and_by_time() {
    let mock =
        Mock::new(
            |request| {
                if request.text.contains("Give up.") { call("fail", json!({"reason": "No."})) } else { say("done") }
            },
        )
        .await;
    let site = Site::new(&mock);
    let mut between = String::new();
    for keys in ["", "# A comment.", "system_prompt: Give up."] {
        between = Timestamp::now().to_string();
        let server = site.agent("a", keys).start().await;
        server.tick("a").await;
        server.stop().await;
    }
    let (_, versions) = json_of(&site, &["versions", "a"]).await;
    let summary = |at: usize| ["current", "sessions", "failed"].map(|key| versions["versions"][at][key].to_string());
    assert_eq!([summary(0), summary(1)], [["true", "1", "1"], ["false", "2", "0"]]);
    for (flag, count) in [("--from", 1), ("--to", 2)] {
        assert_eq!(json_of(&site, &["sessions", flag, &between]).await.1["sessions"].as_array().unwrap().len(), count);
    }
}
