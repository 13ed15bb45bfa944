//! Closing a session: its record, its events, its incidents and its deliveries, in one commit.

use tickd_config::Agent;
use uuid::Uuid;

use super::{Draft, Fault, State};
use crate::{
    inbox,
    incidents::{self, Trouble},
    memory, queries,
    records::{Event, EventState, Letter, Mode, Outcome, Reason, Session, Stage, Step, WORKSPACE},
    recovery,
    rules::{events, journal},
    store::Tx,
    text,
    tick::loose_end,
};

impl State {
    /// The session's actor must be gone, and its processes too.
    pub(super) async fn close(&mut self, id: Uuid, outcome: Outcome) -> Result<(), Fault> {
        let Some(live) = self.live.remove(&id) else { return Ok(()) };
        self.world.ports.host.release(id).await;
        let session = loop {
            let mut draft = self.draft();
            draft.record.tick = draft.record.tick.filter(|tick| *tick != id);
            draft.record.queue.retain(|queued| *queued != id);
            draft.record.jobs.retain(|job| *job != id);
            let mut session = live.session.clone();
            // What is drawn from the journal here is passed on, to events, memory and alerts.
            let mask = &self.world.workspace().mask;
            let steps: Vec<_> =
                queries::journal(&self.db, id).await?.into_iter().map(|step| step.masked(mask)).collect();
            // A commit of the killed tick may still be on its way. If it lands first, this one is drafted again.
            draft.tx.expect::<Step>(Step::key(id, steps.len()), None);
            session.usage =
                journal::usage(&steps) + loose_end(&self.world, &self.db, &mut draft.tx, &steps, &outcome).await?;
            session.end(outcome.clone(), self.world.now());
            if session.mode == Mode::Daemon {
                self.close_tick(&mut draft, &live.agent, &session, &outcome, &steps).await?;
            } else {
                draft.tx.put(&session);
                recovery::after_job(&self.world, &self.db, &mut draft.tx, &live.agent, &session, &steps).await?;
            }
            if self.commit(draft).await? {
                if session.mode == Mode::Daemon && events::next_would_fail_too(&outcome, &steps) {
                    self.no_wake_before = self.world.now() + live.agent.inbox.retry_delay;
                }
                break session;
            }
        };
        self.world.metrics.ended(&session);
        match &outcome {
            Outcome::Succeeded(result) => tracing::info!(session = %id, "succeeded: {}", text::line(result, 200)),
            Outcome::Otherwise(failure) if session.status().is_quiet() => {
                tracing::debug!(session = %id, "idle: {}", failure.error)
            }
            Outcome::Otherwise(failure) => {
                tracing::warn!(session = %id, "{} ({}): {}", session.status(), failure.reason, text::line(&failure.error, 500));
            }
        }
        Ok(())
    }

    async fn close_tick(
        &self,
        draft: &mut Draft,
        agent: &Agent,
        session: &Session,
        outcome: &Outcome,
        steps: &[Step],
    ) -> Result<(), Fault> {
        let (workspace, now) = (self.world.workspace(), self.world.now());
        let hops = journal::leased(steps).1;
        draft.file(session);
        if !session.status().is_quiet() {
            draft.record.last_session = Some(session.id);
        }
        let mut troubles = Vec::from_iter(self.clock_trouble());
        let dead = self.settle_events(&mut draft.tx, agent, session.id, outcome, steps).await?;
        if !dead.is_empty() {
            let message = format!(
                "{} event(s) could not be handled; see `tickd inbox {} --status dead`\n{}",
                dead.len(),
                agent.name,
                dead.join("\n")
            );
            troubles.push(Trouble::new(&agent.name, incidents::DEAD_EVENT, message));
        }
        match outcome {
            Outcome::Succeeded(result) => {
                draft.record.last_success = Some(session.id);
                if let Some(check) = journal::checks(steps, Stage::Precheck).next() {
                    draft.record.precheck_digest = Some(check.digest.clone());
                }
                let letter = Letter {
                    agent: agent.name.clone(),
                    kind: "result".into(),
                    key: None,
                    session: Some(session.id),
                    text: result.clone(),
                    hops,
                    shared_cause: None,
                };
                if !result.trim().is_empty()
                    && incidents::post(&workspace, &mut draft.tx, &agent.deliver_to, session.id, &letter, now)
                {
                    let message = format!(
                        "its result was not passed to another agent: the chain has made {} hops",
                        events::MAX_HOPS
                    );
                    troubles.push(Trouble::new(&agent.name, incidents::HOP_LIMIT, message));
                }
                memory::remember_tick(&mut draft.tx, agent, session.id, steps, result, now);
            }
            // It was raised when the inbox could not be read.
            Outcome::Otherwise(failure) if failure.reason == Reason::Source => {}
            Outcome::Otherwise(failure) if session.status().is_failure() => {
                let workspace_wide = failure.daily_budget_of.as_deref() == Some(WORKSPACE);
                let message = format!(
                    "a tick {}: {}",
                    session.status().word().replace('_', " ").replace("interrupted", "was interrupted"),
                    failure.error
                );
                troubles.push(Trouble { workspace_wide, ..Trouble::of_failure(&agent.name, failure, message) });
            }
            Outcome::Otherwise(_) => {}
        }
        recovery::after(&self.world, &self.db, &mut draft.tx, agent, session, steps, &troubles).await?;
        for trouble in troubles {
            incidents::raise(&self.world, &self.db, &mut draft.tx, trouble.during(session.id, hops)).await?;
        }
        Ok(())
    }

    /// Returns a line for each event that is now dead.
    async fn settle_events(
        &self,
        tx: &mut Tx,
        agent: &Agent,
        session: Uuid,
        outcome: &Outcome,
        steps: &[Step],
    ) -> Result<Vec<String>, Fault> {
        let mut dead = Vec::new();
        for id in journal::leased(steps).0 {
            let Some(event) =
                self.db.get::<Event>(id).await?.filter(|event| event.state == EventState::Leased { session })
            else {
                continue;
            };
            let settled = events::settle(&event, outcome, steps, agent.inbox, self.world.now());
            if settled.state == EventState::Dead {
                dead.push(format!(
                    "{id} ({}): {}",
                    text::line(&event.summary, 100),
                    settled.error.as_deref().unwrap_or_default()
                ));
            }
            inbox::replace(tx, &event, Some(settled), self.world.now());
        }
        Ok(dead)
    }
}
