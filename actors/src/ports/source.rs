//! Something outside that tickd looks at for an agent, and makes events of.

use std::{ops::ControlFlow, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tickd_config::{Agent, SourceSettings, Workspace};

use super::{CallContext, Command, Host, SinkError};
use crate::records::{NewAttachment, ReplyPath};

/// One thing that a source has found.
#[derive(Default, Serialize, Deserialize)]
pub struct Item {
    /// The same whenever the source finds it again, so that it becomes one event.
    pub id: String,
    pub kind: String,
    /// In place of the source's own name.
    pub source: Option<String>,
    pub summary: String,
    pub payload: Value,
    /// If it has waited in another inbox, when it came there.
    pub received_at: Option<Timestamp>,
    pub attachments: Vec<NewAttachment>,
    pub reply_path: Option<Box<ReplyPath>>,
    /// What of it had to be left out. A person is told.
    pub problem: Option<String>,
}

/// An item that can become no event. A person is told, once.
pub struct Reject {
    pub id: String,
    pub why: String,
}

#[derive(Default)]
pub struct Batch {
    /// Oldest first.
    pub items: Vec<Item>,
    pub rejects: Vec<Reject>,
    /// The items are only remembered, and become no events.
    pub is_skipped: bool,
    /// Stored together with the last of the items.
    pub cursor: Option<Value>,
}

/// tickd, as a source sees it.
#[async_trait]
pub trait Intake: Send + Sync {
    fn host(&self) -> &dyn Host;

    /// For the agent, in the workspace as it is now.
    fn context(&self) -> CallContext;

    /// As it was last stored; null before that.
    fn cursor(&self) -> &Value;

    /// So that an item which has been taken before need not be read.
    async fn knows(&self, id: &str) -> Result<bool, String>;

    /// Returns once the items that are new are durable, and says whether this look should bring more.
    async fn take(&mut self, batch: Batch) -> Result<ControlFlow<()>, String>;

    /// For a source that goes on watching: all that was there has been taken. Gives the time after which it should look
    /// again even if it hears of nothing, or `None` if it should return.
    async fn caught_up(&mut self) -> Result<Option<Duration>, String>;
}

#[async_trait]
pub trait Source: Send + Sync {
    /// Between two looks, unless `every` says otherwise.
    fn usual_pause(&self) -> Duration;

    /// False if it has nothing to look at for this agent, as when it is turned off or lacks its key.
    fn serves(&self, _agent: &Agent, _workspace: &Workspace) -> bool {
        true
    }

    /// True of an inbox elsewhere. It is read before each tick and only a tick's worth at a time, and it hears when an
    /// event has been handled.
    fn is_an_inbox(&self) -> bool {
        false
    }

    /// The one that it runs, whose script no agent may change.
    fn command(&self) -> Option<&Command> {
        None
    }

    /// A look that keeps nothing could then lose items.
    fn may_consume(&self) -> bool {
        false
    }

    /// False if a look that fails may still have read something, which must then be read as often as before.
    fn backs_off(&self) -> bool {
        true
    }

    /// Hands over what is there. It may then return, or go on watching.
    async fn look(&self, intake: &mut dyn Intake) -> Result<(), String>;

    /// Tells the other side that an item has been handled. It comes through the outbox, and so may come twice.
    async fn acknowledge(&self, _workspace: &Workspace, _id: &str) -> Result<(), SinkError> {
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub struct AgentSource<'a> {
    pub settings: &'a SourceSettings,
    pub port: &'a dyn Source,
}

impl AgentSource<'_> {
    pub fn pause(&self) -> Duration {
        self.settings.every.unwrap_or(self.port.usual_pause())
    }
}

/// Those that serve the agent.
pub fn sources_of<'a>(agent: &'a Agent, workspace: &Workspace) -> Vec<AgentSource<'a>> {
    let all =
        agent.sources.iter().filter_map(|settings| Some(AgentSource { settings, port: settings.adapter.port()? }));
    all.filter(|source| agent.daemon && source.port.serves(agent, workspace)).collect()
}
