//! Backfills, on the simulated clock.

use std::time::Duration;

use jiff::Timestamp;
use tickd_actors::{
    records::{AlertKind, Backfill, DaemonRequest, Event, EventStatus, RequestError, Status, Status::*},
    rules::backfill::Range,
};

use super::at;
use crate::support::{
    assert_has,
    outside::EPOCH,
    sim::{Sim, pass},
};

const HOUR: Duration = Duration::from_secs(3600);

fn range(from: &str, to: &str) -> Range {
    Range { from: at(from), to: at(to) }
}

/// The last `count` hourly slots before the agent's first.
fn before_the_first(count: u32) -> Range {
    Range { from: EPOCH - HOUR * (count - 1), to: EPOCH }
}

async fn hourly(settings: &str, more: &str) -> Sim {
    let mut sim = Sim::new(settings, &[("a", &format!("schedule: {{cron: '0 * * * *'}}\n{more}"))]);
    sim.outside.watch_period = HOUR;
    sim.boot().await;
    pass("1s").await;
    sim
}

async fn made_up(sim: &Sim) -> Vec<(Timestamp, Status)> {
    let sessions = sim.sessions("a").await;
    sessions.iter().filter_map(|session| Some((session.makes_up.as_ref()?.slot.at, session.status()))).collect()
}

#[tokio::test(start_paused = true)]
async fn a_backfill_runs_what_did_not_succeed_oldest_first_and_once_across_kills() {
    let mut sim = hourly("", "model: openai/work-10\ndeliver: {to: oncall}").await;
    pass("90m").await;
    sim.outside.facts().calls.push_back(("fail", serde_json::json!({"reason": "no"})));
    pass("1h").await;
    sim.order("a", DaemonRequest::Stop).await;
    pass("1h").await;
    sim.order("a", DaemonRequest::Start { reset_cursor: false }).await;
    sim.kill().await;
    pass("2h").await;
    sim.boot().await;
    pass("1m").await;
    assert_eq!(sim.history("a").await, [(Succeeded, 1), (Failed, 1), (Skipped, 1), (Missed, 1), (Succeeded, 1)]);

    let everything = range("01-01T00:00", "02-01T00:00");
    let sent = sim.outside.facts().sent.len();
    assert_eq!(sim.backfill("a", everything, false).await.unwrap().settled, 2);
    assert!(matches!(sim.backfill("a", everything, false).await, Err(RequestError::Conflict(_))));
    for _ in 0..3 {
        pass("13s").await;
        sim.boot().await;
    }
    pass("5m").await;
    assert_eq!(made_up(&sim).await, ["00", "02", "03", "04"].map(|hour| (at(&format!("01-01T{hour}:00")), Succeeded)));
    assert!(sim.backfill("a", everything, true).await.unwrap().slots.is_empty());
    assert!(sim.all::<Backfill>().await.is_empty());
    sim.audit().await.everything(&["a"], &[]).await;
    assert_eq!(sim.outside.facts().sent.len(), sent);

    let prompt = sim.outside.facts().prompts.last().unwrap().clone();
    assert_has(&prompt, "due Thursday 2026-01-01 04:00:00");
    assert_has(&prompt, "The run before that was due Thursday 2026-01-01 03:00:00");
    pass("30m").await;
    assert_has(sim.outside.facts().prompts.last().unwrap(), "last successful run began Thursday 2026-01-01 05:30");
}

#[tokio::test(start_paused = true)]
async fn live_work_goes_between_a_backfills_ticks_under_every_policy() {
    for policy in ["skip", "queue", "restart"] {
        let keys = format!("command: '600'\nschedule: {{cron: '0 * * * *', conflict_policy: {policy}}}");
        let sim = Sim::start("", &[("a", &keys)]).await;
        pass("55m").await;
        sim.backfill("a", before_the_first(3), false).await.unwrap();
        sim.trigger("a").await;
        sim.send("a").await.unwrap();
        pass("11m").await;
        sim.send("a").await.unwrap();
        pass("50m").await;
        let triggers = Vec::from_iter(sim.sessions("a").await.iter().map(|session| session.trigger.word()));
        assert_eq!(triggers, ["backfill", "manual", "schedule", "backfill", "backfill"], "{policy}");
        assert_eq!(sim.history("a").await, [(Succeeded, 1); 5]);
        assert!(sim.all::<Event>().await.iter().all(|event| event.status() == EventStatus::Archived));
        assert!(sim.outside.facts().overlapped.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_backfill_leaves_a_fifth_of_the_budget_and_goes_on_the_next_day() {
    let sim = Sim::start("", &[("a", "schedule: {cron: '0 12 * * *'}\nbudget: {tokens_per_day: 1000}")]).await;
    pass("1s").await;
    sim.backfill("a", Range { from: EPOCH - HOUR * 240, to: EPOCH }, false).await.unwrap();
    pass("13h").await;
    assert_eq!((made_up(&sim).await.len(), sim.history("a").await), (8, vec![(Succeeded, 1); 9]));
    pass("12h").await;
    assert_eq!(made_up(&sim).await.len(), 10);
}

#[tokio::test(start_paused = true)]
async fn a_backfill_that_keeps_failing_stops_and_says_so() {
    let sim = hourly("", "model: openai/junk").await;
    sim.backfill("a", before_the_first(20), false).await.unwrap();
    pass("30m").await;
    assert_eq!(sim.history("a").await, [(Failed, 1); 3]);
    assert!(sim.alerts().await.contains(&("backfill_stopped".into(), AlertKind::Opened)));
    assert_eq!(sim.backfill("a", before_the_first(20), false).await.unwrap().slots.len(), 20);
}

#[tokio::test(start_paused = true)]
async fn a_pause_holds_a_backfill_and_a_cancel_or_a_removal_ends_it() {
    for how in ["backfill", "tick", "removal"] {
        let sim = hourly("", "command: '60'").await;
        sim.backfill("a", before_the_first(5), false).await.unwrap();
        sim.order("a", DaemonRequest::Stop).await;
        pass("10m").await;
        assert_eq!(made_up(&sim).await.len(), 1);
        sim.order("a", DaemonRequest::Start { reset_cursor: false }).await;
        pass("10s").await;
        match how {
            "backfill" => sim.order("a", DaemonRequest::CancelBackfill).await,
            "tick" => sim.order("a", DaemonRequest::Cancel(sim.sessions("a").await[1].id)).await,
            _ => {
                sim.define("a", None);
                sim.reload().await;
            }
        }
        pass("10m").await;
        assert_eq!(sim.history("a").await, [(Succeeded, 1), (if how == "removal" { Succeeded } else { Cancelled }, 1)]);
        assert_eq!(sim.alerts().await.len(), usize::from(how == "removal"));
        assert!(sim.all::<Backfill>().await.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn slots_whose_records_are_gone_need_force_and_so_do_those_of_an_old_backfill() {
    let sim = hourly("retention: {days: 1, min_sessions_per_agent: 0}", "").await;
    sim.backfill("a", before_the_first(2), false).await.unwrap();
    pass("2d").await;
    let range = Range { from: EPOCH - HOUR * 2, to: at("01-01T03:00") };
    let plan = sim.backfill("a", range, false).await.unwrap();
    assert_eq!((plan.slots.len(), plan.need_force), (1, 5));
    pass("1m").await;
    assert_eq!(sim.backfill("a", range, true).await.unwrap().slots.len(), 5);
}

#[tokio::test(start_paused = true)]
async fn slots_outside_the_hours_run_only_if_the_range_has_no_others() {
    let sim = Sim::start("", &[("a", "schedule: {cron: '0 12 * * *', hours: mon-fri}")]).await;
    pass("1s").await;
    sim.order("a", DaemonRequest::Stop).await;
    pass("5d").await;
    sim.order("a", DaemonRequest::Start { reset_cursor: false }).await;
    let week = sim.backfill("a", range("01-01T00:00", "01-06T00:00"), false).await.unwrap();
    assert_eq!((week.slots.len(), week.outside_hours, week.slots[2].previous), (3, 2, Some(at("01-02T12:00"))));
    pass("1m").await;
    assert_eq!(sim.backfill("a", range("01-03T00:00", "01-05T00:00"), false).await.unwrap().slots.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_backfill_sets_no_follow_up_and_ends_no_incident_of_live_ticks() {
    let sim = hourly("", "tools: {allow: [wake_me]}").await;
    sim.outside.facts().calls.push_back(("fail", serde_json::json!({"reason": "no"})));
    pass("61m").await;
    sim.outside.facts().calls.push_back(("wake_me", serde_json::json!({"in": "5m", "note": "Look."})));
    sim.backfill("a", before_the_first(1), false).await.unwrap();
    pass("30m").await;
    assert_eq!(sim.history("a").await, [(Failed, 1), (Succeeded, 1)]);
    assert_eq!(sim.alerts().await, [("gave_up".into(), AlertKind::Opened)]);
}
