//! A backfill: one tick for each of its slots, whenever the daemon has nothing else to do.

use std::time::Duration;

use super::{DaemonError, DaemonState, Draft};
use crate::{
    messages::{ToDaemon, tasks::Task},
    records::{Backfill, BackfillProgress, IncidentKey, MakesUp, Mode, Outcome, Reason, Session, Trigger},
    rules::{
        backfill::{self, MAX_FAILURES_IN_A_ROW, Sequel, Standing},
        incidents::NewIncident,
    },
    util::text,
};

/// While a budget keeps it waiting.
const LOOK_EVERY: Duration = Duration::from_secs(300);

impl DaemonState {
    pub(super) async fn begin_backfill(&mut self, backfill: &Backfill) -> Result<(), DaemonError> {
        let mut draft = self.draft();
        backfill::begin(&mut draft.record, backfill, self.now());
        draft.tx.put(backfill);
        self.commit(draft).await.map(drop)
    }

    /// Ends its tick too.
    pub(super) async fn cancel_backfill(&mut self) -> Result<(), DaemonError> {
        if let Some(tick) = self.current().filter(|open| open.session.makes_up.is_some()) {
            self.end(tick.session.id, Outcome::ended(Reason::Cancelled, "its backfill was cancelled")).await?;
        }
        self.drop_backfill().await
    }

    pub(super) async fn drop_backfill(&mut self) -> Result<(), DaemonError> {
        let mut draft = self.draft();
        draft.end_backfill();
        self.commit(draft).await.map(drop)
    }

    /// With no tick running, and no live work waiting.
    pub(super) async fn go_on_with_backfill(&mut self) -> Result<(), DaemonError> {
        self.backfill_timer = None;
        let Some(progress) = self.record.backfill.filter(|_| self.schedules()) else { return Ok(()) };
        let name = &self.agent.name;
        if self.ledger().budget_against_backfill(&self.agent).await?.is_some() {
            self.backfill_timer = Some(Task::send_after(&self.myself, LOOK_EVERY, ToDaemon::Wake));
            return Ok(());
        }
        let Some(Backfill { slots, deliver, .. }) = self.ledger().get(name).await? else {
            return self.drop_backfill().await;
        };
        for (index, slot) in slots.into_iter().enumerate().skip(progress.begun) {
            // Another backfill may have run it between the making of this one's plan and its start.
            let earlier = self.ledger().backfill_of(name, slot.at).await?;
            if earlier.is_some_and(|earlier| Standing::of(earlier.status()) == Standing::Settled) {
                continue;
            }
            let mut draft = self.draft();
            draft.record.backfill = Some(BackfillProgress { begun: index + 1, ..progress });
            let session = self.ledger().new_session(name, Mode::Daemon, Trigger::Backfill);
            return self
                .launch(draft, Session { makes_up: Some(Box::new(MakesUp { slot, deliver })), ..session })
                .await;
        }
        self.drop_backfill().await
    }
}

impl Draft {
    fn end_backfill(&mut self) {
        self.record.backfill = None;
        self.tx.remove_backfill(&self.record.agent);
    }

    /// For the end of one of its ticks. Returns the incident, if it is given up.
    pub(super) fn count_backfill(&mut self, outcome: &Outcome) -> Option<NewIncident> {
        let progress = self.record.backfill?;
        match backfill::after_tick(progress, outcome) {
            Sequel::GoesOn(progress) => self.record.backfill = Some(progress),
            Sequel::Ends => self.end_backfill(),
            Sequel::GivesUp => {
                self.end_backfill();
                let message = format!(
                    "its backfill has stopped with {} to go, because {MAX_FAILURES_IN_A_ROW} in a row failed; \
                     ask for it again once that is mended. The last said: {}",
                    text::counted((progress.slots - progress.begun) as u64, "slot"),
                    text::line(&outcome.failure()?.error, 300)
                );
                return Some(NewIncident::new(&self.record.agent, IncidentKey::BackfillStopped, message));
            }
        }
        None
    }
}
