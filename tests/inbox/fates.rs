//! What becomes of an event, for each way in which its tick can end.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use serde_json::{Value, json};

use super::{MANUAL, WOKEN, column, events, given, reach, send};
use crate::support::{
    Server, Site, assert_has,
    mock::{Answer, Mock, bash, call, raw, say},
    until,
};

/// A returned event stays put while the test looks at it.
const SLOW: &str = "inbox: {retry_delay: 1h}";
const UNBOXED: &str = "sandbox: {enabled: false}";

/// Each event's status and attempts.
async fn standing(server: &Server, agent: &str) -> String {
    let said = |event: &Value| format!("{} {}", event["status"].as_str().unwrap(), event["attempts"]);
    events(server, agent, "").await.iter().map(said).collect::<Vec<_>>().join(", ")
}

async fn asked(mock: &Mock, times: usize) {
    until("the model is asked", async || (mock.model_requests().len() >= times).then_some(())).await;
}

#[tokio::test]
async fn how_a_tick_ends_decides_what_becomes_of_its_events() {
    let mock = Mock::new(|request| {
        let (events, turn) = (given(request), request.turn());
        let first = json!({"ids": [events[0]["id"]], "reason": "later"});
        match (events[0]["summary"].as_str().unwrap(), turn) {
            ("defers", 0) => call("inbox_defer", first),
            ("archives" | "archives-and-fails", 0) => call("inbox_archive", first),
            ("fails" | "archives-and-fails", _) => call("fail", json!({"reason": "no"})),
            ("runs-on" | "tick-budget" | "day-budget", _) => call("memory_read", json!({"query": turn.to_string()})),
            ("provider-down", _) => raw(503, json!({"error": {"message": "down"}})),
            ("filtered", _) => raw(200, json!({"choices": []})),
            _ => say("done"),
        }
    })
    .await;
    let cases = [
        ("forgets", "", None, "archived 0, archived 0"),
        ("defers", "", None, "pending 0, archived 0"),
        ("archives", "", None, "archived 0, pending 1"),
        ("keeps", "inbox: {retry_delay: 1h, auto_archive: false}", None, "pending 1, pending 1"),
        ("fails", "", Some("gave_up"), "pending 1, pending 1"),
        ("archives-and-fails", "", Some("gave_up"), "archived 0, pending 1"),
        ("runs-on", "limits: {max_iterations: 2}", Some("max_iterations"), "pending 1, pending 1"),
        ("tick-budget", "budget: {tokens_per_tick: 50}", Some("budget"), "pending 1, pending 1"),
        ("day-budget", "budget: {tokens_per_day: 50}", Some("budget"), "pending 0, pending 0"),
        ("filtered", "", Some("bad_reply"), "pending 1, pending 1"),
        ("provider-down", "", Some("provider_unavailable"), "pending 0, pending 0"),
    ];
    let site = Site::new(&mock);
    for (name, more, ..) in cases {
        site.agent(name, &format!("{MANUAL}\n{more}\n{}", if more.starts_with("inbox") { "" } else { SLOW }));
    }
    let server = site.start().await;
    for (name, _, reason, fate) in cases {
        send(&server, name, json!({"summary": name})).await;
        send(&server, name, json!({})).await;
        assert_eq!(server.tick(name).await["reason"].as_str(), reason, "{name}");
        assert_eq!(standing(&server, name).await, fate, "{name}");
    }
}

#[tokio::test]
async fn a_restart_costs_an_attempt_and_a_cancellation_does_not() {
    let mock = Mock::new(|_| Answer::Hang).await;
    let site = Site::new(&mock);
    site.agent("cancelled", &format!("{MANUAL}\n{SLOW}"));
    site.agent("restarted", &format!("schedule: {{interval: off, conflict_policy: restart}}\n{SLOW}"));
    let server = site.start().await;
    send(&server, "cancelled", json!({})).await;
    let session = server.trigger("cancelled").await;
    asked(&mock, 1).await;
    server.post(&format!("/sessions/{session}/cancel"), json!({})).await;
    assert_eq!(standing(&server, "cancelled").await, "pending 0");

    send(&server, "restarted", json!({})).await;
    asked(&mock, 2).await;
    server.tick("restarted").await;
    assert_eq!(standing(&server, "restarted").await, "pending 1");
}

#[tokio::test]
async fn an_interrupted_tick_leaves_its_events_dead_only_if_a_command_had_begun() {
    let mock = Mock::new(|request| match request.turn() {
        0 if request.is_from("acted") => bash("true"),
        _ => Answer::Hang,
    })
    .await;
    let site = Site::new(&mock);
    let more = format!("schedule: {{interval: off, on_crash: fail}}\n{SLOW}\n{UNBOXED}");
    site.agent("acted", &more).agent("thought", &more);
    let server = site.start().await;
    send(&server, "acted", json!({})).await;
    send(&server, "thought", json!({})).await;
    asked(&mock, 3).await;
    server.kill().await;
    let server = site.start().await;
    assert_has(&reach(&server, "acted", "dead", 1).await[0]["error"], "check what it did");
    reach(&server, "thought", "pending", 1).await;
    let open = server.list("/alerts?open=true", "alerts").await;
    assert_eq!(column(&open, "key"), ["crash", "dead_event", "crash"]);
}

#[tokio::test]
async fn an_accepted_event_is_handled_after_a_kill_at_any_stage() {
    let restarted = Arc::new(AtomicBool::new(false));
    let answers = restarted.clone();
    let mock = Mock::new(move |request| match request.turn() {
        _ if answers.load(SeqCst) => say("done"),
        0 if request.is_from("midway") => call("memory_write", json!({"content": "begun"})),
        _ => Answer::Hang,
    })
    .await;
    let site = Site::new(&mock);
    site.agent("waiting", MANUAL).agent("leased", WOKEN).agent("midway", WOKEN);
    let server = site.start().await;
    for agent in ["waiting", "leased", "midway"] {
        send(&server, agent, json!({})).await;
    }
    asked(&mock, 3).await;
    server.kill().await;
    restarted.store(true, SeqCst);
    site.agent("waiting", WOKEN);
    let server = site.start().await;
    for agent in ["waiting", "leased", "midway"] {
        assert_eq!(reach(&server, agent, "archived", 1).await[0]["attempts"], 0, "{agent}");
    }
    assert_eq!(server.list("/memory?agent=midway", "entries").await.len(), 1);
}

#[tokio::test]
async fn events_that_arrive_mid_tick_are_shown_to_one_later_tick() {
    let mock = Mock::script(vec![bash("until [ -e go ]; do sleep 0.02; done")]).await;
    let site = Site::new(&mock);
    site.agent("mail", &format!("schedule: {{interval: off, conflict_policy: restart}}\n{UNBOXED}"));
    let server = site.start().await;
    send(&server, "mail", json!({"summary": "early"})).await;
    asked(&mock, 1).await;
    for summary in ["late", "later"] {
        send(&server, "mail", json!({"summary": summary})).await;
    }
    site.write("go", "");
    reach(&server, "mail", "archived", 3).await;
    let openings = mock.model_requests().into_iter().filter(|request| request.turn() == 0);
    let batches: Vec<_> = openings.map(|request| column(&given(&request), "summary").join(" ")).collect();
    assert_eq!(batches, ["early", "late later"]);
}

#[tokio::test]
async fn a_poison_event_dies_alone_and_can_be_retried() {
    let cured = Arc::new(AtomicBool::new(false));
    let is_cured = cured.clone();
    let mock = Mock::new(move |request| {
        let poisoned = column(&given(request), "summary").contains(&"poison") && !is_cured.load(SeqCst);
        if poisoned { call("fail", json!({"reason": "cannot read it"})) } else { say("done") }
    })
    .await;
    let site = Site::new(&mock);
    site.agent("mail", &format!("{MANUAL}\ninbox: {{retry_delay: 0.01s}}"));
    let server = site.start().await;
    for n in 0..10 {
        send(&server, "mail", json!({"summary": if n == 4 { "poison" } else { "good" }, "payload": {"n": n}})).await;
    }
    server.trigger("mail").await;
    reach(&server, "mail", "archived", 9).await;
    let dead = reach(&server, "mail", "dead", 1).await.remove(0);
    assert_eq!((&dead["payload"], &dead["attempts"]), (&json!({"n": 4}), &json!(3)));
    assert_has(site.ok(&["inbox", "mail", "--status", "dead"]).await, "cannot read it");
    assert!(column(&server.list("/alerts", "alerts").await, "key").contains(&"dead_event"));

    cured.store(true, SeqCst);
    site.ok(&["inbox", "mail", "retry", dead["id"].as_str().unwrap()]).await;
    reach(&server, "mail", "archived", 10).await;
}

#[tokio::test]
async fn a_returning_event_tells_what_was_done_and_dead_ones_can_be_purged() {
    let script = vec![call("memory_write", json!({"content": "refunded"})), call("fail", json!({"reason": "stuck"}))];
    let mock = Mock::script(script).await;
    let site = Site::new(&mock);
    site.agent("mail", &format!("{WOKEN}\ninbox: {{retry_delay: 0.01s, max_attempts: 2}}"));
    let server = site.start().await;
    send(&server, "mail", json!({})).await;
    assert_eq!(reach(&server, "mail", "dead", 1).await[0]["attempts"], 2);
    let returned = given(&mock.model_requests()[2]).remove(0);
    assert_has(&returned["returned_because"], "stuck");
    assert_has(&returned["already_done_do_not_repeat"], "refunded");
    assert_has(site.run(&["inbox", "mail", "--type", "other", "purge"]).await.err, "nothing was changed");
    assert_has(site.ok(&["inbox", "mail", "purge"]).await, "Removed 1");
    assert!(events(&server, "mail", "").await.is_empty());
}
