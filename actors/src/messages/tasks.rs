//! Background work that ends with the actor that owns it, and word of a child's end.

use std::time::Duration;

use ractor::{ActorId, ActorRef, Message, SupervisionEvent};
use tokio::task::{AbortHandle, JoinSet};

/// Aborted when dropped. A plain tokio task, like ractor's own timers, would outlive a killed actor.
pub struct Task(AbortHandle);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work).abort_handle())
    }

    pub fn send_after<M: Message>(actor: &ActorRef<M>, delay: Duration, message: M) -> Self {
        let actor = actor.clone();
        Self::spawn(async move {
            tokio::time::sleep(delay).await;
            let _ = actor.cast(message);
        })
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
    pub fn spawn(&mut self, work: impl Future<Output = ()> + Send + 'static) {
        while self.0.try_join_next().is_some() {}
        self.0.spawn(work);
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
