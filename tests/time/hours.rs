//! One-offs, and working hours.

use std::time::Duration;

use tickd_actors::records::{AlertKind, Status::*, Trigger};

use super::at;
use crate::support::sim::{Sim, pass};

const OFFICE: (&str, &str) =
    ("a", "schedule: {cron: '0 * * * *', hours: mon-fri 09:00-18:00, timezone: Europe/Berlin}");

async fn start(agent: (&str, &str)) -> Sim {
    let mut sim = Sim::new("", &[agent]);
    sim.outside.watch_period = Duration::from_secs(3600);
    sim.boot().await;
    sim
}

#[tokio::test(start_paused = true)]
async fn a_one_off_runs_once_however_its_list_is_edited() {
    let mut sim = start(("a", "schedule: {at: 2026-01-01 10:00, timezone: Europe/Berlin}")).await;
    pass("9h10m").await;
    sim.define("a", Some("schedule: {at: ['2026-01-01T12:00:00Z', '2026-01-01 09:00', 2020-01-01]}"));
    sim.reload().await;
    sim.boot().await;
    pass("2d").await;
    let slots = Vec::from_iter(
        sim.sessions("a").await.iter().map(|session| (session.status(), session.scheduled_for().unwrap())),
    );
    assert_eq!(slots, [(Succeeded, at("01-01T09:00")), (Succeeded, at("01-01T12:00"))]);
}

#[tokio::test(start_paused = true)]
async fn a_one_off_obeys_catch_up_whether_or_not_a_server_had_seen_it() {
    for (was_seen, down, history) in [
        (true, "2h30m", &[(Succeeded, 1)][..]),
        (true, "3h30m", &[(Missed, 1)]),
        (false, "2h30m", &[(Succeeded, 1)]),
        (false, "3h30m", &[]),
    ] {
        let mut sim = Sim::new("", &[("a", "schedule: {at: 2026-01-01 02:00}")]);
        if was_seen {
            sim.boot().await;
            pass("1s").await;
            sim.kill().await;
        }
        pass(down).await;
        sim.boot().await;
        pass("1m").await;
        assert_eq!(sim.history("a").await, history, "{was_seen} {down}");
    }
}

#[tokio::test(start_paused = true)]
async fn outside_the_hours_slots_are_skipped_events_wait_and_a_trigger_runs() {
    let sim =
        start(("a", "schedule: {cron: '30 12 * * *', hours: mon-fri 09:00-18:00, timezone: Europe/Berlin}")).await;
    pass("2d").await;
    sim.trigger("a").await;
    pass("1m").await;
    sim.send("a").await.unwrap();
    sim.send_for("a", at("01-04T10:00")).await.unwrap();
    pass("2d9h").await;
    let sessions = sim.sessions("a").await;
    assert_eq!(sim.history("a").await, [(Succeeded, 1), (Succeeded, 1), (Succeeded, 1), (Skipped, 2), (Succeeded, 1)]);
    assert_eq!(
        (sessions[4].trigger, sessions[4].created_at.as_second()),
        (Trigger::Event, at("01-05T08:00").as_second())
    );
    assert_eq!(sim.outside.facts().prompts[3].matches(r#"{"id":"#).count(), 2);
}

#[tokio::test(start_paused = true)]
async fn downtime_outside_the_hours_misses_nothing() {
    let mut sim = start(OFFICE).await;
    pass("16h30m").await;
    sim.kill().await;
    pass("15h").await;
    sim.boot().await;
    pass("1s").await;
    assert_eq!(sim.history("a").await.last(), Some(&(Skipped, 15)));
    assert_eq!(sim.alerts().await, []);

    sim.kill().await;
    pass("3d2h").await;
    sim.boot().await;
    pass("1s").await;
    assert_eq!(sim.history("a").await[11..], [(Missed, 9), (Skipped, 63), (Missed, 1), (Succeeded, 1)]);
    sim.audit().await.slots("a").await;
}

#[tokio::test(start_paused = true)]
async fn a_late_slot_does_not_run_after_closing() {
    let mut sim = start(("a", "schedule: {cron: '30 17 * * *', hours: 09:00-18:00}")).await;
    pass("1s").await;
    sim.kill().await;
    pass("18h10m").await;
    sim.boot().await;
    pass("1s").await;
    assert_eq!(sim.history("a").await, [(Missed, 1)]);
    assert_eq!(sim.alerts().await, [("missed".into(), AlertKind::Opened)]);
}

#[tokio::test(start_paused = true)]
async fn a_one_off_waits_for_a_running_tick_and_a_kill_in_its_precheck_is_told() {
    let mut sim =
        start(("a", "command: '120'\nprecheck: {command: '10'}\nschedule: {at: [2026-01-01 00:01, 2026-01-01 00:30]}"))
            .await;
    sim.trigger("a").await;
    pass("30m4s").await;
    sim.boot().await;
    pass("1m").await;
    assert_eq!(sim.history("a").await, [(Succeeded, 1), (Idle, 1), (Failed, 1)]);
    assert_eq!(sim.alerts().await, [("precheck".into(), AlertKind::Opened)]);
}
