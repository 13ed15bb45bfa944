//! A daemon's open sessions and the ticks that run them.

use std::sync::Arc;
use std::time::Duration;

use tickd_config::{Agent, duration};
use uuid::Uuid;

use super::tick::Running;
use super::{DaemonError, DaemonState, Draft};
use crate::agent::{Ending, Start};
use crate::ledger::Fence;
use crate::messages::ToDaemon;
use crate::messages::tasks::{ChildEnded, Task};
use crate::ports::TickExit;
use crate::records::{Failure, IncidentKey, Mode, Outcome, Phase, Reason, Session, Trigger, short_id};
use crate::rules::incidents::NewIncident;
use crate::rules::phase::{self, Move};
use crate::rules::resume;
use crate::util::text::counted;
use crate::util::time::{doubled, elapsed};

pub(super) struct OpenSession {
    pub session: Session,
    /// The definition that it started with.
    pub agent: Arc<Agent>,
    pub activity: Activity,
}

#[derive(Default)]
pub(super) enum Activity {
    #[default]
    None,
    ToBeResumed {
        _timer: Task,
    },
    /// It has no actor yet, so that a long queue stays small.
    AwaitingPermit {
        _wait: Task,
        start: Start,
    },
    Running(Running),
}

impl OpenSession {
    pub fn new(session: Session, agent: Arc<Agent>) -> Box<Self> {
        Box::new(Self { session, agent, activity: Activity::None })
    }

    fn is_launched(&self) -> bool {
        matches!(self.activity, Activity::AwaitingPermit { .. } | Activity::Running(_))
    }

    /// One that only waits for a permit goes on at the next start.
    pub fn is_busy(&self, server_stops: bool) -> bool {
        if server_stops { matches!(self.activity, Activity::Running(_)) } else { self.is_launched() }
    }

    /// Ends any wait, too.
    fn take_tick(&mut self) -> Option<Running> {
        match std::mem::take(&mut self.activity) {
            Activity::Running(tick) => Some(tick),
            _ => None,
        }
    }

    pub fn fence(&self) -> Fence {
        Fence { session: self.session.id, attempt: self.session.attempt }
    }
}

impl DaemonState {
    /// Takes over what an earlier incarnation left open, and fences its ticks out. False if the draft did not hold.
    pub(super) async fn take_over_sessions(&mut self, mut draft: Draft) -> Result<bool, DaemonError> {
        let mut sessions = Vec::new();
        for id in self.record.launched() {
            let session = match self.ledger().get::<Session>(id).await? {
                Some(session) => session,
                None => self.stand_in_for(id),
            };
            let session = phase::after(session, Move::TakeOver, self.now());
            draft.tx.put(&session);
            sessions.push(session);
        }
        if !self.commit(draft).await? {
            return Ok(false);
        }
        for session in sessions {
            self.pick_up(session).await?;
        }
        Ok(true)
    }

    /// For an open session whose record was damaged, and has been set aside. Its journal says how far it got.
    fn stand_in_for(&self, id: Uuid) -> Session {
        let mode = if self.record.ticks().any(|tick| tick == id) { Mode::Daemon } else { Mode::Task };
        let for_event = self.record.event_ticks.iter().any(|tick| tick.session == id).then(Uuid::nil);
        Session {
            phase: Phase::Running,
            for_event,
            ..Session::new(id, &self.agent.name, mode, Trigger::Manual, self.now())
        }
    }

    async fn pick_up(&mut self, session: Session) -> Result<(), DaemonError> {
        let id = session.id;
        let phase = session.phase.clone();
        self.open.insert(id, OpenSession::new(session, self.agent.clone()));
        self.needs.host.wait_until_gone(id).await;
        if self.retired {
            let error = "it was cut off, and its agent's file is gone or broken";
            return self.close(id, Outcome::ended(Reason::Crash, error)).await;
        }
        match (phase, self.ledger().last_step(id).await?) {
            (Phase::AwaitingRetry { at, .. }, _) => self.resume_after(id, elapsed(self.now(), at)),
            (Phase::Running, Some(step)) => {
                let down = elapsed(step.at.max(self.last_alive), self.now());
                self.crashed(id, down, Duration::ZERO).await?;
            }
            _ => self.resume_after(id, Duration::ZERO),
        }
        Ok(())
    }

    fn resume_after(&mut self, id: Uuid, delay: Duration) {
        if let Some(open) = self.open.get_mut(&id) {
            open.activity =
                Activity::ToBeResumed { _timer: Task::send_after(&self.myself, delay, ToDaemon::Resume(id)) };
        }
    }

    pub(super) async fn resume(&mut self, id: Uuid) -> Result<(), DaemonError> {
        match self.open.get(&id) {
            Some(open) if !open.is_launched() && !self.is_stopping() => {
                self.launch(self.draft(), open.session.clone()).await
            }
            _ => Ok(()),
        }
    }

    /// `pause` is doubled for each crash so far.
    async fn crashed(&mut self, id: Uuid, down: Duration, pause: Duration) -> Result<(), DaemonError> {
        let Some(open) = self.open.get_mut(&id) else { return Ok(()) };
        open.session.crashes += 1;
        let crashes = open.session.crashes;
        if let Some(failure) = resume::after_crash(crashes, down, open.agent.schedule.on_crash) {
            return self.close(id, Outcome::NotSucceeded(failure)).await;
        }
        tracing::info!(session = %id, "resuming from the journal");
        self.resume_after(id, doubled(pause, crashes, Duration::from_secs(5)));
        Ok(())
    }

    /// Word from a tick that has since been replaced is ignored.
    pub(super) async fn record_move(&mut self, from: Fence, change: Move) -> Result<(), DaemonError> {
        let mut draft = self.draft();
        let now = self.now();
        let Some(open) = self.open.get_mut(&from.session).filter(|open| open.session.attempt == from.attempt) else {
            return Ok(());
        };
        let moved = phase::after(open.session.clone(), change, now);
        if moved != open.session {
            draft.tx.put(&moved);
            open.session = moved;
            self.commit(draft).await?;
        }
        Ok(())
    }

    pub(super) async fn tick_ended(&mut self, ChildEnded { actor, why }: ChildEnded) -> Result<(), DaemonError> {
        let is_it = |open: &&mut Box<OpenSession>| matches!(&open.activity, Activity::Running(tick) if tick.cell.get_id() == actor);
        let Some(open) = self.open.values_mut().find(is_it) else { return Ok(()) };
        let fence = open.fence();
        let id = fence.session;
        let tick = open.take_tick();
        let ending = tick.as_ref().and_then(Running::ending);
        let remains = ending.and_then(|ending| ending.remains.as_ref());
        self.needs.host.wait_until_gone(id).await;
        match ending.map(|ending| ending.exit.clone()) {
            Some(TickExit::Ended(outcome)) => self.close_with(id, outcome, remains).await?,
            Some(TickExit::ProviderLost { failure, retry_after }) => {
                self.provider_lost(fence, failure, retry_after).await?
            }
            // Its own word of this may still be in the mailbox, behind the news of its end.
            Some(TickExit::Suspended) => self.record_move(fence, Move::WaitForPerson).await?,
            Some(TickExit::Fenced) => return Err(DaemonError::Deposed),
            None => {
                tracing::error!(session = %id, "the tick crashed: {why}");
                self.needs.metrics.crashed("tick");
                self.crashed(id, Duration::ZERO, Duration::from_millis(100)).await?;
            }
        }
        self.advance().await
    }

    async fn provider_lost(
        &mut self,
        fence: Fence,
        failure: Failure,
        asked: Option<Duration>,
    ) -> Result<(), DaemonError> {
        let id = fence.session;
        let Some(open) = self.open.get(&id) else { return Ok(()) };
        let retry = open.agent.schedule.retry;
        let next_slot = self.record.next_slot().filter(|_| self.record.queue.is_empty());
        let Some(until) = resume::retry_at(&open.session, retry, asked, next_slot, self.now()) else {
            return self.close(id, Outcome::NotSucceeded(failure)).await;
        };
        tracing::warn!(session = %id, "{}; the tick goes on in {}", failure.error, duration::show(retry.delay));
        self.record_move(fence, Move::WaitForProvider { until, failure }).await?;
        self.resume_after(id, retry.delay);
        Ok(())
    }

    /// The session of its tick, if that is open.
    pub(super) fn current(&self) -> Option<&OpenSession> {
        self.open.get(&self.record.tick?).map(Box::as_ref)
    }

    /// After downtime, yesterday's tick must not take the place of today's.
    pub(super) async fn give_up_late_retry(&mut self) -> Result<(), DaemonError> {
        if let Some(open) = self.current().filter(|open| !open.is_launched())
            && let Phase::AwaitingRetry { at, failure } = &open.session.phase
            && resume::is_too_late(*at, self.record.next_slot(), self.now())
        {
            self.close(open.session.id, Outcome::NotSucceeded(failure.clone())).await?;
        }
        Ok(())
    }

    /// Ends an open session now. Its processes are gone before this returns.
    pub(super) async fn end(&mut self, id: Uuid, outcome: Outcome) -> Result<(), DaemonError> {
        if !self.open.contains_key(&id) {
            let Some(session) = self.ledger().get(id).await? else { return Ok(()) };
            self.open.insert(id, OpenSession::new(session, self.agent.clone()));
        }
        if let Some(tick) = self.open.get_mut(&id).and_then(|open| open.take_tick()) {
            let _ = tick.cell.kill_and_wait(None).await;
            self.needs.host.wait_until_gone(id).await;
            // It may have finished by itself just before.
            if let Some(Ending { exit: TickExit::Ended(own), remains }) = tick.ending() {
                return self.close_with(id, own.clone(), remains.as_ref()).await;
            }
        }
        self.close(id, outcome).await
    }

    /// For an agent that was removed: only what is running goes on.
    pub(super) async fn abandon_waiting(&mut self) -> Result<(), DaemonError> {
        let is_at_work = |id: &Uuid| {
            self.open.get(id).is_some_and(|open| open.is_launched() && open.session.phase != Phase::AwaitingApproval)
        };
        let waiting: Vec<_> = self.record.open_sessions().filter(|id| !is_at_work(id)).collect();
        let mut cancelled = Vec::new();
        if !waiting.is_empty() {
            let ids = Vec::from_iter(waiting.iter().copied().map(short_id)).join(", ");
            cancelled.push(format!("what waited is cancelled ({}: {ids})", counted(waiting.len() as u64, "session")));
        }
        if let Some(progress) = self.record.backfill {
            let left = counted((progress.slots - progress.begun) as u64, "slot");
            cancelled.push(format!("its backfill ends with {left} to go"));
        }
        if !cancelled.is_empty() {
            let message = format!("its file was removed, so {}", cancelled.join(", and "));
            let to = Some(self.agent.alerts_to.clone()).filter(|routes| !routes.is_empty());
            self.ledger()
                .report(NewIncident { to, ..NewIncident::new(&self.agent.name, IncidentKey::Removed, message) })
                .await;
        }
        if self.record.backfill.is_some() {
            self.drop_backfill().await?;
        }
        for id in waiting {
            self.end(id, Outcome::ended(Reason::Removed, "its agent's file was removed")).await?;
        }
        Ok(())
    }
}
