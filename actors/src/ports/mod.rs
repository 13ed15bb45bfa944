//! What the tree needs from the world outside, apart from the store.

mod host;
mod model;
mod tool;

use std::time::Duration;

use async_trait::async_trait;
pub use host::{Command, Exit, Host, Output};
use jiff::Timestamp;
pub use model::{Message, Model, ModelError, Progress, Request};
use serde_json::Value;
use tickd_config::{SinkFormat, Workspace};
pub use tool::{CallContext, Effect, Tool, ToolOutput, ToolSpec, Toolbox, arguments};

use crate::records::Delivery;

/// Wall time. Waiting goes by tokio's clock, which tests pause.
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;

    /// How often to look for a step of the wall clock.
    fn watch_period(&self) -> Duration {
        Duration::from_secs(2)
    }
}

#[derive(Debug)]
pub struct SinkError {
    pub message: String,
    /// Sending the same again cannot help.
    pub permanent: bool,
    pub retry_after: Option<Duration>,
}

#[async_trait]
pub trait Sink: Send + Sync {
    async fn send(&self, url: &str, format: SinkFormat, delivery: &Delivery) -> Result<(), SinkError>;
}

pub struct RemoteEvent {
    pub id: String,
    pub kind: String,
    pub source: String,
    pub summary: String,
    pub payload: Value,
}

/// An inbox kept elsewhere.
#[async_trait]
pub trait Source: Send + Sync {
    fn is_configured(&self, workspace: &Workspace) -> bool;
    /// A page of unread events, and whether there are more.
    async fn unread(&self, workspace: &Workspace, offset: usize) -> Result<(Vec<RemoteEvent>, bool), String>;
    async fn archive(&self, workspace: &Workspace, id: &str) -> Result<(), SinkError>;
}

/// The HTTP server.
#[async_trait]
pub trait Listener: Send + Sync {
    /// Returns only if serving has failed.
    async fn serve(&self) -> std::io::Error;
}
