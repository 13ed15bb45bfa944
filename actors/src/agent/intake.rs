//! One look at a source: what it finds goes into the agent's inbox, in the same commit as its cursor.

use std::{collections::HashSet, ops::ControlFlow, sync::Arc, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::Value;
use tickd_config::Agent;
use uuid::Uuid;

use crate::{
    ledger::{Ledger, Tx, Written},
    ports::{AgentSource, Batch, CallContext, Host, Intake, Item, Occasion},
    records::{Event, IncidentKey, NewEvent, Reason, Remote, RequestError, SourceState},
    rules::{incidents::NewIncident, shaping},
    util::{digest::digest, text, time::elapsed},
};

const ITEMS_IN_A_COMMIT: usize = 200;
/// Items, new or not, that one look at another inbox goes through.
const MAX_LISTED: usize = 10_000;
/// A look that finds nothing is written down no more often than this.
const NOTE_EVERY: Duration = Duration::from_secs(30);

pub struct Look<'a> {
    pub ledger: &'a Ledger,
    pub host: &'a dyn Host,
    pub agent: &'a Arc<Agent>,
    pub source: AgentSource<'a>,
    /// If there is one, the source may go on watching. It is called, and the incident ends, once the source works.
    pub on_working: Option<&'a (dyn Fn() + Sync)>,
}

pub struct Failed {
    /// Masked.
    pub error: String,
    /// It had been working, and had taken all that there was.
    pub had_caught_up: bool,
}

impl Look<'_> {
    pub fn incident_key(&self) -> IncidentKey {
        if self.source.port.is_an_inbox() {
            IncidentKey::Failure(Reason::Source)
        } else {
            IncidentKey::Source(self.source.settings.name.clone())
        }
    }

    pub async fn run(&self) -> Result<(), Failed> {
        let state = self.ledger.source_state(&self.agent.name, self.source.settings).await;
        let state = state.map_err(|error| Failed { error: error.to_string(), had_caught_up: false })?;
        let mut looking = Looking {
            look: self,
            state,
            scope: self.ledger.new_id(),
            began: self.ledger.now(),
            listed: 0,
            taken: 0,
            has_caught_up: false,
        };
        let result = looking.see_through().await;
        self.host.release(looking.scope).await;
        let Err(error) = result else { return Ok(()) };
        let error = text::cut(&self.ledger.workspace().mask.text(&error), 2000);
        let _ = self
            .ledger
            .write_source(&mut SourceState { error: Some(error.clone()), ..looking.state }, Tx::default())
            .await;
        Err(Failed { error, had_caught_up: looking.has_caught_up })
    }
}

struct Looking<'a> {
    look: &'a Look<'a>,
    state: SourceState,
    scope: Uuid,
    began: Timestamp,
    listed: usize,
    taken: usize,
    has_caught_up: bool,
}

/// An item or a reject, ready for the store. It is known by digests.
struct Sighting {
    /// Of its own id.
    id: String,
    /// Of its `key`, which then counts instead.
    key: Option<String>,
    event: Option<NewEvent>,
    problem: Option<String>,
}

/// Short, since every item of every source has one, and 64 bits tell one source's items apart.
fn remembered_as(id: &str) -> String {
    digest(&[id])[..16].into()
}

impl Looking<'_> {
    async fn see_through(&mut self) -> Result<(), String> {
        let look = self.look;
        if let Some(full) = look.ledger.lack_of_room(&look.agent.name).await.map_err(|error| error.to_string())? {
            return Err(full.to_string());
        }
        look.source.port.look(self).await?;
        self.caught_up().await.map(drop)
    }

    /// `None` for one that the filters keep out. That is not remembered, since it may yet change so that they let it in.
    fn prepare(&self, mut item: Item, is_skipped: bool) -> Option<Sighting> {
        let AgentSource { settings, port } = self.look.source;
        let workspace = self.look.ledger.workspace();
        // Masked before it is cut, so that a cut cannot leave half a secret.
        workspace.mask.json(&mut item.payload);
        let summary = workspace.mask.text(&item.summary);
        let mut event = NewEvent {
            kind: text::line(&item.kind, 150),
            source: text::line(item.source.as_ref().unwrap_or(&settings.name), 150),
            summary: if port.is_an_inbox() { text::cut(&summary, 3900) } else { text::line(&summary, 300) },
            payload: item.payload,
            received_at: item.received_at,
            attachments: item.attachments,
            reply_path: item.reply_path,
            remote: port.is_an_inbox().then(|| Remote { source: settings.name.clone(), id: item.id.clone() }),
            ..NewEvent::default()
        };
        if let Some(shaping) = &settings.shaping {
            if !is_skipped && !shaping::accepts(shaping, &event) {
                return None;
            }
            event = shaping::shaped(shaping, &format!("source {}", settings.name), event);
        }
        let id = remembered_as(&item.id);
        let key = event.key.take().map(|key| remembered_as(&key));
        if is_skipped {
            return Some(Sighting { id, key, event: None, problem: None });
        }
        let written = event.payload.to_string();
        if written.len() > Event::MAX_BYTES - 4000 {
            event.payload = text::cut(&written, Event::MAX_BYTES / 4).into();
            item.problem = Some("it is over 1 MiB, and its event has only its start and its end".into());
        }
        let problem = item.problem.map(|problem| format!("{}: {problem}", text::line(&event.summary, 100)));
        Some(Sighting { id, key, event: Some(event), problem })
    }

    async fn commit(&mut self, sightings: &[Sighting], cursor: Option<&Value>) -> Result<(), RequestError> {
        let Look { ledger, agent, source, .. } = *self.look;
        loop {
            let mut state = SourceState { cursor: cursor.unwrap_or(&self.state.cursor).clone(), ..self.state.clone() };
            let mut tx = Tx::default();
            let events = self.draft(&mut tx, &mut state, sightings).await?;
            if tx.is_empty() && state.cursor == self.state.cursor {
                return Ok(());
            }
            match ledger.write_source(&mut state, tx).await? {
                Written::Done => {
                    self.state = state;
                    self.taken += events;
                    if events > 0 && source.settings.expect_every.is_some() {
                        ledger.resolve(&agent.name, &IncidentKey::Silent(Some(source.settings.name.clone()))).await;
                    }
                    return Ok(());
                }
                Written::Contested => ledger.lack_of_room(&agent.name).await?.map_or(Ok(()), Err)?,
                Written::Deposed => self.catch_up_with_the_store().await?,
            }
        }
    }

    /// An item's own id is remembered beside its key, so that an edit of `key` does not make all items new.
    async fn is_new(&self, tx: &mut Tx, state: &mut SourceState, sighting: &Sighting) -> Result<bool, RequestError> {
        let Look { ledger, source, .. } = *self.look;
        let Some((key, shaping)) = sighting.key.as_ref().zip(source.settings.shaping.as_ref()) else {
            return Ok(ledger.sight(tx, state, &sighting.id, &[]).await?.is_none());
        };
        if ledger.sight(tx, state, key, &[]).await?.is_some() {
            return Ok(false);
        }
        Ok(ledger.sight(tx, state, &sighting.id, &shaping.key).await?.is_none_or(|seen| seen.keyed_by == shaping.key))
    }

    /// Returns how many events it has added.
    async fn draft(&self, tx: &mut Tx, state: &mut SourceState, sightings: &[Sighting]) -> Result<usize, RequestError> {
        let Look { ledger, agent, source, .. } = *self.look;
        let name = &source.settings.name;
        let mut events = 0;
        let mut problems = Vec::new();
        let mut met = HashSet::new();
        for sighting @ Sighting { id, key, event, problem } in sightings {
            if !met.insert(key.as_ref().unwrap_or(id)) || !self.is_new(tx, state, sighting).await? {
                continue;
            }
            problems.extend(problem.as_deref());
            let Some(event) = event else { continue };
            // Format 1 knew an item by the key of its event.
            let old_key = event.remote.as_ref().map(|remote| format!("{}:{}", remote.source, remote.id));
            if ledger.event_with_key(&agent.name, old_key.as_deref()).await?.is_none() {
                ledger.place_event(tx, &agent.name, event.clone()).await?;
                state.event_at = Some(ledger.now());
                events += 1;
            }
        }
        if !problems.is_empty() {
            let message = format!(
                "the source {name} could not take {} whole:\n{}",
                text::counted(problems.len() as u64, "item"),
                problems.join("\n")
            );
            tracing::warn!(agent = %agent.name, "{}", text::line(&message, 2000));
            ledger.raise(tx, NewIncident::new(&agent.name, IncidentKey::BadItem(name.clone()), message)).await?;
        }
        Ok(events)
    }

    /// Another look has written meanwhile. If it has moved the cursor, what this one has found is out of date.
    async fn catch_up_with_the_store(&mut self) -> Result<(), RequestError> {
        let stored = self.look.ledger.source_state(&self.look.agent.name, self.look.source.settings).await?;
        if stored.cursor != self.state.cursor {
            self.has_caught_up = true;
            return Err(RequestError::Conflict("another server is looking at it".into()));
        }
        self.state = stored;
        Ok(())
    }

    async fn note_success(&mut self) -> Result<(), RequestError> {
        let Look { ledger, agent, on_working, .. } = *self.look;
        let is_news =
            self.state.error.is_some() || self.state.looked_at.is_none_or(|at| elapsed(at, self.began) >= NOTE_EVERY);
        if is_news {
            let mut state = SourceState { looked_at: Some(self.began), error: None, ..self.state.clone() };
            match ledger.write_source(&mut state, Tx::default()).await? {
                Written::Done => self.state = state,
                Written::Contested | Written::Deposed => self.catch_up_with_the_store().await?,
            }
        }
        if let Some(on_working) = on_working.filter(|_| !self.has_caught_up) {
            on_working();
            ledger.resolve(&agent.name, &self.look.incident_key()).await;
        }
        Ok(())
    }
}

#[async_trait]
impl Intake for Looking<'_> {
    fn host(&self) -> &dyn Host {
        self.look.host
    }

    fn context(&self) -> CallContext {
        let occasion = Occasion { last_success: self.state.looked_at, ..Occasion::default() };
        CallContext::new(self.look.ledger.workspace(), self.look.agent, self.scope, occasion)
    }

    fn cursor(&self) -> &Value {
        &self.state.cursor
    }

    async fn knows(&self, id: &str) -> Result<bool, String> {
        let seen = self.look.ledger.seen(&self.state, &remembered_as(id)).await;
        seen.map(|seen| seen.is_some()).map_err(|error| error.to_string())
    }

    async fn take(&mut self, batch: Batch) -> Result<ControlFlow<()>, String> {
        self.listed += batch.items.len();
        let items = batch.items.into_iter().filter_map(|item| self.prepare(item, batch.is_skipped));
        let workspace = self.look.ledger.workspace();
        let rejects = batch.rejects.into_iter().map(|reject| {
            let problem = Some(text::line(&workspace.mask.text(&reject.why), 400));
            Sighting { id: remembered_as(&reject.id), key: None, event: None, problem }
        });
        let sightings = Vec::from_iter(items.chain(rejects));
        let is_grouped =
            sightings.iter().any(|sighting| sighting.event.as_ref().is_some_and(|event| event.group.is_some()));
        let mut parts = sightings.chunks(if is_grouped { 1 } else { ITEMS_IN_A_COMMIT });
        let last = parts.next_back().unwrap_or_default();
        for part in parts {
            self.commit(part, None).await.map_err(|error| error.to_string())?;
        }
        self.commit(last, batch.cursor.as_ref()).await.map_err(|error| error.to_string())?;
        let is_enough = self.taken >= self.look.agent.schedule.max_events_per_cycle || self.listed >= MAX_LISTED;
        Ok(if is_enough && self.look.source.port.is_an_inbox() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    }

    async fn caught_up(&mut self) -> Result<Option<Duration>, String> {
        // One that goes on watching has missed nothing up to now.
        if self.has_caught_up {
            self.began = self.look.ledger.now();
        }
        self.note_success().await.map_err(|error| error.to_string())?;
        self.has_caught_up = true;
        Ok(self.look.on_working.map(|_| self.look.source.pause()))
    }
}
