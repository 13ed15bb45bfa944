//! Events with a time.

use std::time::Duration;

use serde_json::{Value, json};
use tickd_actors::{
    ledger::EventAction,
    records::{DaemonRequest, Entry, Event, EventStatus, Status::*, Step},
};

use super::at;
use crate::support::{
    assert_has,
    sim::{Sim, pass},
};

const WAKER: (&str, &str) = ("a", "tools: {allow: [wake_me]}");

/// Runs a tick whose model makes these calls, and gives their results.
async fn tick_with(sim: &Sim, calls: impl IntoIterator<Item = (&'static str, Value)>) -> Vec<String> {
    sim.outside.facts().calls.extend(calls);
    let (_, session) = sim.trigger("a").await;
    pass("5s").await;
    let steps = sim.all::<Step>().await.into_iter().filter(|step| step.session == session);
    steps.filter_map(|step| if let Entry::Result(result) = step.entry { Some(result.output) } else { None }).collect()
}

fn wake(after: &str, note: &str, key: Option<&str>) -> (&'static str, Value) {
    ("wake_me", json!({"in": after, "note": note, "key": key}))
}

#[tokio::test(start_paused = true)]
async fn a_follow_up_outlasts_a_kill_and_retention_and_fires_once_with_its_note_and_the_result() {
    let mut sim = Sim::new("retention: {days: 1, min_sessions_per_agent: 0}", &[WAKER]);
    sim.outside.watch_period = Duration::from_secs(3600);
    sim.boot().await;
    assert_has(&tick_with(&sim, [wake("3d", "Is the deploy through?", None)]).await[0], "Sun 2026-01-04 00:00:01 UTC");
    sim.boot().await;
    pass("2d23h59m").await;
    assert_eq!(sim.history("a").await, []);
    pass("2m").await;
    sim.boot().await;
    pass("1h").await;
    assert_eq!(sim.history("a").await, [(Succeeded, 1)]);
    let prompt = sim.outside.facts().prompts.last().unwrap().clone();
    assert_has(&prompt, r#""note":"Is the deploy through?""#);
    assert_has(&prompt, r#""result":"done""#);
    assert_has(&prompt, "Your last successful run began Thursday 2026-01-01 00:00:01");
}

#[tokio::test(start_paused = true)]
async fn a_chain_of_follow_ups_costs_no_hop_and_has_a_floor_of_a_minute() {
    let sim = Sim::start("", &[WAKER]).await;
    tick_with(&sim, [wake("1s", "Again.", None)]).await;
    for _ in 0..10 {
        sim.outside.facts().calls.push_back(wake("0s", "Again.", None));
        pass("1m").await;
    }
    assert_eq!(sim.history("a").await, [(Succeeded, 1); 11]);
    assert!(sim.all::<Event>().await.iter().all(|event| event.hops == 0 && event.attempts == 0));
    assert_eq!(sim.alerts().await, []);
}

#[tokio::test(start_paused = true)]
async fn a_key_replaces_a_follow_up_and_those_that_wait_are_capped() {
    let sim = Sim::start("", &[("a", "tools: {allow: [wake_me]}\nlimits: {max_iterations: 200}")]).await;
    let many = (0..100).map(|n| wake("1d", &n.to_string(), None));
    let results =
        tick_with(&sim, [wake("10m", "old", Some("k"))].into_iter().chain(many).chain([wake("20m", "new", Some("k"))]))
            .await;
    assert_has(&results[100], "100 wakes are waiting");
    assert_has(&results[101], "You will run again");
    pass("15m").await;
    assert_eq!(sim.history("a").await.len(), 1);
    pass("1h").await;
    assert_eq!(sim.history("a").await.len(), 2);
    assert_has(sim.outside.facts().prompts.last().unwrap(), r#""note":"new""#);
}

#[tokio::test(start_paused = true)]
async fn two_sessions_that_set_one_key_at_once_leave_one_follow_up() {
    let sim = Sim::start("", &[WAKER]).await;
    sim.outside.facts().calls.extend(vec![wake("10m", "Look.", Some("k")); 2]);
    let task = || sim.order("a", DaemonRequest::Task("Go.".into()));
    tokio::join!(task(), task());
    pass("5s").await;
    let statuses = Vec::from_iter(sim.all::<Event>().await.iter().map(Event::status));
    assert_eq!(statuses, [EventStatus::Archived, EventStatus::Pending]);
}

#[tokio::test(start_paused = true)]
async fn wake_me_is_given_only_by_its_very_name() {
    for tools in ["{}", "{allow: ['*']}", "{allow: ['w*', inbox, agents]}", "{ask: ['*_me']}"] {
        let sim = Sim::start("", &[("a", &format!("tools: {tools}"))]).await;
        assert_has(&tick_with(&sim, [wake("10m", "Look.", None)]).await[0], "Denied");
    }
}

#[tokio::test(start_paused = true)]
async fn a_deferral_keeps_its_time_even_if_the_tick_then_fails() {
    for then in [None, Some(("fail", json!({"reason": "no"})))] {
        let sim = Sim::start("", &[("a", "")]).await;
        sim.outside
            .facts()
            .calls
            .push_back(("inbox_defer", json!({"ids": ["ID"], "reason": "not yet", "at": "09:00"})));
        sim.outside.facts().calls.extend(then.clone());
        sim.send("a").await.unwrap();
        pass("10h").await;
        let ticks = sim.sessions("a").await;
        assert_eq!((ticks.len(), ticks[1].created_at.as_second()), (2, at("01-01T09:00").as_second()));
        assert_eq!(sim.all::<Event>().await[0].attempts, u32::from(then.is_some()));
    }
}

#[tokio::test(start_paused = true)]
async fn no_slot_takes_an_event_early_and_one_that_is_cancelled_never_fires() {
    let sim = Sim::start("", &[("a", "schedule: {interval: 1h}")]).await;
    let kept = sim.send_for("a", at("01-01T02:30")).await.unwrap();
    let cancelled = sim.send_for("a", at("01-01T01:30")).await.unwrap();
    pass("70m").await;
    let ledger = sim.handle().ledger();
    assert_eq!(ledger.inbox_gauges().await.unwrap()[0].longest_wait, Duration::ZERO);
    ledger.act_on_event("a", ledger.get(cancelled).await.unwrap().unwrap(), EventAction::Archive).await.unwrap();
    pass("90m").await;
    let has_it = Vec::from_iter(sim.outside.facts().prompts.iter().map(|prompt| prompt.contains(&kept.to_string())));
    assert_eq!(has_it, [false, false, false, true]);
}
