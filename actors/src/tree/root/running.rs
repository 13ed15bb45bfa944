//! A running tree, from outside.

use std::sync::Arc;

use ractor::{Actor, ActorRef};
use tokio::sync::watch;

use super::{Ending, Root, RootArguments, Wiring, tools::Tools};
use crate::{messages::ToRoot, ports::Service};

/// Dropping it kills every actor at once, as a crash would.
pub struct Tree {
    root: ActorRef<ToRoot>,
    ended: watch::Receiver<Ending>,
}

impl Tree {
    pub(crate) async fn start(wiring: Arc<Wiring>, mut services: Vec<Arc<dyn Service>>) -> Result<Self, String> {
        services.insert(0, Arc::new(Tools { ledger: wiring.ledger.clone(), toolbox: wiring.runs.toolbox.clone() }));
        let (end, ended) = watch::channel(None);
        let spawned = Actor::spawn(None, Root, RootArguments { wiring, services, end }).await;
        let (root, _) = spawned.map_err(|error| error.to_string())?;
        Ok(Self { root, ended })
    }

    /// Starts nothing more, and lets running ticks finish. [`Tree::ended`] tells when they have.
    pub fn shut_down(&self) {
        let _ = self.root.cast(ToRoot::ShutDown);
    }

    pub async fn ended(&self) -> Result<(), String> {
        let mut ended = self.ended.clone();
        let outcome = ended.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        outcome.unwrap_or(Err("the root actor crashed".into()))
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.root.kill();
    }
}
