//! The tick actor: the agent loop for one session, of whatever mode.
//!
//! It only appends to its journal, and what it does next depends on that journal alone.

mod act;
pub(crate) mod approval;
mod begin;
mod delegate;
pub(crate) mod model_call;
mod stopwatch;
mod think;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

pub(crate) use act::{Offered, offered, refusal};
pub(crate) use begin::instruction;
pub(crate) use delegate::loose_end;
pub(crate) use model_call::call_model;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};
pub(crate) use think::check_daily_budgets;
use tickd_config::{Agent, Job, Profile, duration};
use tracing::Instrument;
use uuid::Uuid;

use self::stopwatch::Stopwatch;
use crate::{
    World,
    admission::{self, Place},
    daemon,
    ports::CallContext,
    queries,
    records::{Daemon, Entry, Failure, Mode, Outcome, Phase, Reason, Session, Stage, Step, Usage},
    rules::{
        journal,
        next::{Next, next},
    },
    store::{Db, StoreError, Tx},
};

/// A wait for a place that is longer than this shows as `queued`.
const NOTICEABLE: Duration = Duration::from_millis(200);

/// How a tick actor ended, unless it crashed.
#[derive(Clone, Debug)]
pub(crate) enum Exit {
    Ended(Outcome),
    /// A failure that `schedule.retry` may get past, with the wait that the provider asked for.
    ProviderLost(Failure, Option<Duration>),
    /// It was only waiting when the server began to stop, and goes on at the next start.
    Suspended(Phase),
    /// The session has another writer now.
    Fenced,
}

/// Why the loop stops short.
pub(crate) enum Halt {
    Exit(Exit),
    Crash(String),
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Exit(Exit::Ended(Outcome::Otherwise(failure)))
    }
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        Self::Crash(error.to_string())
    }
}

pub(crate) fn profile(agent: &Agent, mode: Mode) -> Option<&Arc<Profile>> {
    match mode {
        Mode::Daemon => Some(&agent.tick),
        Mode::Task => agent.task.as_ref(),
        Mode::Chat => agent.chat.as_ref(),
        Mode::Subagent => agent.subagent.as_ref(),
    }
}

#[derive(Clone)]
pub(crate) struct Assignment {
    pub world: Arc<World>,
    pub session: Session,
    pub context: CallContext,
    /// Of the session that the daemon opened, which fences its delegates' journals too.
    attempt: u64,
    daemon: ActorRef<daemon::Message>,
    last_success: Option<Uuid>,
    precheck_digest: Option<String>,
    /// The agents that it works for, outermost first, with what each had spent on its own tick.
    pub callers: Vec<(Arc<Agent>, Usage)>,
    pub hops: u32,
    stopwatch: Arc<Stopwatch>,
    /// The stopwatch's reading when this session's own time limit began.
    began_at: Duration,
    pub exit: Arc<OnceLock<Exit>>,
}

impl Assignment {
    pub fn new(
        world: &Arc<World>,
        agent: &Arc<Agent>,
        session: &Session,
        record: &Daemon,
        daemon: ActorRef<daemon::Message>,
    ) -> Box<Self> {
        let context = CallContext {
            workspace: world.workspace(),
            agent: agent.clone(),
            scope: session.id,
            inherited: Vec::new(),
            receives_given_secrets: true,
        };
        Box::new(Self {
            world: world.clone(),
            session: session.clone(),
            context,
            attempt: session.attempt,
            daemon,
            last_success: record.last_success,
            precheck_digest: record.precheck_digest.clone(),
            callers: Vec::new(),
            hops: 0,
            stopwatch: Arc::default(),
            began_at: Duration::ZERO,
            exit: Arc::default(),
        })
    }

    fn report(&self, phase: Phase) {
        let _ = self.daemon.cast(daemon::Message::Phase(self.context.scope, self.attempt, phase));
    }
}

pub(crate) struct Tick;

impl Actor for Tick {
    type Msg = Box<Assignment>;
    type State = ();
    type Arguments = Box<Assignment>;

    async fn pre_start(
        &self,
        myself: ActorRef<Self::Msg>,
        assignment: Box<Assignment>,
    ) -> Result<(), ActorProcessingErr> {
        myself.cast(assignment).map_err(|_| "the tick was stopped before it began".into())
    }

    async fn handle(
        &self,
        myself: ActorRef<Self::Msg>,
        job: Box<Assignment>,
        _: &mut (),
    ) -> Result<(), ActorProcessingErr> {
        let span = tracing::info_span!(parent: None, "tick", agent = %job.session.agent, session = %job.session.id);
        let (word, provider) = (job.exit.clone(), provider_of(&job.context.agent));
        let run = async {
            // Most of its memory is taken only once it has a place, so that a long queue stays small.
            let place = wait_for_place(&job, &provider).await?;
            Box::pin(Run::start(*job, myself.get_cell(), place)).await
        };
        let exit = match run.instrument(span).await {
            Ok(outcome) => Exit::Ended(outcome),
            Err(Halt::Exit(exit)) => exit,
            Err(Halt::Crash(why)) => return Err(why.into()),
        };
        let _ = word.set(exit);
        myself.stop(None);
        Ok(())
    }

    /// The loop watches its delegate itself.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Self::Msg>,
        _: SupervisionEvent,
        _: &mut (),
    ) -> Result<(), ActorProcessingErr> {
        Ok(())
    }
}

fn provider_of(agent: &Agent) -> String {
    agent.model().map_or(admission::NO_PROVIDER, |options| &options.primary.provider).into()
}

async fn wait_for_place(job: &Assignment, provider: &str) -> Result<Place, Halt> {
    let mut granted = std::pin::pin!(admission::acquire(&job.world, provider));
    if !job.callers.is_empty() {
        return Ok(granted.await);
    }
    if let Ok(place) = tokio::time::timeout(NOTICEABLE, &mut granted).await {
        return Ok(place);
    }
    let visible = job.session.phase == Phase::Running;
    let report = |phase| visible.then(|| job.report(phase));
    report(Phase::Queued);
    tokio::select! {
        place = granted => {
            report(Phase::Running);
            Ok(place)
        }
        () = job.world.stopping() => Err(Halt::Exit(Exit::Suspended(if visible { Phase::Queued } else { job.session.phase.clone() }))),
    }
}

/// A session in progress.
pub(crate) struct Run {
    pub job: Assignment,
    pub db: Db,
    pub agent: Arc<Agent>,
    profile: Arc<Profile>,
    myself: ActorCell,
    pub steps: Vec<Step>,
    /// How many of the steps are in the store.
    stored: usize,
    place: Option<Place>,
}

impl Run {
    async fn start(mut job: Assignment, myself: ActorCell, place: Place) -> Result<Outcome, Halt> {
        let (db, agent) = (job.world.db.patient(), job.context.agent.clone());
        let profile = profile(&agent, job.session.mode).unwrap_or(&agent.tick).clone();
        let steps = queries::journal(&db, job.session.id).await?;
        job.hops = job.hops.max(journal::leased(&steps).1);
        job.stopwatch.run_from(Duration::from_millis(steps.last().map_or(0, |step| step.elapsed_ms)));
        let (stopwatch, limit) = (job.stopwatch.clone(), profile.limits.max_duration);
        let deadline = job.began_at + limit;
        tracing::debug!("started ({})", job.session.trigger);
        let mut run = Self { job, db, agent, profile, myself, stored: steps.len(), steps, place: Some(place) };
        tokio::select! {
            biased;
            outcome = run.work() => outcome,
            () = stopwatch.reaches(deadline) => {
                Ok(Outcome::because(Reason::MaxDuration, format!("it was not done after {}; see `limits.max_duration`", duration::show(limit))))
            }
        }
    }

    async fn work(&mut self) -> Result<Outcome, Halt> {
        let agent = self.agent.clone();
        let options = match &agent.job {
            Job::Command(command) => return self.plain_job(command).await,
            Job::Model(options) => options,
        };
        if !self.steps.iter().any(|step| matches!(step.entry, Entry::Prompt { .. })) {
            self.begin().await?;
        }
        let has_events = !journal::leased(&self.steps).0.is_empty();
        let tools = offered(&self.job.world, &self.job.context, &self.profile, has_events).await?;
        let postcheck = agent.postcheck.as_ref().filter(|_| self.job.session.mode == Mode::Daemon);
        let names: Vec<_> = tools.iter().map(|tool| tool.spec().name.as_str()).collect();
        loop {
            match next(&self.steps, &self.profile.limits, &names, postcheck.is_some()) {
                Next::Think => self.think(options, &tools).await?,
                Next::Act(call) => self.act(&call, &tools).await?,
                Next::Tell(text) => self.push(Entry::Notice { text }),
                Next::Postcheck => {
                    drop(self.check(Stage::Postcheck, postcheck.map_or("", String::as_str), None).await?)
                }
                Next::End(outcome) => return Ok(outcome),
            }
        }
    }

    /// Adds a step, which is stored by the next commit. Nothing outside happens before that commit.
    fn push(&mut self, entry: Entry) {
        let elapsed_ms = self.job.stopwatch.elapsed().as_millis() as u64;
        self.steps.push(Step {
            session: self.job.session.id,
            index: self.steps.len(),
            at: self.job.world.now(),
            elapsed_ms,
            entry,
        });
    }

    fn last(&self) -> Option<&Entry> {
        self.steps.last().map(|step| &step.entry)
    }

    /// Commits a step together with `with`. False, and no step, if a record in `with` has changed meanwhile.
    async fn try_append(&mut self, entry: Entry, with: Tx) -> Result<bool, Halt> {
        self.push(entry);
        let mut tx = Tx::default();
        tx.expect::<Session>(self.job.context.scope, Some(self.job.attempt));
        tx.expect::<Step>(Step::key(self.job.session.id, self.stored), None);
        let own = tx.conditions();
        for step in &self.steps[self.stored..] {
            tx.put(step);
        }
        tx.append(with);
        match self.db.commit(tx).await {
            Ok(()) => self.stored = self.steps.len(),
            Err(StoreError::Stale(place)) if place < own => return Err(Halt::Exit(Exit::Fenced)),
            Err(StoreError::Stale(_)) => return Ok(self.steps.pop().is_none()),
            Err(error) => return Err(error.into()),
        }
        Ok(true)
    }

    async fn append(&mut self, entry: Entry) -> Result<(), Halt> {
        self.try_append(entry, Tx::default()).await.map(drop)
    }

    /// Holds a place with this provider, waiting for one if need be.
    async fn take_place(&mut self, provider: &str) {
        if self.place.as_ref().is_none_or(|place| place.provider != provider) {
            self.place = None;
            self.place = Some(admission::acquire(&self.job.world, provider).await);
        }
    }

    fn time_left(&self) -> Duration {
        (self.job.began_at + self.profile.limits.max_duration).saturating_sub(self.job.stopwatch.elapsed())
    }
}
