//! Asking admission for a permit to run, and whether a model may be called.

use std::{sync::Arc, time::Duration};

use tickd_config::{Agent, ModelRef};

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

#[derive(Clone)]
pub struct Admission(pub Arc<Addresses>);

impl Admission {
    pub async fn acquire(&self, provider: &str, agent: &str, urgency: Urgency) -> Permit {
        loop {
            let claim = Claim { provider: provider.into(), agent: agent.into(), urgency };
            if let Some(permit) = self.0.admission.ask(|reply| ToAdmission::Acquire(claim, reply)).await {
                return permit;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    pub async fn gate(&self, model: &ModelRef) -> Gate {
        self.0.admission.ask(|reply| ToAdmission::Gate(model.clone(), reply)).await.unwrap_or(Gate::Probing)
    }

    pub fn report(&self, model: &ModelRef, agent: &str, error: Option<&ModelError>) {
        let error = error.filter(|error| error.failure.reason.is_transient()).cloned();
        self.0.admission.tell(ToAdmission::Report { model: model.clone(), agent: agent.into(), error });
    }
}
