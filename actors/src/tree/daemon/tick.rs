//! The tick: an actor that carries out one session, of whatever mode. A delegate is its child.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent, concurrency::JoinHandle};
use tracing::Instrument;

use crate::{
    agent::{self, Assignment, Supervisor},
    ledger::Fence,
    messages::{Handled, ToDaemon},
    ports::{Interrupt, TickExit},
    rules::phase::Move,
};

/// A tick, as its parent holds it.
pub struct Running {
    pub cell: ActorCell,
    /// Where it leaves word of how it ended. The word survives a kill.
    exit: Arc<OnceLock<TickExit>>,
    done: JoinHandle<()>,
}

impl Running {
    /// `None` only if the parent is being killed.
    pub async fn spawn(assignment: Box<Assignment>, daemon: ActorRef<ToDaemon>, parent: ActorCell) -> Option<Self> {
        let exit = Arc::new(OnceLock::new());
        let (actor, done) =
            Actor::spawn_linked(None, Tick { daemon, exit: exit.clone() }, assignment, parent).await.ok()?;
        Some(Self { cell: actor.get_cell(), exit, done })
    }

    /// `None` if it still runs, or has crashed.
    pub fn exit(&self) -> Option<TickExit> {
        self.exit.get().cloned()
    }
}

struct Tick {
    daemon: ActorRef<ToDaemon>,
    exit: Arc<OnceLock<TickExit>>,
}

impl Actor for Tick {
    type Msg = Box<Assignment>;
    type State = ();
    type Arguments = Box<Assignment>;

    async fn pre_start(
        &self,
        myself: ActorRef<Self::Msg>,
        assignment: Box<Assignment>,
    ) -> Result<(), ActorProcessingErr> {
        myself.cast(assignment).map_err(|_| "the tick was stopped before it began".into())
    }

    async fn handle(&self, myself: ActorRef<Self::Msg>, assignment: Box<Assignment>, _: &mut ()) -> Handled {
        let session = &assignment.session;
        let span = tracing::info_span!(parent: None, "tick", agent = %session.agent, session = %session.id);
        let family = Family { daemon: &self.daemon, myself: myself.get_cell() };
        let exit = match agent::carry_out(assignment, &family).instrument(span).await {
            Ok(outcome) => TickExit::Ended(outcome),
            Err(Interrupt::Exit(exit)) => exit,
            Err(Interrupt::Crash(why)) => return Err(why.into()),
        };
        let _ = self.exit.set(exit);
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
        let mut child = Running::spawn(assignment, self.daemon.clone(), self.myself.clone()).await?;
        let _ = (&mut child.done).await;
        child.exit()
    }
}
