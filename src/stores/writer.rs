//! Handing commits to a store's one writer.

use std::sync::Arc;

use tickd_actors::{
    ports::store::{Commit, StoreError},
    records::FORMAT,
};
use tokio::sync::{mpsc, oneshot};

pub type Pending = (Arc<Commit>, oneshot::Sender<Result<(), StoreError>>);

/// Waits for the writer's answer. `format` is the store's.
pub async fn submit(writer: &mpsc::Sender<Pending>, format: u64, commit: Arc<Commit>) -> Result<(), StoreError> {
    if format < FORMAT {
        return Err(StoreError::Outdated(format));
    }
    let (reply, answer) = oneshot::channel();
    let _ = writer.send((commit, reply)).await;
    answer.await.unwrap_or_else(|_| Err(StoreError::Unavailable("its writer has stopped".into())))
}
