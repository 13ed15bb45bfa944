//! Background work that ends with the actor that owns it, and word of a child's end.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;
use ractor::{ActorCell, ActorId, ActorRef, Message, SupervisionEvent};
use tokio::task::{AbortHandle, JoinSet};

/// A panic in the work is a crash of its owner, which is restarted and begins it again.
async fn on_behalf_of(owner: ActorCell, work: impl Future<Output = ()>) {
    if AssertUnwindSafe(work).catch_unwind().await.is_err() {
        owner.stop(Some("a task of its own panicked".into()));
    }
}

/// Aborted when dropped. A plain tokio task, like ractor's own timers, would outlive a killed actor.
pub struct Task(AbortHandle);

impl Task {
    pub fn spawn(owner: &ActorCell, work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(on_behalf_of(owner.clone(), work)).abort_handle())
    }

    pub fn send_after<M: Message>(actor: &ActorRef<M>, delay: Duration, message: M) -> Self {
        let actor = actor.clone();
        let send = async move {
            tokio::time::sleep(delay).await;
            let _ = actor.cast(message);
        };
        Self(tokio::spawn(send).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Many short tasks, all aborted when dropped.
#[derive(Default)]
pub struct Tasks(JoinSet<()>);

impl Tasks {
    pub fn spawn(&mut self, owner: &ActorCell, work: impl Future<Output = ()> + Send + 'static) {
        while self.0.try_join_next().is_some() {}
        self.0.spawn(on_behalf_of(owner.clone(), work));
    }
}

pub struct ChildEnded {
    pub actor: ActorId,
    pub why: String,
}

impl ChildEnded {
    pub fn of(event: SupervisionEvent) -> Option<Self> {
        match event {
            SupervisionEvent::ActorTerminated(cell, _, reason) => {
                Some(Self { actor: cell.get_id(), why: reason.unwrap_or_default() })
            }
            SupervisionEvent::ActorFailed(cell, error) => Some(Self { actor: cell.get_id(), why: error.to_string() }),
            _ => None,
        }
    }
}
