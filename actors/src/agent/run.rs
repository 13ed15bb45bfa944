//! A session in progress, and the one loop.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tickd_config::{Agent, ModelOptions, Profile, Worker, duration};

use super::{
    Assignment, Needs, Supervisor,
    act::Live,
    journal::{Journal, Stored},
    offer::{Offered, offered},
    profile,
};
use crate::{
    ledger::{Ledger, Tx, Written},
    messages::admission::{Permit, provider_of},
    ports::{Interrupt, TickExit, Waiting},
    records::{Call, Entry, Outcome, Phase, Reason, Step},
    rules::{
        grammar::{CallState, Position},
        incidents::NewIncident,
        journal,
        next::{Next, next},
        phase::Move,
    },
};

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
    let mut granted = std::pin::pin!(needs.admission.acquire(provider_of(&assignment.context.agent)));
    if !assignment.callers.is_empty() {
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
        outcome = run.work(supervisor) => outcome,
        () = stopwatch.reaches(deadline) => {
            let error = format!("it was not done after {}; see `limits.max_duration`", duration::show(limit));
            Ok(Outcome::ended(Reason::MaxDuration, error))
        }
    }
}

/// What answers a model's calls: the real tools, or a recording.
#[async_trait]
pub(super) trait Hands: Send {
    /// Ends with the call's result in the journal.
    async fn act(
        &mut self,
        run: &mut Run<'_>,
        call: &Call,
        state: CallState,
        tools: &[Offered],
    ) -> Result<(), Interrupt>;

    fn has_postcheck(&self, run: &Run<'_>) -> bool;

    /// Ends with its verdict in the journal.
    async fn postcheck(&mut self, run: &mut Run<'_>) -> Result<(), Interrupt>;
}

pub(super) struct Run<'a> {
    pub assignment: Assignment,
    pub agent: Arc<Agent>,
    pub profile: Arc<Profile>,
    pub steps: Vec<Step>,
    journal: &'a dyn Journal,
    /// How many of the steps the journal has.
    kept: usize,
    pub permit: Option<Permit>,
}

impl<'a> Run<'a> {
    pub fn new(mut assignment: Assignment, journal: &'a dyn Journal, steps: Vec<Step>) -> Self {
        let agent = assignment.context.agent.clone();
        let profile = profile(&agent, assignment.session.mode).unwrap_or(&agent.tick).clone();
        assignment.hops = assignment.hops.max(journal::leased(&steps).hops);
        Self { assignment, agent, profile, kept: steps.len(), steps, journal, permit: None }
    }

    pub fn needs(&self) -> &Needs {
        &self.assignment.needs
    }

    pub fn ledger(&self) -> &Ledger {
        &self.assignment.needs.ledger
    }

    async fn work(&mut self, supervisor: &dyn Supervisor) -> Result<Outcome, Interrupt> {
        let agent = self.agent.clone();
        let options = match &agent.worker {
            Worker::Outside(worker) => return self.hand_to(worker).await,
            Worker::Model(options) => options,
        };
        if !self.steps.iter().any(|step| matches!(step.entry, Entry::Prompt { .. })) {
            self.begin().await?;
        }
        self.converse(options, &mut Live { supervisor }).await
    }

    /// The loop. The journal holds a prompt.
    pub async fn converse(&mut self, options: &ModelOptions, hands: &mut dyn Hands) -> Result<Outcome, Interrupt> {
        let tools = offered(self).await?;
        let names: Vec<_> = tools.iter().map(|tool| tool.spec().name.as_str()).collect();
        loop {
            match next(&self.steps, &self.profile.limits, &names, hands.has_postcheck(self)) {
                Next::Think => self.think(options, &tools).await?,
                Next::Act(call, state) => hands.act(self, &call, state, &tools).await?,
                Next::Tell(text) => self.push(Entry::Notice { text })?,
                Next::Postcheck => hands.postcheck(self).await?,
                Next::End(outcome) => return Ok(outcome),
            }
        }
    }

    /// Adds a step, which is kept by the next append. Nothing outside happens before that.
    pub fn push(&mut self, entry: Entry) -> Result<(), Interrupt> {
        let position = Position::of(&self.steps);
        if !position.allows(&entry) {
            return Err(Interrupt::Crash(format!("step {} cannot follow {position:?}", self.steps.len())));
        }
        self.steps.push(Step {
            session: self.assignment.session.id,
            index: self.steps.len(),
            at: self.ledger().now(),
            elapsed_ms: self.assignment.stopwatch.elapsed().as_millis() as u64,
            entry,
        });
        Ok(())
    }

    /// Commits a step together with `with`. False, and no step, if a record in `with` has changed meanwhile.
    pub async fn try_append(&mut self, entry: Entry, with: Tx) -> Result<bool, Interrupt> {
        self.push(entry)?;
        match self.journal.append(&self.steps[self.kept..], with).await? {
            Written::Done => {
                self.kept = self.steps.len();
                Ok(true)
            }
            Written::Contested => {
                self.steps.pop();
                Ok(false)
            }
            Written::Deposed => Err(Interrupt::Exit(TickExit::Fenced)),
        }
    }

    pub async fn append(&mut self, entry: Entry) -> Result<(), Interrupt> {
        self.try_append(entry, Tx::default()).await.map(drop)
    }

    /// As one that came up in this session.
    pub fn own(&self, incident: NewIncident) -> NewIncident {
        incident.during(self.assignment.session.id, self.assignment.hops)
    }

    /// Holds a permit with this provider, waiting for one if need be.
    pub async fn take_permit(&mut self, provider: &str) {
        if self.permit.as_ref().is_none_or(|permit| permit.provider != provider) {
            self.permit = None;
            self.permit = Some(self.needs().admission.acquire(provider).await);
        }
    }

    /// Holds some permit, for work that calls no model.
    pub async fn take_any_permit(&mut self) {
        if self.permit.is_none() {
            self.permit = Some(self.needs().admission.acquire(provider_of(&self.agent)).await);
        }
    }

    pub fn time_left(&self) -> Duration {
        let deadline = self.assignment.began_at + self.profile.limits.max_duration;
        deadline.saturating_sub(self.assignment.stopwatch.elapsed())
    }
}
