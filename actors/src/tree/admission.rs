//! Admission: permits to run, and the pauses for a provider that all agents share.

use std::collections::HashMap;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tickd_config::ModelRef;
use tokio::{sync::oneshot, time::Instant};

use crate::{
    ledger::Ledger,
    messages::{
        Handled,
        permit::{Permit, ToAdmission},
    },
    ports::ModelError,
    records::Reason,
    rules::{
        breaker::{CircuitBreaker, Gate},
        fairness::Queues,
    },
};

pub struct AdmissionActor;

pub struct AdmissionState {
    ledger: Ledger,
    queues: Queues<oneshot::Sender<Permit>>,
    /// An outage is a provider's, and a rate limit a model's, so there may be one under either name.
    breakers: HashMap<String, CircuitBreaker>,
}

impl Actor for AdmissionActor {
    type Msg = ToAdmission;
    type State = AdmissionState;
    type Arguments = Ledger;

    async fn pre_start(&self, _: ActorRef<ToAdmission>, ledger: Ledger) -> Result<AdmissionState, ActorProcessingErr> {
        Ok(AdmissionState { ledger, queues: Queues::default(), breakers: HashMap::new() })
    }

    async fn handle(&self, myself: ActorRef<ToAdmission>, message: ToAdmission, state: &mut AdmissionState) -> Handled {
        match message {
            ToAdmission::Join { claim, permit, joined } => {
                state.queues.join(claim, permit);
                state.grant(&myself);
                let _ = joined.send(());
            }
            ToAdmission::Release { provider } => {
                state.queues.release(&provider);
                state.grant(&myself);
            }
            ToAdmission::Gate(model, reply) => drop(reply.send(state.gate(model))),
            ToAdmission::Report { model, error: None, .. } => state.succeeded(model),
            ToAdmission::Report { model, agent, error: Some(error) } => state.failed(model, &agent, &error),
        }
        Ok(())
    }
}

impl AdmissionState {
    fn grant(&mut self, myself: &ActorRef<ToAdmission>) {
        let workspace = self.ledger.workspace();
        while let Some((provider, reply)) = self.queues.grant(&workspace) {
            // If the asker has gone, the permit is dropped here and comes straight back.
            let _ = reply.send(Permit { provider, issuer: myself.clone() });
        }
    }

    fn gate(&mut self, model: ModelRef) -> Gate {
        let names = [model.to_string(), model.provider];
        let mut gates = names.iter().filter_map(|name| Some(self.breakers.get_mut(name)?.ask(Instant::now())));
        gates.find(|gate| *gate != Gate::Open).unwrap_or(Gate::Open)
    }

    fn succeeded(&mut self, model: ModelRef) {
        for name in [model.to_string(), model.provider] {
            if self.breakers.get(&name).is_some_and(|breaker| !breaker.outlasts_success(Instant::now())) {
                self.breakers.remove(&name);
            }
        }
    }

    fn failed(&mut self, model: ModelRef, agent: &str, error: &ModelError) {
        let certain = error.failure.reason == Reason::RateLimited || error.retry_after.is_some();
        let name = if certain { model.to_string() } else { model.provider };
        let breaker = self.breakers.entry(name).or_insert_with(|| CircuitBreaker::new(agent));
        breaker.failed(agent, &error.failure, certain, error.retry_after, Instant::now());
    }
}
