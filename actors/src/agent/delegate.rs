//! Delegation: a child session, run by a child actor, on the caller's time and budget.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tickd_config::Agent;
use uuid::Uuid;

use super::assignment::Caller;
use super::offer::refused_call;
use super::run::Run;
use super::tools::delegate::Delegate;
use super::{Assignment, Start, Supervisor};
use crate::ledger::Tx;
use crate::ports::{Definition, Interrupt, TickExit};
use crate::records::{CallEffect, Entry, Mode, Outcome, Phase, Reason, Session, Step, ToolResult, Trigger};
use crate::rules::journal;

const MAX_DEPTH: usize = 5;

impl Run<'_> {
    pub(super) async fn open_delegation(&mut self, other: &Agent, arguments: &Value) -> Result<(), Interrupt> {
        let Some(Delegate { task }) = Delegate::parse(arguments).ok().filter(|given| !given.task.trim().is_empty())
        else {
            return self.answer(refused_call("Bad arguments: `task` must say what to do.", None)).await;
        };
        if self.assignment.callers.len() >= MAX_DEPTH {
            let too_deep = format!("Delegation goes at most {MAX_DEPTH} deep. Do this yourself.");
            return self.answer(refused_call(too_deep, None)).await;
        }
        let now = self.ledger().now();
        let session = Session {
            phase: Phase::Running,
            started_at: Some(now),
            parent: Some(self.assignment.session.id),
            definition: Some(other.version),
            model: other.model().map(|options| options.primary.to_string()),
            ..self.ledger().new_session(&other.name, Mode::Subagent, Trigger::Delegation)
        };
        let mut tx = Tx::default();
        tx.put(&session);
        let exposure = self.exposure().map(|chain| chain.clone().then(&session, "the task that it was given"));
        let entries = [Entry::Input { text: task }].into_iter().chain(exposure.map(Entry::Exposed));
        for (index, entry) in entries.enumerate() {
            tx.put(&Step { session: session.id, index, at: now, elapsed_ms: 0, entry });
        }
        self.try_append(Entry::Delegated { session: session.id }, tx).await.map(drop)
    }

    pub(super) async fn await_delegate(
        &mut self,
        other: &Arc<Agent>,
        id: Uuid,
        began_at: Duration,
        supervisor: &dyn Supervisor,
    ) -> Result<(), Interrupt> {
        let session = self.ledger().get::<Session>(id).await?;
        let session = session.ok_or(Interrupt::Crash("a delegate's session is missing".into()))?;
        self.permit = None;
        let exit = supervisor.delegate(self.assignment_for(other, &session, began_at)).await;
        self.needs().host.wait_until_gone(self.assignment.context.scope).await;
        let outcome = match exit {
            Some(TickExit::Ended(outcome)) => outcome,
            Some(TickExit::ProviderLost { failure, .. }) => Outcome::NotSucceeded(failure),
            Some(exit) => return Err(Interrupt::Exit(exit)),
            // The daemon resumes caller and delegate together, and counts it as one crash.
            None => return Err(Interrupt::Crash(format!("its delegate {} crashed", other.name))),
        };
        let last_words = self.needs().host.printed(self.assignment.context.scope);
        let output = match &outcome {
            Outcome::Succeeded(result) => result.clone(),
            Outcome::NotSucceeded(failure) => {
                format!("{} did not finish ({}): {}", other.name, failure.reason, failure.error)
            }
        };
        loop {
            let mut tx = Tx::default();
            let steps = self.ledger().journal(id).await?;
            self.ledger().keep_last_words(&mut tx, &steps, last_words.as_deref()).await?;
            let ended = self.ledger().end_session(&mut tx, &session, &steps, &outcome).await?;
            self.ledger().store_side_session(&mut tx, other, &ended, &steps).await?;
            let result = ToolResult {
                output: output.clone(),
                error: outcome.failure().is_some(),
                effect: Some(CallEffect::Spent(ended.usage)),
                exposure: ended.exposure.map(|chain| chain.then(&self.assignment.session, "its delegate's answer")),
                ..ToolResult::default()
            };
            if self.try_answer(result, tx).await? {
                return Ok(());
            }
        }
    }

    /// Ends a delegation that began before a restart, and that the agent's file no longer allows.
    pub(super) async fn dismiss_delegate(&mut self, refused: ToolResult) -> Result<(), Interrupt> {
        let outcome = Outcome::ended(Reason::Cancelled, "its caller may no longer delegate to it");
        let mut tx = Tx::default();
        let spent = self.ledger().close_open_children(&mut tx, &self.steps, &outcome).await?;
        self.try_answer(ToolResult { effect: Some(CallEffect::Spent(spent)), ..refused }, tx).await.map(drop)
    }

    fn assignment_for(&self, other: &Arc<Agent>, session: &Session, began_at: Duration) -> Box<Assignment> {
        let mut assignment = Box::new(Assignment {
            session: session.clone(),
            start: Start::default(),
            began_at,
            ..self.assignment.clone()
        });
        let shared = self.assignment.context.secrets().filter(|_| self.agent.share_credentials);
        assignment.callers.push(Caller {
            agent: self.agent.clone(),
            profile: self.profile.clone(),
            spent: journal::usage(journal::turn(&self.steps)),
        });
        assignment.context.agent = other.clone();
        assignment.context.session = session.id;
        assignment.context.inherited = shared.map(String::from).collect();
        assignment.context.receives_given_secrets = false;
        assignment
    }
}
