//! What a command has printed so far.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Hint, Kind, Record, keys};

/// It is removed when the command's result is in the journal, and so stays if the command was cut off.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Printout {
    pub session: Uuid,
    /// The index of the command's `Began`.
    pub step: usize,
    /// Of a command from the agent's file. A model's is in its call.
    pub command: Option<String>,
    pub text: String,
}

impl Record for Printout {
    const KIND: Kind = Kind::Printout;

    fn id(&self) -> String {
        keys::step(self.session, self.step)
    }

    fn hint(&self) -> Option<Hint> {
        Some(Hint::Step { session: self.session, index: self.step })
    }
}
