//! A place outside that alerts and results are sent to.

use std::time::Duration;

use async_trait::async_trait;
use tickd_config::Workspace;

use crate::records::Delivery;

#[derive(Clone, Debug)]
pub struct SinkError {
    pub message: String,
    /// Sending the same again cannot help.
    pub permanent: bool,
    /// Of the HTTP reply, if there was one.
    pub status: Option<u16>,
    pub retry_after: Option<Duration>,
}

impl SinkError {
    pub fn passing(message: impl Into<String>) -> Self {
        Self { message: message.into(), permanent: false, status: None, retry_after: None }
    }
}

#[async_trait]
pub trait Sink: Send + Sync {
    /// Bytes of text in one message. A longer text is sent in parts.
    fn text_limit(&self) -> usize;

    /// What its settings lack, such as a variable that is not set. Deliveries wait meanwhile.
    fn missing(&self) -> Option<&str> {
        None
    }

    /// One attempt, within a time limit of its own. The outbox does the retrying.
    async fn send(&self, delivery: &Delivery) -> Result<(), SinkError>;

    /// Finds out whether it is there, and posts nothing. Says what it found.
    async fn reach(&self) -> Result<String, String>;
}

pub fn sink_named<'a>(workspace: &'a Workspace, name: &str) -> Option<&'a dyn Sink> {
    workspace.settings.sinks.get(name)?.port::<dyn Sink>()
}
