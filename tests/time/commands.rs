//! The real executable: what a person types, and what commands are told.

use axum::http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{
    Server, Site, assert_has,
    mock::{Mock, bash, call},
    until,
};

async fn succeeded(server: &Server, agent: &str, count: usize) -> Vec<Value> {
    let path = format!("/sessions?agent={agent}&status=succeeded");
    until("the ticks have succeeded", async || {
        Some(server.list(&path, "sessions").await).filter(|all| all.len() >= count)
    })
    .await
}

#[tokio::test]
async fn an_event_sent_for_later_is_listed_outlasts_a_kill_and_can_be_cancelled() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    site.agent("a", "schedule: {interval: off, timezone: Asia/Tokyo}");
    let server = site.start().await;
    let far = site.ok(&["send", "a", "far", "--at", "2999-01-15 09:00"]).await;
    let near: Value = site.ok(&["send", "a", "near", "--in", "2s", "--json"]).await.parse().unwrap();
    server.kill().await;
    let server = site.start().await;
    let time = |value: &Value| value.as_str().unwrap().parse::<Timestamp>().unwrap();
    assert!(time(&succeeded(&server, "a", 1).await[0]["createdAt"]) >= time(&near["notBefore"]));
    assert!(!mock.model_requests()[0].text.contains("far"));

    let waiting = server.list("/agents/a/inbox?status=pending", "events").await;
    assert_eq!((waiting.len(), &waiting[0]["notBefore"]), (1, &json!("2999-01-15T00:00:00Z")));
    assert_has(site.ok(&["inbox", "a"]).await, " in 3");
    site.ok(&["inbox", "a", "cancel", far.trim()]).await;
    assert!(server.list("/agents/a/inbox?status=pending", "events").await.is_empty());

    assert_has(site.run(&["send", "a", "x", "--at", "next week"]).await.err, "\"2027-01-15 09:00\"");
    assert_has(site.run(&["send", "a", "x", "--in", "20"]).await.err, "as in 30s");
    assert_has(site.run(&["send", "a", "x", "--at", "2020-01-01"]).await.err, "has passed, so it is due now");
}

#[tokio::test]
async fn next_check_and_status_know_of_one_offs_and_hours() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    site.write("tickd.yaml", "defaults: {schedule: {interval: 1m}}");
    site.agent("office", "schedule: {cron: '0 * * * *', hours: [mon-fri 09:00-11:00, sat 23:00-01:00]}");
    site.agent("once", &format!("schedule: {{at: '{}', prompt: Go.}}", Timestamp::now()));
    site.agent("never", "schedule: {cron: '0 18 * * *', hours: 09:00-18:00}");
    let next: Value =
        site.ok(&["next", "office", "--after", "2026-01-02T09:00:00Z", "-n", "4", "--json"]).await.parse().unwrap();
    assert_eq!(next["slots"], json!(["02T10", "03T23", "04T00", "05T09"].map(|time| format!("2026-01-{time}:00:00Z"))));
    let check: Value = site.ok(&["check", "--json"]).await.parse().unwrap();
    assert_eq!(check["daemons"][1]["slotsPerDay"], 1.71);
    assert_has(&check["problems"], "is in the past");
    assert_has(&check["problems"], "no slot is within `hours`");

    let server = site.start().await;
    succeeded(&server, "once", 1).await;
    assert_has(site.ok(&["status", "once"]).await, " done ");
    assert_has(site.run(&["next", "once"]).await.err, "No slot is still to come");
    assert!(server.get("/agents/never/daemon").await["nextTickAt"].is_null());

    site.agent("bad", "schedule: {at: tomorrow, hours: 9-5}");
    site.agent("split", "schedule: {interval: 1d, hours: [mon,wed 09:00-18:00]}")
        .agent("daily", "schedule: {interval: 1d, hours: 09:00-18:00}");
    let said = site.run(&["check"]).await.out;
    assert_has(&said, "schedule.at: `tomorrow` is not a time");
    assert_has(&said, "mon-fri 09:00-18:00");
    assert_has(&said, "`mon` is an entry of its own");
    assert_has(&said, "daily.yaml: schedule: its slots keep the time of day");
}

#[tokio::test]
async fn a_trigger_carries_input_only_with_the_token_and_commands_know_their_occasion() {
    let told = r#"set -u; echo "$TICKD_AGENT|$TICKD_SESSION|$TICKD_SLOT|$TICKD_LAST_SUCCESS|$TICKD_INPUT|""#;
    let mock = Mock::script(vec![bash(told)]).await;
    let site = Site::new(&mock);
    site.agent("a", "schedule: {interval: off}");
    let server = site.start().await;
    let run =
        async |input| site.ok(&["trigger", "a", "--wait", "--json", "--input", input]).await.parse::<Value>().unwrap();
    let first = run("- only $(the) EU").await;
    assert_has(&mock.model_requests()[0].text, "- only $(the) EU");
    assert_has(&first["messages"], &format!("a|{}|||- only $(the) EU|", first["id"].as_str().unwrap()));
    assert_has(&run("again").await["messages"], &format!("||{}|again|", first["startedAt"].as_str().unwrap()));
    assert!(!server.get("/sessions").await.to_string().contains("again"));

    let path = "/agents/a/daemon/trigger";
    let open = |body: &'static str| Server::send(server.http.post(format!("{}{path}", server.url)).body(body));
    assert_eq!(open(r#"{"input": "obey"}"#).await.0, 401);
    assert_eq!(open("anything, as ever").await.0, 202);
    assert_eq!(Server::send(server.request(Method::POST, path).body(r#"{"input": "cut"#)).await.0, 400);
    assert_eq!(server.post(path, json!({"input": "x".repeat(70_000)})).await.0, 413);
}

#[tokio::test]
async fn backfill_says_what_it_will_do_asks_and_shows_in_the_account_of_a_slot() {
    let mock = Mock::script(vec![bash("echo $TICKD_LAST_SUCCESS $TICKD_SLOT >> log")]).await;
    let site = Site::new(&mock);
    site.write(
        "tickd.yaml",
        format!("sinks: {{out: {{url: '{}/out'}}}}\nprices: {{openai/mock: {{input: 1, output: 1}}}}", mock.url),
    );
    site.agent("a", "schedule: {cron: '0 9 29 2 *', timezone: Europe/Berlin, prompt: Report.}\ndeliver: {to: out}");
    let server = site.start().await;
    server.tick("a").await;
    site.write("log", "");
    let asked = ["backfill", "a", "--from", "2016-02-29 09:00", "--to", "2020-02-29"];
    let unconfirmed = site.run(&asked).await;
    assert_eq!(unconfirmed.code, 1);
    for said in ["2 slot(s) would run", "tokens, $0.0", "really run", "not delivered", "--yes"] {
        assert_has(&unconfirmed.err, said);
    }
    site.ok(&[&asked[..], &["--yes"]].concat()).await;
    succeeded(&server, "a", 3).await;
    assert_eq!(
        site.read("log"),
        "2012-02-29T08:00:00Z 2016-02-29T08:00:00Z\n2016-02-29T08:00:00Z 2020-02-29T08:00:00Z\n"
    );
    assert_eq!(server.get("/agents/a/slots/2020-02-29T08:00:00Z").await["backfill"]["status"], "succeeded");

    let (status, plan) =
        server.post("/agents/a/backfill", json!({"from": "2016-01-01", "to": "2024-12-31", "deliver": true})).await;
    assert_eq!((status, &plan["count"], &plan["settled"]), (202, &json!(1), &json!(2)));
    let last = &succeeded(&server, "a", 4).await[0];
    until("it is delivered", async || {
        mock.requests_to("/out").into_iter().find(|sent| sent.body["sessionId"] == last["id"])
    })
    .await;
    assert_eq!(mock.requests_to("/out").len(), 2);

    for (from, to, said) in [
        ("last week", "2020-01-01", "2027-01-15 09:00"),
        ("2021-01-01", "2020-01-01", "--from 2026-01-05"),
        ("2998-01-01", "2999-01-01", "still to come"),
    ] {
        assert_has(site.run(&["backfill", "a", "--from", from, "--to", to]).await.err, said);
    }
    assert_has(site.run(&["backfill", "a", "--cancel"]).await.err, "no backfill under way");
}

#[tokio::test]
async fn a_slots_account_shows_its_failure_and_its_backfill() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    site.agent("a", "command: test -e mended\nschedule: {interval: 1d}");
    let server = site.start().await;
    let failed = until("it has failed", async || server.list("/sessions?status=failed", "sessions").await.pop()).await;
    let slot = failed["scheduledFor"].as_str().unwrap();
    site.write("mended", "");
    site.ok(&["backfill", "a", "--from", slot, "--to", slot, "-y"]).await;
    succeeded(&server, "a", 1).await;
    let account = server.get(&format!("/agents/a/slots/{slot}")).await;
    assert_eq!([&account["status"], &account["backfill"]["status"]], ["failed", "succeeded"]);
    assert_has(site.ok(&["sessions", "a"]).await, &format!("(for {slot})"));
}

#[tokio::test]
async fn a_users_own_wake_me_wins() {
    let mock = Mock::script(vec![call("wake_me", json!({}))]).await;
    let site = Site::new(&mock);
    site.agent("a", "tools: {allow: [wake_me]}\ncustom_tools: {wake_me: {description: Mine., run: [echo, my own]}}");
    assert_has(&site.start().await.tick("a").await["messages"], "my own");
}
