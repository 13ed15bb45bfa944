//! What starts ticks: slots, the queue, events, and last of all a backfill.

use std::time::Duration;

use jiff::Timestamp;
use tickd_config::{Portion, Slots};

use super::{DaemonError, DaemonState, Draft};
use crate::{
    messages::{ToDaemon, tasks::Task},
    records::{EventShelf, IncidentKey, Mode, Outcome, Reason, Session, Trigger},
    rules::{
        conflict::{self, Arrival},
        events,
        incidents::NewIncident,
        phase::{self, Move},
        slots,
    },
    util::{text, time::elapsed},
};

const WHY_MISSED: &str = "the server was down or held up, or the agent was not loaded";

/// When an event next starts a tick.
struct Wake {
    at: Timestamp,
    trigger: Trigger,
}

impl DaemonState {
    /// Accounts for every slot that is due, takes up a changed schedule, and sets the timer.
    pub(super) async fn run_due_and_rearm(&mut self) -> Result<(), DaemonError> {
        self.timer = None;
        if self.is_stopping() || !self.schedules() {
            return Ok(());
        }
        self.give_up_late_retry().await?;
        let agent = self.agent.clone();
        let wanted = agent.schedule.timing.as_ref().filter(|_| !self.retired);
        if self.record.timing.as_deref() != wanted || self.record.revision == 0 {
            self.settle_due_slots(Duration::ZERO, wanted.is_some()).await?;
            if let Some(warning) = agent.schedule.default_warning.clone().filter(|_| wanted.is_some()) {
                self.ledger().report(NewIncident::new(&agent.name, IncidentKey::DefaultSchedule, warning)).await;
            }
            if let Some(warning) = agent.schedule.warning(self.now()).filter(|_| wanted.is_some()) {
                tracing::warn!("schedule: {warning}");
            }
            let mut draft = self.draft();
            slots::retime(&mut draft.record, wanted, agent.schedule.catch_up, self.now());
            self.commit(draft).await?;
        }
        self.settle_due_slots(agent.schedule.jitter, true).await?;
        if let Some(incident) = self.clock_incident() {
            self.ledger().report(incident).await;
        }
        if let Some(slot) = self.record.next_slot() {
            let wait = elapsed(self.now(), slots::fire_time(&self.record, slot, agent.schedule.jitter));
            self.timer = Some(Task::send_after(&self.myself, wait, ToDaemon::Due));
        }
        Ok(())
    }

    pub(super) fn clock_incident(&self) -> Option<NewIncident> {
        let cursor = self.record.cursor?;
        if self.record.timing.is_none() || elapsed(self.now(), cursor) <= slots::FAR_AHEAD {
            return None;
        }
        let name = &self.agent.name;
        let message = format!(
            "its slots are accounted for up to {cursor}, which is in the future, so nothing runs until then. \
             If the clock is right now, run `tickd unpause {name} --reset-cursor`"
        );
        Some(NewIncident::new(name, IncidentKey::Clock, message))
    }

    /// Gives each due slot its record. With `may_run`, the latest may become a tick.
    pub(super) async fn settle_due_slots(&mut self, jitter: Duration, may_run: bool) -> Result<(), DaemonError> {
        let now = self.now();
        let Some(due) = slots::due(&self.record, jitter, now) else { return Ok(()) };
        if self.record.stopped {
            return self.record_unrun(due, Outcome::ended(Reason::Stopped, "the daemon was paused"), None).await;
        }
        let agent = self.agent.clone();
        let fire = slots::fire_time(&self.record, due.last, jitter);
        let latest_runs = may_run && slots::still_runs(due.last, fire, self.awake_since, &agent.schedule, now);
        let unrun = if latest_runs { slots::all_but_last(&self.record, due) } else { Some(due) };
        let portions = unrun.map(|unrun| slots::by_hours(&self.record, unrun, &agent.schedule));
        for Portion { slots, is_open } in portions.unwrap_or_default() {
            if is_open {
                let incident = (may_run && !latest_runs).then(|| self.missed_incident(slots));
                self.record_unrun(slots, Outcome::ended(Reason::Missed, WHY_MISSED), incident).await?;
            } else {
                let outcome = Outcome::ended(Reason::OutsideHours, "it was outside `schedule.hours`");
                self.record_unrun(slots, outcome, None).await?;
            }
        }
        // Otherwise the cursor stays, so that the server which takes over runs this slot.
        if latest_runs && !self.hands_over() {
            self.arrive(self.session_for(Slots::one(due.last))).await?;
        }
        Ok(())
    }

    fn missed_incident(&self, Slots { first, last, count }: Slots) -> NewIncident {
        let how_long =
            if self.agent.schedule.is_open(self.now()) { "for longer than `catch_up`" } else { "until after `hours`" };
        let slots = text::counted(count, "slot");
        let message = format!("{slots} from {first} to {last} did not run: {WHY_MISSED}, {how_long}");
        NewIncident::new(&self.agent.name, IncidentKey::Failure(Reason::Missed), message)
    }

    fn session_for(&self, slots: Slots) -> Session {
        self.ledger()
            .new_session(&self.agent.name, Mode::Daemon, Trigger::Schedule)
            .for_slots(slots, self.record.cursor)
    }

    async fn record_unrun(
        &mut self,
        slots: Slots,
        outcome: Outcome,
        incident: Option<NewIncident>,
    ) -> Result<(), DaemonError> {
        let session = phase::after(self.session_for(slots), Move::End(outcome), self.now());
        loop {
            let mut draft = self.draft();
            draft.record.cursor = Some(slots.last);
            draft.store_ended(&session);
            if let Some(incident) = incident.clone() {
                self.ledger().raise(&mut draft.tx, incident).await?;
            }
            if self.commit(draft).await? {
                self.needs.metrics.ended(&session);
                return Ok(());
            }
        }
    }

    /// Applies the conflict policy to a new session, of a slot or of a trigger.
    pub(super) async fn arrive(&mut self, session: Session) -> Result<Arrival, DaemonError> {
        let current = self.current().map(|open| &open.session);
        let arrival = conflict::arrival(&self.agent.schedule, &session, current, self.record.queue.len());
        if let (Arrival::Restart, Some(old)) = (arrival, self.record.tick) {
            self.end(old, Outcome::ended(Reason::Restarted, "a newer tick took its place")).await?;
        }
        let mut draft = self.draft();
        draft.record.cursor = session.scheduled_for().or(draft.record.cursor);
        match arrival {
            Arrival::Start | Arrival::Restart => self.launch(draft, session).await?,
            Arrival::Queue => {
                draft.record.queue.push(session.id);
                draft.tx.put(&session);
                self.commit(draft).await?;
            }
            Arrival::Skip(reason) => {
                let why = if reason == Reason::Busy {
                    "a tick was still running"
                } else {
                    "`max_queued` ticks were waiting already"
                };
                let skipped = phase::after(session, Move::End(Outcome::ended(reason, why)), self.now());
                self.needs.metrics.ended(&skipped);
                draft.store_ended(&skipped);
                self.commit(draft).await?;
            }
        }
        Ok(arrival)
    }

    /// The oldest queued tick, then those for events that wake the agent, and with nothing else running, a backfill's.
    pub(super) async fn start_next(&mut self) -> Result<(), DaemonError> {
        while let Some(id) = self.record.queue.first().copied().filter(|_| self.record.tick.is_none()) {
            let mut draft = self.draft();
            draft.record.queue.remove(0);
            match self.ledger().get::<Session>(id).await? {
                Some(session) => self.launch(draft, session).await?,
                None => drop(self.commit(draft).await?),
            }
        }
        if self.record.stopped || !self.needs.ownership.role.is_unattended() {
            return Ok(());
        }
        match self.agent.inbox.parallel {
            Some(most) => self.start_event_ticks(most).await?,
            None if self.look_at_inbox && self.record.ticks().next().is_none() => self.start_for_events().await?,
            None => {}
        }
        if self.record.ticks().next().is_none() {
            self.go_on_with_backfill().await?;
        }
        Ok(())
    }

    /// If none is due yet, sets the timer for the first that will be.
    async fn start_for_events(&mut self) -> Result<(), DaemonError> {
        self.wake_timer = None;
        let wake = self.next_wake().await?;
        let now = self.now();
        if let Some(due) = wake.as_ref().filter(|wake| wake.at <= now) {
            return self
                .launch(self.draft(), self.ledger().new_session(&self.agent.name, Mode::Daemon, due.trigger))
                .await;
        }
        self.look_at_inbox = false;
        self.wake_timer = wake.map(|wake| Task::send_after(&self.myself, elapsed(now, wake.at), ToDaemon::Wake));
        Ok(())
    }

    async fn next_wake(&self) -> Result<Option<Wake>, DaemonError> {
        let name = &self.agent.name;
        let now = self.now();
        let waking = self.ledger().waking_events(name, 1).await?.pop().filter(|event| self.schedules() || event.wakes);
        let mut next = waking.and_then(|event| Some(Wake { at: event.due_at()?, trigger: events::trigger_of(&event) }));
        if self.agent.schedule.wake_on_event && self.schedules() && next.as_ref().is_none_or(|wake| wake.at > now) {
            let pending = self.ledger().events_on(EventShelf::Pending, name, 1).await?.pop();
            next = pending.map(|event| Wake { at: now, trigger: events::trigger_of(&event) }).or(next);
        }
        let earliest = now.max(self.no_wake_before);
        Ok(next.map(|wake| Wake { at: self.agent.schedule.opening(wake.at.max(earliest)), ..wake }))
    }
}

impl Draft {
    /// Stores a tick that has ended. A slot that did no work joins the record of the slot before it, if alike.
    pub(super) fn store_ended(&mut self, session: &Session) {
        if session.slots.is_none() || !session.status().is_quiet() {
            self.record.remember(session.status());
            self.tx.put(session);
            return;
        }
        let joined = self.record.last_unrun.as_ref().and_then(|earlier| slots::join(earlier, session));
        let was_launched = session.started_at.is_some();
        if was_launched {
            self.tx.delete_journal(session.id);
        }
        if joined.is_none() {
            self.record.remember(session.status());
        } else if was_launched {
            self.tx.delete(session);
        }
        let stored = joined.unwrap_or(session.clone());
        self.tx.put(&stored);
        // An idle tick may end after later slots were skipped, and then it is not the latest account.
        if stored.slots.map(|(_, last)| last) == self.record.cursor {
            self.record.last_unrun = Some(Box::new(stored));
        }
    }
}
