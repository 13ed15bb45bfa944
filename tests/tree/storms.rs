//! Groups, a tick for each event, and silence.

use std::time::Duration;

use tickd_actors::ports::Reject;
use tickd_actors::records::{AlertKind::*, Counters, DaemonRequest, Event, InboxLoad, Session, Status::*, keys};

use crate::support::sim::{Sim, pass};

/// When each tick began, in seconds from the start, and the count of each of its events.
async fn reports(sim: &Sim) -> Vec<(i64, u64)> {
    let heads = sim.all::<Event>().await.into_iter().filter_map(|event| event.gathered);
    let began =
        |session: Session| session.started_at.unwrap().as_second() - crate::support::outside::EPOCH.as_second() - 1;
    sim.sessions("a").await.into_iter().map(began).zip(heads.map(|head| head.count)).collect()
}

#[tokio::test(start_paused = true)]
async fn a_steady_storm_is_reported_after_its_wait_and_then_at_the_end_of_each_cooldown_across_kills() {
    let mut sim = Sim::start("", &[("a", "")]).await;
    for alarm in 0..60 {
        sim.send_in_group("a", "disk", Duration::from_secs(300)).await.unwrap();
        if alarm % 7 == 1 {
            sim.boot().await;
        }
        pass("7s").await;
    }
    pass("1h").await;
    sim.send_in_group("a", "disk", Duration::from_secs(300)).await.unwrap();
    pass("1m").await;
    assert_eq!(reports(&sim).await, [(30, 5), (330, 43), (630, 12), (4050, 1)]);
    assert_eq!(sim.sessions("a").await.len(), 4);
    sim.audit().await.events(&[]).await;
}

#[tokio::test(start_paused = true)]
async fn events_that_come_at_one_instant_are_each_counted_in_their_own_group() {
    let sim = Sim::start("", &[("a", "")]).await;
    let sends = (0..50).map(|n| sim.send_in_group("a", if n < 30 { "disk" } else { "load" }, Duration::ZERO));
    futures_util::future::try_join_all(sends).await.unwrap();
    let mut counts =
        Vec::from_iter(sim.all::<Event>().await.into_iter().filter_map(|event| Some(event.gathered?.count)));
    counts.sort_unstable();
    assert_eq!(counts, [20, 30]);
}

async fn open(sim: &Sim) -> usize {
    sim.sessions("a").await.iter().filter(|session| session.status().is_open()).count()
}

#[tokio::test(start_paused = true)]
async fn parallel_ticks_keep_to_their_number_outlast_a_kill_and_are_spared_by_restart() {
    let keys = "model: openai/work-60\ninbox: {parallel: 3}\nschedule: {conflict_policy: restart}";
    let mut sim = Sim::start("", &[("a", keys)]).await;
    for _ in 0..7 {
        sim.send("a").await.unwrap();
    }
    pass("1s").await;
    assert_eq!(open(&sim).await, 3);
    sim.trigger("a").await;
    sim.trigger("a").await;
    pass("70s").await;
    sim.boot().await;
    pass("5m").await;
    let (for_events, others): (Vec<_>, Vec<_>) =
        sim.sessions("a").await.into_iter().partition(|tick| tick.for_event.is_some());
    assert_eq!(Vec::from_iter(for_events.iter().map(Session::status)), [Succeeded; 7]);
    assert_eq!(Vec::from_iter(others.iter().map(Session::status)), [Cancelled, Succeeded]);
    assert_eq!(sim.outside.facts().most_at_once, 4);
    crate::support::audit::no_effect_twice(&sim.outside.facts().effects);
}

#[tokio::test(start_paused = true)]
async fn twenty_more_may_wait_for_a_person() {
    let sim = Sim::start("", &[("a", "model: openai/work-1\ninbox: {parallel: 2}\ntools: {ask: [bash]}")]).await;
    for _ in 0..30 {
        sim.send("a").await.unwrap();
    }
    pass("1m").await;
    assert_eq!(sim.history("a").await, [(Waiting, 1); 22]);
    sim.order("a", DaemonRequest::Cancel(sim.sessions("a").await[0].id)).await;
    pass("1s").await;
    assert_eq!((open(&sim).await, sim.sessions("a").await.len()), (22, 23));
}

#[tokio::test(start_paused = true)]
async fn a_group_never_has_two_ticks_and_holds_up_no_other() {
    let sim = Sim::start("", &[("a", "model: openai/work-600\ninbox: {parallel: 5}")]).await;
    for group in ["disk", "disk", "disk", "load"] {
        sim.send_in_group("a", group, Duration::ZERO).await.unwrap();
        pass("1m").await;
    }
    assert_eq!(open(&sim).await, 2);
    pass("30m").await;
    assert_eq!(sim.history("a").await, [(Succeeded, 1); 3]);
    sim.audit().await.ticks_never_overlap("a").await;
}

#[tokio::test(start_paused = true)]
async fn a_daemon_that_is_only_ever_idle_is_told_of_once_and_recovers_with_a_success() {
    let mut sim = Sim::start("", &[("a", "schedule: {interval: 5m, prompt: '', expect_every: 1h}")]).await;
    pass("50m").await;
    sim.boot().await;
    pass("10m").await;
    assert_eq!(sim.alerts().await, []);
    pass("2m").await;
    sim.boot().await;
    pass("20m").await;
    assert_eq!(sim.alerts().await, [("gone_silent".into(), Opened)]);
    for _ in 0..3 {
        sim.send("a").await.unwrap();
        pass("1h").await;
    }
    assert_eq!(sim.alerts().await[1..], [("gone_silent".into(), Recovered)]);
}

#[tokio::test(start_paused = true)]
async fn a_full_inbox_makes_a_source_wait_and_lose_nothing() {
    let sim = Sim::start("", &[("a", "sources: {s: {counter: true}}")]).await;
    pass("1m").await;
    let full = InboxLoad { events: 100_000, ..InboxLoad::default() };
    sim.disk.add(&keys::inbox_load("a"), full.into());
    let before = sim.all::<Event>().await.len();
    pass("10m").await;
    assert_eq!(sim.all::<Event>().await.len(), before);
    assert_eq!(sim.alerts().await, [("source_down:s".into(), Opened)]);
    sim.disk.add(&keys::inbox_load("a"), Counters::default() - full.into());
    pass("20m").await;
    assert!(sim.audit().await.counted_items("a").await > 150);
    assert_eq!(sim.alerts().await[1..], [("source_down:s".into(), Recovered)]);
}

#[tokio::test(start_paused = true)]
async fn bad_items_after_the_first_are_told_of_together_at_the_end_of_the_hour() {
    let sim = Sim::start("", &[("a", "sources: {s: {counter: true}}\nschedule: {wake_on_event: false}")]).await;
    for name in ["first", "second", "third"] {
        sim.outside.facts().rejects.push(Reject { id: name.into(), why: format!("the {name} is torn") });
        pass("5m").await;
    }
    pass("3h").await;
    let sent = Vec::from_iter(sim.outside.facts().sent.iter().map(|delivery| delivery.notification.text.clone()));
    let told = sent.iter().map(|text| ["first", "second", "third"].map(|name| text.contains(name)));
    assert_eq!(Vec::from_iter(told), [[true, false, false], [false, true, true]]);
}
