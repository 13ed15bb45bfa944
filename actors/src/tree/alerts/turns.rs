//! The lanes to a sink take turns, so that it gets no more requests however many agents there are.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::records::{Delivery, Target};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Queue {
    sink: String,
    /// Results have their own, so that no alert stands behind them.
    for_results: bool,
}

#[derive(Default)]
pub struct Turns(Mutex<BTreeMap<Queue, Arc<Mutex<()>>>>);

impl Turns {
    /// First come, first served. The turn ends when it is dropped.
    pub async fn take(&self, delivery: &Delivery) -> Option<OwnedMutexGuard<()>> {
        let Target::Sink(sink) = &delivery.to else { return None };
        let queue = Queue { sink: sink.clone(), for_results: delivery.notification.kind.is_work() };
        let turn = self.0.lock().await.entry(queue).or_default().clone();
        Some(turn.lock_owned().await)
    }
}
