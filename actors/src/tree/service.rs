//! An actor that runs one service, so that a failure of it is supervised like any other.

use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};

use crate::{
    messages::{Handled, ToService, tasks::Task},
    ports::Service,
};

pub struct ServiceActor;

impl Actor for ServiceActor {
    type Msg = ToService;
    type State = Task;
    type Arguments = Arc<dyn Service>;

    async fn pre_start(
        &self,
        myself: ActorRef<ToService>,
        service: Arc<dyn Service>,
    ) -> Result<Task, ActorProcessingErr> {
        let actor = myself.clone();
        Ok(Task::spawn(&myself, async move {
            let error = service.run().await;
            let _ = actor.cast(ToService::Ended(error.to_string()));
        }))
    }

    async fn handle(&self, _: ActorRef<ToService>, ToService::Ended(why): ToService, _: &mut Task) -> Handled {
        Err(why.into())
    }
}
