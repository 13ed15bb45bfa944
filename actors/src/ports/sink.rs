//! A place outside that alerts and results are sent to.

use std::time::Duration;

use async_trait::async_trait;
use tickd_config::Workspace;

use super::{Channel, Command, Room, store::StoreError};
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

    pub fn lasting(message: impl Into<String>) -> Self {
        Self { permanent: true, ..Self::passing(message) }
    }
}

impl From<StoreError> for SinkError {
    fn from(error: StoreError) -> Self {
        Self::passing(error.to_string())
    }
}

/// A delivery, with what is added to it only as it goes out.
pub struct Outgoing<'a> {
    pub workspace: &'a Workspace,
    pub delivery: &'a Delivery,
    /// For an approval that still waits.
    pub buttons: Vec<Button>,
    /// A reply to it can approve it with other arguments.
    pub takes_edits: bool,
    /// Likewise, to a sink that has `links`. It must be stored nowhere.
    pub link: Option<String>,
    pub revision: Option<Revision<'a>>,
}

/// The delivery has been posted as `message`, which is now to end with `outcome` and have no buttons.
pub struct Revision<'a> {
    pub message: &'a str,
    pub outcome: &'a str,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Button {
    pub label: String,
    /// Up to 64 bytes, which come back when it is tapped.
    pub data: String,
}

impl<'a> Outgoing<'a> {
    pub fn plain(workspace: &'a Workspace, delivery: &'a Delivery) -> Self {
        Self { workspace, delivery, buttons: Vec::new(), takes_edits: false, link: None, revision: None }
    }
}

#[async_trait]
pub trait Sink: Send + Sync {
    /// Bytes of text in one message. A longer text is sent in parts.
    fn text_limit(&self) -> usize;

    /// Whether it turns Markdown into its own form, so that each part must be whole Markdown.
    fn renders_markdown(&self) -> bool {
        false
    }

    /// What its settings lack, such as a variable that is not set. Deliveries wait meanwhile.
    fn missing(&self) -> Option<&str> {
        None
    }

    /// If people answer there.
    fn channel(&self) -> Option<(&Room, &dyn Channel)> {
        None
    }

    /// Whether it can send an agent's own mail.
    fn takes_envelopes(&self) -> bool {
        false
    }

    /// The one that it runs, whose script no agent may change.
    fn command(&self) -> Option<&Command> {
        None
    }

    /// One attempt, within a time limit of its own. The outbox does the retrying. A channel gives the message's name.
    async fn send(&self, outgoing: &Outgoing<'_>) -> Result<Option<String>, SinkError>;

    /// Finds out whether it is there, and posts nothing. Says what it found.
    async fn reach(&self) -> Result<String, String>;
}

pub fn sink_named<'a>(workspace: &'a Workspace, name: &str) -> Option<&'a dyn Sink> {
    workspace.settings.sinks.get(name)?.adapter.port::<dyn Sink>()
}

/// The sinks in which people answer, by their names.
pub fn rooms(workspace: &Workspace) -> impl Iterator<Item = (&str, &Room)> {
    workspace.settings.sinks.keys().filter_map(|name| Some((name.as_str(), sink_named(workspace, name)?.channel()?.0)))
}
