//! A running tree, from outside.

use std::sync::Arc;

use ractor::{Actor, ActorRef};
use tickd_config::Workspace;
use tokio::sync::{oneshot, watch};

use super::{Ending, Root, RootArguments, Wiring};
use crate::{messages::ToRoot, ports::Listener};

/// Dropping it kills every actor at once, as a crash would.
pub struct Tree {
    root: ActorRef<ToRoot>,
    ended: watch::Receiver<Ending>,
}

impl Tree {
    pub(crate) async fn start(wiring: Arc<Wiring>, listener: Option<Arc<dyn Listener>>) -> Result<Self, String> {
        let (end, ended) = watch::channel(None);
        let spawned = Actor::spawn(None, Root, RootArguments { wiring, listener, end }).await;
        let (root, _) = spawned.map_err(|error| error.to_string())?;
        Ok(Self { root, ended })
    }

    /// Returns once the new definitions are in force.
    pub async fn reload(&self, workspace: Workspace) {
        let (done, applied) = oneshot::channel();
        let _ = self.root.cast(ToRoot::Reload(Box::new(workspace), done));
        let _ = applied.await;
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
