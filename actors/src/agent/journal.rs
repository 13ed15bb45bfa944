//! Where a run's steps go.

use async_trait::async_trait;

use crate::ledger::{Fence, Ledger, Tx, Written};
use crate::ports::store::StoreError;
use crate::records::Step;

#[async_trait]
pub trait Journal: Send + Sync {
    /// Keeps these steps and all that is in `with`, or none of it.
    async fn append(&self, steps: &[Step], with: Tx) -> Result<Written, StoreError>;
}

pub struct Stored<'a> {
    pub ledger: &'a Ledger,
    pub fence: Fence,
}

#[async_trait]
impl Journal for Stored<'_> {
    async fn append(&self, steps: &[Step], with: Tx) -> Result<Written, StoreError> {
        self.ledger.append_steps(self.fence, steps, with).await
    }
}

/// For a rehearsal. The steps live only in the run, and what would have been committed with them is dropped.
pub struct InMemory<'a>(pub OnStep<'a>);

pub type OnStep<'a> = &'a (dyn Fn(&Step) + Sync);

#[async_trait]
impl Journal for InMemory<'_> {
    async fn append(&self, steps: &[Step], _: Tx) -> Result<Written, StoreError> {
        steps.iter().for_each(self.0);
        Ok(Written::Done)
    }
}
