//! A call that waits for a person. The question is stored, so the wait outlasts a restart.

use std::time::Duration;

use serde_json::Value;
use uuid::Uuid;

use super::Supervisor;
use super::run::Run;
use crate::ledger::Tx;
use crate::ports::{Interrupt, TickExit};
use crate::records::{Approval, Entry, IncidentKey, Mode, Question, Session, Trigger};
use crate::rules::incidents::NewIncident;
use crate::rules::phase::Move;
use crate::rules::{approvals, journal};
use crate::util::text;
use crate::util::time::elapsed;

/// How often the store is read in case a hint was lost.
const LOOK_EVERY: Duration = Duration::from_secs(10);

/// What a person should know of a call, beside its arguments. It is masked.
#[derive(Clone, Default)]
pub(super) struct Preview {
    pub note: Option<String>,
    pub question: Option<Question>,
}

impl Run<'_> {
    /// Without `parameters`, the call cannot be edited.
    pub(super) async fn ask_for_approval(
        &mut self,
        tool: &str,
        parameters: Option<Value>,
        arguments: Value,
        preview: Preview,
    ) -> Result<(), Interrupt> {
        let now = self.ledger().now();
        let approval = Approval {
            id: self.ledger().new_id(),
            agent: self.agent.name.clone(),
            session_id: self.assignment.session.id,
            tool: tool.into(),
            arguments,
            asked_at: now,
            expires_at: now + self.profile.limits.approval_timeout,
            decision: None,
            exposure: self.exposure().cloned(),
            cause: Some(self.cause().await?),
            note: preview.note,
            question: preview.question,
            parameters,
            ruling: None,
            link_key: Some(self.ledger().clock().new_secret()),
        };
        let message = approvals::message(&approval.clone().masked(&self.ledger().workspace().mask));
        // A delegate's question goes where its caller's do, since that is whose tick waits.
        let owner = self.assignment.callers.first().map_or(&self.agent, |caller| &caller.agent);
        let thread = self.ledger().get::<Session>(self.assignment.context.scope).await?.and_then(|top| top.thread);
        let mut to = Vec::from_iter(owner.asks().iter().filter(|name| **name != owner.name).cloned());
        to.extend(thread.iter().map(|thread| thread.sink.clone()));
        to.sort();
        to.dedup();
        let incident = NewIncident::new(&owner.name, IncidentKey::Approval(approval.id), message);
        let mut tx = Tx::default();
        tx.put(&approval);
        if let Some(thread) = thread.filter(|thread| thread.is_apart) {
            self.ledger().notice(&mut tx, &thread, &approvals::pointer(&approval));
        }
        self.ledger().raise(&mut tx, self.own(NewIncident { to: Some(to), ..incident })).await?;
        self.try_append(Entry::Asked { approval: approval.id }, tx).await.map(drop)
    }

    /// Why this session runs, in a few words.
    async fn cause(&self) -> Result<String, Interrupt> {
        let session = &self.assignment.session;
        let leased = journal::leased(&self.steps).events;
        if let Some(event) = self.ledger().events_by_ids(&leased[..leased.len().min(1)]).await?.pop() {
            let others = if leased.len() > 1 { format!(", and {} more", leased.len() - 1) } else { String::new() };
            return Ok(format!("an event from {}: {}{others}", event.source, text::line(&event.summary, 150)));
        }
        let input = text::line(journal::first_input(journal::turn(&self.steps)).unwrap_or_default(), 150);
        Ok(match (self.assignment.callers.last(), session.slot()) {
            (Some(caller), _) => format!("a task from {}: {input}", caller.agent.name),
            (None, _) if session.mode != Mode::Daemon => format!("a {}: {input}", session.mode),
            (None, Some(slot)) => format!("its slot at {}", slot.strftime("%F %H:%M UTC")),
            (None, None) if session.trigger == Trigger::Manual => "a trigger".into(),
            (None, None) => "its inbox".into(),
        })
    }

    pub(super) async fn await_decision(&mut self, id: Uuid, supervisor: &dyn Supervisor) -> Result<(), Interrupt> {
        self.permit = None;
        self.assignment.stopwatch.pause();
        supervisor.report(self.assignment.fence, Move::WaitForPerson);
        let watch = self.ledger().watch(id);
        loop {
            let approval = self.ledger().get::<Approval>(id).await?;
            let undecided = approval.as_ref().filter(|approval| approval.decision.is_none());
            let left = undecided.map(|approval| elapsed(self.ledger().now(), approval.expires_at)).unwrap_or_default();
            if !left.is_zero() {
                let changed = self.needs().stopping.run_until_cancelled(watch.changed(left.min(LOOK_EVERY))).await;
                changed.ok_or(Interrupt::Exit(TickExit::Suspended))?;
            } else if self.record_decision(id, approval).await? {
                self.assignment.stopwatch.run_from(Duration::ZERO);
                supervisor.report(self.assignment.fence, Move::Work);
                return Ok(());
            }
        }
    }

    /// False if a person has decided at the last moment.
    async fn record_decision(&mut self, id: Uuid, approval: Option<Approval>) -> Result<bool, Interrupt> {
        let mut tx = Tx::default();
        if let Some(approval) = &approval {
            tx.unchanged(approval);
        }
        let shown = approval.clone().map(|approval| approval.masked(&self.ledger().workspace().mask));
        let decided = shown.and_then(|approval| Some((approval.decision?, approval.ruling.unwrap_or_default())));
        let outcome = match &decided {
            Some((verdict, ruling)) => approvals::in_words(*verdict, ruling),
            None => "Nobody answered in time, so this has expired.".into(),
        };
        self.ledger().withdraw_approval(&mut tx, id, self.assignment.session.id, &outcome).await?;
        let answered = Entry::Answered {
            refusal: approvals::refusal(approval.as_ref()),
            expired: decided.is_none(),
            ruling: approval.and_then(|approval| approval.ruling).map(Box::new),
        };
        self.try_append(answered, tx).await
    }
}
