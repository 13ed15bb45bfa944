//! Where an incident's alerts go, when it is mentioned again, and what shows it to be over.

use std::time::Duration;

use tickd_config::{Agent, ModelRef, WakeOn, Workspace};
use uuid::Uuid;

use super::budget::BudgetLevel;
use super::journal;
use crate::records::{Failure, IncidentKey, Origin, Reason, Session, Status, Step, WORKSPACE};

#[derive(Clone, Debug)]
pub struct NewIncident {
    /// An agent, or [`WORKSPACE`] for one incident that stands for all agents.
    pub owner: String,
    pub key: IncidentKey,
    pub message: String,
    pub session: Option<Uuid>,
    pub hops: u32,
    pub origin: Origin,
    pub shared_cause: Option<String>,
    /// In place of its owner's routes.
    pub to: Option<Vec<String>>,
}

impl NewIncident {
    pub fn new(owner: &str, key: IncidentKey, message: String) -> Self {
        Self {
            owner: owner.into(),
            key,
            message,
            session: None,
            hops: 0,
            origin: Origin::Outside,
            shared_cause: None,
            to: None,
        }
    }

    pub fn of_failure(agent: &str, failure: &Failure, message: String) -> Self {
        let owner = failure.daily_budget_of.as_deref().filter(|payer| *payer == WORKSPACE).unwrap_or(agent);
        Self {
            shared_cause: failure.shared_cause.clone(),
            ..Self::new(owner, IncidentKey::Failure(failure.reason), message)
        }
    }

    pub fn during(self, session: Uuid, hops: u32, steps: &[Step]) -> Self {
        // Any other may quote a source or a command that no model has read.
        let is_the_models = matches!(self.key, IncidentKey::Watched(_));
        let exposure = journal::exposure(steps).cloned();
        let origin = if is_the_models || exposure.is_some() { Origin::Session(exposure) } else { Origin::Outside };
        Self { session: Some(session), hops, origin, ..self }
    }
}

/// What a tick that did not succeed raises.
pub fn of_failed_tick(agent: &str, failure: &Failure) -> Option<NewIncident> {
    let ended = match failure.reason.status() {
        // It was raised when the source could not be read.
        _ if failure.reason == Reason::Source => return None,
        Status::Failed => "failed",
        Status::TimedOut => "timed out",
        Status::Interrupted => "was interrupted",
        _ => return None,
    };
    Some(NewIncident::of_failure(agent, failure, format!("a tick {ended}: {}", failure.error)))
}

/// After an hour, four more, and then daily.
pub fn reminder_gap(sent: u32) -> Duration {
    Duration::from_secs(3600 * [1, 4, 24][sent.min(2) as usize])
}

/// Where an agent's alerts go. The workspace's go wherever any agent's do.
pub fn routes(workspace: &Workspace, owner: &str) -> Vec<String> {
    // The routes are in a file that does not load, or is gone.
    if owner != WORKSPACE && workspace.agent(owner).is_none() {
        return workspace.settings.sinks.keys().cloned().collect();
    }
    let routed: Vec<_> =
        if owner == WORKSPACE { workspace.agents().collect() } else { Vec::from_iter(workspace.agent(owner)) };
    let mut to: Vec<_> =
        routed.iter().flat_map(|agent| &agent.alerts_to).filter(|name| *name != owner).cloned().collect();
    to.sort();
    to.dedup();
    to
}

/// What it may have in common with other agents' incidents, so that a sink hears of them together.
pub fn shared_cause(workspace: &Workspace, new: &NewIncident) -> Option<String> {
    let of_provider = new.shared_cause.clone().filter(|cause| is_shared(workspace, cause));
    let is_its_own = matches!(new.key, IncidentKey::Approval(_) | IncidentKey::Watched(_) | IncidentKey::BadItem(_));
    let family = workspace.family_of(&new.owner).filter(|_| !is_its_own);
    of_provider.or(family.map(|family| format!("{family} {}", new.key)))
}

/// Whether more than one agent uses this provider or model.
fn is_shared(workspace: &Workspace, cause: &str) -> bool {
    let is_cause = |model: &ModelRef| model.provider == cause || model.to_string() == cause;
    let mut users =
        workspace.agents().filter_map(|agent| agent.model()).filter(|options| options.chain().any(is_cause));
    users.nth(1).is_some()
}

/// What a session that went well is proof of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Evidence {
    Succeeded,
    /// As `Succeeded`, but it looked at the past, and so says nothing of what the agent watches.
    Backfilled,
    /// The daemon runs, and its files and sources can be read.
    Idle,
    /// As `Idle`, and its precheck looked for trouble and found none. The model, which raised the alert, never runs.
    AllClear,
}

impl Evidence {
    pub fn of(session: &Session, agent: &Agent) -> Option<Self> {
        let looks_for_trouble = agent.precheck.as_ref().is_some_and(|precheck| precheck.wake_on != WakeOn::Change);
        match session.outcome()?.failure().map(|failure| failure.reason) {
            reason if session.makes_up.is_some() => reason.is_none().then_some(Self::Backfilled),
            None => Some(Self::Succeeded),
            Some(Reason::PrecheckQuiet) if looks_for_trouble => Some(Self::AllClear),
            Some(Reason::PrecheckQuiet | Reason::NothingToDo) => Some(Self::Idle),
            Some(_) => None,
        }
    }

    /// For an incident that the session did not raise again. `budget` is that of the incident's owner.
    pub fn ends(self, key: &IncidentKey, deliver_to: &[String], budget: &BudgetLevel) -> bool {
        use Reason::{Budget, HeartbeatFile, Missed, Precheck, Source};
        let succeeded = matches!(self, Self::Succeeded | Self::Backfilled);
        match key {
            IncidentKey::Approval(_)
            | IncidentKey::Removed
            | IncidentKey::Damaged
            | IncidentKey::DefaultSchedule
            | IncidentKey::BackfillStopped => false,
            IncidentKey::Source(_) | IncidentKey::BadItem(_) | IncidentKey::Silent(Some(_)) => false,
            IncidentKey::Silent(None) => self == Self::Succeeded,
            // Otherwise the outbox ends it, when a result gets through.
            IncidentKey::Undelivered(target) => !deliver_to.contains(target),
            IncidentKey::Parked
            | IncidentKey::Clock
            | IncidentKey::Failure(Missed | Precheck | HeartbeatFile | Source) => true,
            IncidentKey::Watched(_) => matches!(self, Self::Succeeded | Self::AllClear),
            // A tick that was in flight may succeed after the ceiling is reached.
            IncidentKey::BudgetWarning => succeeded && *budget == BudgetLevel::Fine,
            IncidentKey::Failure(Budget) => succeeded && !matches!(budget, BudgetLevel::Spent(_)),
            IncidentKey::Failure(_)
            | IncidentKey::NotLoaded
            | IncidentKey::DeadEvent
            | IncidentKey::HopLimit
            | IncidentKey::Unanswered => succeeded,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tick_that_did_no_work_proves_little() {
        let ended = |evidence: Evidence, key: &str| evidence.ends(&key.to_owned().into(), &[], &BudgetLevel::Fine);
        let keys = ["missed", "disk_full", "provider_auth"];
        assert_eq!(keys.map(|key| ended(Evidence::Idle, key)), [true, false, false]);
        assert_eq!(keys.map(|key| ended(Evidence::AllClear, key)), [true, true, false]);
        assert_eq!(keys.map(|key| ended(Evidence::Succeeded, key)), [true, true, true]);
    }
}
