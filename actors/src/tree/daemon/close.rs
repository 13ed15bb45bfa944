//! Closing a session: its record, its events, its incidents and its deliveries, in one commit.

use tickd_config::Agent;
use uuid::Uuid;

use super::{DaemonError, DaemonState, Draft};
use crate::{
    ledger::{Remains, Tx},
    records::{
        Event, EventShelf, EventState, Extraction, IncidentKey, Mode, Notification, NotificationKind, Origin, Outcome,
        Session, Stage, Step,
    },
    rules::{
        events,
        incidents::{self, NewIncident},
        journal, prompt,
    },
    util::text,
};

/// A session that has ended, with all that its closing goes by.
#[derive(Clone, Copy)]
struct Ended<'a> {
    agent: &'a Agent,
    session: &'a Session,
    outcome: &'a Outcome,
    /// Masked, because what is drawn from them is passed on.
    steps: &'a [Step],
}

impl DaemonState {
    pub(super) async fn close(&mut self, id: Uuid, outcome: Outcome) -> Result<(), DaemonError> {
        self.close_with(id, outcome, None).await
    }

    /// The session's tick must be gone, and its processes too.
    pub(super) async fn close_with(
        &mut self,
        id: Uuid,
        outcome: Outcome,
        mut remains: Option<&Remains>,
    ) -> Result<(), DaemonError> {
        let Some(open) = self.open.remove(&id) else { return Ok(()) };
        let last_words = self.needs.host.printed(id);
        self.needs.host.release(id).await;
        loop {
            let mut draft = self.draft();
            draft.record.forget_session(id);
            let steps = match remains {
                Some(remains) => self.ledger().store_remains(&mut draft.tx, remains),
                None => self.ledger().masked_journal(id).await?,
            };
            self.ledger().keep_last_words(&mut draft.tx, &steps, last_words.as_deref()).await?;
            let session = self.ledger().end_session(&mut draft.tx, &open.session, &steps, &outcome).await?;
            if session.mode == Mode::Daemon {
                self.close_tick(
                    &mut draft,
                    Ended { agent: &open.agent, session: &session, outcome: &outcome, steps: &steps },
                )
                .await?;
            } else {
                self.ledger().store_side_session(&mut draft.tx, &open.agent, &session, &steps).await?;
                self.answer_in_thread(&mut draft.tx, &session, &outcome);
            }
            if !self.commit(draft).await? {
                if let Some(left) = remains
                    && !self.ledger().can_store(id, left).await?
                {
                    remains = None;
                }
                continue;
            }
            if session.mode == Mode::Daemon
                && session.makes_up.is_none()
                && events::next_would_fail_too(&outcome, &steps)
            {
                self.no_wake_before = self.now() + open.agent.inbox.retry_delay;
            }
            // Its group may have an event that was waiting for this.
            self.look_at_inbox |= session.for_event.is_some();
            self.look_at_threads |= session.mode != Mode::Daemon;
            self.needs.metrics.ended(&session);
            log(id, &outcome);
            return Ok(());
        }
    }

    async fn close_tick(&self, draft: &mut Draft, ended: Ended<'_>) -> Result<(), DaemonError> {
        let Ended { agent, session, outcome, steps } = ended;
        let ledger = self.ledger();
        let leased = journal::leased(steps);
        let events = if journal::has_lost_a_step(steps) {
            ledger.events_on(EventShelf::Leased, &agent.name, 1000).await?
        } else {
            ledger.events_by_ids(leased.events).await?
        };
        draft.store_ended(session);
        if !session.status().is_quiet() {
            draft.record.last_session = Some(session.id);
        }
        let mut raising = Vec::from_iter(self.clock_incident());
        if session.makes_up.is_some() {
            raising.extend(draft.count_backfill(outcome));
        }
        match self.settle_events(&mut draft.tx, &events, ended) {
            Some(dead_events) => raising.push(dead_events),
            None if journal::has_expired_approval(steps) => {
                let message = "nobody answered an approval in time, so that call did not run".into();
                raising.push(NewIncident::new(&agent.name, IncidentKey::Unanswered, message));
            }
            None => {}
        }
        match outcome {
            Outcome::Succeeded(result) => {
                if session.makes_up.is_none() {
                    draft.note_success(session, steps, agent.keeps_quiet(result));
                }
                raising.extend(self.deliver(&mut draft.tx, result, ended));
                if agent.memory.extract_after.is_some()
                    && agent.model().is_some_and(|options| !options.primary.is_scripted())
                {
                    let digest = prompt::digest(&events, steps, result);
                    draft.tx.put(&Extraction {
                        agent: agent.name.clone(),
                        session: session.id,
                        digest,
                        at: ledger.now(),
                        exposure: session.exposure.clone(),
                    });
                }
            }
            Outcome::NotSucceeded(failure) => raising.extend(incidents::of_failed_tick(&agent.name, failure)),
        }
        ledger.end_incidents_shown_over(&mut draft.tx, agent, session, steps, &raising).await?;
        for incident in raising {
            ledger.raise(&mut draft.tx, incident.during(session.id, leased.hops, steps)).await?;
        }
        Ok(())
    }

    /// Returns the incident, if any events are now dead.
    fn settle_events(&self, tx: &mut Tx, events: &[Event], ended: Ended<'_>) -> Option<NewIncident> {
        let Ended { agent, session, outcome, steps } = ended;
        let mut dead = Vec::new();
        for event in events.iter().filter(|event| event.state == EventState::Leased { session: session.id }) {
            let settled = events::after_tick(event, outcome, steps, agent.inbox, self.now());
            if settled.state == EventState::Dead {
                let why = settled.error.as_deref().unwrap_or_default();
                dead.push(format!("{} ({}): {why}", event.id, text::line(&event.summary, 100)));
            }
            self.ledger().replace_event(tx, event, Some(settled));
        }
        if dead.is_empty() {
            return None;
        }
        let see = format!("see `tickd inbox {} --status dead`", agent.name);
        let events = text::counted(dead.len() as u64, "event");
        let message = format!("{events} could not be handled; {see}\n{}", dead.join("\n"));
        Some(NewIncident::new(&agent.name, IncidentKey::DeadEvent, message))
    }

    /// Returns the incident, if the hop limit has kept the result from an agent.
    fn deliver(
        &self,
        tx: &mut Tx,
        result: &str,
        Ended { agent, session, steps, .. }: Ended<'_>,
    ) -> Option<NewIncident> {
        if result.trim().is_empty()
            || agent.keeps_quiet(result)
            || session.makes_up.as_ref().is_some_and(|makes_up| !makes_up.deliver)
        {
            return None;
        }
        let notification = Notification {
            session: Some(session.id),
            is_json: agent.output.is_some(),
            hops: journal::leased(steps).hops,
            origin: Origin::Session(session.exposure.clone()),
            ..Notification::new(&agent.name, NotificationKind::Result, result)
        };
        self.ledger().enqueue(tx, &agent.deliver_to, session.id, &notification).then(|| {
            let message =
                format!("its result was not passed to another agent: the chain has made {} hops", events::MAX_HOPS);
            NewIncident::new(&agent.name, IncidentKey::HopLimit, message)
        })
    }
}

impl Draft {
    /// What later ticks go on from.
    fn note_success(&mut self, session: &Session, steps: &[Step], kept_quiet: bool) {
        // The next tick needs to know what was last said, or it would say it again.
        if !kept_quiet {
            self.record.last_success = Some(session.id);
        }
        self.record.last_success_at = self.record.last_success_at.max(session.started_at);
        if let Some(check) = journal::checks(steps, Stage::Precheck).next() {
            self.record.precheck_digest = Some(check.digest.clone());
        }
    }
}

fn log(session: Uuid, outcome: &Outcome) {
    let status = outcome.status();
    match outcome {
        Outcome::Succeeded(result) => tracing::info!(%session, "succeeded: {}", text::line(result, 200)),
        Outcome::NotSucceeded(failure) if status.is_quiet() => tracing::debug!(%session, "idle: {}", failure.error),
        Outcome::NotSucceeded(failure) => {
            tracing::warn!(%session, "{status} ({}): {}", failure.reason, text::line(&failure.error, 500));
        }
    }
}
