//! Calling the model: budgets, retries, fallbacks, and keeping within its window.

use tickd_config::{Agent, ModelOptions, ModelRef};
use tokio::time::Instant;

use super::{Exit, Halt, Offered, Run, call_model};
use crate::{
    TextInFlight, World, admission,
    incidents::{self, Trouble},
    ports::{ModelError, Request, ToolSpec},
    records::{Entry, Failure, Incident, Reason, Usage, WORKSPACE},
    rules::{
        backoff::{self, Tries},
        budget::{self, Standing},
        context::{self, Compaction, View},
        journal,
    },
    store::{Db, StoreError, Tx},
};

/// Fails if a daily ceiling of one of these agents, or the workspace's, is reached. Otherwise gives the tallies
/// that the next call is charged to, and adds to `tx` a warning for each ceiling that is newly near.
pub(crate) async fn check_daily_budgets(
    world: &World,
    db: &Db,
    tx: &mut Tx,
    agents: &[&Agent],
) -> Result<Result<Vec<String>, Failure>, StoreError> {
    let (workspace, mut tallies) = (world.workspace(), Vec::new());
    let own = agents.iter().map(|agent| (agent.name.as_str(), &agent.budget));
    for (payer, ceiling) in own.chain([(WORKSPACE, &workspace.settings.budget)]) {
        let tally = budget::tally_of(payer, &workspace.settings, world.now());
        if tallies.contains(&tally) {
            continue;
        }
        let spent = if *ceiling == Default::default() { Default::default() } else { db.tally(&tally).await? };
        let who = if payer == WORKSPACE { "the workspace" } else { payer };
        match budget::daily(spent, ceiling) {
            Standing::Spent(what) => {
                let failure = Failure::new(Reason::Budget, format!("{who} has spent today's budget: {what}"));
                return Ok(Err(Failure { daily_budget_of: Some(payer.into()), ..failure }));
            }
            Standing::Near(what)
                if db.get::<Incident>(Incident::id_of(payer, incidents::BUDGET_WARNING)).await?.is_none() =>
            {
                let trouble = Trouble::new(
                    payer,
                    incidents::BUDGET_WARNING,
                    format!("{who} has used 80% of today's budget: {what}"),
                );
                incidents::raise(world, db, tx, Trouble { workspace_wide: payer == WORKSPACE, ..trouble }).await?;
            }
            _ => {}
        }
        tallies.push(tally);
    }
    Ok(Ok(tallies))
}

/// What the model is asked for.
#[derive(Clone, Copy)]
enum Ask<'a> {
    Turn(&'a [&'a ToolSpec]),
    Summary { before: usize, window: u64 },
}

impl Run {
    pub(super) async fn think(&mut self, options: &ModelOptions, tools: &[Offered]) -> Result<(), Halt> {
        let specs: Vec<_> = tools.iter().map(Offered::spec).collect();
        let model = backoff::order(options, &self.steps).first().copied().unwrap_or(&options.primary);
        self.compact(options, &specs, options.window(model, &self.job.context.workspace.settings)).await?;
        match self.complete(options, Ask::Turn(&specs)).await {
            Err(Halt::Exit(Exit::Ended(outcome)))
                if outcome.failure().is_some_and(|failure| failure.reason == Reason::ContextOverflow) =>
            {
                // The window is smaller than the setting says, by how much nobody knows.
                let window = context::view(&self.steps).tokens(&specs) * 2 / 3;
                if !self.compact(options, &specs, window).await? {
                    return Err(Halt::Exit(Exit::Ended(outcome)));
                }
                self.complete(options, Ask::Turn(&specs)).await
            }
            done => done,
        }
    }

    /// Whether anything was compacted.
    async fn compact(&mut self, options: &ModelOptions, tools: &[&ToolSpec], window: u64) -> Result<bool, Halt> {
        let length = self.steps.len();
        while context::is_full(context::view(&self.steps).tokens(tools), window) {
            match context::compact(&self.steps) {
                Some(Compaction::DropOutput { before }) => {
                    self.push(Entry::Compacted { before, summary: None, usage: Usage::default() })
                }
                Some(Compaction::Summarise { before }) => {
                    self.complete(options, Ask::Summary { before, window }).await?
                }
                None => break,
            }
        }
        Ok(self.steps.len() > length)
    }

    /// Tries each model in turn. A failure that may pass is retried first.
    async fn complete(&mut self, options: &ModelOptions, ask: Ask<'_>) -> Result<(), Halt> {
        let mut last = ModelError::new(Reason::ProviderUnavailable, "no model could be tried");
        let mut models = backoff::order(options, &self.steps).into_iter().peekable();
        while let Some(model) = models.next() {
            let fallback = models.peek().copied();
            let (mut tries, began) = (Tries::new(options, fallback.is_some()), Instant::now());
            loop {
                let (result, called) = match self.turn_to_call(model).await {
                    Ok(()) => (self.attempt(options, model, fallback, ask).await?, true),
                    Err(closed) => (Err(closed), false),
                };
                let Err(error) = result else { return Ok(()) };
                let view = self.view(ask);
                if error.stale_reasoning && view.stale_replies < view.replies() {
                    self.push(Entry::ReasoningDropped);
                    continue;
                }
                if error.failure.reason.rules_out_the_model() && fallback.is_some() {
                    break;
                }
                if !error.failure.reason.is_transient() {
                    return Err(error.failure.into());
                }
                last = error;
                let wait = tries.wait(called, last.retry_after, began.elapsed(), fastrand::f64());
                let Some(wait) = wait.filter(|wait| *wait < self.time_left()) else { break };
                tracing::debug!("{}; trying again in {wait:.1?}", last.failure.error);
                self.place = None;
                tokio::time::sleep(wait).await;
            }
        }
        Err(Halt::Exit(Exit::ProviderLost(last.failure, last.retry_after)))
    }

    /// The place comes first, because the provider may ask for a pause while this tick stands in line.
    async fn turn_to_call(&mut self, model: &ModelRef) -> Result<(), ModelError> {
        loop {
            self.take_place(&model.provider).await;
            if let Some(answer) = admission::try_gate(&self.job.world, model).await {
                return answer;
            }
            self.place = None;
            tokio::time::sleep(admission::ASK_AGAIN).await;
        }
    }

    fn view(&self, ask: Ask<'_>) -> View<'_> {
        match ask {
            Ask::Turn(_) => context::view(&self.steps),
            Ask::Summary { before, window } => context::summary_request(&self.steps[..before], window),
        }
    }

    /// One call, charged before it goes out and corrected when it is answered.
    async fn attempt(
        &mut self,
        options: &ModelOptions,
        model: &ModelRef,
        fallback: Option<&ModelRef>,
        ask: Ask<'_>,
    ) -> Result<Result<(), ModelError>, Halt> {
        let (world, workspace) = (self.job.world.clone(), self.job.world.workspace());
        let tools = if let Ask::Turn(tools) = ask { tools } else { &[] };
        let estimate = budget::estimate(self.view(ask).tokens(tools), model, &workspace.settings);
        let tallies = self.charge(estimate).await?;
        let view = self.view(ask);
        let show = |text: &str| {
            if let Ask::Turn(_) = ask {
                let (session, agent) = (self.job.session.id, self.agent.name.clone());
                world.show(TextInFlight { session, agent, index: self.steps.len(), text: text.into() });
            }
        };
        let needs_tools = self.agent.names_tools(&self.profile);
        let request = Request { tools, needs_tools, progress: &show, ..view.request(model, options) };
        let answer = call_model(&*world.ports.model, &workspace, request, estimate).await;
        admission::report(&world, model, &self.agent.name, answer.as_ref().err());
        let (spent, entry, result) = match (answer, ask) {
            (Ok(reply), Ask::Turn(_)) => (reply.usage, Entry::Reply(reply), Ok(())),
            (Ok(reply), Ask::Summary { before, .. }) => {
                (reply.usage, context::summarised(&self.steps[..before], reply), Ok(()))
            }
            (Err(error), _) => {
                let alerted =
                    Some(error.failure.reason).filter(|reason| reason.rules_out_the_model() && fallback.is_some());
                let entry =
                    Entry::Unanswered { error: error.failure.error.clone(), refunded: !error.maybe_billed, alerted };
                (if error.maybe_billed { estimate } else { Usage::default() }, entry, Err(error))
            }
        };
        world.metrics.spent(&spent);
        let mut tx = Tx::default();
        for tally in tallies {
            tx.add(tally, spent.tally().plus(estimate.tally().negated()));
        }
        let is_answer = matches!(&entry, Entry::Reply(reply) if reply.calls.is_empty());
        self.try_append(entry, tx).await?;
        if let (Err(ModelError { failure, .. }), Some(fallback)) = (&result, fallback)
            && failure.reason.rules_out_the_model()
        {
            let message = format!("it falls back to {fallback}, because of {}", failure.error);
            let trouble = Trouble::of_failure(&self.agent.name, failure, message);
            incidents::report(&world, trouble.during(self.job.session.id, self.job.hops)).await;
        }
        if is_answer {
            self.warn_of_budgets().await?;
        }
        Ok(result)
    }

    /// After a session's last call, because the next one may not come until tomorrow.
    async fn warn_of_budgets(&self) -> Result<(), Halt> {
        let mut tx = Tx::default();
        let _ = check_daily_budgets(&self.job.world, &self.db, &mut tx, &self.payers()).await?;
        if tx.is_empty() {
            return Ok(());
        }
        match self.db.commit(tx).await {
            // Stale: another tick has just given the same warning.
            Ok(()) | Err(StoreError::Stale(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn payers(&self) -> Vec<&Agent> {
        self.job.callers.iter().map(|(agent, _)| &**agent).chain([&*self.agent]).collect()
    }

    /// Checks every budget that this session spends from, and books the estimate to the daily ones.
    async fn charge(&mut self, estimate: Usage) -> Result<Vec<String>, Halt> {
        let (callers, agent) = (self.job.callers.clone(), self.agent.clone());
        let mut spent = Usage::default();
        for (payer, own) in callers
            .iter()
            .map(|(agent, spent)| (agent, *spent))
            .chain([(&agent, journal::usage(journal::turn(&self.steps)))])
            .rev()
        {
            spent = spent + own;
            if let Standing::Spent(what) = budget::per_tick(spent.tally(), &payer.budget) {
                return Err(Failure::new(
                    Reason::Budget,
                    format!("{} has spent this tick's budget: {what}", payer.name),
                )
                .into());
            }
        }
        loop {
            let mut tx = Tx::default();
            let tallies = check_daily_budgets(&self.job.world, &self.db, &mut tx, &self.payers()).await??;
            for tally in &tallies {
                tx.add(tally.clone(), estimate.tally());
            }
            if self.try_append(Entry::Calling { estimate }, tx).await? {
                return Ok(tallies);
            }
        }
    }
}
