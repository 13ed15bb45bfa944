//! The events that an agent leaves for itself.

use jiff::Timestamp;
use serde_json::json;
use uuid::Uuid;

use super::{Ledger, Tx};
use crate::ports::store::{Scan, StoreError};
use crate::records::{
    CallEffect, Cause, Event, EventShelf, EventState, FollowUp, NewEvent, Origin, Outcome, RequestError, Session, Step,
    keys,
};
use crate::rules::journal;
use crate::util::text;

const MAX_WAITING: usize = 100;
const RESULT_BYTES: usize = 4000;

pub(crate) struct NewFollowUp<'a> {
    pub at: Timestamp,
    pub note: &'a str,
    pub key: Option<&'a str>,
    /// Its session's own, since a wait is no hop.
    pub hops: u32,
    pub origin: Origin,
}

impl Ledger {
    /// Archives those that wait under the same key. Returns the new event's id.
    pub(crate) async fn add_follow_up(
        &self,
        tx: &mut Tx,
        session: &Session,
        NewFollowUp { at, note, key, hops, origin }: NewFollowUp<'_>,
    ) -> Result<Uuid, RequestError> {
        let agent = &session.agent;
        // Two of an agent's sessions may do this at once.
        self.take_turn_at_inbox(tx, agent).await?;
        let waiting = self.all::<Event>(Scan::index(keys::follow_ups_of(agent), 1000)).await?;
        let has_the_key =
            |event: &&Event| key.is_some() && event.follow_up.as_ref().and_then(|own| own.key.as_deref()) == key;
        let replaced = Vec::from_iter(waiting.iter().filter(has_the_key));
        if replaced.is_empty() && waiting.len() >= MAX_WAITING {
            let fix = "give the key of one to replace it";
            return Err(RequestError::Full(format!(
                "Nothing was set: {MAX_WAITING} wakes are waiting already; {fix}."
            )));
        }
        if let Some(full) = self.lack_of_room(agent).await? {
            return Err(full);
        }
        for old in replaced {
            let error = Some("replaced by a later wake_me".into());
            self.replace_event(
                tx,
                old,
                Some(Event { state: EventState::Archived { at: self.now() }, error, ..old.clone() }),
            );
        }
        let event = NewEvent {
            kind: "wake".into(),
            source: "wake_me".into(),
            summary: text::line(note, 200),
            payload: json!({"note": note, "key": key, "sessionId": session.id}),
            hops,
            origin,
            not_before: Some(at),
            cause: Some(Cause::Session(session.id)),
            follow_up: Some(FollowUp { key: key.map(Into::into) }),
            ..NewEvent::default()
        };
        self.add_event(tx, agent, event)
    }

    /// Copies how a session ended into the follow-ups that it set, which may outlast its record.
    pub(super) async fn tell_follow_ups(
        &self,
        tx: &mut Tx,
        steps: &[Step],
        outcome: &Outcome,
    ) -> Result<(), StoreError> {
        let ids = journal::effects(journal::turn(steps)).filter_map(|effect| match effect {
            CallEffect::FollowUp(id) => Some(*id),
            _ => None,
        });
        let (field, said) = match outcome {
            Outcome::Succeeded(result) => ("result", result),
            Outcome::NotSucceeded(failure) => ("error", &failure.error),
        };
        for old in self.events_by_ids(&Vec::from_iter(ids)).await? {
            if old.shelf() == EventShelf::Delayed {
                let said = text::cut(said, RESULT_BYTES);
                let origin = old.origin.joined_by(journal::exposure(steps));
                let mut new = Event { bytes: old.bytes + said.len() as u64, origin, ..old.clone() };
                new.payload[field] = said.into();
                self.replace_event(tx, &old, Some(new));
            }
        }
        Ok(())
    }
}
