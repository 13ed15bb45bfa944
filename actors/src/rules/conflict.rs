//! A slot or a trigger arrives. What happens to it depends on the tick that is there.

use tickd_config::{ConflictPolicy, Schedule};

use crate::records::{Phase, Reason, Session};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    Start,
    Queue,
    Restart,
    Skip(Reason),
}

pub fn arrival(schedule: &Schedule, current: Option<&Session>, queued: usize) -> Arrival {
    match (schedule.conflict_policy, current) {
        (_, None) if queued == 0 => Arrival::Start,
        // A backfill must not cost a live slot its turn, nor be cut off by it.
        (_, Some(tick)) if tick.makes_up.is_some() && queued == 0 => Arrival::Queue,
        (ConflictPolicy::Queue, _) if queued < schedule.max_queued => Arrival::Queue,
        (ConflictPolicy::Queue, _) => Arrival::Skip(Reason::QueueFull),
        (ConflictPolicy::Restart, Some(tick)) if tick.phase != Phase::AwaitingApproval && tick.makes_up.is_none() => {
            Arrival::Restart
        }
        _ => Arrival::Skip(Reason::Busy),
    }
}
