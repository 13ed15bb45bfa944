//! A session that is cut off goes on from its journal, or ends with a reason.

use tickd_actors::records::{AlertKind, Entry, Event, EventStatus, Note, Reason, Status::*, Step, Triggered};

use crate::support::{
    assert_has,
    sim::{Sim, pass},
};

async fn reason(sim: &Sim) -> Option<Reason> {
    Some(sim.sessions("a").await[0].outcome()?.failure()?.reason)
}

#[tokio::test(start_paused = true)]
async fn a_kill_at_any_moment_repeats_no_finished_step() {
    for millis in 0..16 {
        let mut sim = Sim::start("", &[("a", "model: openai/work-0")]).await;
        let (_, id) = sim.trigger("a").await;
        pass(&format!("{millis}ms")).await;
        sim.kill().await;
        let steps = sim.all::<Step>().await;
        let committed = steps.iter().filter(|step| step.session == id && matches!(step.entry, Entry::Reply(_))).count();
        sim.outside.facts().prompts.clear();
        sim.boot().await;
        pass("1s").await;
        assert_eq!(sim.history("a").await, [(Succeeded, 1)]);
        assert_eq!(sim.all::<Note>().await.len(), 1);
        let facts = sim.outside.facts();
        assert_eq!(facts.prompts.len(), 3 - committed, "after {millis} ms");
        assert!(facts.effects.len() <= 1, "after {millis} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_panic_in_a_command_the_model_is_told_that_its_effect_is_unknown() {
    let sim = Sim::start("", &[("a", "model: openai/work-0")]).await;
    sim.outside.facts().command_panics = 1;
    let (_, id) = sim.trigger("a").await;
    pass("5s").await;
    assert_eq!(sim.history("a").await, [(Succeeded, 1)]);
    assert_eq!(sim.outside.facts().effects, [id]);
    assert_has(format!("{:?}", sim.handle().ledger().journal(id).await), "its effect is unknown");
}

#[tokio::test(start_paused = true)]
async fn a_session_that_may_not_resume_is_interrupted_and_its_event_is_dead() {
    for (keys, down, why) in [
        ("", "61m", Reason::Downtime),
        ("schedule: {on_crash: fail}", "1s", Reason::Crash),
        ("command: '60'", "1s", Reason::Crash),
    ] {
        let model = if keys.starts_with("command") { "" } else { "model: openai/work-60\n" };
        let mut sim = Sim::start("", &[("a", &format!("{model}{keys}"))]).await;
        sim.send("a").await.unwrap();
        pass("1s").await;
        sim.kill().await;
        pass(down).await;
        sim.boot().await;
        pass("5m").await;
        assert_eq!((sim.history("a").await, reason(&sim).await), (vec![(Interrupted, 1)], Some(why)), "{keys}");
        assert_eq!(sim.all::<Event>().await[0].status(), EventStatus::Dead);
        assert_eq!(sim.alerts().await, ["dead_event", why.word()].map(|key| (key.into(), AlertKind::Opened)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_command_is_not_mistaken_for_downtime() {
    let mut sim = Sim::start("", &[("a", "model: openai/work-9000\nlimits: {max_duration: 5h}")]).await;
    sim.trigger("a").await;
    pass("2h").await;
    sim.boot().await;
    pass("1s").await;
    assert_eq!(sim.history("a").await, [(Succeeded, 1)]);
}

#[tokio::test(start_paused = true)]
async fn a_boot_closes_what_an_agent_that_is_gone_left_open() {
    let mut sim = Sim::start("", &[("a", "model: openai/work-60\nschedule: {conflict_policy: queue}")]).await;
    sim.trigger("a").await;
    sim.trigger("a").await;
    pass("1s").await;
    sim.define("a", None);
    sim.boot().await;
    pass("1s").await;
    assert_eq!(sim.history("a").await, [(Interrupted, 1), (Cancelled, 1)]);
    assert!(sim.handle().daemon_actor("a").is_none());
}

#[tokio::test(start_paused = true)]
async fn a_scheduled_tick_outlasts_a_bad_minute_at_its_provider() {
    let mut sim =
        Sim::start("", &[("a", "model: openai/work-5\nschedule: {cron: '1 0 * * *', retry: {delay: 2m}}")]).await;
    pass("61s").await;
    sim.outside.facts().provider_down = true;
    pass("1m").await;
    assert_eq!(sim.history("a").await, [(Waiting, 1)]);
    sim.boot().await;
    sim.outside.facts().provider_down = false;
    pass("1m").await;
    assert_eq!(sim.history("a").await, [(Waiting, 1)]);
    pass("1m").await;
    assert_eq!((sim.history("a").await, sim.alerts().await), (vec![(Succeeded, 1)], vec![]));
    assert_eq!(sim.outside.facts().effects.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn retries_end_with_their_attempts_or_before_the_next_slot() {
    for (schedule, retries) in [
        ("cron: '1 0 * * *', retry: {attempts: 2}", 2),
        ("cron: '1,8 0 * * *'", 1),
        ("cron: '1 0 * * *', retry: {attempts: 0}", 0),
    ] {
        let sim = Sim::start("", &[("a", &format!("schedule: {{{schedule}}}"))]).await;
        sim.outside.facts().provider_down = true;
        pass("1h").await;
        assert_eq!(
            (sim.sessions("a").await[0].retries, reason(&sim).await),
            (retries, Some(Reason::ProviderUnavailable)),
            "{schedule}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_trigger_makes_a_waiting_retry_go_on_now() {
    let sim = Sim::start("", &[("a", "schedule: {interval: 1d}")]).await;
    sim.outside.facts().provider_down = true;
    pass("1m").await;
    sim.outside.facts().provider_down = false;
    assert_eq!(sim.trigger("a").await, (Triggered::Started, sim.sessions("a").await[0].id));
    pass("1s").await;
    assert_eq!(sim.history("a").await, [(Succeeded, 1)]);
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_downtime_has_made_late_is_given_up() {
    let cases = [
        ("1d", "20m", vec![(Succeeded, 1)]),
        ("1d", "3h", vec![(Failed, 1)]),
        ("30m", "40m", vec![(Failed, 1), (Succeeded, 1)]),
    ];
    for (interval, down, history) in cases {
        let mut sim = Sim::start("", &[("a", &format!("schedule: {{interval: {interval}}}"))]).await;
        sim.outside.facts().provider_down = true;
        pass("1m").await;
        sim.stop().await;
        sim.outside.facts().provider_down = false;
        pass(down).await;
        sim.boot().await;
        pass("1m").await;
        assert_eq!(sim.history("a").await, history, "every {interval}, down for {down}");
    }
}
