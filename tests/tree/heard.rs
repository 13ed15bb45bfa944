//! Nothing is dropped, and no trouble ends, without somebody hearing of it.

use tickd_actors::records::{AlertKind::*, Event, EventStatus, NotificationKind, Status::*};

use crate::support::sim::{Sim, pass};

const FAILING: &str = "model: openai/junk";

#[tokio::test(start_paused = true)]
async fn a_message_that_a_sink_keeps_refusing_holds_up_no_other_agents() {
    let reporting = "deliver: {to: oncall}";
    let sim = Sim::start("", &[("poison", FAILING), ("failing", FAILING), ("reporting", reporting)]).await;
    sim.outside.facts().sink_refuses = Some("poison");
    sim.trigger("poison").await;
    pass("1h").await;
    sim.trigger("failing").await;
    sim.trigger("reporting").await;
    pass("2s").await;
    let mut kinds = Vec::from_iter(sim.outside.facts().sent.iter().map(|sent| sent.notification.kind));
    kinds.sort();
    assert_eq!(kinds, [NotificationKind::Alert, NotificationKind::Result]);
}

#[tokio::test(start_paused = true)]
async fn a_dead_sink_is_tried_once_a_second_however_many_wait_and_then_gets_them_all() {
    let names = Vec::from_iter((0..50).map(|n| format!("a{n}")));
    let sim = Sim::start("", &Vec::from_iter(names.iter().map(|name| (name.as_str(), FAILING)))).await;
    sim.outside.facts().sink_down = true;
    for name in &names {
        sim.trigger(name).await;
    }
    pass("20s").await;
    assert!((15..=22).contains(&sim.outside.facts().sink_attempts));
    sim.outside.facts().sink_down = false;
    pass("5s").await;
    assert_eq!(sim.outside.facts().sent.len(), 50);
}

#[tokio::test(start_paused = true)]
async fn an_approval_that_nobody_answers_raises_one_alert_and_keeps_its_event() {
    let careful = "model: openai/work-0\ntools: {ask: [bash]}\nlimits: {approval_timeout: 1m}";
    for (has_event, key) in [(true, "dead_event"), (false, "approval_expired")] {
        let sim = Sim::start("", &[("a", careful)]).await;
        if has_event {
            sim.send("a").await.unwrap();
        } else {
            sim.trigger("a").await;
        }
        pass("5m").await;
        assert_eq!(sim.alerts().await[1..], [(key.into(), Opened)]);
        assert!(sim.all::<Event>().await.iter().all(|event| event.status() == EventStatus::Dead));
    }
}

#[tokio::test(start_paused = true)]
async fn dead_events_are_an_incident_until_none_is_left() {
    let sim = Sim::start("", &[("a", "model: openai/junk\ninbox: {max_attempts: 1}")]).await;
    let has_recovered = async || sim.alerts().await.contains(&("dead_event".into(), Recovered));
    sim.send("a").await.unwrap();
    pass("1m").await;
    sim.define("a", Some(""));
    sim.reload().await;
    sim.trigger("a").await;
    pass("1m").await;
    assert!(!has_recovered().await);
    assert_eq!(sim.handle().ledger().purge_dead_events("a").await, Ok(1));
    assert!(has_recovered().await);
}

#[tokio::test(start_paused = true)]
async fn deferring_costs_no_attempt_and_ends_after_about_a_week() {
    let mut sim = Sim::new("", &[("a", "model: openai/defer")]);
    sim.outside.watch_period = std::time::Duration::from_secs(3600);
    sim.boot().await;
    sim.send("a").await.unwrap();
    pass("6d").await;
    let event = &sim.all::<Event>().await[0];
    assert_eq!((event.status(), event.attempts), (EventStatus::Pending, 0));
    pass("1d").await;
    assert_eq!(sim.all::<Event>().await[0].status(), EventStatus::Dead);
}

#[tokio::test(start_paused = true)]
async fn a_precheck_that_a_kill_cut_off_wakes_no_model() {
    let mut sim = Sim::start("", &[("a", "precheck: {command: '10'}\nschedule: {interval: 1h}")]).await;
    pass("5s").await;
    sim.boot().await;
    pass("1m").await;
    assert_eq!(sim.history("a").await, [(Idle, 1)]);
    assert!(sim.outside.facts().prompts.is_empty());
}

#[tokio::test(start_paused = true)]
async fn what_a_removal_cancels_is_told_once() {
    let careful = "model: openai/work-0\ntools: {ask: [bash]}\nschedule: {conflict_policy: queue}";
    let sim = Sim::start("", &[("a", careful), ("idle", "")]).await;
    for _ in 0..3 {
        sim.trigger("a").await;
    }
    pass("1s").await;
    sim.define("a", None);
    sim.define("idle", None);
    sim.reload().await;
    pass("3h").await;
    assert_eq!(sim.alerts().await[1..], [("agent_removed".into(), Opened)]);
    assert!(sim.outside.facts().sent[1].notification.text.contains("what waited is cancelled (3 sessions: "));
}
