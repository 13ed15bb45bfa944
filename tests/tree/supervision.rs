//! An actor that crashes is restarted alone, and a failing store is waited out.

use tickd_actors::records::{AlertKind, DaemonRequest, RequestError, Status::*};

use crate::support::{
    assert_has,
    sim::{Sim, pass},
};

const AGENTS: [(&str, &str); 2] = [("a", "model: openai/work-5"), ("b", "model: openai/work-5")];

fn crash(sim: &Sim, name: &str) {
    let shared = sim.handle().shared_actors().into_iter().find(|actor| actor.name == name);
    shared.or(sim.handle().daemon_actor(name)).unwrap().cell.kill();
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_actor_is_restarted_alone_and_its_successor_is_found() {
    for victim in ["admission", "memory", "inbox", "alerts", "retention", "tools", "gateway", "a"] {
        let sim =
            Sim::start("", &[AGENTS[0], AGENTS[1], ("failing", "model: openai/hang\nlimits: {max_duration: 1s}")])
                .await;
        sim.trigger("b").await;
        pass("1s").await;
        crash(&sim, victim);
        pass("1ms").await;
        assert_eq!(sim.handle().health().await.is_err(), victim != "a", "{victim}");

        // Asked while it is still down.
        let (event, found) = tokio::join!(sim.send("a"), sim.handle().requests().search_notes(&["b"], "worked", 5));
        assert!(event.is_ok() && found.is_ok(), "{victim}");
        sim.trigger("failing").await;
        pass("10s").await;
        assert_eq!(
            (sim.history("a").await, sim.history("b").await),
            (vec![(Succeeded, 1)], vec![(Succeeded, 1)]),
            "{victim}"
        );
        assert_eq!(sim.sessions("b").await[0].crashes, 0);
        assert_eq!(sim.handle().requests().search_notes(&["b"], "worked", 5).await.unwrap().len(), 1);
        assert_eq!(sim.handle().health().await, Ok(()));
        let daemons = ["a", "b"].map(|name| sim.handle().daemon_actor(name).unwrap());
        let nodes = sim.handle().shared_actors().into_iter().chain(daemons);
        assert_eq!(nodes.filter(|node| node.restarts > 0).map(|node| node.name).collect::<Vec<_>>(), [victim]);
        let facts = sim.outside.facts();
        assert_eq!((facts.sent.len(), facts.listens), (1, 1 + u32::from(victim == "gateway")), "{victim}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_daemon_that_keeps_crashing_is_parked_until_it_is_started() {
    let sim = Sim::start("", &AGENTS).await;
    for _ in 0..5 {
        crash(&sim, "a");
        pass("2s").await;
    }
    assert_eq!(sim.alerts().await, [("parked".into(), AlertKind::Opened)]);
    assert_has(sim.handle().requests().open("a", DaemonRequest::Trigger).await.unwrap_err(), "tickd unpause a");
    sim.order("a", DaemonRequest::Start { reset_cursor: false }).await;
    sim.trigger("a").await;
    pass("10s").await;
    assert_eq!(sim.alerts().await[1], ("parked".into(), AlertKind::Recovered));
}

#[tokio::test(start_paused = true)]
async fn crashes_that_are_far_apart_park_nothing() {
    let sim = Sim::start("", &AGENTS).await;
    for _ in 0..10 {
        crash(&sim, "a");
        pass("20s").await;
    }
    assert!(sim.handle().daemon_actor("a").unwrap().is_up());
}

#[tokio::test(start_paused = true)]
async fn a_shared_actor_that_keeps_crashing_ends_the_tree() {
    let sim = Sim::start("", &AGENTS).await;
    for _ in 0..5 {
        crash(&sim, "inbox");
        pass("2s").await;
    }
    assert_has(sim.tree().ended().await.unwrap_err(), "the inbox actor crashed 5 times");
}

#[tokio::test(start_paused = true)]
async fn a_full_disk_is_told_from_memory_and_the_tick_goes_on_afterwards() {
    let sim = Sim::start("", &AGENTS).await;
    let (_, id) = sim.trigger("a").await;
    pass("1s").await;
    sim.disk.0.lock().unwrap().full = true;
    pass("2m").await;
    assert!(matches!(sim.send("a").await, Err(RequestError::Unavailable(_))));
    assert!(matches!(
        sim.handle().requests().open("b", DaemonRequest::Trigger).await,
        Err(RequestError::Unavailable(_))
    ));
    assert_has(sim.handle().health().await.unwrap_err(), "no space left");
    sim.disk.0.lock().unwrap().full = false;
    pass("1m").await;
    assert_eq!((sim.history("a").await, sim.history("b").await), (vec![(Succeeded, 1)], vec![]));
    assert_eq!(sim.handle().health().await, Ok(()));
    let facts = sim.outside.facts();
    assert_eq!(facts.effects, [id]);
    assert_eq!(
        facts.sent.iter().map(|delivery| delivery.notification.kind.word()).collect::<Vec<_>>(),
        ["alert", "recovery"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_an_actors_background_work_restarts_that_actor() {
    let sim = Sim::start("", &[("a", "memory: {auto_extract: true, extraction_threshold: 1}")]).await;
    sim.outside.facts().extraction_panics = 1;
    sim.trigger("a").await;
    pass("1s").await;
    let restarted = sim.handle().shared_actors().into_iter().filter(|actor| actor.restarts > 0);
    assert_eq!(Vec::from_iter(restarted.map(|actor| actor.name)), ["memory"]);
    assert_eq!(sim.outside.facts().prompts.iter().filter(|prompt| prompt.starts_with("Known:")).count(), 2);
}
