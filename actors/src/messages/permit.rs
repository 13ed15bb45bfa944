//! What admission is asked, and the permit that it gives.

use ractor::ActorRef;
use tickd_config::ModelRef;
use tokio::sync::oneshot;

use crate::{
    ports::ModelError,
    rules::{breaker::Gate, fairness::Claim},
};

pub enum ToAdmission {
    /// `joined` is answered once the permit has been sent, if one is free.
    Join {
        claim: Claim,
        permit: oneshot::Sender<Permit>,
        joined: oneshot::Sender<()>,
    },
    Release {
        provider: String,
    },
    Gate(ModelRef, oneshot::Sender<Gate>),
    Report {
        model: ModelRef,
        agent: String,
        error: Option<ModelError>,
    },
}

/// The right to run. Dropping it, however the holder ends, gives it back.
pub struct Permit {
    pub provider: String,
    pub issuer: ActorRef<ToAdmission>,
}

impl Drop for Permit {
    fn drop(&mut self) {
        let _ = self.issuer.cast(ToAdmission::Release { provider: std::mem::take(&mut self.provider) });
    }
}
