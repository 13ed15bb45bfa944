//! Another program's agent, which does a tick's work in our sandbox.

use std::path::Path;

use async_trait::async_trait;
use serde_json::Value;

use super::{Command, Line};
use crate::records::{Failure, Usage};

#[async_trait]
pub trait Guest: Send + Sync {
    fn command(&self) -> &Command;

    /// Opens a session of its own in `folder`, or else goes on with the `earlier` one.
    async fn open(&self, line: Line, folder: &Path, earlier: Option<&str>) -> Result<Box<dyn Visit>, GuestFault>;
}

/// Dropping it ends the program.
#[async_trait]
pub trait Visit: Send + Sync {
    fn session(&self) -> &str;

    fn can_resume(&self) -> bool;

    async fn prompt(&mut self, text: &str) -> Result<(), GuestFault>;

    async fn next(&mut self) -> Result<News, GuestFault>;

    /// Answers the last [`News::Asks`], for that one call.
    async fn permit(&mut self, is_allowed: bool) -> Result<(), GuestFault>;
}

pub enum GuestFault {
    /// Its program has ended.
    Gone,
    Failed(Failure),
}

pub enum News {
    /// A piece of a message.
    Says {
        text: String,
        is_a_new_message: bool,
    },
    Calls(GuestCall),
    /// It waits for [`Visit::permit`].
    Asks(GuestCall),
    Returns {
        call: GuestCall,
        output: String,
        error: bool,
    },
    /// Of its whole session so far.
    Costs {
        usd: f64,
    },
    /// With the tokens of this prompt, if it has said.
    Ends {
        failure: Option<Failure>,
        tokens: Usage,
    },
}

#[derive(Clone)]
pub struct GuestCall {
    /// No other call of this visit has it.
    pub id: String,
    /// In its own words.
    pub title: String,
    /// Our tools that do the same, each with its group. Empty for a call that is never allowed.
    pub like: &'static [(&'static str, &'static str)],
    pub arguments: Value,
}

impl GuestCall {
    pub fn name(&self) -> &'static str {
        self.like.first().map_or("switch_mode", |(tool, _)| tool)
    }
}
