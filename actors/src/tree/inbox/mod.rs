//! The inbox takes events in, from senders and from sources.

mod sources;

use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};

use crate::{
    ledger::Ledger,
    messages::{
        Handled, ToInbox,
        ownership::Ownership,
        requests::Requests,
        tasks::{Task, Tasks},
    },
};

pub struct Needs {
    pub ledger: Ledger,
    pub ownership: Arc<Ownership>,
    pub requests: Requests,
}

pub struct Inbox;

pub struct InboxState {
    ledger: Ledger,
    intake: Tasks,
    _poll: Task,
}

impl Actor for Inbox {
    type Msg = ToInbox;
    type State = InboxState;
    type Arguments = Needs;

    async fn pre_start(&self, myself: ActorRef<ToInbox>, needs: Needs) -> Result<InboxState, ActorProcessingErr> {
        Ok(InboxState {
            ledger: needs.ledger.clone(),
            intake: Tasks::default(),
            _poll: Task::spawn(&myself, sources::poll(needs)),
        })
    }

    async fn handle(&self, myself: ActorRef<ToInbox>, message: ToInbox, state: &mut InboxState) -> Handled {
        let ToInbox::Accept { agent, event, reply } = message;
        let ledger = state.ledger.clone();
        // Side by side, so that many events share one sync.
        state.intake.spawn(&myself, async move { drop(reply.send(ledger.store_event(&agent, event).await)) });
        Ok(())
    }
}
