//! Taking a session to its end, within its time.

use std::time::Duration;

use tickd_config::{Worker, duration};

use super::act::Live;
use super::journal::Stored;
use super::run::Run;
use super::{Assignment, Supervisor};
use crate::ledger::Remains;
use crate::messages::permit::Permit;
use crate::ports::{Interrupt, TickExit};
use crate::records::{Entry, Outcome, Reason};
use crate::rules::{guest, journal};
use crate::util::time::elapsed;

pub struct Ending {
    pub exit: TickExit,
    /// For the commit that closes the session. Without them, the store has the whole journal.
    pub remains: Option<Remains>,
}

/// Runs a session from wherever its journal stands. An error is a crash.
pub async fn carry_out(
    assignment: Assignment,
    supervisor: &dyn Supervisor,
    permit: Option<Permit>,
) -> Result<Ending, String> {
    match work_in_time(assignment, supervisor, permit).await {
        Ok(ending) => Ok(ending),
        Err(Interrupt::Exit(exit)) => Ok(Ending { exit, remains: None }),
        Err(Interrupt::Crash(why)) => Err(why),
    }
}

async fn work_in_time(
    assignment: Assignment,
    supervisor: &dyn Supervisor,
    permit: Option<Permit>,
) -> Result<Ending, Interrupt> {
    let needs = assignment.needs.clone();
    let stopwatch = assignment.stopwatch.clone();
    if let Some(due_at) = assignment.start.due_at {
        needs.metrics.lateness.observe(elapsed(due_at, needs.ledger.now()).as_secs_f64());
    }
    let steps =
        if assignment.start.has_no_journal { Vec::new() } else { needs.ledger.journal(assignment.session.id).await? };
    stopwatch.run_from(Duration::from_millis(steps.last().map_or(0, |step| step.elapsed_ms)));
    tracing::debug!("started ({})", assignment.session.trigger);
    let journal = Stored { ledger: &needs.ledger, fence: assignment.fence };
    let mut run = Run::new(assignment, &journal, steps);
    run.permit = permit;
    run.take_any_permit().await?;
    let limit = run.profile.limits.max_duration;
    let deadline = run.assignment.began_at + limit;
    let worked = tokio::select! {
        biased;
        worked = run.work_and_publish(supervisor) => worked,
        () = stopwatch.reaches(deadline) => {
            let error = format!("it was not done after {}; see `limits.max_duration`", duration::show(limit));
            // A commit may be on its way, so only the store knows how far the journal got.
            return Err(Interrupt::Exit(TickExit::Ended(Outcome::ended(Reason::MaxDuration, error))));
        }
    };
    // A caller reads its delegate's journal. And what commands have left on disk is removed before the session is
    // closed, so from then on it must not be resumed.
    let has_run_commands = run.steps.iter().any(|step| matches!(step.entry, Entry::Began(_) | Entry::Cloned { .. }));
    if worked.is_ok() && (!run.assignment.callers.is_empty() || has_run_commands) {
        run.keep().await?;
    }
    match worked {
        Ok(outcome) => Ok(Ending { exit: TickExit::Ended(outcome), remains: Some(run.into_remains()) }),
        Err(Interrupt::Exit(exit)) => run.keep().await.map(|()| Ending { exit, remains: None }),
        Err(crash) => Err(crash),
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
