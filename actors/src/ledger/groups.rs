//! Gathering a storm of events into one. The first waits, and each later one is counted on it and archived.

use uuid::Uuid;

use super::{Ledger, Tx};
use crate::{
    ports::store::Scan,
    records::{Event, EventState, Gathered, Group, Latest, NewEvent, RequestError, keys, short_id},
    rules::shaping,
    util::text,
};

/// The head is written again with each event, so it holds only this much of the latest.
const LATEST_BYTES: usize = 16_000;

impl Ledger {
    /// At most one for each commit, since the next must see what this one did.
    pub(super) async fn add_to_group(
        &self,
        tx: &mut Tx,
        agent: &str,
        group: &Group,
        new: NewEvent,
    ) -> Result<Uuid, RequestError> {
        let mut turn = Tx::default();
        self.take_turn_at_inbox(&mut turn, agent).await?;
        let head = self.list::<Event>(Scan::index(keys::heads_of(agent, &group.key), 1).reversed()).await?.pop();
        let event = self.draft_event(tx, agent, new)?;
        let id = event.id;
        let gathered = head.as_ref().and_then(|head| head.gathered.as_deref());
        let Some((head, gathered)) = head.as_ref().filter(|head| shaping::is_gathering(head)).zip(gathered) else {
            let due_at = shaping::due_at(group, gathered.map(|earlier| earlier.due_at), self.now());
            let gathered = Some(Box::new(Gathered { key: group.key.clone(), due_at, count: 1, latest: None }));
            tx.append(turn);
            tx.add_event(&Event {
                state: EventState::Delayed { until: due_at },
                not_before: Some(due_at),
                gathered,
                ..event
            });
            return Ok(id);
        };
        let written = event.payload.to_string();
        let payload =
            if written.len() > LATEST_BYTES { text::cut(&written, LATEST_BYTES).into() } else { event.payload.clone() };
        let latest = Some(Latest { id, received: event.received_at, summary: event.summary.clone(), payload });
        let gathered = Some(Box::new(Gathered { count: gathered.count + 1, latest, ..gathered.clone() }));
        self.replace_event(tx, head, Some(Event { gathered, ..head.clone() }));
        let error = Some(format!("counted with {}", short_id(head.id)));
        tx.put(&Event { state: EventState::Archived { at: self.now() }, error, ..event });
        Ok(id)
    }
}
