//! The tick: an actor that carries out one session, of whatever mode. A delegate is its child.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent, concurrency::JoinHandle};
use tracing::Instrument;

use crate::{
    agent::{self, Assignment, Ending, Supervisor},
    ledger::Fence,
    messages::{Handled, ToDaemon, permit::Permit},
    ports::TickExit,
    rules::phase::Move,
};

/// A tick, as its parent holds it.
pub struct Running {
    pub cell: ActorCell,
    /// Where it leaves word of how it ended. The word survives a kill.
    ending: Arc<OnceLock<Ending>>,
    done: JoinHandle<()>,
}

impl Running {
    /// `None` only if the parent is being killed.
    pub async fn spawn(work: Work, daemon: ActorRef<ToDaemon>, parent: ActorCell) -> Option<Self> {
        let ending = Arc::new(OnceLock::new());
        let (actor, done) =
            Actor::spawn_linked(None, Tick { daemon, ending: ending.clone() }, work, parent).await.ok()?;
        Some(Self { cell: actor.get_cell(), ending, done })
    }

    /// `None` if it still runs, or has crashed.
    pub fn ending(&self) -> Option<&Ending> {
        self.ending.get()
    }
}

pub struct Work {
    pub assignment: Box<Assignment>,
    /// A delegate waits for its own.
    pub permit: Option<Permit>,
}

struct Tick {
    daemon: ActorRef<ToDaemon>,
    ending: Arc<OnceLock<Ending>>,
}

impl Actor for Tick {
    type Msg = Work;
    type State = ();
    type Arguments = Work;

    async fn pre_start(&self, myself: ActorRef<Work>, work: Work) -> Result<(), ActorProcessingErr> {
        myself.cast(work).map_err(|_| "the tick was stopped before it began".into())
    }

    async fn handle(&self, myself: ActorRef<Work>, Work { assignment, permit }: Work, _: &mut ()) -> Handled {
        let session = &assignment.session;
        let span = tracing::info_span!(parent: None, "tick", agent = %session.agent, session = %session.id);
        let family = Family { daemon: &self.daemon, myself: myself.get_cell() };
        let ending = Box::pin(agent::carry_out(*assignment, &family, permit)).instrument(span).await?;
        let _ = self.ending.set(ending);
        myself.stop(None);
        Ok(())
    }

    /// The run watches its delegate itself.
    async fn handle_supervisor_evt(&self, _: ActorRef<Self::Msg>, _: SupervisionEvent, _: &mut ()) -> Handled {
        Ok(())
    }
}

struct Family<'a> {
    daemon: &'a ActorRef<ToDaemon>,
    myself: ActorCell,
}

#[async_trait]
impl Supervisor for Family<'_> {
    fn report(&self, fence: Fence, change: Move) {
        let _ = self.daemon.cast(ToDaemon::Moved(fence, change));
    }

    async fn delegate(&self, assignment: Box<Assignment>) -> Option<TickExit> {
        let work = Work { assignment, permit: None };
        let mut child = Running::spawn(work, self.daemon.clone(), self.myself.clone()).await?;
        let _ = (&mut child.done).await;
        child.ending().map(|ending| ending.exit.clone())
    }
}
