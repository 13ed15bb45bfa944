//! Conflict policies and admission.

use futures_util::future::join_all;
use tickd_actors::records::{DaemonRequest, Event, EventStatus, Status::*, Triggered};

use crate::support::sim::{Sim, pass};

#[tokio::test(start_paused = true)]
async fn twenty_triggers_a_slot_and_an_event_at_once_never_make_two_ticks() {
    use Triggered as T;
    for (policy, expected) in [("skip", [0, 0, 20]), ("queue", [3, 0, 17]), ("restart", [0, 20, 0])] {
        let keys =
            format!("model: openai/work-2\nschedule: {{cron: '1 * * * *', conflict_policy: {policy}, max_queued: 3}}");
        let sim = Sim::start("", &[("a", &keys)]).await;
        pass("59.002s").await;
        let (replies, event) = tokio::join!(join_all((0..20).map(|_| sim.trigger("a"))), sim.send("a"));
        let told =
            [T::Queued, T::Restarted, T::Skipped].map(|how| replies.iter().filter(|(said, _)| *said == how).count());
        assert_eq!(told, expected, "{policy}");
        pass("5m").await;
        let audit = sim.audit().await;
        audit.everything(&["a"], &[event.unwrap()]).await;
        for (how, id) in &replies {
            let status = audit.sessions.iter().find(|session| session.id == *id).unwrap().status();
            let replaced = *how == T::Restarted && id != &replies[19].1;
            assert_eq!(
                status,
                if *how == T::Skipped {
                    Skipped
                } else if replaced {
                    Cancelled
                } else {
                    Succeeded
                },
                "{policy}"
            );
        }
        assert_eq!(audit.all::<Event>().await[0].status(), EventStatus::Archived, "{policy}");
        assert!(sim.outside.facts().overlapped.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn many_wake_ups_during_a_tick_become_one_tick_after_it() {
    let sim = Sim::start("", &[("a", "model: openai/work-30\nschedule: {conflict_policy: restart}")]).await;
    sim.trigger("a").await;
    for _ in 0..8 {
        pass("1s").await;
        sim.send("a").await.unwrap();
    }
    pass("5m").await;
    assert_eq!(sim.history("a").await, [(Succeeded, 1); 2]);
}

#[tokio::test(start_paused = true)]
async fn restart_spares_a_tick_that_waits_for_approval_and_the_wait_uses_no_time() {
    let keys = "model: openai/work-1\nschedule: {conflict_policy: restart}\ntools: {ask: [bash]}\nlimits: \
                {max_duration: 10s, approval_timeout: 3h}";
    let mut sim = Sim::start("", &[("a", keys)]).await;
    sim.trigger("a").await;
    for _ in 0..4 {
        pass("1s").await;
        sim.kill().await;
        pass("30m").await;
        sim.boot().await;
    }
    pass("1s").await;
    assert_eq!(sim.trigger("a").await.0, Triggered::Skipped);
    pass("1h").await;
    assert_eq!(sim.history("a").await, [(Succeeded, 1), (Skipped, 1)]);
    assert_eq!(sim.outside.facts().effects, [] as [uuid::Uuid; 0], "nobody approved");
}

#[tokio::test(start_paused = true)]
async fn places_are_limited_and_given_in_order_of_arrival() {
    let names = ["e", "a", "d", "b", "c"];
    let sim = Sim::start("max_concurrent_ticks: 2", &names.map(|name| (name, "model: openai/work-10"))).await;
    let mut sessions = Vec::new();
    for name in names {
        sessions.push(sim.trigger(name).await.1);
    }
    pass("1s").await;
    assert_eq!(sim.history("c").await, [(Queued, 1)]);
    pass("1m").await;
    let facts = sim.outside.facts();
    assert_eq!((facts.most_at_once, &facts.effects), (2, &sessions));
}

#[tokio::test(start_paused = true)]
async fn one_hung_provider_cannot_take_every_place() {
    let hung = ["a", "b", "c", "d", "e"].map(|name| (name, "model: openai/hang"));
    let sim =
        Sim::start("max_concurrent_ticks: 4", &[&hung[..], &[("other", "model: anthropic/quick")]].concat()).await;
    for name in ["a", "b", "c", "d", "e", "other"] {
        sim.trigger(name).await;
    }
    pass("1s").await;
    assert_eq!(sim.history("other").await, [(Succeeded, 1)]);
}

#[tokio::test(start_paused = true)]
async fn a_queued_tick_can_be_cancelled_and_the_rest_survive_a_kill() {
    let mut sim = Sim::start("", &[("a", "model: openai/work-10\nschedule: {conflict_policy: queue}")]).await;
    let ids = [sim.trigger("a").await.1, sim.trigger("a").await.1, sim.trigger("a").await.1];
    sim.order("a", DaemonRequest::Cancel(ids[1])).await;
    pass("1s").await;
    sim.boot().await;
    pass("1m").await;
    assert_eq!(sim.history("a").await, [(Succeeded, 1), (Cancelled, 1), (Succeeded, 1)]);
    assert_eq!(sim.outside.facts().effects, [ids[0], ids[2]]);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_finishes_the_running_tick_and_keeps_the_waiting_one() {
    let mut sim =
        Sim::start("max_concurrent_ticks: 1", &[("a", "model: openai/work-10"), ("b", "model: openai/work-10")]).await;
    sim.trigger("a").await;
    sim.trigger("b").await;
    pass("1s").await;
    sim.stop().await;
    assert_eq!((sim.history("a").await, sim.history("b").await), (vec![(Succeeded, 1)], vec![(Queued, 1)]));
    pass("5h").await;
    sim.boot().await;
    pass("1m").await;
    assert_eq!(sim.history("b").await, [(Succeeded, 1)]);
}
