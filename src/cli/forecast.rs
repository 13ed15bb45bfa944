//! What a daemon is likely to spend in a month.

use jiff::Timestamp;
use serde::Serialize;
use tickd_actors::records::{Mode, Reason, Status, Trigger};

use crate::api::replies::SessionView;

const DAYS_A_MONTH: f64 = 30.0;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Month {
    pub tokens: u64,
    pub cost_usd: Option<f64>,
}

/// From the latest sessions, newest first: by the slot for scheduled ticks, and by the day for the rest.
pub fn forecast(sessions: &[SessionView], slots_per_day: f64, now: Timestamp) -> Option<Month> {
    let ended: Vec<_> = sessions
        .iter()
        .filter(|session| session.finished_at.is_some() && session.trigger != Trigger::Backfill)
        .collect();
    let oldest = ended.last()?.created_at.0;
    let days = (now.duration_since(oldest).as_secs_f64() / 86_400.0).max(1.0);
    let slots: u64 = ended.iter().filter(|session| was_tried_on_schedule(session)).map(|session| session.count).sum();
    // Before any slot has run, a manual tick is the best guess of what one will cost.
    let stands_in = |session: &SessionView| {
        slots == 0 && slots_per_day > 0.0 && session.mode == Mode::Daemon && session.trigger == Trigger::Manual
    };
    let samples = slots + ended.iter().filter(|session| stands_in(session)).count() as u64;
    let mut tokens = 0.0;
    let mut cost_usd = Some(0.0);
    for session in ended {
        let is_sample = session.trigger == Trigger::Schedule || stands_in(session);
        let times_a_day = if is_sample { slots_per_day / samples.max(1) as f64 } else { 1.0 / days };
        let weight = DAYS_A_MONTH * times_a_day;
        tokens += session.usage.tokens() as f64 * weight;
        cost_usd = cost_usd.zip(session.usage.cost_usd).map(|(sum, cost)| sum + cost * weight);
    }
    Some(Month { tokens: tokens.round() as u64, cost_usd })
}

fn was_tried_on_schedule(session: &SessionView) -> bool {
    session.trigger == Trigger::Schedule
        && session.status != Status::Missed
        && !matches!(session.reason, Some(Reason::Stopped | Reason::OutsideHours))
}
