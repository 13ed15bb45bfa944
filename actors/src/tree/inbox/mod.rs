//! The inbox takes events in, and supervises a child for each source and each channel that this server watches.

mod channel;
mod commands;
mod people;
mod source;
mod watcher;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::time::Instant;

pub use self::source::Needs;
use self::{channel::Line, source::Watch, watcher::Watcher};
use crate::{
    messages::{
        Handled, ToInbox,
        tasks::{ChildEnded, Task, Tasks},
    },
    ports::sources_of,
    util::time::doubled,
};

const LONGEST_PAUSE: Duration = Duration::from_secs(900);

pub struct Inbox;

pub struct InboxState {
    needs: Arc<Needs>,
    myself: ActorRef<ToInbox>,
    intake: Tasks,
    /// By `AGENT/SOURCE`.
    sources: BTreeMap<String, Child>,
}

struct Child {
    watch: Watcher,
    cell: ActorCell,
    started: Instant,
    crashes: u32,
    _restart: Option<Task>,
}

impl Actor for Inbox {
    type Msg = ToInbox;
    type State = InboxState;
    type Arguments = Needs;

    async fn pre_start(&self, myself: ActorRef<ToInbox>, needs: Needs) -> Result<InboxState, ActorProcessingErr> {
        let _ = myself.cast(ToInbox::Review);
        needs.sources_down.update(|all| all.clear());
        Ok(InboxState { needs: Arc::new(needs), myself, intake: Tasks::default(), sources: BTreeMap::new() })
    }

    async fn handle(&self, myself: ActorRef<ToInbox>, message: ToInbox, state: &mut InboxState) -> Handled {
        match message {
            ToInbox::Accept { agent, event, reply } => {
                let ledger = state.needs.ledger.clone();
                // Side by side, so that many events share one sync.
                state.intake.spawn(&myself, async move { drop(reply.send(ledger.store_event(&agent, *event).await)) });
            }
            ToInbox::Review => state.review().await?,
            ToInbox::Restart(id) => {
                if let Some(child) = state.sources.remove(&id) {
                    state.start(child.watch, child.crashes).await?;
                }
            }
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<ToInbox>,
        event: SupervisionEvent,
        state: &mut InboxState,
    ) -> Handled {
        if let Some(ended) = ChildEnded::of(event) {
            state.child_ended(ended);
        }
        Ok(())
    }
}

impl InboxState {
    /// A source whose agent has been read again starts afresh, from what is stored.
    async fn review(&mut self) -> Handled {
        let workspace = self.needs.ledger.workspace();
        let mut wanted = BTreeMap::new();
        for agent in workspace.agents() {
            for source in sources_of(agent, &workspace) {
                // Another inbox is read by each tick, so it is watched only for an agent that events wake.
                let is_watched = agent.schedule.wake_on_event || !source.port.is_an_inbox();
                if is_watched && self.needs.ownership.looks_after(&agent.name) {
                    let watch =
                        Watch { needs: self.needs.clone(), agent: agent.clone(), name: source.settings.name.clone() };
                    wanted.insert(watch.id(), Watcher::Source(watch));
                }
            }
        }
        wanted.extend(Line::all(&self.needs).into_iter().map(|line| (line.id(), Watcher::Channel(line))));
        self.sources.retain(|id, child| {
            let stays = wanted.get(id).is_some_and(|watch| watch.is_like(&child.watch));
            if !stays {
                child.cell.kill();
                self.needs.set_down(id, false);
            }
            stays
        });
        for (id, watch) in wanted {
            if !self.sources.contains_key(&id) {
                self.start(watch, 0).await?;
            }
        }
        Ok(())
    }

    async fn start(&mut self, watch: Watcher, crashes: u32) -> Handled {
        let cell = watch.clone().spawn(self.myself.get_cell()).await?;
        self.sources.insert(watch.id(), Child { watch, cell, started: Instant::now(), crashes, _restart: None });
        Ok(())
    }

    fn child_ended(&mut self, ChildEnded { actor, why }: ChildEnded) {
        let Some((id, child)) = self.sources.iter_mut().find(|(_, child)| child.cell.get_id() == actor) else { return };
        tracing::error!("the source {id} crashed: {why}");
        let earlier = if child.started.elapsed() < LONGEST_PAUSE { child.crashes } else { 0 };
        child.crashes = earlier + 1;
        let pause = doubled(Duration::from_secs(1), earlier, LONGEST_PAUSE);
        child._restart = Some(Task::send_after(&self.myself, pause, ToInbox::Restart(id.clone())));
        let watch = child.watch.clone();
        self.needs.set_down(id, true);
        if earlier > 0 {
            self.intake.spawn(&self.myself, async move { watch.report("it keeps crashing; see the log").await });
        }
    }
}
