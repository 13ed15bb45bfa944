//! The daemon: one actor for each agent. It owns the timer, and opens and closes the agent's sessions.
//!
//! Every change is a [`Draft`]: a copy of its record with the commit that goes with it. The actor adopts the
//! copy only once that commit is durable, so it never believes anything that the store does not.

mod backfill;
mod close;
mod launch;
mod lifecycle;
mod parallel;
mod requests;
mod sessions;
mod silence;
mod threads;
mod tick;
mod timer;

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tickd_config::Agent;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use uuid::Uuid;

use self::sessions::OpenSession;
use crate::{
    agent,
    ledger::{Ledger, Metrics, Tx, Written},
    messages::{
        Handled, ToDaemon,
        addresses::Addresses,
        ownership::Ownership,
        tasks::{ChildEnded, Task},
    },
    ports::{Host, store::StoreError},
    records::Daemon,
    rules::lifecycle::Departure,
};

/// What all daemons share.
pub struct Needs {
    /// It waits out faults of the store.
    pub ledger: Ledger,
    pub ownership: Arc<Ownership>,
    pub addresses: Arc<Addresses>,
    pub host: Arc<dyn Host>,
    pub metrics: Arc<Metrics>,
    pub stopping: CancellationToken,
    /// For what all daemons may do at one moment: reading their records, and meeting a slot.
    pub turns: Semaphore,
    /// To pass on to ticks.
    pub runs: Arc<agent::Needs>,
}

pub struct Arguments {
    pub needs: Arc<Needs>,
    pub name: String,
    /// When whatever ran this agent before was last known to be up.
    pub last_alive: Timestamp,
}

pub struct DaemonActor;

pub struct DaemonState {
    needs: Arc<Needs>,
    myself: ActorRef<ToDaemon>,
    agent: Arc<Agent>,
    /// Its file is gone. It ends what it has begun, and stops.
    retired: bool,
    record: Daemon,
    /// It has read its record and is its only writer.
    in_charge: bool,
    last_alive: Timestamp,
    awake_since: Timestamp,
    /// Those that have been launched.
    open: BTreeMap<Uuid, Box<OpenSession>>,
    /// The inbox may hold something that should start a tick.
    look_at_inbox: bool,
    /// A person may have written something that can be answered now.
    look_at_threads: bool,
    no_wake_before: Timestamp,
    latest_tick: Option<Uuid>,
    timer: Option<Task>,
    wake_timer: Option<Task>,
    backfill_timer: Option<Task>,
    silence_timer: Option<Task>,
}

/// Why a handler gave up.
#[derive(Debug)]
enum DaemonError {
    /// Something else has written its record, so what it knows is out of date.
    Deposed,
    Store(StoreError),
}

impl From<StoreError> for DaemonError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

struct Draft {
    record: Daemon,
    tx: Tx,
}

impl Actor for DaemonActor {
    type Msg = ToDaemon;
    type State = Box<DaemonState>;
    type Arguments = Arguments;

    async fn pre_start(
        &self,
        myself: ActorRef<ToDaemon>,
        given: Arguments,
    ) -> Result<Box<DaemonState>, ActorProcessingErr> {
        let Arguments { needs, name, last_alive } = given;
        let workspace = needs.ledger.workspace();
        Ok(Box::new(DaemonState {
            myself,
            agent: workspace.agent(&name).cloned().unwrap_or_else(|| Arc::new(Agent::absent(&name, &workspace))),
            retired: false,
            record: Daemon::default(),
            in_charge: false,
            last_alive,
            awake_since: needs.ledger.now(),
            open: BTreeMap::new(),
            look_at_inbox: true,
            look_at_threads: true,
            no_wake_before: Timestamp::MIN,
            latest_tick: None,
            timer: None,
            wake_timer: None,
            backfill_timer: None,
            silence_timer: None,
            needs,
        }))
    }

    // The handlers' futures are boxed, so that an idle daemon does not carry room for the largest of them.
    fn handle(
        &self,
        _: ActorRef<ToDaemon>,
        message: ToDaemon,
        state: &mut Box<DaemonState>,
    ) -> impl Future<Output = Handled> {
        Box::pin(async {
            let needs = state.needs.clone();
            let takes_a_turn = !state.in_charge || matches!(message, ToDaemon::Due | ToDaemon::Review);
            let _turn = if takes_a_turn { needs.turns.acquire().await.ok() } else { None };
            let span = state.span();
            // And this, so that one which waits for its turn does not.
            let result = Box::pin(state.receive(message)).instrument(span).await;
            state.conclude(result)
        })
    }

    fn handle_supervisor_evt(
        &self,
        _: ActorRef<ToDaemon>,
        event: SupervisionEvent,
        state: &mut Box<DaemonState>,
    ) -> impl Future<Output = Handled> {
        Box::pin(async {
            let Some(ended) = ChildEnded::of(event) else { return Ok(()) };
            let span = state.span();
            let result = state.tick_ended(ended).instrument(span).await;
            state.conclude(result)
        })
    }
}

impl DaemonState {
    fn span(&self) -> tracing::Span {
        tracing::info_span!(parent: None, "daemon", agent = %self.agent.name)
    }

    fn ledger(&self) -> &Ledger {
        &self.needs.ledger
    }

    fn now(&self) -> Timestamp {
        self.needs.ledger.now()
    }

    fn is_stopping(&self) -> bool {
        self.needs.stopping.is_cancelled()
    }

    fn conclude(&self, result: Result<(), DaemonError>) -> Handled {
        match result {
            Err(DaemonError::Store(error)) => return Err(error.into()),
            Err(DaemonError::Deposed) => self.myself.stop(Some(Departure::Deposed.to_string())),
            Ok(()) => {}
        }
        Ok(())
    }

    async fn receive(&mut self, message: ToDaemon) -> Result<(), DaemonError> {
        match message {
            ToDaemon::Due if self.in_charge => self.run_due_and_rearm().await?,
            ToDaemon::Due | ToDaemon::Review => self.review().await?,
            ToDaemon::Wake => {
                self.needs.addresses.daemons.woke(&self.agent.name);
                self.look_at_inbox = true;
                self.look_at_threads = true;
            }
            // Its sender has stopped waiting, and has been told that it did not happen.
            ToDaemon::Request(_, reply) if reply.is_closed() => {}
            ToDaemon::Request(request, reply) => self.answer(request, reply).await?,
            ToDaemon::Moved(fence, change) => self.record_move(fence, change).await?,
            ToDaemon::Resume(id) => self.resume(id).await?,
            ToDaemon::Admitted(fence, permit) => self.admitted(fence, *permit).await?,
        }
        self.advance().await
    }

    fn draft(&self) -> Draft {
        Draft { record: self.record.clone(), tx: Tx::default() }
    }

    /// False if some other record changed since it was read; the caller then drafts again.
    async fn commit(&mut self, mut draft: Draft) -> Result<bool, DaemonError> {
        draft.record.revision += 1;
        match self.ledger().write_daemon(&draft.record, draft.tx).await? {
            Written::Done => {
                self.record = draft.record;
                Ok(true)
            }
            Written::Contested => Ok(false),
            Written::Deposed => Err(DaemonError::Deposed),
        }
    }
}
