//! Launching a session: its commit, its wait for a permit, and then its tick.

use super::sessions::{Activity, OpenSession};
use super::tick::{Running, Work};
use super::{DaemonError, DaemonState, Draft};
use crate::agent::{Assignment, Start};
use crate::ledger::Fence;
use crate::messages::ToDaemon;
use crate::messages::admission::{Place, provider_of};
use crate::messages::permit::Permit;
use crate::messages::tasks::Task;
use crate::records::{Mode, Phase, Session};
use crate::rules::fairness::{Claim, Urgency};
use crate::rules::phase::{self, Move};
use crate::rules::slots;

impl DaemonState {
    /// Commits the session with the rest of the draft: as running if a permit is free, and else as queued.
    pub(super) async fn launch(&mut self, mut draft: Draft, session: Session) -> Result<(), DaemonError> {
        let id = session.id;
        let agent = self.open.get(&id).map_or(&self.agent, |open| &open.agent).clone();
        let is_first = session.started_at.is_none();
        // The others are opened together with their first step.
        let is_its_tick = session.mode == Mode::Daemon && session.for_event.is_none();
        let new_slot = session.scheduled_for().filter(|_| is_first);
        let start = Start {
            due_at: new_slot.map(|slot| slots::fire_time(&self.record, slot, agent.schedule.jitter)),
            has_no_journal: is_first && is_its_tick && !self.open.contains_key(&id),
        };
        let urgency = if session.crashes + session.retries > 0 { Urgency::UnderWay } else { Urgency::New };
        let claim = Claim { provider: provider_of(&agent).into(), agent: agent.name.clone(), urgency };
        let mut place = self.needs.runs.admission.join(claim).await;
        let permit = place.permit();

        let model = agent.model().map(|options| options.primary.to_string());
        let mut session =
            phase::after(Session { model, definition: Some(agent.version), ..session }, Move::Launch, self.now());
        if permit.is_none() {
            session = phase::after(session, Move::WaitForPermit, self.now());
        }
        if is_its_tick {
            draft.record.tick = Some(id);
            self.latest_tick = Some(id);
        } else if draft.record.launched().all(|open| open != id) {
            draft.record.side_sessions.push(id);
        }
        draft.tx.put(&session);
        if !self.commit(draft).await? {
            return Ok(());
        }
        let mut open = OpenSession::new(session, agent);
        open.activity = match permit {
            Some(permit) => self.start_tick(&open, start, permit).await,
            None => Activity::AwaitingPermit { _wait: self.wait_for_permit(open.fence(), place), start },
        };
        self.open.insert(id, open);
        Ok(())
    }

    fn wait_for_permit(&self, fence: Fence, place: Place) -> Task {
        let admission = self.needs.runs.admission.clone();
        let myself = self.myself.clone();
        Task::spawn(&self.myself.get_cell(), async move {
            let _ = myself.cast(ToDaemon::Admitted(fence, Box::new(admission.wait(place).await)));
        })
    }

    pub(super) async fn admitted(&mut self, fence: Fence, permit: Permit) -> Result<(), DaemonError> {
        let id = fence.session;
        let Some(open) = self.open.get(&id).filter(|open| open.session.attempt == fence.attempt) else { return Ok(()) };
        let Activity::AwaitingPermit { start, .. } = open.activity else { return Ok(()) };
        if self.is_stopping() {
            return Ok(());
        }
        if open.session.phase == Phase::Queued {
            self.record_move(fence, Move::Work).await?;
        }
        if let Some(mut open) = self.open.remove(&id) {
            open.activity = self.start_tick(&open, start, permit).await;
            self.open.insert(id, open);
        }
        Ok(())
    }

    async fn start_tick(&self, open: &OpenSession, start: Start, permit: Permit) -> Activity {
        let mut assignment = Assignment::new(&self.needs.runs, &open.agent, &open.session, &self.record);
        assignment.start = start;
        let work = Work { assignment, permit: Some(permit) };
        // If this actor is being killed there is none, and its successor resumes the session.
        Running::spawn(work, self.myself.clone(), self.myself.get_cell())
            .await
            .map_or(Activity::None, Activity::Running)
    }
}
