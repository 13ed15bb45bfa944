//! A call that waits for a person. The question is stored, so the wait outlasts a restart.

use std::time::Duration;

use serde_json::Value;
use uuid::Uuid;

use super::{Exit, Halt, Run};
use crate::{
    Refusal, World,
    incidents::{self, Trouble},
    queries::short_id,
    records::{Approval, Call, Entry, Incident, Phase, Verdict},
    rules::slots::since,
    store::{Change, Kind, Tx},
    text,
};

/// How often the store is read in case a hint was lost.
const LOOK_EVERY: Duration = Duration::from_secs(10);

pub async fn decide(world: &World, mut approval: Approval, verdict: Verdict) -> Result<Approval, Refusal> {
    if approval.decision.is_some() || approval.expires_at <= world.now() {
        return Err(Refusal::Conflict("that approval has been decided, or has run out".into()));
    }
    let mut tx = Tx::default();
    tx.unchanged(&approval);
    approval.decision = Some(verdict);
    tx.put(&approval);
    world.db.commit(tx).await?;
    Ok(approval)
}

pub(crate) fn is_about_one(incident_key: &str) -> bool {
    incident_key.starts_with("approval:")
}

/// Removes the question and its incident. There is nothing to announce.
pub(crate) fn withdraw(tx: &mut Tx, id: Uuid, alerted: &str) {
    tx.change(Change::Delete(Kind::Approval, id.to_string()));
    tx.change(Change::Delete(Kind::Incident, Incident::id_of(alerted, &Approval::incident_key(id))));
}

impl Run {
    /// Returns with the answer as the journal's last step.
    pub(super) async fn ask(&mut self, call: &Call, arguments: Value) -> Result<(), Halt> {
        let world = self.job.world.clone();
        // A delegate's question goes where its caller's alerts go, since that is whose tick waits.
        let alerted = self.job.callers.first().map_or(&self.agent, |(caller, _)| caller).name.clone();
        let id = match self.last() {
            Some(Entry::Asked { approval }) => *approval,
            _ => self.pose(call, arguments, &alerted).await?,
        };
        self.place = None;
        self.job.stopwatch.pause();
        self.job.report(Phase::AwaitingApproval);
        loop {
            let decided = world.decided.notified();
            let approval = self.db.get::<Approval>(id).await?;
            let left = approval.as_ref().map(|approval| since(world.now(), approval.expires_at)).unwrap_or_default();
            let refusal = match approval.as_ref().and_then(|approval| approval.decision) {
                Some(Verdict::Approve) => None,
                Some(Verdict::Deny) => Some("A person denied this call, so it did not run.".into()),
                None if left.is_zero() => {
                    Some("Nobody approved this call in time, so it is denied and did not run.".into())
                }
                None => tokio::select! {
                    _ = tokio::time::timeout(left.min(LOOK_EVERY), decided) => continue,
                    () = world.stopping() => return Err(Halt::Exit(Exit::Suspended(Phase::AwaitingApproval))),
                },
            };
            let mut tx = Tx::default();
            if let Some(approval) = &approval {
                tx.unchanged(approval);
            }
            withdraw(&mut tx, id, &alerted);
            if self.try_append(Entry::Answered { refusal }, tx).await? {
                self.job.stopwatch.run_from(Duration::ZERO);
                self.job.report(Phase::Running);
                return Ok(());
            }
        }
    }

    async fn pose(&mut self, call: &Call, arguments: Value, alerted: &str) -> Result<Uuid, Halt> {
        let (id, now) = (Uuid::now_v7(), self.job.world.now());
        let approval = Approval {
            id,
            agent: self.agent.name.clone(),
            session_id: self.job.session.id,
            tool: call.name.clone(),
            arguments,
            asked_at: now,
            expires_at: now + self.profile.limits.approval_timeout,
            decision: None,
        };
        let (short, shown) = (
            short_id(id),
            text::cut(&approval.clone().masked(&self.job.world.workspace().mask).arguments.to_string(), 3000),
        );
        let message = format!(
            "{} wants to run {} {shown}\nAnswer by {} with `tickd approve {short}` or `tickd deny {short}`.",
            approval.agent,
            approval.tool,
            approval.expires_at.strftime("%F %H:%M UTC")
        );
        let mut tx = Tx::default();
        tx.put(&approval);
        let trouble =
            Trouble::new(alerted, &Approval::incident_key(id), message).during(self.job.session.id, self.job.hops);
        incidents::raise(&self.job.world, &self.db, &mut tx, trouble).await?;
        self.try_append(Entry::Asked { approval: id }, tx).await?;
        Ok(id)
    }
}
