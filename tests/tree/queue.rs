//! Waiting for a place.

use prometheus_client::{encoding::text::encode, registry::Registry};
use tickd_actors::records::{DaemonRequest, Status::*};

use crate::support::sim::{Sim, pass};

const ONE_PLACE: &str = "max_concurrent_ticks: 1";

#[tokio::test(start_paused = true)]
async fn work_under_way_goes_first_and_its_clock_stops_in_the_queue() {
    let boss = ("boss", "model: openai/boss\ndelegates: [aide]\nlimits: {max_duration: 10s}");
    let long = "command: '60'";
    let sim =
        Sim::start(ONE_PLACE, &[boss, ("aide", "model: openai/work-1"), ("a", long), ("b", long), ("c", long)]).await;
    for agent in ["boss", "a", "b", "c"] {
        sim.trigger(agent).await;
    }
    pass("130s").await;
    assert_eq!(sim.history("boss").await, [(Succeeded, 1)]);
    assert!(sim.history("c").await[0].0.is_open());
}

#[tokio::test(start_paused = true)]
async fn one_agents_many_tasks_take_turns_with_anothers_tick() {
    let sim = Sim::start(ONE_PLACE, &[("eager", "model: openai/work-10"), ("modest", "")]).await;
    for _ in 0..16 {
        sim.order("eager", DaemonRequest::Task("Go.".into())).await;
    }
    sim.trigger("modest").await;
    pass("25s").await;
    assert_eq!(sim.history("modest").await, [(Succeeded, 1)]);
}

#[tokio::test(start_paused = true)]
async fn lateness_counts_the_wait_for_a_place() {
    let agents = ["a", "b", "c", "d", "e"].map(|name| (name, "command: '2'\nschedule: {cron: '* * * * *'}"));
    let sim = Sim::start(ONE_PLACE, &agents).await;
    pass("90s").await;
    let mut registry = Registry::default();
    let mut text = String::new();
    sim.handle().metrics().register(&mut registry);
    encode(&mut text, &registry).unwrap();
    let sum = text.lines().find_map(|line| line.strip_prefix("tick_lateness_seconds_sum ")).unwrap();
    assert_eq!(sum.parse::<f64>().unwrap().round(), 20.0);
}
