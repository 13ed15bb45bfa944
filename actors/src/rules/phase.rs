//! The life of a session.
//!
//! ```text
//! Queued ──launch──▶ Running ◀──▶ Queued (for a permit)
//!                     │  ▲ ◀──▶ AwaitingApproval
//!                     ▼  │ launch
//!                 AwaitingRetry          any of these ──▶ Ended ──launch──▶ Running (a chat's next turn)
//! ```

use jiff::Timestamp;

use crate::records::{Failure, Outcome, Phase, Session};

#[derive(Clone, Debug, PartialEq)]
pub enum Move {
    /// The session is about to be given to a tick, for the first time or again.
    Launch,
    /// Another incarnation of its daemon takes it over.
    TakeOver,
    WaitForPermit,
    WaitForPerson,
    Work,
    WaitForProvider {
        until: Timestamp,
        failure: Failure,
    },
    End(Outcome),
}

/// A move that gives the journal another writer, or none, raises the attempt, which fences the old one out.
pub fn after(mut session: Session, change: Move, now: Timestamp) -> Session {
    match change {
        Move::Launch => {
            // The question stays open, and the tick goes straight back to waiting for it.
            if session.phase != Phase::AwaitingApproval {
                session.phase = Phase::Running;
            }
            session.attempt += 1;
            session.started_at.get_or_insert(now);
        }
        Move::TakeOver => session.attempt += 1,
        // A wait for a person says more than one for a permit does.
        Move::WaitForPermit if session.phase != Phase::Running => {}
        Move::WaitForPermit => session.phase = Phase::Queued,
        Move::WaitForPerson => session.phase = Phase::AwaitingApproval,
        Move::Work => {
            let has_not_begun = session.phase == Phase::Queued && session.crashes + session.retries == 0;
            if has_not_begun {
                session.started_at = Some(now);
            }
            session.phase = Phase::Running;
        }
        Move::WaitForProvider { until, failure } => {
            session.retries += 1;
            session.phase = Phase::AwaitingRetry { at: until, failure };
        }
        Move::End(outcome) => {
            session.attempt += 1;
            session.phase = Phase::Ended { at: now, outcome };
        }
    }
    session
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::{Move::*, *};
    use crate::records::{Mode, Reason, Status, Trigger};

    /// Each move comes one second after the last.
    fn session_after(moves: &[Move]) -> Session {
        let new = Session::new(Uuid::nil(), "a", Mode::Daemon, Trigger::Schedule, Timestamp::UNIX_EPOCH);
        moves
            .iter()
            .zip(1..)
            .fold(new, |session, (change, second)| after(session, change.clone(), Timestamp::constant(second, 0)))
    }

    #[test]
    fn only_a_change_of_writer_raises_the_attempt() {
        let moves = [
            Launch,
            WaitForPermit,
            Work,
            WaitForPerson,
            TakeOver,
            Launch,
            Work,
            End(Outcome::Succeeded(String::new())),
        ];
        let attempts: Vec<_> = (1..=moves.len()).map(|count| session_after(&moves[..count]).attempt).collect();
        assert_eq!(attempts, [1, 1, 1, 1, 2, 3, 3, 4]);
    }

    #[test]
    fn a_question_stays_open_across_a_restart() {
        assert_eq!(
            session_after(&[Launch, WaitForPerson, TakeOver, Launch, WaitForPermit]).phase,
            Phase::AwaitingApproval
        );
    }

    #[test]
    fn a_session_starts_when_it_first_has_a_permit() {
        let retry = WaitForProvider { until: Timestamp::MAX, failure: Failure::new(Reason::RateLimited, "") };
        let session = session_after(&[Launch, WaitForPermit, Work, retry, Launch, WaitForPermit, Work]);
        assert_eq!((session.started_at, session.retries), (Some(Timestamp::constant(3, 0)), 1));
        assert_eq!(session.status(), Status::Running);
    }
}
