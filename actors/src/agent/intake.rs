//! Bringing what an agent's sources have found into its inbox.

use std::ops::ControlFlow;

use async_trait::async_trait;
use tickd_config::{Agent, Mask};

use crate::{
    ledger::Ledger,
    messages::requests::Requests,
    ports::{Intake, Item, sources_of},
    records::{Event, NewEvent, Remote},
    util::text,
};

/// Items, new or not, that one look goes through.
const MAX_ITEMS: usize = 10_000;

/// Takes in what is new at each source, until there is enough for one tick. The error is masked.
pub async fn look_at_sources(ledger: &Ledger, requests: &Requests, agent: &Agent) -> Result<(), String> {
    let workspace = ledger.workspace();
    let mut first_error = None;
    for (name, source) in sources_of(agent, &workspace) {
        let mut look = Look { ledger, requests, agent, source: name, seen: 0, taken: 0 };
        if let Err(error) = source.look(&workspace, &mut look).await {
            first_error.get_or_insert(workspace.mask.text(&error).into_owned());
        }
    }
    first_error.map_or(Ok(()), Err)
}

struct Look<'a> {
    ledger: &'a Ledger,
    requests: &'a Requests,
    agent: &'a Agent,
    source: &'static str,
    seen: usize,
    taken: usize,
}

#[async_trait]
impl Intake for Look<'_> {
    async fn take(&mut self, items: Vec<Item>) -> Result<ControlFlow<()>, String> {
        self.seen += items.len();
        for item in items {
            let event = event_of(self.source, item, &self.ledger.workspace().mask);
            let earlier = self.ledger.event_with_key(&self.agent.name, event.key.as_deref()).await;
            if earlier.map_err(|error| error.to_string())?.is_none() {
                self.requests.accept_event(&self.agent.name, event).await.map_err(|error| error.to_string())?;
                self.taken += 1;
            }
        }
        let is_enough = self.taken >= self.agent.schedule.max_events_per_cycle || self.seen >= MAX_ITEMS;
        Ok(if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }
}

/// Masked before it is cut, so that a cut cannot leave half a secret.
fn event_of(source: &str, mut item: Item, mask: &Mask) -> NewEvent {
    mask.json(&mut item.payload);
    let written = item.payload.to_string();
    if written.len() > Event::MAX_BYTES - 4000 {
        item.payload = text::cut(&written, Event::MAX_BYTES / 4).into();
    }
    NewEvent {
        kind: text::line(&item.kind, 150),
        source: text::line(&item.source, 150),
        summary: text::cut(&mask.text(&item.summary), 3900),
        payload: item.payload,
        key: Some(format!("{source}:{}", item.id)),
        remote: Some(Remote { source: source.into(), id: item.id }),
        ..NewEvent::default()
    }
}
