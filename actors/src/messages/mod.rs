//! What actors say to each other, and how they find each other. No actor is defined here.

pub mod addresses;
pub mod admission;
pub mod ownership;
pub mod permit;
pub mod requests;
pub mod tasks;

use ractor::ActorProcessingErr;
use tickd_config::Workspace;
use tokio::sync::oneshot;
use uuid::Uuid;

use crate::{
    ledger::Fence,
    records::{Answer, DaemonRequest, NewEvent, RequestError},
    rules::phase::Move,
};

/// What a handler gives its supervisor. An error is a crash.
pub type Handled = Result<(), ActorProcessingErr>;

pub enum ToRoot {
    Reload(Box<Workspace>, oneshot::Sender<()>),
    Restart(addresses::Child),
    Unpark(String, oneshot::Sender<()>),
    ShutDown,
}

pub enum ToCluster {
    /// A request with this id may be waiting for one of this server's daemons.
    Forwarded(Uuid),
}

pub enum ToMemory {
    Search(NoteQuery, oneshot::Sender<Result<Vec<Uuid>, String>>),
    /// This note has been added or removed.
    Changed(Uuid),
    Extract {
        agent: String,
    },
    Extracted {
        agent: String,
        succeeded: bool,
    },
    Import,
    Resync,
}

pub struct NoteQuery {
    pub scopes: Vec<String>,
    pub text: String,
    pub limit: usize,
    /// How old an index may be and still answer.
    pub staleness: std::time::Duration,
}

pub enum ToInbox {
    Accept {
        agent: String,
        event: Box<NewEvent>,
        reply: oneshot::Sender<Result<Uuid, RequestError>>,
    },
    /// The agents' files or the servers have changed.
    Review,
    /// With the `AGENT/SOURCE` that has crashed.
    Restart(String),
}

pub enum ToAlerts {
    /// Something waits in this lane.
    Outbox(String),
    Drained(String),
    /// Send the reminders that are due, and look for deliveries whose hint was lost.
    Round,
    /// The agents' files have been read.
    Loaded,
}

pub enum ToRetention {
    Sweep,
}

pub enum ToService {
    Ended(String),
}

pub enum ToDaemon {
    /// The definition, the clock or the servers may have changed.
    Review,
    Due,
    /// The inbox may hold something that should start a tick.
    Wake,
    Request(DaemonRequest, oneshot::Sender<Result<Answer, RequestError>>),
    /// A tick has begun or finished waiting.
    Moved(Fence, Move),
    Resume(Uuid),
    /// For a session that has waited for it.
    Admitted(Fence, Box<permit::Permit>),
}
