//! What became of past slots, and of their backfills.

use jiff::Timestamp;
use tickd_config::Agent;

use super::{Ledger, Tx};
use crate::ports::store::{Change, Scan, StoreError};
use crate::records::{Daemon, Kind, RequestError, Session, WORKSPACE, keys};
use crate::rules::backfill::{self, Account, History, Plan, Range};
use crate::rules::budget::BudgetLevel;

impl Tx {
    pub(crate) fn remove_backfill(&mut self, agent: &str) {
        self.change(Change::Delete(Kind::Backfill, agent.into()));
    }
}

impl Ledger {
    /// Changes nothing.
    pub async fn plan_backfill(&self, agent: &Agent, range: Range, force: bool) -> Result<Plan, RequestError> {
        let name = &agent.name;
        let now = self.now();
        let daemon = self.get::<Daemon>(name).await?.unwrap_or_default();
        let candidates = backfill::candidates(&agent.schedule, &daemon, range, now).map_err(RequestError::Invalid)?;

        let mut history = History::default();
        let mut note_account = |session: &Session| {
            if let Some((first, last)) = session.slots {
                history.accounts.insert(first, Account { last, status: session.status() });
            }
        };
        // The record of the range's first slot may begin before the range does.
        self.slot(name, range.from).await?.iter().for_each(&mut note_account);
        self.visit_slots(keys::slots_of(name), range, note_account).await?;
        let note_backfill =
            |session: &Session| history.backfills.extend(session.slot().map(|at| (at, session.status())));
        self.visit_slots(keys::backfills_of(name), range, note_backfill).await?;

        let kept_since = self.swept_until().await?;
        Ok(backfill::plan(candidates, force, |slot| history.standing(slot, &daemon, kept_since)))
    }

    /// Oldest first, and a page at a time, because results can be large.
    async fn visit_slots(
        &self,
        index: String,
        range: Range,
        mut visit: impl FnMut(&Session),
    ) -> Result<(), StoreError> {
        let mut scan = Scan::index(index, 200).after(Some(keys::time(range.from)));
        loop {
            let page = self.page::<Session>(scan.clone()).await?;
            page.records.iter().for_each(&mut visit);
            if page.next.is_none() || page.records.last().and_then(Session::slot) > Some(range.to) {
                return Ok(());
            }
            scan = scan.after(page.next);
        }
    }

    /// The latest session that made up for this slot.
    pub async fn backfill_of(&self, agent: &str, slot: Timestamp) -> Result<Option<Session>, StoreError> {
        Ok(self.list(Scan::index(keys::backfills_of(agent) + &keys::time(slot), 1).reversed()).await?.pop())
    }

    /// The daily budget that keeps a backfill waiting, if one does. The last fifth of each is left to live work.
    pub async fn budget_against_backfill(&self, agent: &Agent) -> Result<Option<String>, StoreError> {
        if !agent.thinks() {
            return Ok(None);
        }
        for (payer, budget) in [(agent.name.as_str(), agent.budget), (WORKSPACE, self.workspace().settings.budget)] {
            if let BudgetLevel::Near(what) | BudgetLevel::Spent(what) =
                self.budget_level(payer, &budget, &Tx::default()).await?
            {
                return Ok(Some(what));
            }
        }
        Ok(None)
    }
}
