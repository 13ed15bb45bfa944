//! Memory owns the search index and extraction. The notes themselves are in the store.

mod extract;
mod import;
mod index;
mod search;

use std::{collections::HashMap, sync::Arc, time::Duration};

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::search::Search;
use crate::{
    ledger::{Ledger, Metrics},
    messages::{Handled, ToMemory, admission::Admission, ownership::Ownership, requests::Requests, tasks::Tasks},
    ports::{Host, Model},
    util::time::doubled,
};

pub struct Needs {
    pub ledger: Ledger,
    pub ownership: Arc<Ownership>,
    pub requests: Requests,
    pub admission: Admission,
    pub model: Arc<dyn Model>,
    pub host: Arc<dyn Host>,
    pub metrics: Arc<Metrics>,
    pub stopping: CancellationToken,
}

pub struct Memory;

/// How extraction stands for one agent.
#[derive(Default)]
struct Extracting {
    is_running: bool,
    more_has_come: bool,
    failures: u32,
    /// A failing extraction is not paid for again after every tick.
    rests_until: Option<Instant>,
}

pub struct MemoryState {
    needs: Arc<Needs>,
    search: Search,
    extracting: HashMap<String, Extracting>,
    tasks: Tasks,
}

impl Actor for Memory {
    type Msg = ToMemory;
    type State = MemoryState;
    type Arguments = Needs;

    async fn pre_start(&self, myself: ActorRef<ToMemory>, needs: Needs) -> Result<MemoryState, ActorProcessingErr> {
        // Before any daemon starts, so that a first tick finds the imported notes.
        import::files(&needs).await;
        let mut tasks = Tasks::default();
        tasks.spawn(&myself, look_for_pending(needs.ledger.retrying(), myself.clone()));
        Ok(MemoryState { needs: Arc::new(needs), search: Search::default(), extracting: HashMap::new(), tasks })
    }

    async fn handle(&self, myself: ActorRef<ToMemory>, message: ToMemory, state: &mut MemoryState) -> Handled {
        match message {
            ToMemory::Search(_, reply) if reply.is_closed() => {}
            ToMemory::Search(query, reply) => drop(reply.send(state.search.find(&state.needs.ledger, query).await)),
            ToMemory::Changed(id) => state.search.note_changed(id),
            ToMemory::Resync => state.search = Search::default(),
            ToMemory::Import => import::files(&state.needs).await,
            ToMemory::Extract { agent } => state.extract(agent, myself),
            ToMemory::Extracted { agent, succeeded } => state.extracted(agent, succeeded, myself),
        }
        Ok(())
    }
}

/// After a start: whatever was pending when the last process ended.
async fn look_for_pending(ledger: Ledger, memory: ActorRef<ToMemory>) {
    let mut last: Option<String> = None;
    while let Ok(Some(agent)) = ledger.next_agent_to_extract(last.as_deref()).await {
        last = Some(agent.clone());
        let _ = memory.cast(ToMemory::Extract { agent });
    }
}

impl MemoryState {
    fn extract(&mut self, agent: String, myself: ActorRef<ToMemory>) {
        let extracting = self.extracting.entry(agent.clone()).or_default();
        extracting.more_has_come = extracting.is_running;
        if extracting.is_running || extracting.rests_until.is_some_and(|until| until > Instant::now()) {
            return;
        }
        extracting.is_running = true;
        let needs = self.needs.clone();
        self.tasks.spawn(&myself.get_cell(), async move {
            let result = extract::run(&needs, &agent).await;
            if let Err(why) = &result {
                tracing::warn!(%agent, "memory extraction failed, and is kept for later: {why}");
            }
            let _ = myself.cast(ToMemory::Extracted { agent, succeeded: result.is_ok() });
        });
    }

    fn extracted(&mut self, agent: String, succeeded: bool, myself: ActorRef<ToMemory>) {
        let ended = self.extracting.remove(&agent).unwrap_or_default();
        if !succeeded {
            let rest = doubled(Duration::from_secs(600), ended.failures, Duration::from_secs(86_400));
            let rests_until = Some(Instant::now() + rest);
            self.extracting
                .insert(agent, Extracting { failures: ended.failures + 1, rests_until, ..Extracting::default() });
        } else if ended.more_has_come {
            self.extract(agent, myself);
        }
    }
}
