//! What a run is given.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tickd_config::{Agent, Profile};
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::stopwatch::Stopwatch;
use crate::{
    ledger::{Fence, Ledger, Metrics},
    messages::{admission::Admission, requests::Requests},
    ports::{CallContext, Host, Model, Occasion, TickExit, Toolbox},
    records::{Daemon, Mode, Session, Usage},
    rules::phase::Move,
};

/// What all runs share.
pub struct Needs {
    /// It waits out faults of the store.
    pub ledger: Ledger,
    pub model: Arc<dyn Model>,
    pub host: Arc<dyn Host>,
    pub toolbox: Arc<dyn Toolbox>,
    pub admission: Admission,
    pub requests: Requests,
    pub metrics: Arc<Metrics>,
    /// Apart from the hints, so that a flood of text costs no reader a hint.
    pub texts: broadcast::Sender<TextInFlight>,
    pub stopping: CancellationToken,
    /// Events wake agents, and sources are watched. False in a rehearsal, whose one tick must do all that itself.
    pub is_unattended: bool,
}

/// A piece of a reply that is still being written, masked. It is not stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename = "text")]
pub struct TextInFlight {
    pub session: Uuid,
    pub agent: String,
    /// Of the step that the reply will be. Another try has a higher one.
    pub index: usize,
    pub text: String,
}

/// The actor that a run is in.
#[async_trait]
pub trait Supervisor: Send + Sync {
    /// Tells the daemon, which is the one writer of the session's record.
    fn report(&self, fence: Fence, change: Move);

    /// Carries it out in a child actor. `None` if that crashed.
    async fn delegate(&self, assignment: Box<Assignment>) -> Option<TickExit>;
}

/// An agent that a delegate works for.
#[derive(Clone)]
pub struct Caller {
    pub agent: Arc<Agent>,
    pub profile: Arc<Profile>,
    /// On its own turn, before it delegated.
    pub spent: Usage,
}

/// What is known only at a tick's first launch.
#[derive(Clone, Copy, Default)]
pub struct Start {
    /// When its slot was to fire.
    pub due_at: Option<Timestamp>,
    pub has_no_journal: bool,
}

#[derive(Clone)]
pub struct Assignment {
    pub(super) needs: Arc<Needs>,
    pub session: Session,
    pub start: Start,
    pub(super) context: CallContext,
    pub(super) fence: Fence,
    pub(super) last_success: Option<Uuid>,
    pub(super) precheck_digest: Option<String>,
    /// Outermost first.
    pub(super) callers: Vec<Caller>,
    pub(super) hops: u32,
    pub(super) stopwatch: Arc<Stopwatch>,
    /// The stopwatch's reading when this session's own time limit began.
    pub(super) began_at: Duration,
}

impl Assignment {
    pub fn new(needs: &Arc<Needs>, agent: &Arc<Agent>, session: &Session, daemon: &Daemon) -> Box<Self> {
        // What live ticks have seen since is in the future of a slot that is made up for.
        let live = Some(daemon).filter(|_| session.makes_up.is_none());
        let occasion = Occasion {
            slot: session.slot(),
            last_success: session.makes_up.as_ref().map_or(daemon.last_success_at, |makes_up| makes_up.slot.previous),
            input: session.input.clone(),
        };
        let context = CallContext::new(needs.ledger.workspace(), agent, session.id, occasion);
        Box::new(Self {
            needs: needs.clone(),
            session: session.clone(),
            start: Start::default(),
            context,
            fence: Fence { session: session.id, attempt: session.attempt },
            last_success: live.and_then(|daemon| daemon.last_success),
            precheck_digest: live.and_then(|daemon| daemon.precheck_digest.clone()),
            callers: Vec::new(),
            hops: 0,
            stopwatch: Arc::default(),
            began_at: Duration::ZERO,
        })
    }
}

/// What an agent may do in a mode; `None` if it does not take that mode.
pub fn profile(agent: &Agent, mode: Mode) -> Option<&Arc<Profile>> {
    match mode {
        Mode::Daemon => Some(&agent.tick),
        Mode::Task => agent.task.as_ref(),
        Mode::Chat => agent.chat.as_ref(),
        Mode::Subagent => agent.subagent.as_ref(),
    }
}
