//! What does a tick's work in the place of a model.

use std::time::Duration;

use async_trait::async_trait;

use super::store::StoreError;
use crate::records::{Failure, Outcome};

#[async_trait]
pub trait Worker: Send + Sync {
    /// Called after the precheck and before the postcheck, and again after a crash.
    async fn work(&self, bench: &mut dyn Workbench) -> Result<Outcome, Interrupt>;
}

/// A tick, as its worker sees it.
#[async_trait]
pub trait Workbench: Send {
    /// The tick's events, one JSON object a line.
    fn events(&self) -> String;

    /// Runs a shell line in the agent's sandbox, at most once however often the tick is resumed.
    async fn run_command(&mut self, command: &str, stdin: String) -> Result<Outcome, Interrupt>;
}

/// How a tick ended, unless it crashed.
#[derive(Clone, Debug)]
pub enum TickExit {
    Ended(Outcome),
    /// A failure that `schedule.retry` may get past.
    ProviderLost {
        failure: Failure,
        retry_after: Option<Duration>,
    },
    /// It was waiting for a person when the server began to stop, and goes on at the next start.
    Suspended,
    /// The session has another writer now.
    Fenced,
}

/// Why work stops short. A worker only passes it on.
#[derive(Debug)]
pub enum Interrupt {
    Exit(TickExit),
    Crash(String),
}

impl From<Failure> for Interrupt {
    fn from(failure: Failure) -> Self {
        Self::Exit(TickExit::Ended(Outcome::NotSucceeded(failure)))
    }
}

impl From<StoreError> for Interrupt {
    fn from(error: StoreError) -> Self {
        Self::Crash(error.to_string())
    }
}
