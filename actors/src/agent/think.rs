//! Getting the model's next reply: budgets, retries, fallbacks, and keeping within its window.

use tickd_config::{Agent, ModelOptions, ModelRef};
use tokio::time::Instant;

use super::offer::Offered;
use super::run::Run;
use super::{TextInFlight, call_model};
use crate::ledger::{Accounts, DailyBudgets, Tx};
use crate::messages::admission::ASK_AGAIN;
use crate::ports::{Interrupt, ModelError, ReplySchema, Request, TickExit, ToolSpec};
use crate::records::{Entry, Failure, Outcome, Reason, Reply, Usage};
use crate::rules::breaker::Gate;
use crate::rules::budget::{self, BudgetLevel};
use crate::rules::context::{self, Compaction, View};
use crate::rules::incidents::NewIncident;
use crate::rules::retries::{self, Tries};
use crate::rules::{journal, output};

/// What the model is asked for.
#[derive(Clone, Copy)]
enum Ask<'a> {
    Turn(&'a [&'a ToolSpec]),
    Summary { before: usize, window: u64 },
}

/// One model of an agent's chain, and what is asked of it.
#[derive(Clone, Copy)]
struct Question<'a> {
    options: &'a ModelOptions,
    model: &'a ModelRef,
    fallback: Option<&'a ModelRef>,
    ask: Ask<'a>,
}

enum Attempt {
    /// The reply is in the journal.
    Answered,
    Failed(ModelError),
    /// The pause that all agents share kept it from going out.
    HeldBack(ModelError),
}

impl Run<'_> {
    pub(super) async fn think(&mut self, options: &ModelOptions, tools: &[Offered]) -> Result<(), Interrupt> {
        let specs: Vec<_> = tools.iter().map(Offered::spec).collect();
        let model = retries::order(options, &self.steps).first().copied().unwrap_or(&options.primary);
        self.compact(options, &specs, options.window(model, &self.assignment.context.workspace.settings)).await?;
        match self.complete(options, Ask::Turn(&specs)).await {
            Err(Interrupt::Exit(TickExit::Ended(Outcome::NotSucceeded(failure))))
                if failure.reason == Reason::ContextOverflow =>
            {
                // The window is smaller than the setting says, by how much nobody knows.
                let window = context::view(&self.steps).tokens(&specs) * 2 / 3;
                if !self.compact(options, &specs, window).await? {
                    return Err(failure.into());
                }
                self.complete(options, Ask::Turn(&specs)).await
            }
            done => done,
        }
    }

    /// Whether anything was compacted.
    async fn compact(&mut self, options: &ModelOptions, tools: &[&ToolSpec], window: u64) -> Result<bool, Interrupt> {
        let length = self.steps.len();
        while context::is_full(context::view(&self.steps).tokens(tools), window) {
            match context::compact(&self.steps) {
                Some(Compaction::DropAttachments { before }) => self.push(Entry::AttachmentsDropped { before })?,
                Some(Compaction::DropOutput { before }) => {
                    self.push(Entry::Compacted { before, summary: None, usage: Usage::default() })?
                }
                Some(Compaction::Summarise { before }) => {
                    self.complete(options, Ask::Summary { before, window }).await?
                }
                None => break,
            }
        }
        Ok(self.steps.len() > length)
    }

    /// Tries each model in turn.
    async fn complete(&mut self, options: &ModelOptions, ask: Ask<'_>) -> Result<(), Interrupt> {
        let mut last = ModelError::new(Reason::ProviderUnavailable, "no model could be tried");
        let models = retries::order(options, &self.steps);
        for (index, model) in models.iter().enumerate() {
            match self.persist(Question { options, model, fallback: models.get(index + 1).copied(), ask }).await? {
                Some(error) => last = error,
                None => return Ok(()),
            }
        }
        Err(Interrupt::Exit(TickExit::ProviderLost { failure: last.failure, retry_after: last.retry_after }))
    }

    /// Asks one model until it answers. Gives its last error if another model should be tried.
    async fn persist(&mut self, question: Question<'_>) -> Result<Option<ModelError>, Interrupt> {
        let mut tries = Tries::new(question.options, question.fallback.is_some());
        let began = Instant::now();
        loop {
            let attempt = self.attempt(question).await?;
            let called = matches!(attempt, Attempt::Failed(_));
            let (Attempt::Failed(error) | Attempt::HeldBack(error)) = attempt else { return Ok(None) };
            if error.stale_reasoning && self.view(question.ask).has_reasoning() {
                self.push(Entry::ReasoningDropped)?;
                continue;
            }
            if let Some(fallback) = question.fallback.filter(|_| error.failure.reason.rules_out_the_model()) {
                let message = format!("it falls back to {fallback}, because of {}", error.failure.error);
                self.ledger()
                    .report(self.own(NewIncident::of_failure(&self.agent.name, &error.failure, message)))
                    .await;
                return Ok(Some(error));
            }
            if !error.failure.reason.is_transient() {
                return Err(error.failure.into());
            }
            let wait = tries.wait(called, error.retry_after, began.elapsed(), self.ledger().clock().random());
            let Some(wait) = wait.filter(|wait| *wait < self.time_left()) else { return Ok(Some(error)) };
            tracing::debug!("{}; trying again in {wait:.1?}", error.failure.error);
            self.permit = None;
            self.keep().await?;
            tokio::time::sleep(wait).await;
        }
    }

    async fn attempt(&mut self, question: Question<'_>) -> Result<Attempt, Interrupt> {
        loop {
            // The permit comes first, because the provider may ask for a pause while this tick stands in line.
            self.take_permit(&question.model.provider).await?;
            match self.needs().admission.gate(question.model).await {
                Gate::Open => return self.call(question).await,
                Gate::Closed(wait, failure) => {
                    return Ok(Attempt::HeldBack(ModelError { retry_after: Some(wait), ..failure.into() }));
                }
                Gate::Probing => {
                    self.permit = None;
                    self.keep().await?;
                    tokio::time::sleep(ASK_AGAIN).await;
                }
            }
        }
    }

    fn view(&self, ask: Ask<'_>) -> View<'_> {
        match ask {
            Ask::Turn(_) => context::view(&self.steps),
            Ask::Summary { before, window } => context::summary_request(&self.steps[..before], window),
        }
    }

    /// One call, charged before it goes out and corrected when it is answered.
    async fn call(&mut self, question: Question<'_>) -> Result<Attempt, Interrupt> {
        let tools = if let Ask::Turn(tools) = question.ask { tools } else { &[] };
        let tokens = self.view(question.ask).tokens(tools);
        let estimate = budget::estimate(tokens, question.model, &self.ledger().workspace().settings);
        let model = question.model.to_string();
        let accounts = self.charge(&model, estimate).await?;
        let answer = self.send(question, tools, estimate).await;
        let spent = budget::spent(&answer, estimate);
        self.needs().admission.report(question.model, &self.agent.name, answer.as_ref().err());
        self.needs().metrics.spent(&spent);
        let mut tx = Tx::default();
        accounts.correct(&mut tx, &model, estimate, spent);
        match (answer, question.ask) {
            (Ok(reply), Ask::Turn(_)) => {
                let is_last = reply.calls.is_empty();
                self.hold(Entry::Reply(reply), tx)?;
                if is_last {
                    self.warn_of_budgets().await?;
                }
            }
            (Ok(reply), Ask::Summary { before, .. }) => {
                self.try_append(context::summarised(&self.steps[..before], reply), tx).await?;
            }
            (Err(error), _) => {
                let reason = error.failure.reason;
                let unanswered = Entry::Unanswered {
                    error: error.failure.error.clone(),
                    refunded: !error.maybe_billed,
                    usage: error.usage.as_deref().copied(),
                    alerted: (reason.rules_out_the_model() && question.fallback.is_some()).then_some(reason),
                };
                self.try_append(unanswered, tx).await?;
                return Ok(Attempt::Failed(error));
            }
        }
        Ok(Attempt::Answered)
    }

    async fn send(&self, question: Question<'_>, tools: &[&ToolSpec], estimate: Usage) -> Result<Reply, ModelError> {
        let show = |text: &str| {
            if let Ask::Turn(_) = question.ask {
                let _ = self.needs().texts.send(TextInFlight {
                    session: self.assignment.session.id,
                    agent: self.agent.name.clone(),
                    index: self.steps.len(),
                    text: text.into(),
                });
            }
        };
        let view = self.view(question.ask);
        let needs_tools = self.agent.needs_tools(&self.profile, question.model, &self.assignment.context.workspace);
        let schema =
            output::schema(&self.agent, self.assignment.session.mode).filter(|_| matches!(question.ask, Ask::Turn(_)));
        let schema =
            schema.map(|schema| ReplySchema { json: &schema.json, is_due: output::is_being_corrected(&self.steps) });
        let sees = question.options.sees(question.model, &self.assignment.context.workspace.settings);
        let shown = self.show(&view.attachments(), sees).await;
        let request = Request {
            tools,
            needs_tools,
            schema,
            shown: &shown,
            progress: &show,
            ..view.request(question.model, question.options)
        };
        call_model(&*self.needs().model, &self.ledger().workspace(), request, estimate).await
    }

    /// After a session's last call, because the next one may not come until tomorrow.
    pub(super) async fn warn_of_budgets(&self) -> Result<(), Interrupt> {
        let mut tx = Tx::default();
        self.ledger().check_daily_budgets(&mut tx, &self.payers(), &self.held).await?;
        if !tx.is_empty() {
            // If it is not applied, another tick has just given the same warning.
            self.ledger().try_commit(tx).await?;
        }
        Ok(())
    }

    fn payers(&self) -> Vec<&Agent> {
        self.assignment.callers.iter().map(|caller| &*caller.agent).chain([&*self.agent]).collect()
    }

    /// What a delegate spends counts against each of its callers too.
    fn check_tick_budgets(&self) -> Result<(), Failure> {
        let own = (&self.agent, journal::usage(journal::turn(&self.steps)));
        let callers = self.assignment.callers.iter().rev().map(|caller| (&caller.agent, caller.spent));
        let mut spent = Usage::default();
        for (payer, its_own) in [own].into_iter().chain(callers) {
            spent = spent + its_own;
            if let BudgetLevel::Spent(what) = budget::per_tick(spent.spend(), &payer.budget) {
                return Err(Failure::new(
                    Reason::Budget,
                    format!("{} has spent this tick's budget: {what}", payer.name),
                ));
            }
        }
        Ok(())
    }

    /// Checks every budget that this session spends from. Warnings go into `tx`.
    pub(super) async fn open_accounts(&self, tx: &mut Tx) -> Result<Accounts, Interrupt> {
        self.check_tick_budgets()?;
        match self.ledger().check_daily_budgets(tx, &self.payers(), &self.held).await? {
            DailyBudgets::Open(accounts) => Ok(accounts),
            DailyBudgets::Spent(failure) => Err(failure.into()),
        }
    }

    async fn charge(&mut self, model: &str, estimate: Usage) -> Result<Accounts, Interrupt> {
        loop {
            let mut tx = Tx::default();
            let accounts = self.open_accounts(&mut tx).await?;
            accounts.charge(&mut tx, model, estimate);
            if self.try_append(Entry::Calling { estimate }, tx).await? {
                return Ok(accounts);
            }
        }
    }
}
