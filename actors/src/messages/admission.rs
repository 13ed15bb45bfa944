//! Asking admission for a permit to run, and whether a model may be called.

use std::{sync::Arc, time::Duration};

use tickd_config::{Agent, ModelRef};
use tokio::sync::oneshot;

use super::{
    addresses::Addresses,
    permit::{Permit, ToAdmission},
};
use crate::{
    ports::ModelError,
    rules::{
        breaker::Gate,
        fairness::{Claim, Urgency},
    },
};

/// How long to wait while another call is finding out whether a provider is back.
pub const ASK_AGAIN: Duration = Duration::from_millis(250);

/// Whose queue an agent stands in. Those with no model share the one that has no name.
pub fn provider_of(agent: &Agent) -> &str {
    agent.model().map_or("", |options| &options.primary.provider)
}

/// A place in the queue for permits.
pub struct Place {
    claim: Claim,
    permit: oneshot::Receiver<Permit>,
}

impl Place {
    /// If it has been granted already.
    pub fn permit(&mut self) -> Option<Permit> {
        self.permit.try_recv().ok()
    }
}

#[derive(Clone)]
pub struct Admission(pub Arc<Addresses>);

impl Admission {
    pub async fn join(&self, claim: Claim) -> Place {
        loop {
            let (grant, permit) = oneshot::channel();
            let join = |joined| ToAdmission::Join { claim: claim.clone(), permit: grant, joined };
            if self.0.admission.ask(join).await.is_some() {
                return Place { claim, permit };
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// A queue is lost when admission restarts, and is then joined again.
    pub async fn wait(&self, mut place: Place) -> Permit {
        loop {
            if !place.permit.is_terminated()
                && let Ok(permit) = (&mut place.permit).await
            {
                return permit;
            }
            // Boxed, because thousands may wait.
            place = Box::pin(self.join(place.claim)).await;
        }
    }

    pub async fn acquire(&self, provider: &str, agent: &str, urgency: Urgency) -> Permit {
        self.wait(self.join(Claim { provider: provider.into(), agent: agent.into(), urgency }).await).await
    }

    pub async fn gate(&self, model: &ModelRef) -> Gate {
        self.0.admission.ask(|reply| ToAdmission::Gate(model.clone(), reply)).await.unwrap_or(Gate::Probing)
    }

    pub fn report(&self, model: &ModelRef, agent: &str, error: Option<&ModelError>) {
        let error = error.filter(|error| error.failure.reason.is_transient()).cloned();
        self.0.admission.tell(ToAdmission::Report { model: model.clone(), agent: agent.into(), error });
    }
}
