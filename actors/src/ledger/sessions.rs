//! Daemons, their sessions, and the sessions' journals.

use std::time::Duration;

use jiff::Timestamp;
use tickd_config::{Agent, Glob};
use uuid::Uuid;

use super::{Ledger, Page, Paging, Tx, Written};
use crate::ports::store::{Change, Scan, StoreError};
use crate::records::{Daemon, Kind, Mode, Outcome, Record, RequestError, Session, Status, Step, Trigger, Usage, keys};
use crate::rules::grammar::{CallState, Position};
use crate::rules::journal;
use crate::rules::phase::{self, Move};

/// How often a session that somebody waits for is read, in case a hint was lost.
const LOOK_EVERY: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub struct SessionFilter {
    pub agent: Option<String>,
    pub agents: Option<Glob>,
    /// By when they were made. Both ends count.
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    pub mode: Option<Mode>,
    pub status: Option<Status>,
    /// Idle, skipped and missed ones too.
    pub all: bool,
}

/// The right to write journals: that of the session which a daemon opened, on one attempt, and those of its delegates.
#[derive(Clone, Copy, Debug)]
pub struct Fence {
    pub session: Uuid,
    pub attempt: u64,
}

/// The journal of a run that has ended. Its last steps are stored by the commit that closes the session.
#[derive(Clone, Debug)]
pub struct Remains {
    pub(crate) steps: Vec<Step>,
    /// How many of them the store has.
    pub(crate) stored: usize,
    /// What goes with the others.
    pub(crate) with: Tx,
}

impl Tx {
    /// Holds only if the journal ends just before them.
    fn add_steps(&mut self, steps: &[Step]) {
        if let Some((first, rest)) = steps.split_first() {
            self.insert(first);
            for step in rest {
                self.put(step);
            }
        }
    }

    /// Holds only if nobody has added to this journal since it was read.
    pub(crate) fn journal_unchanged(&mut self, session: Uuid, steps: &[Step]) -> &mut Self {
        self.expect::<Step>(keys::step(session, steps.len()), None)
    }

    pub(crate) fn delete_journal(&mut self, session: Uuid) -> &mut Self {
        self.change(Change::DeleteUnder(Kind::Printout, keys::steps_of(session)));
        self.change(Change::DeleteUnder(Kind::Step, keys::steps_of(session)))
    }
}

impl Ledger {
    pub(crate) fn new_session(&self, agent: &str, mode: Mode, trigger: Trigger) -> Session {
        Session::new(self.new_id(), agent, mode, trigger, self.now())
    }

    /// Newest first.
    pub async fn sessions(&self, filter: &SessionFilter, paging: Paging) -> Result<Page<Session>, StoreError> {
        let is_wanted =
            |status: &&Status| filter.status.map_or(filter.all || !status.is_quiet(), |only| only == **status);
        let scan = |status: &Status| Scan::index(keys::sessions_with(*status, filter.agent.as_deref()), 0).reversed();
        let scans = Status::ALL.iter().filter(is_wanted).map(scan).collect();
        let fits = |session: &Session| {
            filter.mode.is_none_or(|mode| mode == session.mode)
                && filter.agents.as_ref().is_none_or(|glob| glob.matches(&session.agent))
        };
        let just_after = filter.to.map(|to| keys::ids_at(to) + "~");
        let paging = Paging { cursor: paging.cursor.into_iter().chain(just_after).min(), ..paging };
        let mut page = self.merged(scans, paging, fits).await?;
        let first = filter.from.map(keys::ids_at).unwrap_or_default();
        page.records.retain(|session| session.id() >= first);
        page.next = page.next.filter(|next| *next >= first);
        Ok(page)
    }

    /// The record that accounts for the slot at this time.
    pub async fn slot(&self, agent: &str, at: Timestamp) -> Result<Option<Session>, StoreError> {
        let latest = self.slots_until(agent, at, 1).await?.pop();
        Ok(latest.filter(|session| session.slots.is_some_and(|(_, last)| at <= last)))
    }

    /// The records of the slots up to this time, newest first.
    pub async fn slots_until(&self, agent: &str, at: Timestamp, most: usize) -> Result<Vec<Session>, StoreError> {
        self.list(Scan::index(keys::slots_of(agent), most).reversed().after(Some(keys::time(at) + "~"))).await
    }

    pub async fn journal(&self, session: Uuid) -> Result<Vec<Step>, StoreError> {
        self.all(Scan::ids(keys::steps_of(session), 1000)).await
    }

    /// The journal as it may be shown or passed on.
    pub async fn masked_journal(&self, session: Uuid) -> Result<Vec<Step>, StoreError> {
        let steps = self.journal(session).await?;
        let workspace = self.workspace();
        Ok(steps.into_iter().map(|step| step.masked(&workspace.mask)).collect())
    }

    /// The masked journal as it is once `tx` has been committed.
    pub(crate) fn store_remains(&self, tx: &mut Tx, remains: &Remains) -> Vec<Step> {
        tx.add_steps(&remains.steps[remains.stored..]);
        tx.append(remains.with.clone());
        let workspace = self.workspace();
        remains.steps.iter().map(|step| step.clone().masked(&workspace.mask)).collect()
    }

    /// Whether the stored journal still ends where these go on.
    pub(crate) async fn can_store(&self, session: Uuid, remains: &Remains) -> Result<bool, StoreError> {
        Ok(self.last_step(session).await?.map_or(0, |step| step.index + 1) == remains.stored)
    }

    pub(crate) async fn last_step(&self, session: Uuid) -> Result<Option<Step>, StoreError> {
        Ok(self.list(Scan::ids(keys::steps_of(session), 1).reversed()).await?.pop())
    }

    /// Stores the next steps of a journal, together with `with`.
    pub(crate) async fn append_steps(&self, fence: Fence, steps: &[Step], with: Tx) -> Result<Written, StoreError> {
        let mut own = Tx::default();
        own.expect::<Session>(fence.session, Some(fence.attempt));
        own.add_steps(steps);
        self.commit_as_writer(own, with).await
    }

    /// Stores the next revision of a daemon's record, together with `with`.
    pub(crate) async fn write_daemon(&self, record: &Daemon, with: Tx) -> Result<Written, StoreError> {
        let mut own = Tx::default();
        own.expect::<Daemon>(&record.agent, Some(record.revision - 1).filter(|before| *before > 0)).put(record);
        self.commit_as_writer(own, with).await
    }

    pub(crate) async fn daemons_with_sessions_open(&self) -> Result<Vec<Daemon>, StoreError> {
        self.all(Scan::index(keys::OPEN_DAEMONS, 1000)).await
    }

    pub async fn stopped_daemons(&self) -> Result<Vec<Daemon>, StoreError> {
        self.all(Scan::index(keys::STOPPED_DAEMONS, 1000)).await
    }

    /// Waits until the session has ended.
    pub async fn outcome(&self, id: Uuid) -> Result<Outcome, RequestError> {
        let watch = self.watch(id);
        loop {
            if let Some(outcome) = self.session(id).await?.outcome() {
                return Ok(outcome.clone());
            }
            watch.changed(LOOK_EVERY).await;
        }
    }

    pub(crate) async fn session(&self, id: Uuid) -> Result<Session, RequestError> {
        self.get(id).await?.ok_or_else(|| RequestError::NotFound(format!("there is no session {id}")))
    }

    /// The session as it is once it has ended, with all that it and its delegates spent. The caller stores it.
    pub(crate) async fn end_session(
        &self,
        tx: &mut Tx,
        session: &Session,
        steps: &[Step],
        outcome: &Outcome,
    ) -> Result<Session, StoreError> {
        // A commit of the killed tick may still be on its way. If it lands first, this one is drafted again.
        tx.journal_unchanged(session.id, steps);
        self.tell_follow_ups(tx, steps, outcome).await?;
        let usage = journal::usage(steps) + self.close_open_children(tx, steps, outcome).await?;
        let exposure = journal::exposure(steps).cloned();
        Ok(phase::after(Session { usage, exposure, ..session.clone() }, Move::End(outcome.clone()), self.now()))
    }

    /// For a task, a chat or a delegation. An agent that is no daemon may never have a tick to end what these raised.
    pub(crate) async fn store_side_session(
        &self,
        tx: &mut Tx,
        agent: &Agent,
        ended: &Session,
        steps: &[Step],
    ) -> Result<(), StoreError> {
        tx.put(ended);
        if agent.daemon { Ok(()) } else { self.end_incidents_shown_over(tx, agent, ended, steps, &[]).await }
    }

    /// Closes what a journal that is cut off leaves open: delegates, however deep, and a question to a person.
    /// Returns what those delegates spent.
    pub(crate) async fn close_open_children(
        &self,
        tx: &mut Tx,
        steps: &[Step],
        outcome: &Outcome,
    ) -> Result<Usage, StoreError> {
        let Some(last) = steps.last() else { return Ok(Usage::default()) };
        match Position::of(steps).call_state() {
            Some(CallState::Delegated { session, .. }) => {
                let Some(delegate) = self.get::<Session>(session).await? else { return Ok(Usage::default()) };
                let steps = self.journal(delegate.id).await?;
                let ended = Box::pin(self.end_session(tx, &delegate, &steps, outcome)).await?;
                tx.put(&ended);
                Ok(ended.usage)
            }
            Some(CallState::Asked { approval }) => {
                self.withdraw_approval(tx, *approval, last.session, "Its session has ended, so this no longer waits.")
                    .await?;
                Ok(Usage::default())
            }
            _ => Ok(Usage::default()),
        }
    }
}
