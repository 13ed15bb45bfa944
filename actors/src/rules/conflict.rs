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

pub fn arrival(schedule: &Schedule, new: &Session, current: Option<&Session>, queued: usize) -> Arrival {
    match (schedule.conflict_policy, current) {
        (_, None) if queued == 0 => Arrival::Start,
        // A backfill must not cost a live slot its turn, nor be cut off by it.
        (_, Some(tick)) if tick.makes_up.is_some() && queued < schedule.max_queued.max(1) => Arrival::Queue,
        (ConflictPolicy::Queue, _) if queued < schedule.max_queued => Arrival::Queue,
        (ConflictPolicy::Restart, Some(tick)) if tick.phase != Phase::AwaitingApproval && tick.makes_up.is_none() => {
            Arrival::Restart
        }
        // A one-off has no next slot to make up for it.
        _ if new.slots.is_some() && schedule.is_one_off() => Arrival::Queue,
        (ConflictPolicy::Queue, _) => Arrival::Skip(Reason::QueueFull),
        _ => Arrival::Skip(Reason::Busy),
    }
}
