//! Every slot is accounted for, once.

use std::time::Duration;

use jiff::SignedDuration;
use tickd_actors::{
    records::{AlertKind, DaemonRequest, Status::*},
    util::time::elapsed,
};

use crate::support::{
    assert_has,
    outside::EPOCH,
    sim::{Sim, pass},
};

const MINUTELY: &str = "schedule: {cron: '* * * * *'}";

#[tokio::test(start_paused = true)]
async fn thirty_days_of_panics_and_store_faults_lose_no_slot() {
    let mut sim = Sim::new("retention: {days: 60}", &[("a", "schedule: {cron: '*/5 * * * *'}")]);
    sim.outside.watch_period = Duration::from_secs(3600);
    sim.boot().await;
    sim.disk.0.lock().unwrap().flaky = Some((50, fastrand::Rng::with_seed(1)));
    for _ in 0..30 {
        sim.outside.facts().model_panics = 4;
        pass("1d").await;
    }
    pass("1m").await;
    let audit = sim.audit().await;
    assert_eq!(audit.slots("a").await, 8640);
    assert_eq!(audit.sessions.iter().filter(|session| session.status() == Interrupted).count(), 30);
    assert_eq!(audit.sessions.iter().filter(|session| session.status() == Succeeded).count(), 8610);
}

#[tokio::test(start_paused = true)]
async fn a_blocked_agent_leaves_the_others_on_time() {
    let sim = Sim::start("", &[("a", "model: {provider: openai/hang, timeout: 1h}"), ("b", MINUTELY)]).await;
    sim.trigger("a").await;
    pass("10m").await;
    assert_eq!(sim.history("a").await, [(Running, 1)]);
    let runs = sim.sessions("b").await;
    assert_eq!(runs.len(), 10);
    assert!(
        runs.iter()
            .all(|run| elapsed(run.scheduled_for().unwrap(), run.finished_at().unwrap()) < Duration::from_millis(20))
    );
}

#[tokio::test(start_paused = true)]
async fn reads_and_reloads_across_the_due_second_move_nothing() {
    let sim = Sim::start("", &[("a", MINUTELY)]).await;
    pass("58.9s").await;
    for edit in 0..200 {
        sim.define("a", Some(&format!("{MINUTELY}\ndescription: edit {edit}")));
        sim.reload().await;
        sim.sessions("a").await;
        pass("1ms").await;
    }
    pass("5s").await;
    assert_eq!(sim.history("a").await, [(Succeeded, 1)]);
}

#[tokio::test(start_paused = true)]
async fn a_year_down_is_one_missed_record_and_one_run() {
    let mut sim = Sim::start("", &[("a", MINUTELY)]).await;
    pass("10s").await;
    sim.stop().await;
    pass("365d").await;
    sim.boot().await;
    pass("1s").await;
    assert_eq!(sim.history("a").await, [(Missed, 525_599), (Succeeded, 1)]);
    assert_eq!(sim.alerts().await, []);
    let ledger = sim.handle().ledger();
    let summer = "2026-07-01T12:00:00Z".parse().unwrap();
    assert_eq!(ledger.slot("a", summer).await.unwrap().unwrap().status(), Missed);
    assert!(ledger.slot("a", EPOCH).await.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn catch_up_decides_whether_a_missed_slot_runs() {
    for (catch_up, down, expected) in [("1h", "1h30m", Succeeded), ("10m", "1h30m", Missed), ("0s", "1h", Missed)] {
        let mut sim = Sim::start("", &[("a", &format!("schedule: {{cron: '0 * * * *', catch_up: {catch_up}}}"))]).await;
        pass("1s").await;
        sim.kill().await;
        pass(down).await;
        sim.boot().await;
        pass("1s").await;
        assert_eq!(sim.history("a").await, [(expected, 1)], "{catch_up}");
        assert_eq!(sim.alerts().await.contains(&("missed".into(), AlertKind::Opened)), expected == Missed);
        pass("1h").await;
        assert_eq!(sim.history("a").await[1], (Succeeded, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn neither_a_step_back_nor_restarts_run_a_slot_again() {
    let mut sim = Sim::start("", &[("a", MINUTELY)]).await;
    pass("3m").await;
    sim.outside.facts().step = SignedDuration::from_mins(-2);
    for _ in 0..3 {
        pass("50s").await;
        sim.boot().await;
    }
    assert_eq!(sim.history("a").await, [(Succeeded, 1); 3]);
    pass("30s").await;
    assert_eq!(sim.audit().await.slots("a").await, 4);
}

#[tokio::test(start_paused = true)]
async fn a_suspend_is_noticed_within_seconds_and_the_tick_is_told_it_is_late() {
    let sim = Sim::start("", &[("a", "schedule: {cron: '20 17 * * *'}")]).await;
    pass("1s").await;
    sim.outside.facts().step = SignedDuration::from_hours(42);
    pass("3s").await;
    assert_eq!(sim.history("a").await, [(Missed, 1), (Succeeded, 1)]);
    assert_has(&sim.outside.facts().prompts[0], "This run is 40m");
}

#[tokio::test(start_paused = true)]
async fn a_cursor_left_in_the_future_raises_an_alert_and_can_be_reset() {
    let sim = Sim::start("", &[("a", MINUTELY)]).await;
    sim.outside.facts().step = SignedDuration::from_hours(2400);
    pass("5s").await;
    sim.outside.facts().step = SignedDuration::ZERO;
    pass("5m").await;
    assert_has(&sim.outside.facts().sent.last().unwrap().notification.text, "tickd unpause a --reset-cursor");
    sim.trigger("a").await;
    pass("5s").await;
    assert!(!sim.alerts().await.contains(&("clock".into(), AlertKind::Recovered)));
    let before = sim.sessions("a").await.len();
    sim.order("a", DaemonRequest::Start { reset_cursor: true }).await;
    pass("2m").await;
    assert_eq!(sim.sessions("a").await.len(), before + 2);
}

#[tokio::test(start_paused = true)]
async fn an_interval_keeps_its_first_grid_across_restarts() {
    let mut sim = Sim::new("", &[("a", "schedule: {interval: 2h}")]);
    for _ in 0..71 {
        sim.boot().await;
        pass("20m").await;
    }
    let slots: Vec<_> = sim.sessions("a").await.iter().map(|run| run.scheduled_for().unwrap()).collect();
    assert_eq!(slots, (0..12).map(|n| EPOCH + Duration::from_secs(1 + n * 7200)).collect::<Vec<_>>());
    assert_eq!(sim.history("a").await, [(Succeeded, 1); 12]);
}

#[tokio::test(start_paused = true)]
async fn an_interval_keeps_its_grid_while_its_file_is_away() {
    const HOURLY: &str = "schedule: {interval: 1h}";
    let sim = Sim::start("", &[("a", HOURLY)]).await;
    for keys in [None, Some(HOURLY)] {
        pass("10m").await;
        sim.define("a", keys);
        sim.reload().await;
    }
    pass("1h").await;
    assert_eq!(sim.sessions("a").await[1].scheduled_for(), Some(EPOCH + Duration::from_secs(3601)));
}

#[tokio::test(start_paused = true)]
async fn jitter_delays_each_slot_within_its_bound_and_loses_none() {
    let sim = Sim::start("", &[("a", "schedule: {cron: '* * * * *', jitter: 40s, catch_up: 0s}")]).await;
    pass("20m45s").await;
    assert_eq!(sim.history("a").await, [(Succeeded, 1); 20]);
    let delays: Vec<_> = sim
        .sessions("a")
        .await
        .iter()
        .map(|run| elapsed(run.scheduled_for().unwrap(), run.started_at.unwrap()).as_secs())
        .collect();
    assert!(
        delays.iter().all(|delay| *delay <= 40)
            && delays.iter().any(|delay| *delay < 15)
            && delays.iter().any(|delay| *delay > 25),
        "{delays:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_thousand_idle_slots_call_no_model_and_are_one_record() {
    let idle = [
        ("empty", "schedule: {cron: '* * * * *', prompt: ''}"),
        ("checked", "schedule: {cron: '* * * * *'}\nprecheck: {command: '0'}"),
    ];
    let sim = Sim::start("", &idle).await;
    pass("1000m").await;
    for (name, _) in idle {
        assert_eq!(sim.history(name).await, [(Idle, 1000)]);
    }
    assert_eq!(sim.outside.facts().prompts.len(), 0);
    assert!(sim.disk.rows() < 10, "idle ticks left {} rows", sim.disk.rows());
}

#[tokio::test(start_paused = true)]
async fn a_stopped_daemon_stays_stopped_and_its_slots_are_one_record() {
    let mut sim = Sim::start("", &[("a", MINUTELY)]).await;
    sim.order("a", DaemonRequest::Stop).await;
    sim.send("a").await.unwrap();
    pass("3m").await;
    sim.boot().await;
    pass("2m").await;
    assert_eq!(sim.history("a").await, [(Skipped, 5)]);
    sim.order("a", DaemonRequest::Start { reset_cursor: false }).await;
    pass("1m").await;
    assert_eq!(sim.history("a").await, [(Skipped, 5), (Succeeded, 1), (Succeeded, 1)]);
}

#[tokio::test(start_paused = true)]
async fn changing_removing_or_restoring_a_schedule_fires_nothing() {
    let sim = Sim::start("", &[("a", "schedule: {interval: 1h}")]).await;
    for keys in [
        Some("schedule: {interval: 2h}"),
        None,
        Some("schedule: {interval: 2h}"),
        Some("schedule: {cron: '0 12 * * *'}"),
    ] {
        pass("50m").await;
        sim.define("a", keys);
        sim.reload().await;
    }
    pass("1h").await;
    assert_eq!(sim.history("a").await, [(Succeeded, 1)]);
    pass("8h").await;
    assert_eq!(sim.history("a").await, [(Succeeded, 1); 2]);
}
