//! When one provider fails many agents, or a family fails alike, each sink hears of it once.

use std::time::Duration;

use jiff::Timestamp;

use crate::records::{Delivery, Notification, WORKSPACE};

/// Notifications are gathered until none has come for this long, which covers the spread of the agents' retries.
const QUIET: Duration = Duration::from_secs(5);
const LONGEST: Duration = Duration::from_secs(60);

/// The deliveries at the head of a lane that say the same of different agents.
pub fn alike(lane: &[Delivery]) -> &[Delivery] {
    let Some(head) = lane.first() else { return lane };
    let is_alike = |other: &&Delivery| {
        other.notification.kind == head.notification.kind && other.notification.key == head.notification.key
    };
    &lane[..lane.iter().take_while(is_alike).count()]
}

pub fn send_at(alike: &[Delivery]) -> Option<Timestamp> {
    Some((alike.last()?.created_at + QUIET).min(alike.first()?.created_at + LONGEST))
}

/// The one message for them all, within `most_bytes`. It has the id of the last, so a repeat has the same id unless
/// it names more agents.
pub fn joined(alike: &[Delivery], most_bytes: usize) -> Option<Delivery> {
    let last = alike.last()?.clone();
    let mut agents: Vec<_> = alike.iter().map(|delivery| delivery.notification.agent.as_str()).collect();
    agents.sort_unstable();
    agents.dedup();
    if agents.len() == 1 {
        return Some(last);
    }
    let example = format!("\nFor {}, {}", last.notification.agent, last.notification.text);
    let room = most_bytes.saturating_sub(example.len() + 80);
    let mut used = 0;
    let fitting = agents.iter().take_while(|agent| {
        used += agent.len() + 2;
        used <= room
    });
    let named = fitting.count();
    let mut text = format!("{} agents: {}", agents.len(), agents[..named].join(", "));
    if named < agents.len() {
        text += &format!(" and {} more, which `tickd alerts` lists", agents.len() - named);
    }
    let notification =
        Notification { agent: WORKSPACE.into(), session: None, text: text + &example, ..last.notification.clone() };
    Some(Delivery { notification, ..last })
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;
    use crate::records::{NotificationKind, Target};

    fn alert(agent: usize, second: u64) -> Delivery {
        let notification = Notification::new(&format!("agent{agent:03}"), NotificationKind::Alert, "");
        let at = Timestamp::UNIX_EPOCH + Duration::from_secs(second);
        Delivery::new(Uuid::nil(), Uuid::nil(), Target::Sink("s".into()), notification, at)
    }

    #[test]
    fn a_steady_stream_of_failures_cannot_put_the_message_off() {
        let lane: Vec<_> = (0..30).map(|agent| alert(agent, agent as u64 * 4)).collect();
        let seconds = |count: usize| send_at(&lane[..count]).unwrap().as_second();
        assert_eq!([seconds(1), seconds(3), seconds(30)], [5, 13, 60]);
    }

    #[test]
    fn names_that_do_not_fit_are_counted() {
        let lane: Vec<_> = (0..500).map(|agent| alert(agent, 0)).collect();
        let text = joined(&lane, 1700).unwrap().notification.text;
        assert!(
            text.len() <= 1700 && text.starts_with("500 agents: agent000, ") && text.contains("and 340 more"),
            "{text}"
        );
    }
}
