//! Several servers on one store: this one's lease, and requests that cross to it from the others.
//!
//! The store does the coordinating. The others remove a server's lease once it has run out, and a daemon is claimed in
//! a commit that is fenced on its last owner's lease being gone.

mod forwarding;
mod lease;

use std::sync::Arc;

pub use lease::{join, leave};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio_util::sync::CancellationToken;

use crate::{
    ledger::Ledger,
    messages::{
        Handled, ToCluster,
        addresses::Addresses,
        ownership::Ownership,
        requests::Requests,
        tasks::{Task, Tasks},
    },
    ports::Host,
};

pub struct Needs {
    pub ledger: Ledger,
    pub ownership: Arc<Ownership>,
    pub addresses: Arc<Addresses>,
    pub requests: Requests,
    pub host: Arc<dyn Host>,
    pub stopping: CancellationToken,
}

pub struct ClusterActor;

pub struct ClusterState {
    needs: Arc<Needs>,
    forwarded: Tasks,
    _lease: Task,
    _requests: Task,
}

impl Actor for ClusterActor {
    type Msg = ToCluster;
    type State = ClusterState;
    type Arguments = Needs;

    async fn pre_start(&self, myself: ActorRef<ToCluster>, needs: Needs) -> Result<ClusterState, ActorProcessingErr> {
        let needs = Arc::new(needs);
        Ok(ClusterState {
            _requests: Task::spawn(&myself, forwarding::look_out(needs.clone())),
            _lease: Task::spawn(&myself, lease::keep(needs.clone())),
            forwarded: Tasks::default(),
            needs,
        })
    }

    async fn handle(&self, myself: ActorRef<ToCluster>, message: ToCluster, state: &mut ClusterState) -> Handled {
        let ToCluster::Forwarded(id) = message;
        let needs = state.needs.clone();
        // If it fails, the sender's wait runs out and says so.
        state.forwarded.spawn(&myself, async move { drop(forwarding::take_up(&needs, id).await) });
        Ok(())
    }
}
