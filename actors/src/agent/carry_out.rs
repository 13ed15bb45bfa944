//! Taking a session from its first permit to its end, within its time.

use std::time::Duration;

use tickd_config::{Worker, duration};

use super::act::Live;
use super::journal::Stored;
use super::run::Run;
use super::{Assignment, Supervisor};
use crate::messages::admission::provider_of;
use crate::messages::permit::Permit;
use crate::ports::{Interrupt, TickExit, Waiting};
use crate::records::{Entry, Outcome, Phase, Reason};
use crate::rules::fairness::Urgency;
use crate::rules::phase::Move;
use crate::rules::{guest, journal};
use crate::util::time::elapsed;

/// A wait for a permit that is longer than this shows as `queued`.
const NOTICEABLE: Duration = Duration::from_millis(200);

/// Runs a session from wherever its journal stands.
pub async fn carry_out(assignment: Box<Assignment>, supervisor: &dyn Supervisor) -> Result<Outcome, Interrupt> {
    let permit = first_permit(&assignment, supervisor).await?;
    // Most of its memory is taken only now, so that a long queue stays small.
    Box::pin(work_in_time(*assignment, supervisor, permit)).await
}

async fn first_permit(assignment: &Assignment, supervisor: &dyn Supervisor) -> Result<Permit, Interrupt> {
    let needs = &assignment.needs;
    let agent = &assignment.context.agent;
    let is_delegate = !assignment.callers.is_empty();
    let is_resumed = assignment.session.crashes + assignment.session.retries > 0;
    let urgency = if is_delegate || is_resumed { Urgency::UnderWay } else { Urgency::New };
    let mut granted = std::pin::pin!(needs.admission.acquire(provider_of(agent), &agent.name, urgency));
    if is_delegate {
        assignment.stopwatch.pause();
        return Ok(granted.await);
    }
    if let Ok(permit) = tokio::time::timeout(NOTICEABLE, &mut granted).await {
        return Ok(permit);
    }
    supervisor.report(assignment.fence, Move::WaitForPermit);
    let permit = needs.stopping.run_until_cancelled(granted).await;
    let permit = permit.ok_or(Interrupt::Exit(TickExit::Suspended(Waiting::ForPermit)))?;
    if assignment.session.phase == Phase::Running {
        supervisor.report(assignment.fence, Move::Work);
    }
    Ok(permit)
}

async fn work_in_time(
    assignment: Assignment,
    supervisor: &dyn Supervisor,
    permit: Permit,
) -> Result<Outcome, Interrupt> {
    let needs = assignment.needs.clone();
    let stopwatch = assignment.stopwatch.clone();
    if let Some(due_at) = assignment.due_at {
        needs.metrics.lateness.observe(elapsed(due_at, needs.ledger.now()).as_secs_f64());
    }
    let steps = needs.ledger.journal(assignment.session.id).await?;
    stopwatch.run_from(Duration::from_millis(steps.last().map_or(0, |step| step.elapsed_ms)));
    tracing::debug!("started ({})", assignment.session.trigger);
    let journal = Stored { ledger: &needs.ledger, fence: assignment.fence };
    let mut run = Run::new(assignment, &journal, steps);
    run.permit = Some(permit);
    let limit = run.profile.limits.max_duration;
    let deadline = run.assignment.began_at + limit;
    tokio::select! {
        biased;
        outcome = run.work_and_publish(supervisor) => outcome,
        () = stopwatch.reaches(deadline) => {
            let error = format!("it was not done after {}; see `limits.max_duration`", duration::show(limit));
            Ok(Outcome::ended(Reason::MaxDuration, error))
        }
    }
}

impl Run<'_> {
    async fn work_and_publish(&mut self, supervisor: &dyn Supervisor) -> Result<Outcome, Interrupt> {
        let outcome = match self.work(supervisor).await {
            Ok(outcome) | Err(Interrupt::Exit(TickExit::Ended(outcome))) => outcome,
            Err(interrupt) => return Err(interrupt),
        };
        if outcome.failure().is_none() {
            self.publish().await?;
        } else if outcome.status().is_quiet() {
            self.give_up_clone().await;
        }
        Ok(outcome)
    }

    async fn work(&mut self, supervisor: &dyn Supervisor) -> Result<Outcome, Interrupt> {
        if journal::has_lost_a_step(journal::turn(&self.steps)) {
            return Ok(Outcome::ended(Reason::Crash, "a step of its journal was damaged, so it is not resumed"));
        }
        let agent = self.agent.clone();
        match &agent.worker {
            Worker::Guest(guest) => {
                self.prepare().await?;
                self.host_guest(guest, supervisor).await
            }
            _ if guest::steps(&self.steps).next().is_some() => {
                Ok(Outcome::ended(Reason::Crash, "its worker was cut off, and its file now names another"))
            }
            Worker::Outside(worker) => self.hand_to(worker).await,
            Worker::Model(options) => {
                self.prepare().await?;
                self.converse(options, &mut Live { supervisor }).await
            }
        }
    }

    /// The prompt, and the folder to work in.
    async fn prepare(&mut self) -> Result<(), Interrupt> {
        let has_prompt = self.steps.iter().any(|step| matches!(step.entry, Entry::Prompt { .. }));
        let turn_begins = self.steps.last().is_some_and(|step| matches!(step.entry, Entry::Input { .. }));
        if !has_prompt || turn_begins {
            self.begin().await?;
        }
        self.open_workdir().await
    }
}
