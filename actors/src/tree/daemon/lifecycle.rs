//! Taking charge of an agent, and letting go of it.

use std::time::Duration;

use super::{DaemonError, DaemonState};
use crate::{
    messages::{ToDaemon, tasks::Task},
    records::{Daemon, Session},
    rules::lifecycle::{self, Circumstances, Course, Departure},
};

/// While another server has the agent. It lets go between ticks, or loses its lease.
const CLAIM_EVERY: Duration = Duration::from_millis(500);

impl DaemonState {
    pub(super) fn runs(&self) -> bool {
        self.needs.ownership.runs(&self.agent.name)
    }

    pub(super) fn schedules(&self) -> bool {
        self.needs.ownership.schedules(&self.agent.name)
    }

    fn course(&self) -> Course {
        lifecycle::course(Circumstances {
            in_charge: self.in_charge,
            retired: self.retired,
            server_stops: self.is_stopping(),
            belongs_elsewhere: self.needs.ownership.belongs_elsewhere(&self.agent.name),
            busy: self.open.values().any(|open| open.is_busy(self.is_stopping())),
        })
    }

    pub(super) fn hands_over(&self) -> bool {
        self.course() == Course::Leave(Departure::HandedOver)
    }

    pub(super) async fn review(&mut self) -> Result<(), DaemonError> {
        let workspace = self.ledger().workspace();
        let current = workspace.agent(&self.agent.name);
        self.retired = current.is_none();
        self.agent = current.unwrap_or(&self.agent).clone();
        self.look_at_inbox = true;
        self.look_at_threads = true;
        if !self.in_charge {
            self.take_charge().await?;
        } else if self.needs.ownership.cluster().is_shared() {
            let stored = self.ledger().get::<Daemon>(&self.agent.name).await?;
            if stored.is_some_and(|stored| stored.revision != self.record.revision) {
                return Err(DaemonError::Deposed);
            }
        }
        if self.in_charge {
            self.run_due_and_rearm().await?;
        }
        Ok(())
    }

    async fn take_charge(&mut self) -> Result<(), DaemonError> {
        self.timer = None;
        let ownership = self.needs.ownership.clone();
        let cluster = ownership.cluster();
        if self.is_stopping() || ownership.belongs_elsewhere(&self.agent.name) {
            self.last_alive = self.now();
            return Ok(());
        }
        let name = self.agent.name.clone();
        self.record = self.ledger().get(&name).await?.unwrap_or(Daemon { agent: name, ..Daemon::default() });
        // Format 1 kept only the session.
        if let (Some(id), None) = (self.record.last_success, self.record.last_success_at) {
            self.record.last_success_at =
                self.ledger().get::<Session>(id).await?.and_then(|session| session.started_at);
        }
        let other_owner = self.record.owner.filter(|owner| cluster.is_shared() && *owner != ownership.server);
        if other_owner.is_some_and(|owner| cluster.member(owner).is_some()) {
            self.last_alive = self.now();
            self.claim_later();
            return Ok(());
        }
        let mut draft = self.draft();
        if let Some(owner) = other_owner {
            draft.tx.server_is_gone(owner);
        }
        draft.record.owner = cluster.me;
        let has_to_write = draft.record.owner != self.record.owner || self.record.open_sessions().next().is_some();
        if self.runs() && has_to_write && !self.take_over_sessions(draft).await? {
            self.claim_later();
            return Ok(());
        }
        self.in_charge = true;
        Ok(())
    }

    fn claim_later(&mut self) {
        self.timer = Some(Task::send_after(&self.myself, CLAIM_EVERY, ToDaemon::Due));
    }

    /// Does whatever has become possible: the next tick, a hand-over, or stopping.
    pub(super) async fn advance(&mut self) -> Result<(), DaemonError> {
        if self.in_charge && self.retired && self.runs() {
            self.abandon_waiting().await?;
            self.start_turns().await?;
        }
        match self.course() {
            Course::StartWhatWaits if self.runs() => {
                self.start_next().await?;
                self.start_turns().await?;
                if self.schedules() {
                    self.listen_for_silence().await?;
                }
            }
            Course::StartWhatWaits | Course::Wait => {}
            Course::Leave(why) => {
                if self.in_charge && self.record.owner == Some(self.needs.ownership.server) {
                    let mut draft = self.draft();
                    draft.record.owner = None;
                    self.commit(draft).await?;
                }
                self.myself.stop(Some(why.to_string()));
            }
        }
        Ok(())
    }
}
