//! A session in progress: its journal so far, and its permit.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tickd_config::{Agent, Permissions, Profile};

use super::{Assignment, Needs, journal::Journal, profile};
use crate::{
    ledger::{Ledger, Remains, Tx, Written},
    messages::{admission::provider_of, permit::Permit},
    ports::{Interrupt, TickExit},
    records::{Entry, Exposure, Origin, Step},
    rules::{fairness::Urgency, grammar::Position, incidents::NewIncident, journal},
    util::watched::Watched,
};

pub(super) struct Run<'a> {
    pub assignment: Assignment,
    pub agent: Arc<Agent>,
    pub profile: Arc<Profile>,
    pub steps: Vec<Step>,
    journal: &'a dyn Journal,
    /// How many of the steps the journal has.
    kept: usize,
    /// How many of them it must have in the end. See [`Self::hold`].
    due: usize,
    /// What goes with the steps that are held.
    pub held: Tx,
    pub permit: Option<Permit>,
    /// By their ids, so that no PDF is read for each call anew.
    pub attached_texts: Watched<BTreeMap<String, Result<String, String>>>,
}

impl<'a> Run<'a> {
    pub fn new(mut assignment: Assignment, journal: &'a dyn Journal, steps: Vec<Step>) -> Self {
        let agent = assignment.context.agent.clone();
        let profile = profile(&agent, assignment.session.mode).unwrap_or(&agent.tick).clone();
        assignment.hops = assignment.hops.max(journal::leased(&steps).hops);
        Self {
            assignment,
            agent,
            profile,
            kept: steps.len(),
            due: steps.len(),
            held: Tx::default(),
            steps,
            journal,
            permit: None,
            attached_texts: Watched::default(),
        }
    }

    pub fn needs(&self) -> &Needs {
        &self.assignment.needs
    }

    pub fn ledger(&self) -> &Ledger {
        &self.assignment.needs.ledger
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

    /// Adds a step that shares the next commit, or the one that closes the session. `with` must have no fence.
    ///
    /// A crash before then loses the step, so [`Self::keep`] comes before any wait that can be long.
    pub fn hold(&mut self, entry: Entry, with: Tx) -> Result<(), Interrupt> {
        self.push(entry)?;
        self.due = self.steps.len();
        self.held.append(with);
        Ok(())
    }

    /// Commits the steps that are held, if there are any.
    pub async fn keep(&mut self) -> Result<(), Interrupt> {
        if self.due > self.kept {
            self.commit(self.due, Tx::default()).await?;
        }
        Ok(())
    }

    /// Commits a step together with `with`. False, and no step, if a record in `with` has changed meanwhile.
    pub async fn try_append(&mut self, entry: Entry, with: Tx) -> Result<bool, Interrupt> {
        self.push(entry)?;
        let is_kept = self.commit(self.steps.len(), with).await?;
        if !is_kept {
            self.steps.pop();
        }
        Ok(is_kept)
    }

    async fn commit(&mut self, until: usize, with: Tx) -> Result<bool, Interrupt> {
        let mut records = self.held.clone();
        records.append(with);
        match self.journal.append(&self.steps[self.kept..until], records).await? {
            Written::Done => {
                self.kept = until;
                self.due = until;
                self.held = Tx::default();
                Ok(true)
            }
            Written::Contested => Ok(false),
            Written::Deposed => Err(Interrupt::Exit(TickExit::Fenced)),
        }
    }

    pub fn into_remains(mut self) -> Remains {
        self.steps.truncate(self.due);
        Remains { steps: self.steps, stored: self.kept, with: self.held }
    }

    /// Commits records that are no step, under the journal's fence.
    pub async fn keep_beside(&self, records: Tx) -> Result<(), Interrupt> {
        Ok(self.journal.append(&[], records).await.map(drop)?)
    }

    pub async fn append(&mut self, entry: Entry) -> Result<(), Interrupt> {
        self.try_append(entry, Tx::default()).await.map(drop)
    }

    /// As one that came up in this session.
    pub fn own(&self, incident: NewIncident) -> NewIncident {
        incident.during(self.assignment.session.id, self.assignment.hops, &self.steps)
    }

    pub fn exposure(&self) -> Option<&Exposure> {
        journal::exposure(&self.steps)
    }

    /// Of what this session writes.
    pub fn origin(&self) -> Origin {
        Origin::Session(self.exposure().cloned())
    }

    /// Before the step that holds the text. Only the first time counts.
    pub fn expose(&mut self, exposure: Option<Exposure>) -> Result<(), Interrupt> {
        match exposure {
            Some(exposure) if self.exposure().is_none() => self.push(Entry::Exposed(exposure)),
            _ => Ok(()),
        }
    }

    /// Its own and its callers', since no agent may have another do unasked what it would have to ask for itself.
    pub fn exposure_rules(&self) -> impl Iterator<Item = &Permissions> {
        let callers = self.assignment.callers.iter().map(|caller| &caller.profile);
        callers.chain([&self.profile]).map(|profile| &profile.tools).filter(|tools| tools.minds_exposure())
    }

    /// Holds a permit with this provider, waiting for one if need be.
    pub async fn take_permit(&mut self, provider: &str) -> Result<(), Interrupt> {
        if self.permit.as_ref().is_none_or(|permit| permit.provider != provider) {
            self.permit = None;
            self.keep().await?;
            self.assignment.stopwatch.pause();
            self.permit = Some(self.needs().admission.acquire(provider, &self.agent.name, Urgency::UnderWay).await);
            self.assignment.stopwatch.run_from(Duration::ZERO);
        }
        Ok(())
    }

    /// Holds some permit, for work that calls no model.
    pub async fn take_any_permit(&mut self) -> Result<(), Interrupt> {
        if self.permit.is_none() {
            self.take_permit(provider_of(&self.agent.clone())).await?;
        }
        Ok(())
    }

    /// For a wait on some other party. The permit is given back, unless the answer is there at once.
    pub async fn without_permit<T>(&mut self, wait: impl Future<Output = T>) -> T {
        let mut wait = std::pin::pin!(wait);
        if let Some(answer) = wait.as_mut().now_or_never() {
            return answer;
        }
        self.permit = None;
        wait.await
    }

    pub fn time_left(&self) -> Duration {
        let deadline = self.assignment.began_at + self.profile.limits.max_duration;
        deadline.saturating_sub(self.assignment.stopwatch.elapsed())
    }
}
