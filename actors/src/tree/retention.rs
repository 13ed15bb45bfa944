//! Retention has the ledger remove what has outlived `retention.days`.

use std::{sync::Arc, time::Duration};

use ractor::{Actor, ActorProcessingErr, ActorRef};

use crate::{
    ledger::Ledger,
    messages::{Handled, ToRetention, ownership::Ownership, tasks::Task},
};

/// Soon, so that a server which is restarted often still sweeps.
const FIRST_SWEEP: Duration = Duration::from_secs(120);
const SWEEP_EVERY: Duration = Duration::from_secs(3600);

pub struct Needs {
    pub ledger: Ledger,
    pub ownership: Arc<Ownership>,
}

pub struct Retention;

pub struct RetentionState {
    needs: Needs,
    next_sweep: Task,
}

impl Needs {
    /// A short retention is swept more often.
    fn schedule(&self, myself: &ActorRef<ToRetention>, longest: Duration) -> Task {
        let wait = self.ledger.workspace().settings.retention.keep / 10;
        Task::send_after(myself, wait.clamp(Duration::from_millis(500), longest), ToRetention::Sweep)
    }
}

impl Actor for Retention {
    type Msg = ToRetention;
    type State = RetentionState;
    type Arguments = Needs;

    async fn pre_start(
        &self,
        myself: ActorRef<ToRetention>,
        needs: Needs,
    ) -> Result<RetentionState, ActorProcessingErr> {
        Ok(RetentionState { next_sweep: needs.schedule(&myself, FIRST_SWEEP), needs })
    }

    async fn handle(&self, myself: ActorRef<ToRetention>, _: ToRetention, state: &mut RetentionState) -> Handled {
        let Needs { ledger, ownership } = &state.needs;
        if ownership.owns_chore("retention")
            && let Err(error) = ledger.sweep(|agent| ownership.knows(&ledger.workspace(), agent)).await
        {
            tracing::warn!("old records were not removed this time: {error}");
        }
        state.next_sweep = state.needs.schedule(&myself, SWEEP_EVERY);
        Ok(())
    }
}
