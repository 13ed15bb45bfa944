//! Handing commits to a store's one writer.

use std::sync::Arc;

use tickd_actors::{
    ports::store::{Commit, StoreError},
    records::{FORMAT, Hint},
};
use tokio::sync::{mpsc, oneshot};

pub type Answer = Result<(), StoreError>;

pub struct Pending {
    pub commit: Arc<Commit>,
    reply: oneshot::Sender<Answer>,
}

/// Waits for the writer's answer. `format` is the store's.
pub async fn submit(writer: &mpsc::Sender<Pending>, format: u64, commit: Arc<Commit>) -> Answer {
    if format < FORMAT {
        return Err(StoreError::Outdated(format));
    }
    let (reply, answer) = oneshot::channel();
    let _ = writer.send(Pending { commit, reply }).await;
    answer.await.unwrap_or_else(|_| Err(StoreError::Unavailable("its writer has stopped".into())))
}

/// Tells each commit of a batch how it went, and passes on the hints of those that were applied.
pub fn answer(waiting: &mut Vec<Pending>, written: Result<Vec<Answer>, StoreError>, pass_on: impl Fn(&Hint)) {
    let answers = written.unwrap_or_else(|error| vec![Err(error); waiting.len()]);
    for (pending, answer) in waiting.drain(..).zip(answers) {
        if answer.is_ok() {
            pending.commit.hints.iter().for_each(&pass_on);
        }
        let _ = pending.reply.send(answer);
    }
}
