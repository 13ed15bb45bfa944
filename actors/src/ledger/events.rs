//! Inboxes: what they take, what they hold, and the moves of an event.

use std::time::Duration;

use uuid::Uuid;

use super::db::decode;
use super::{Ledger, Page, Paging, Tx};
use crate::ports::store::{Scan, StoreError};
use crate::records::{
    self, Attachment, Counters, Entry, Event, EventKey, EventShelf, EventState, EventStatus, Holder, InboxLoad,
    IncidentKey, Kind, NewEvent, Notification, NotificationKind, RequestError, Target, keys,
};
use crate::util::time::elapsed;

const MAX_HELD: i64 = 100_000;
const MAX_HELD_BYTES: i64 = 1 << 30;
const MAX_KEY_BYTES: usize = 256;
/// That an event remembers.
const MAX_TICKS: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct EventFilter {
    /// Empty for all.
    pub statuses: Vec<EventStatus>,
    pub kind: Option<String>,
    pub source: Option<String>,
}

/// What a person does to one event.
#[derive(Clone, Copy, Debug)]
pub enum EventAction {
    Archive,
    Retry,
}

pub struct InboxGauge {
    pub agent: String,
    pub load: InboxLoad,
    pub longest_wait: Duration,
}

fn full(agent: &str) -> RequestError {
    let fix = "let it catch up, or purge its dead events";
    RequestError::Full(format!("the inbox of `{agent}` holds {MAX_HELD} events or 1 GiB; {fix}"))
}

/// The most that an inbox may hold if an event of this size is to fit.
fn room_for(bytes: usize) -> InboxLoad {
    InboxLoad { events: MAX_HELD - 1, bytes: MAX_HELD_BYTES - bytes as i64, dead: i64::MAX }
}

impl Tx {
    pub(super) fn add_event(&mut self, event: &Event) {
        let load = keys::inbox_load(&event.agent);
        self.at_most(load.clone(), room_for(event.bytes as usize)).put(event).add(load, event.load());
    }
}

impl Ledger {
    /// Returns once the event is durable, with its id; for a key that the inbox has seen, with the earlier event's.
    pub(crate) async fn store_event(&self, agent: &str, mut new: NewEvent) -> Result<Uuid, RequestError> {
        let workspace = self.workspace();
        // Its sender should try again if the agent's file is only broken for now.
        let refusal = if workspace.may_define(agent) { RequestError::Unavailable } else { RequestError::NotFound };
        let agent = &workspace.find(agent).map_err(refusal)?.name;
        let key = new.key.take();
        if key.as_ref().is_some_and(|key| key.is_empty() || key.len() > MAX_KEY_BYTES) {
            return Err(RequestError::Invalid(format!("an idempotency key has 1 to {MAX_KEY_BYTES} bytes")));
        }
        let _turn = match &new.group {
            Some(group) => Some(self.turn_of_group(&group.key).lock().await),
            None => None,
        };
        let mut has_tried = false;
        loop {
            if let Some(earlier) = self.event_with_key(agent, key.as_deref()).await? {
                return Ok(earlier);
            }
            if has_tried && let Some(full) = self.lack_of_room(agent).await? {
                return Err(full);
            }
            let mut tx = Tx::default();
            let event = self.place_event(&mut tx, agent, new.clone()).await?;
            if let Some(key) = key.clone() {
                tx.insert(&EventKey { agent: agent.clone(), key, event, at: self.now() });
            }
            if self.try_commit(tx).await? {
                return Ok(event);
            }
            has_tried = true;
        }
    }

    /// Of two commits that each call this before they read, only one holds.
    pub(super) async fn take_turn_at_inbox(&self, tx: &mut Tx, agent: &str) -> Result<(), StoreError> {
        let turns = keys::inbox_turns(agent);
        let so_far: Counters = self.counters(&turns).await?;
        tx.at_most(turns.clone(), so_far).add(turns, Counters([1, 0, 0]));
        Ok(())
    }

    pub(crate) async fn event_with_key(&self, agent: &str, key: Option<&str>) -> Result<Option<Uuid>, StoreError> {
        let Some(key) = key else { return Ok(None) };
        Ok(self.get::<EventKey>(keys::event_key(agent, key)).await?.map(|seen| seen.event))
    }

    /// As [`Ledger::add_event`], for one that may belong to a group.
    pub(crate) async fn place_event(&self, tx: &mut Tx, agent: &str, mut new: NewEvent) -> Result<Uuid, RequestError> {
        match new.group.take() {
            Some(group) => self.add_to_group(tx, agent, &group, new).await,
            None => self.add_event(tx, agent, new),
        }
    }

    /// Adds an event to a commit, whose fence then holds only if the inbox has room.
    pub(crate) fn add_event(&self, tx: &mut Tx, agent: &str, new: NewEvent) -> Result<Uuid, RequestError> {
        let event = self.draft_event(tx, agent, new)?;
        tx.add_event(&event);
        Ok(event.id)
    }

    /// Checked and masked. Only its attachments are added to the commit.
    pub(super) fn draft_event(&self, tx: &mut Tx, agent: &str, mut new: NewEvent) -> Result<Event, RequestError> {
        let workspace = self.workspace();
        let mask = &workspace.mask;
        mask.json(&mut new.payload);
        if records::is_too_deep(&new.payload) {
            new.payload = new.payload.to_string().into();
        }
        let bytes = new.payload.to_string().len() + new.summary.len();
        if bytes > Event::MAX_BYTES {
            return Err(RequestError::TooLarge("an event holds at most 1 MiB".into()));
        }
        if new.kind.len().max(new.source.len()) > 200 || new.summary.len() > 4000 {
            let limits = "`type` and `source` hold at most 200 bytes and `summary` 4000; put the rest in `payload`";
            return Err(RequestError::Invalid(limits.into()));
        }
        let attached: u64 = new.attachments.iter().map(|file| file.about.bytes).sum();
        if new.attachments.len() > Attachment::MAX_COUNT || attached > Attachment::MAX_TOTAL_BYTES as u64 {
            return Err(RequestError::TooLarge("an event has at most 20 attachments, of 25 MiB in all".into()));
        }
        let id = self.new_id();
        Ok(Event {
            id,
            attachments: self.attach(tx, new.attachments, Holder::Event(id)),
            gathered: None,
            reply_path: new.reply_path,
            cause: new.cause,
            ticks: Vec::new(),
            agent: agent.into(),
            kind: mask.text(&new.kind).into(),
            source: mask.text(&new.source).into(),
            summary: mask.text(&new.summary).into(),
            payload: new.payload,
            received_at: new.received_at.unwrap_or(self.now()),
            not_before: new.not_before,
            follow_up: new.follow_up,
            state: new.not_before.map_or(EventState::Pending, |until| EventState::Delayed { until }),
            wakes: new.wakes,
            hops: new.hops,
            origin: new.origin,
            attempts: 0,
            returns: 0,
            deferrals: 0,
            error: None,
            earlier: None,
            remote_id: new.remote.as_ref().map(|remote| remote.id.clone()),
            remote_source: new.remote.map(|remote| remote.source),
            bytes: bytes as u64 + attached,
            revision: 0,
        })
    }

    /// The error to give if the inbox could not take an event of the largest size.
    pub(crate) async fn lack_of_room(&self, agent: &str) -> Result<Option<RequestError>, StoreError> {
        let held: Counters = self.counters(&keys::inbox_load(agent)).await?;
        Ok((!held.within(room_for(Event::MAX_BYTES + Attachment::MAX_TOTAL_BYTES).into())).then(|| full(agent)))
    }

    /// Replaces `old`, as it was read, by `new`; with `None`, removes it.
    pub(crate) fn replace_event(&self, tx: &mut Tx, old: &Event, new: Option<Event>) {
        tx.unchanged(old);
        let load = new.as_ref().map(Event::load).unwrap_or_default();
        if load != old.load() {
            tx.add(keys::inbox_load(&old.agent), Counters::from(load) - old.load().into());
        }
        if let Some(remote_id) = old.remote_id.clone().filter(|_| load.events < old.load().events) {
            let receipt = Notification::new(&old.agent, NotificationKind::Receipt, "");
            let receipt = Notification { key: old.remote_source.clone(), ..receipt };
            tx.put(&self.new_delivery(old.id, Target::Source(remote_id), receipt));
        }
        match new {
            Some(new) => tx.put(&Event { revision: old.revision + 1, ..new }),
            None => tx.delete(old),
        };
    }

    pub(crate) fn move_event(&self, tx: &mut Tx, event: &Event, state: EventState) {
        self.replace_event(tx, event, Some(Event { state, ..event.clone() }));
    }

    /// Gives events to a tick. Returns the step that says so, which is its first.
    pub(crate) fn lease_events(&self, tx: &mut Tx, events: &[Event], session: Uuid) -> Entry {
        for event in events {
            let ticks = [&event.ticks[event.ticks.len().saturating_sub(MAX_TICKS - 1)..], &[session]].concat();
            self.replace_event(
                tx,
                event,
                Some(Event { state: EventState::Leased { session }, ticks, ..event.clone() }),
            );
            for attachment in &event.attachments {
                self.hold(tx, attachment, Holder::Session(session));
            }
        }
        let hops = events.iter().map(|event| event.hops).max().unwrap_or(0);
        Entry::Leased { events: events.iter().map(|event| event.id).collect(), hops }
    }

    pub async fn act_on_event(&self, agent: &str, old: Event, action: EventAction) -> Result<Event, RequestError> {
        if old.agent != agent {
            return Err(RequestError::NotFound(format!("`{agent}` has no event {}", old.id)));
        }
        let new = match (action, old.status()) {
            (EventAction::Archive, EventStatus::Archived) => return Ok(old),
            (EventAction::Archive, _) => Event { state: EventState::Archived { at: self.now() }, ..old.clone() },
            (EventAction::Retry, EventStatus::Leased) => {
                return Err(RequestError::Conflict("a tick holds that event; wait for it to end".into()));
            }
            (EventAction::Retry, _) => Event {
                state: EventState::Delayed { until: self.now() },
                attempts: 0,
                returns: 0,
                deferrals: 0,
                not_before: None,
                ..old.clone()
            },
        };
        let mut tx = Tx::default();
        self.replace_event(&mut tx, &old, Some(new.clone()));
        self.commit(tx).await?;
        if new.status() == EventStatus::Archived {
            self.end_incident_if_none_is_dead(agent).await?;
        }
        Ok(new)
    }

    /// After a retry, it is the tick's success that ends it.
    async fn end_incident_if_none_is_dead(&self, agent: &str) -> Result<(), StoreError> {
        if self.inbox_load(agent).await?.dead == 0 {
            self.resolve(agent, &IncidentKey::DeadEvent).await;
        }
        Ok(())
    }

    /// Removes an agent's dead events, and says how many there were.
    pub async fn purge_dead_events(&self, agent: &str) -> Result<usize, StoreError> {
        let mut purged = 0;
        loop {
            let dead = self.events_on(EventShelf::Dead, agent, 200).await?;
            if dead.is_empty() {
                self.end_incident_if_none_is_dead(agent).await?;
                return Ok(purged);
            }
            let mut tx = Tx::default();
            for event in &dead {
                self.replace_event(&mut tx, event, None);
            }
            self.commit(tx).await?;
            purged += dead.len();
        }
    }

    /// Oldest first.
    pub(crate) async fn events_on(
        &self,
        shelf: EventShelf,
        agent: &str,
        most: usize,
    ) -> Result<Vec<Event>, StoreError> {
        self.list(Scan::index(keys::events_on(shelf, agent), most)).await
    }

    /// Those that wake their agent, now or later, soonest first.
    pub(crate) async fn waking_events(&self, agent: &str, most: usize) -> Result<Vec<Event>, StoreError> {
        self.list(Scan::index(keys::events_due(agent), most)).await
    }

    /// Those of them that still exist.
    pub(crate) async fn events_by_ids(&self, ids: &[Uuid]) -> Result<Vec<Event>, StoreError> {
        let mut events = Vec::new();
        for id in ids {
            events.extend(self.get::<Event>(id).await?);
        }
        Ok(events)
    }

    /// Oldest first.
    pub async fn events(&self, agent: &str, filter: &EventFilter, paging: Paging) -> Result<Page<Event>, StoreError> {
        let is_wanted = |shelf: &&EventShelf| filter.statuses.is_empty() || filter.statuses.contains(&shelf.status());
        let scans =
            EventShelf::ALL.iter().filter(is_wanted).map(|shelf| Scan::index(keys::events_on(*shelf, agent), 0));
        let fits = |wanted: &Option<String>, value: &str| {
            wanted.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(value))
        };
        let passes = |event: &Event| fits(&filter.kind, &event.kind) && fits(&filter.source, &event.source);
        self.merged(scans.collect(), paging, passes).await
    }

    pub async fn inbox_load(&self, agent: &str) -> Result<InboxLoad, StoreError> {
        self.counters(&keys::inbox_load(agent)).await
    }

    /// Of the inboxes that hold something.
    pub async fn inbox_gauges(&self) -> Result<Vec<InboxGauge>, StoreError> {
        let mut gauges = Vec::new();
        let mut scan = Scan::ids(keys::INBOX_LOADS, 1000);
        loop {
            let rows = self.rows(Kind::Counters, &scan).await?;
            let Some((last_key, _)) = rows.last() else { return Ok(gauges) };
            scan.after = Some(last_key.clone());
            for (key, value) in &rows {
                let agent = &key[keys::INBOX_LOADS.len()..];
                let load = InboxLoad::from(decode::<Counters>(Kind::Counters, key, value)?);
                if load.events > 0 {
                    gauges.push(InboxGauge {
                        agent: agent.into(),
                        load,
                        longest_wait: self.longest_wait(agent).await?,
                    });
                }
            }
        }
    }

    async fn longest_wait(&self, agent: &str) -> Result<Duration, StoreError> {
        let mut oldest = self.events_on(EventShelf::Pending, agent, 1).await?;
        oldest.extend(self.events_on(EventShelf::Delayed, agent, 1).await?);
        oldest.extend(self.waking_events(agent, 1).await?);
        Ok(oldest.iter().map(|event| elapsed(event.waits_since(), self.now())).max().unwrap_or_default())
    }
}
