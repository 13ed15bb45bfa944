//! What keeps the store, the inbox and the alerts within bounds.

use std::time::Duration;

use tickd_actors::{
    records::{AlertKind::*, DaemonRequest, InboxLoad, NewEvent, Note, NoteCount, RequestError, Status::*, keys},
    util::time::elapsed,
};

use crate::support::sim::{Sim, pass};

#[tokio::test(start_paused = true)]
async fn retention_levels_the_store_off_and_a_rare_agent_keeps_its_history() {
    let agents = [
        ("busy", "schedule: {interval: 30m}\ndeliver: {to: oncall}"),
        ("rare", "schedule: {interval: 3d}"),
        ("failing", "model: openai/hang\nlimits: {max_duration: 1s}\nschedule: {interval: 6h}"),
    ];
    let mut sim = Sim::new("retention: {days: 1, min_sessions_per_agent: 3}", &agents);
    sim.outside.watch_period = Duration::from_secs(3600);
    sim.boot().await;
    let mut rows = Vec::new();
    for day in 0..15 {
        sim.handle()
            .requests()
            .accept_event("busy", NewEvent { key: Some(day.to_string()), ..NewEvent::default() })
            .await
            .unwrap();
        pass("1d").await;
        rows.push(sim.disk.rows());
    }
    assert_eq!(rows[14], rows[11], "{rows:?}");
    pass("2h").await;
    assert_eq!(sim.history("rare").await.len(), 3);
    assert!((48..=51).contains(&sim.history("busy").await.len()));
    let newest = sim.sessions("busy").await.last().unwrap().id;
    pass("1m").await;
    sim.boot().await;
    pass("1m").await;
    assert!(
        sim.sessions("busy").await.iter().filter(|session| session.id > newest).count() <= 1,
        "an old slot was armed again"
    );
}

#[tokio::test(start_paused = true)]
async fn an_inbox_refuses_events_past_its_count_or_its_size() {
    for nearly_full in [
        InboxLoad { events: 99_999, ..InboxLoad::default() },
        InboxLoad { bytes: (1 << 30) - 10, ..InboxLoad::default() },
    ] {
        let sim = Sim::start("", &[("a", ""), ("b", "")]).await;
        sim.order("a", DaemonRequest::Stop).await;
        sim.disk.add(&keys::inbox_load("a"), nearly_full.into());
        let (first, second) = tokio::join!(sim.send("a"), sim.send("a"));
        assert!(first.is_ok() && matches!(second, Err(RequestError::Full(_))));
        sim.send("b").await.unwrap();
        sim.trigger("a").await;
        pass("1s").await;
        sim.send("a").await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn hundreds_of_failures_are_one_alert_spaced_reminders_and_one_recovery() {
    let mut sim = Sim::start("", &[("a", "schedule: {interval: 10m, retry: {attempts: 0}}")]).await;
    sim.outside.facts().provider_down = true;
    pass("20h").await;
    sim.boot().await;
    pass("14h5m").await;
    sim.outside.facts().provider_down = false;
    pass("1d").await;
    assert!(sim.history("a").await.iter().filter(|(status, _)| *status == Failed).count() > 200);
    assert_eq!(
        sim.alerts().await,
        [Opened, Reminder, Reminder, Reminder, Recovered].map(|kind| ("provider_unavailable".into(), kind))
    );
    let sent = &sim.outside.facts().sent;
    assert_eq!(
        sent.iter()
            .map(|delivery| elapsed(sent[0].created_at, delivery.created_at).as_secs() / 3600)
            .collect::<Vec<_>>(),
        [0, 1, 5, 29, 34]
    );
}

#[tokio::test(start_paused = true)]
async fn a_daily_budget_is_fresh_on_the_next_day_of_the_workspace() {
    let sim = Sim::start("", &[("a", "schedule: {cron: '0 */6 * * *'}\nbudget: {tokens_per_day: 200}")]).await;
    pass("1d").await;
    assert_eq!(sim.history("a").await, [Succeeded, Succeeded, Failed, Succeeded].map(|status| (status, 1)));
}

#[tokio::test(start_paused = true)]
async fn events_return_after_a_delay_that_doubles() {
    let sim =
        Sim::start("", &[("a", "model: openai/hang\nlimits: {max_duration: 1s}\ninbox: {max_attempts: 4}")]).await;
    sim.send("a").await.unwrap();
    pass("1h").await;
    let ticks = sim.sessions("a").await;
    let gaps: Vec<_> = ticks.windows(2).map(|two| elapsed(two[0].created_at, two[1].created_at).as_secs()).collect();
    assert_eq!(gaps, [31, 61, 121]);
}

#[tokio::test(start_paused = true)]
async fn a_backlog_does_not_drive_failing_ticks_back_to_back() {
    for keys in ["budget: {tokens_per_day: 1}", "model: openai/junk"] {
        let sim = Sim::start("", &[("a", &format!("{keys}\nschedule: {{max_events_per_cycle: 1}}"))]).await;
        for _ in 0..50 {
            sim.send("a").await.unwrap();
        }
        pass("70s").await;
        assert_eq!(sim.history("a").await.iter().filter(|(status, _)| *status == Failed).count(), 3, "{keys}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_task_holds_up_no_event() {
    let sim = Sim::start("", &[("a", "model: openai/hang\nlimits: {max_duration: 1s}")]).await;
    sim.order("a", DaemonRequest::Task("Try.".into())).await;
    pass("2s").await;
    sim.send("a").await.unwrap();
    pass("2s").await;
    assert_eq!(sim.history("a").await, [(TimedOut, 1); 2]);
}

#[tokio::test(start_paused = true)]
async fn each_result_that_waits_behind_a_dead_sink_is_told_of() {
    let reporting = "deliver: {to: oncall}";
    let agents = [("a", "model: openai/hang\nlimits: {max_duration: 1s}"), ("b", reporting), ("c", reporting)];
    let sim = Sim::start("", &agents).await;
    sim.outside.facts().sink_down = true;
    for (name, _) in agents {
        sim.trigger(name).await;
        pass("5s").await;
    }
    pass("25m").await;
    sim.outside.facts().sink_down = false;
    pass("10m").await;
    let kinds = sim.alerts().await.into_iter().filter(|(key, _)| key == "undelivered:oncall").map(|(_, kind)| kind);
    assert_eq!(Vec::from_iter(kinds), [Opened, Opened, Recovered, Recovered]);
}

#[tokio::test(start_paused = true)]
async fn a_full_memory_takes_no_more_notes() {
    let sim = Sim::start("", &[("a", "model: openai/work-0")]).await;
    sim.disk.add(&keys::note_count("a"), NoteCount(99_999).into());
    for _ in 0..2 {
        sim.trigger("a").await;
        pass("1s").await;
    }
    assert_eq!(sim.history("a").await, [(Succeeded, 1); 2]);
    assert_eq!(sim.all::<Note>().await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_requests_is_refused_past_the_limit() {
    let sim = Sim::start("", &[("a", "")]).await;
    sim.order("a", DaemonRequest::Stop).await;
    let answers = futures_util::future::join_all((0..4100).map(|_| tokio::task::unconstrained(sim.send("a")))).await;
    assert_eq!(answers.iter().filter(|answer| matches!(answer, Err(RequestError::Full(_)))).count(), 4);
}
