//! The promises, checked against whatever a run has left in a store.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tickd_actors::{
    ports::store::{Scan, Store},
    records::{
        Counters, Daemon, Entry, Event, EventState, EventStatus, Kind, Mode, Record, Session, Status, Step, keys,
    },
};
use tickd_config::Slots;
use uuid::Uuid;

pub struct Audit {
    store: Arc<dyn Store>,
    pub sessions: Vec<Session>,
}

impl Audit {
    pub async fn of(store: Arc<dyn Store>) -> Self {
        let mut audit = Self { store, sessions: Vec::new() };
        audit.sessions = audit.all().await;
        audit
    }

    /// Straight from the store, so that a fault in the ledger cannot hide itself.
    pub async fn all<R: Record>(&self) -> Vec<R> {
        let mut records = Vec::new();
        let mut last = None;
        loop {
            let page = self.store.scan(R::KIND, &Scan::ids("", 1000).after(last)).await.unwrap();
            records.extend(page.iter().map(|(_, value)| serde_json::from_str::<R>(value).unwrap()));
            last = page.last().map(|(id, _)| id.clone());
            if last.is_none() {
                return records;
            }
        }
    }

    /// Every slot from a daemon's first up to its cursor has exactly one record. Returns how many there are.
    pub async fn slots(&self, agent: &str) -> u64 {
        let daemon = self.all::<Daemon>().await.into_iter().find(|daemon| daemon.agent == agent).unwrap();
        let timing = daemon.timing.clone().unwrap();
        let anchor = daemon.anchor;
        let of_agent = self.sessions.iter().filter(|session| session.agent == agent);
        let mut accounts: Vec<_> =
            of_agent.filter_map(|s| s.slots.map(|(first, last)| Slots { first, last, count: s.count })).collect();
        accounts.sort_by_key(|slots| slots.first);
        let mut reached = anchor - std::time::Duration::from_millis(1);
        for account in &accounts {
            assert_eq!(
                Some(*account),
                timing.between(reached, account.last, anchor),
                "{agent}: a slot after {reached} has no record, or two"
            );
            reached = account.last;
        }
        assert_eq!(
            timing.next_after(reached, anchor),
            daemon.next_slot(),
            "{agent}: the cursor is not at the last record"
        );
        accounts.iter().map(|slots| slots.count).sum()
    }

    /// Under `inbox.parallel`, that holds among the ticks for slots, and among those of each event or group.
    pub async fn ticks_never_overlap(&self, agent: &str) {
        let events: Vec<Event> = self.all().await;
        let lane = |session: &Session| {
            let event = events.iter().find(|event| Some(event.id) == session.for_event)?;
            Some(event.group().map_or(event.id.to_string(), String::from))
        };
        let ticks =
            self.sessions.iter().filter(|s| s.agent == agent && s.mode == Mode::Daemon && !s.status().is_quiet());
        let mut lanes = BTreeMap::<_, Vec<_>>::new();
        for tick in ticks {
            let span =
                tick.started_at.map(|start| (start, tick.finished_at().unwrap_or(jiff::Timestamp::MAX), tick.id));
            lanes.entry(lane(tick)).or_default().extend(span);
        }
        for spans in lanes.values_mut() {
            spans.sort();
            for pair in spans.windows(2) {
                assert!(pair[0].1 <= pair[1].0, "{agent} had two ticks at once: {pair:?}");
            }
        }
    }

    /// The events of the source `s`, which counts from 0, are each there once, with no gap. Returns how many there are.
    pub async fn counted_items(&self, agent: &str) -> usize {
        let events = self.all::<Event>().await.into_iter().filter(|event| event.agent == agent && event.source == "s");
        let mut numbers = Vec::from_iter(events.map(|event| event.summary.parse::<usize>().unwrap()));
        numbers.sort_unstable();
        assert_eq!(numbers, Vec::from_iter(0..numbers.len()), "{agent}: an item was lost or doubled");
        numbers.len()
    }

    /// No accepted event is gone or held by a tick that has ended, and each inbox's tally is true.
    pub async fn events(&self, accepted: &[Uuid]) {
        let events: Vec<Event> = self.all().await;
        let stored: BTreeSet<_> = events.iter().map(|event| event.id).collect();
        assert!(accepted.iter().all(|id| stored.contains(id)), "an accepted event was lost");
        for event in &events {
            if let EventState::Leased { session } = event.state {
                assert!(
                    self.sessions.iter().any(|s| s.id == session && s.status().is_open()),
                    "{} is leased to an ended tick",
                    event.id
                );
            }
        }
        for agent in events.iter().map(|event| &event.agent).collect::<BTreeSet<_>>() {
            let own = events.iter().filter(|event| event.agent == *agent);
            let load = own.fold(Counters::default(), |sum, event| sum + event.load().into());
            let counted = self.store.get(Kind::Counters, &keys::inbox_load(agent)).await.unwrap().unwrap();
            assert_eq!(serde_json::from_str::<Counters>(&counted).unwrap(), load);
        }
    }

    /// No tick got an event before its time, and none got one that another had succeeded with. Returns how many events
    /// with a time have fired.
    pub async fn delays(&self) -> usize {
        let steps: Vec<Step> = self.all().await;
        let mut fired = 0;
        for event in self.all::<Event>().await {
            let Some(time) = event.not_before else { continue };
            let leases = steps
                .iter()
                .filter(|step| matches!(&step.entry, Entry::Leased { events, .. } if events.contains(&event.id)));
            let mut successes = 0;
            for lease in leases {
                assert!(lease.at >= time, "{} was early", event.id);
                let tick = self.sessions.iter().find(|session| session.id == lease.session).unwrap();
                successes += usize::from(tick.status() == Status::Succeeded);
            }
            let was_replaced = event.error.as_deref().is_some_and(|error| error.starts_with("replaced"));
            let is_handled = event.status() == EventStatus::Archived && !was_replaced;
            // A tick can succeed without the call that nobody approved, and its event is then left to a person.
            let was_left = event.error.as_deref().is_some_and(|error| error.starts_with("nobody answered"));
            assert!(successes == usize::from(is_handled) || was_left && successes == 1, "{event:?}");
            fired += successes;
        }
        fired
    }

    /// No slot's work was done twice, in its time or afterwards. Returns how many slots were made up for.
    pub fn backfills(&self) -> usize {
        let succeeded = || self.sessions.iter().filter(|session| session.status() == Status::Succeeded);
        no_effect_twice(succeeded().filter_map(|session| Some((&session.agent, session.slot()?))));
        succeeded().filter(|session| session.makes_up.is_some()).count()
    }

    /// An open session that no daemon knows of would stay open for ever.
    pub async fn nothing_is_orphaned(&self) {
        let known: BTreeSet<_> =
            self.all::<Daemon>().await.iter().flat_map(|daemon| daemon.open_sessions().collect::<Vec<_>>()).collect();
        let open = self.sessions.iter().filter(|session| session.status().is_open() && session.parent.is_none());
        assert_eq!(open.map(|session| session.id).collect::<BTreeSet<_>>(), known);
    }

    pub async fn everything(&self, agents: &[impl AsRef<str>], accepted: &[Uuid]) {
        for agent in agents {
            assert!(self.slots(agent.as_ref()).await > 0);
            self.ticks_never_overlap(agent.as_ref()).await;
        }
        self.events(accepted).await;
        self.nothing_is_orphaned().await;
    }
}

/// Each session's one side effect is logged by the session's id.
pub fn no_effect_twice<T: Ord + std::fmt::Debug>(effects: impl IntoIterator<Item = T>) -> usize {
    let mut seen = BTreeSet::new();
    for effect in effects {
        assert!(!seen.contains(&effect), "the side effect of {effect:?} happened twice");
        seen.insert(effect);
    }
    seen.len()
}
