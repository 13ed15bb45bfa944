//! Delegation: a child session, run by a child actor, on the caller's time and budget.

use std::{sync::Arc, time::Duration};

use ractor::Actor;
use serde_json::Value;
use tickd_config::{Agent, Offer};

use super::{Assignment, Exit, Halt, Run, Tick, act::refusal, approval};
use crate::{
    World,
    ports::{Effect, ToolSpec},
    queries,
    records::{Entry, Mark, Mode, Outcome, Phase, Reason, Session, Step, ToolResult, Trigger, Usage},
    recovery,
    rules::journal,
    store::{Db, StoreError, Tx},
    text,
};

const MAX_DEPTH: usize = 5;

pub(super) fn spec(agent: &Agent) -> ToolSpec {
    let safe: String =
        agent.name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect();
    let description =
        format!("Give a task to the agent {} and get its answer. {}", agent.name, text::line(&agent.description, 200));
    let spec = ToolSpec::new(&format!("delegate_to_{safe}"), Effect::World, description.trim(), &[("task", "string")]);
    ToolSpec { group: "agents".into(), offer: Offer::Always, ..spec }
}

/// Closes what a journal that is cut off leaves open: delegates, however deep, and a question to a person.
/// Returns what those delegates spent.
pub(crate) async fn loose_end(
    world: &World,
    db: &Db,
    tx: &mut Tx,
    steps: &[Step],
    outcome: &Outcome,
) -> Result<Usage, StoreError> {
    let (mut last, mut open) = (steps.last().cloned(), Vec::new());
    while let Some(Entry::Delegated { session }) = last.as_ref().map(|step| &step.entry) {
        let Some(session) = db.get::<Session>(session).await? else { break };
        let steps = queries::journal(db, session.id).await?;
        tx.expect::<Step>(Step::key(session.id, steps.len()), None);
        open.push((session, journal::usage(&steps)));
        last = steps.last().cloned();
    }
    if let Some(Step { entry: Entry::Asked { approval }, session, .. }) = last {
        let mut top = db.get::<Session>(session).await?;
        while let Some(parent) = top.as_ref().and_then(|session| session.parent) {
            top = db.get(parent).await?;
        }
        approval::withdraw(tx, approval, top.as_ref().map_or("", |session| &session.agent));
    }
    let mut spent = Usage::default();
    for (mut session, own) in open.into_iter().rev() {
        spent = spent + own;
        session.usage = spent;
        session.end(outcome.clone(), world.now());
        tx.put(&session);
    }
    Ok(spent)
}

impl Run {
    pub(super) async fn delegate(&mut self, other: &Arc<Agent>, arguments: &Value) -> Result<(), Halt> {
        let world = self.job.world.clone();
        if !matches!(self.last(), Some(Entry::Delegated { .. })) {
            let refused = match arguments["task"].as_str().filter(|task| !task.trim().is_empty()) {
                None => "Bad arguments: `task` must say what to do.".into(),
                Some(_) if self.job.callers.len() >= MAX_DEPTH => {
                    format!("Delegation goes at most {MAX_DEPTH} deep. Do this yourself.")
                }
                Some(task) => self.open_child(other, task).await.map(|()| String::new())?,
            };
            if !refused.is_empty() {
                return self.answer(refusal(refused, None), Tx::default()).await.map(drop);
            }
        }
        let Some(&Step { entry: Entry::Delegated { session: id }, elapsed_ms, .. }) = self.steps.last() else {
            return Err(Halt::Crash("a delegation is missing from the journal".into()));
        };
        let mut session: Session =
            self.db.get(id).await?.ok_or(Halt::Crash("a delegate's session is missing".into()))?;
        let outcome = self.run_child(other, &session, Duration::from_millis(elapsed_ms)).await?;
        loop {
            let (mut tx, steps) = (Tx::default(), queries::journal(&self.db, id).await?);
            tx.expect::<Step>(Step::key(id, steps.len()), None);
            session.usage = journal::usage(&steps) + loose_end(&world, &self.db, &mut tx, &steps, &outcome).await?;
            session.end(outcome.clone(), world.now());
            tx.put(&session);
            recovery::after_job(&world, &self.db, &mut tx, other, &session, &steps).await?;
            let output = match &outcome {
                Outcome::Succeeded(result) => result.clone(),
                Outcome::Otherwise(failure) => {
                    format!("{} did not finish ({}): {}", other.name, failure.reason, failure.error)
                }
            };
            let result = ToolResult {
                output,
                error: outcome.failure().is_some(),
                mark: Some(Mark::Spent(session.usage)),
                ..ToolResult::default()
            };
            if self.answer(result, tx).await? {
                return Ok(());
            }
        }
    }

    /// Answers a call that is refused. If it began before a restart, its delegate is ended too.
    pub(super) async fn refuse(&mut self, refused: ToolResult) -> Result<(), Halt> {
        let outcome = Outcome::because(Reason::Cancelled, "its caller may no longer delegate to it");
        loop {
            let (mut tx, mut result) = (Tx::default(), refused.clone());
            if matches!(self.last(), Some(Entry::Delegated { .. })) {
                let spent = loose_end(&self.job.world, &self.db, &mut tx, &self.steps, &outcome).await?;
                result.mark = Some(Mark::Spent(spent));
            }
            if self.answer(result, tx).await? {
                return Ok(());
            }
        }
    }

    async fn open_child(&mut self, other: &Agent, task: &str) -> Result<(), Halt> {
        let now = self.job.world.now();
        let session = Session {
            phase: Phase::Running,
            started_at: Some(now),
            parent: Some(self.job.session.id),
            model: other.model().map(|options| options.primary.to_string()),
            ..Session::new(&other.name, Mode::Subagent, Trigger::Delegation, now)
        };
        let mut tx = Tx::default();
        tx.put(&session).put(&Step {
            session: session.id,
            index: 0,
            at: now,
            elapsed_ms: 0,
            entry: Entry::Input { text: task.into() },
        });
        self.try_append(Entry::Delegated { session: session.id }, tx).await.map(drop)
    }

    async fn run_child(&mut self, other: &Arc<Agent>, session: &Session, began_at: Duration) -> Result<Outcome, Halt> {
        let mut job =
            Box::new(Assignment { session: session.clone(), began_at, exit: Arc::default(), ..self.job.clone() });
        job.callers.push((self.agent.clone(), journal::usage(journal::turn(&self.steps))));
        job.context.agent = other.clone();
        let shared = self.job.context.secrets().filter(|_| self.agent.share_credentials);
        (job.context.inherited, job.context.receives_given_secrets) = (shared.map(String::from).collect(), false);
        let exit = job.exit.clone();
        self.place = None;
        let (_, done) = Actor::spawn_linked(None, Tick, job, self.myself.clone())
            .await
            .map_err(|error| Halt::Crash(error.to_string()))?;
        let _ = done.await;
        self.job.world.ports.host.settle(self.job.context.scope).await;
        match exit.get().cloned() {
            Some(Exit::Ended(outcome)) => Ok(outcome),
            Some(Exit::ProviderLost(failure, _)) => Ok(Outcome::Otherwise(failure)),
            Some(exit) => Err(Halt::Exit(exit)),
            // The daemon resumes caller and delegate together, and counts it as one crash.
            None => Err(Halt::Crash(format!("its delegate {} crashed", other.name))),
        }
    }
}
