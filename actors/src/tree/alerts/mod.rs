//! Alerts keeps the outbox moving, sends reminders, and tells of a failing store.

mod outbox;
mod posting;
mod reminders;
mod store_watch;
mod turns;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use outbox::tried_everything;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio_util::sync::CancellationToken;

use self::turns::Turns;
use crate::{
    ledger::Ledger,
    messages::{Handled, ToAlerts, ownership::Ownership, requests::Requests, tasks::Task},
};

const ROUND_EVERY: Duration = Duration::from_secs(60);

pub struct Needs {
    pub ledger: Ledger,
    pub ownership: Arc<Ownership>,
    pub requests: Requests,
    pub stopping: CancellationToken,
}

pub struct Alerts;

pub struct AlertsState {
    needs: Arc<Needs>,
    draining: BTreeMap<String, Draining>,
    turns: Arc<Turns>,
    next_round: Task,
    _store_watch: Task,
}

struct Draining {
    _task: Task,
    more_has_come: bool,
}

impl Actor for Alerts {
    type Msg = ToAlerts;
    type State = AlertsState;
    type Arguments = Needs;

    async fn pre_start(&self, myself: ActorRef<ToAlerts>, needs: Needs) -> Result<AlertsState, ActorProcessingErr> {
        let _ = myself.cast(ToAlerts::Loaded);
        let needs = Arc::new(needs);
        Ok(AlertsState {
            draining: BTreeMap::new(),
            turns: Arc::default(),
            next_round: Task::send_after(&myself, Duration::ZERO, ToAlerts::Round),
            _store_watch: Task::spawn(&myself, store_watch::watch(needs.clone())),
            needs,
        })
    }

    async fn handle(&self, myself: ActorRef<ToAlerts>, message: ToAlerts, state: &mut AlertsState) -> Handled {
        match message {
            ToAlerts::Outbox(lane) => state.drain(lane, &myself),
            ToAlerts::Drained(lane) => {
                if state.draining.remove(&lane).is_some_and(|ended| ended.more_has_come) {
                    state.drain(lane, &myself);
                }
            }
            ToAlerts::Round => {
                state.next_round = Task::send_after(&myself, ROUND_EVERY, ToAlerts::Round);
                // A store fault is reported elsewhere, and the next round tries again.
                for head in state.needs.ledger.lane_heads().await.unwrap_or_default() {
                    state.drain(head.lane(), &myself);
                }
                let _ = reminders::remind(&state.needs).await;
            }
            ToAlerts::Loaded => drop(reminders::tell_of_unloaded(&state.needs).await),
        }
        Ok(())
    }
}

impl AlertsState {
    fn drain(&mut self, lane: String, myself: &ActorRef<ToAlerts>) {
        if let Some(draining) = self.draining.get_mut(&lane) {
            draining.more_has_come = true;
            return;
        }
        let needs = self.needs.clone();
        let turns = self.turns.clone();
        let actor = myself.clone();
        let drained = lane.clone();
        let task = Task::spawn(myself, async move {
            if let Err(error) = outbox::drain(&needs, &turns, &drained).await {
                tracing::error!("deliveries to {drained} are held up: {error}");
            }
            let _ = actor.cast(ToAlerts::Drained(drained));
        });
        self.draining.insert(lane, Draining { _task: task, more_has_come: false });
    }
}
