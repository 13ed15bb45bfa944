//! Admission: places to run, first come first served, and the backoff that all agents share.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tickd_config::ModelRef;
use tokio::{sync::oneshot, time::Instant};

use crate::{
    World,
    ports::ModelError,
    records::Reason,
    rules::backoff::{Gate, Trouble},
};

/// Plain commands queue as if they had a provider of this name.
pub(crate) const NO_PROVIDER: &str = "";
pub(crate) const ASK_AGAIN: Duration = Duration::from_millis(250);

/// The right to run. Dropping it, however the holder ends, gives it back.
pub(crate) struct Place {
    pub provider: String,
    issuer: ActorRef<Message>,
}

impl Drop for Place {
    fn drop(&mut self) {
        let _ = self.issuer.cast(Message::Release(std::mem::take(&mut self.provider)));
    }
}

pub(crate) enum Message {
    Acquire(String, oneshot::Sender<Place>),
    Release(String),
    Gate(ModelRef, oneshot::Sender<Gate>),
    Report { model: ModelRef, agent: String, error: Option<ModelError> },
}

pub(crate) async fn acquire(world: &World, provider: &str) -> Place {
    loop {
        if let Some(place) = world.registry.admission.ask(|reply| Message::Acquire(provider.into(), reply)).await {
            return place;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Whether this model may be called now; if not, for how long and why.
pub(crate) async fn gate(world: &World, model: &ModelRef) -> Result<(), ModelError> {
    loop {
        match try_gate(world, model).await {
            Some(answer) => return answer,
            None => tokio::time::sleep(ASK_AGAIN).await,
        }
    }
}

/// The same, but `None` while another call is finding out.
pub(crate) async fn try_gate(world: &World, model: &ModelRef) -> Option<Result<(), ModelError>> {
    match world.registry.admission.ask(|reply| Message::Gate(model.clone(), reply)).await? {
        Gate::Open => Some(Ok(())),
        Gate::Closed(wait, failure) => Some(Err(ModelError { retry_after: Some(wait), ..failure.into() })),
        Gate::Probing => None,
    }
}

pub(crate) fn report(world: &World, model: &ModelRef, agent: &str, error: Option<&ModelError>) {
    let error = error.filter(|error| error.failure.reason.is_transient()).cloned();
    world.registry.admission.tell(Message::Report { model: model.clone(), agent: agent.into(), error });
}

pub(crate) struct Admission;

#[derive(Default)]
struct Lane {
    held: usize,
    /// With their order of arrival across all lanes.
    waiting: VecDeque<(u64, oneshot::Sender<Place>)>,
}

pub(crate) struct State {
    world: Arc<World>,
    lanes: BTreeMap<String, Lane>,
    arrivals: u64,
    /// An outage is a provider's, and a rate limit a model's.
    trouble: HashMap<String, Trouble>,
}

impl Actor for Admission {
    type Msg = Message;
    type State = State;
    type Arguments = Arc<World>;

    async fn pre_start(&self, _: ActorRef<Message>, world: Arc<World>) -> Result<State, ActorProcessingErr> {
        Ok(State { world, lanes: BTreeMap::new(), arrivals: 0, trouble: HashMap::new() })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let now = Instant::now();
        match message {
            Message::Acquire(provider, reply) => {
                state.arrivals += 1;
                state.lanes.entry(provider).or_default().waiting.push_back((state.arrivals, reply));
                state.grant(&myself);
            }
            Message::Release(provider) => {
                state.lanes.entry(provider).and_modify(|lane| lane.held -= 1);
                state.grant(&myself);
            }
            Message::Gate(model, reply) => {
                let mut gates = [model.to_string(), model.provider]
                    .into_iter()
                    .filter_map(|key| Some(state.trouble.get_mut(&key)?.ask(now)));
                let _ = reply.send(gates.find(|gate| *gate != Gate::Open).unwrap_or(Gate::Open));
            }
            Message::Report { model, error: None, .. } => {
                for key in [model.to_string(), model.provider] {
                    if state.trouble.get(&key).is_some_and(|trouble| !trouble.outlasts_success(now)) {
                        state.trouble.remove(&key);
                    }
                }
            }
            Message::Report { model, agent, error: Some(error) } => {
                let certain = error.failure.reason == Reason::RateLimited || error.retry_after.is_some();
                let trouble = state.trouble.entry(if certain { model.to_string() } else { model.provider });
                trouble.or_insert_with(|| Trouble::new(&agent)).failed(
                    &agent,
                    &error.failure,
                    certain,
                    error.retry_after,
                    now,
                );
            }
        }
        Ok(())
    }
}

impl State {
    fn grant(&mut self, myself: &ActorRef<Message>) {
        let workspace = self.world.workspace();
        let all = workspace.settings.max_concurrent_ticks;
        // A quarter is kept from any one provider, so that one which hangs cannot stop the others.
        let share = if workspace.providers_in_use > 1 { (all - all.div_ceil(4)).max(1) } else { all };
        let most = |provider: &str| {
            workspace.settings.providers.get(provider).and_then(|p| p.max_concurrent).unwrap_or(all).min(share)
        };
        while self.lanes.values().map(|lane| lane.held).sum::<usize>() < all {
            let open =
                self.lanes.iter_mut().filter(|(provider, lane)| !lane.waiting.is_empty() && lane.held < most(provider));
            let Some((provider, lane)) = open.min_by_key(|(_, lane)| lane.waiting[0].0) else { break };
            if let Some((_, reply)) = lane.waiting.pop_front() {
                lane.held += 1;
                // If the asker has gone, the place is dropped here and comes straight back.
                let _ = reply.send(Place { provider: provider.clone(), issuer: myself.clone() });
            }
        }
    }
}
