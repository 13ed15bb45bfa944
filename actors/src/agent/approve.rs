//! A call that waits for a person. The question is stored, so the wait outlasts a restart.

use std::time::Duration;

use serde_json::Value;
use uuid::Uuid;

use super::{Supervisor, run::Run};
use crate::{
    ledger::Tx,
    ports::{Interrupt, TickExit, Waiting},
    records::{Approval, Call, Entry, IncidentKey, Verdict, short_id},
    rules::{incidents::NewIncident, phase::Move},
    util::{text, time::elapsed},
};

/// How often the store is read in case a hint was lost.
const LOOK_EVERY: Duration = Duration::from_secs(10);

impl Run<'_> {
    /// A delegate's question goes where its caller's alerts go, since that is whose tick waits.
    fn alerted_agent(&self) -> &str {
        self.assignment.callers.first().map_or(&self.agent.name, |caller| &caller.agent.name)
    }

    pub(super) async fn ask_for_approval(&mut self, call: &Call, arguments: Value) -> Result<(), Interrupt> {
        let now = self.ledger().now();
        let approval = Approval {
            id: self.ledger().new_id(),
            agent: self.agent.name.clone(),
            session_id: self.assignment.session.id,
            tool: call.name.clone(),
            arguments,
            asked_at: now,
            expires_at: now + self.profile.limits.approval_timeout,
            decision: None,
            exposure: self.exposure().cloned(),
        };
        let shown = approval.clone().masked(&self.ledger().workspace().mask);
        let short = short_id(approval.id);
        let chain =
            shown.exposure.as_ref().map(|chain| format!("It has read outside text:\n{}\n", chain.lines().join("\n")));
        let message = format!(
            "{} wants to run {} {}\n{}Answer by {} with `tickd approve {short}` or `tickd deny {short}`.",
            shown.agent,
            shown.tool,
            text::cut(&shown.arguments.to_string(), 3000),
            chain.unwrap_or_default(),
            shown.expires_at.strftime("%F %H:%M UTC")
        );
        let mut tx = Tx::default();
        tx.put(&approval);
        let incident = NewIncident::new(self.alerted_agent(), IncidentKey::Approval(approval.id), message);
        self.ledger().raise(&mut tx, self.own(incident)).await?;
        self.try_append(Entry::Asked { approval: approval.id }, tx).await.map(drop)
    }

    pub(super) async fn await_decision(&mut self, id: Uuid, supervisor: &dyn Supervisor) -> Result<(), Interrupt> {
        self.permit = None;
        self.assignment.stopwatch.pause();
        supervisor.report(self.assignment.fence, Move::WaitForPerson);
        let watch = self.ledger().watch(id);
        loop {
            let approval = self.ledger().get::<Approval>(id).await?;
            let left =
                approval.as_ref().map(|approval| elapsed(self.ledger().now(), approval.expires_at)).unwrap_or_default();
            let refusal = match approval.as_ref().and_then(|approval| approval.decision) {
                Some(Verdict::Approve) => None,
                Some(Verdict::Deny) => Some("A person denied this call, so it did not run."),
                None if left.is_zero() => Some("Nobody approved this call in time, so it is denied and did not run."),
                None => {
                    let changed = self.needs().stopping.run_until_cancelled(watch.changed(left.min(LOOK_EVERY))).await;
                    changed.ok_or(Interrupt::Exit(TickExit::Suspended(Waiting::ForPerson)))?;
                    continue;
                }
            };
            let mut tx = Tx::default();
            if let Some(approval) = &approval {
                tx.unchanged(approval);
            }
            tx.withdraw_approval(id, self.alerted_agent());
            let expired = approval.is_none_or(|approval| approval.decision.is_none());
            if self.try_append(Entry::Answered { refusal: refusal.map(String::from), expired }, tx).await? {
                self.assignment.stopwatch.run_from(Duration::ZERO);
                supervisor.report(self.assignment.fence, Move::Work);
                return Ok(());
            }
        }
    }
}
