//! The gateway owns the listener, so that a failure of it is supervised like any other.

use std::sync::Arc;

use futures_util::FutureExt;
use ractor::{Actor, ActorProcessingErr, ActorRef};

use crate::{
    messages::{Handled, ToGateway, tasks::Task},
    ports::Listener,
};

pub struct Gateway;

impl Actor for Gateway {
    type Msg = ToGateway;
    type State = Task;
    type Arguments = Arc<dyn Listener>;

    async fn pre_start(
        &self,
        myself: ActorRef<ToGateway>,
        listener: Arc<dyn Listener>,
    ) -> Result<Task, ActorProcessingErr> {
        Ok(Task::spawn(async move {
            let ended = std::panic::AssertUnwindSafe(listener.serve()).catch_unwind().await;
            let _ = myself.cast(ToGateway::Ended(ended.map_or("it panicked".into(), |error| error.to_string())));
        }))
    }

    async fn handle(&self, _: ActorRef<ToGateway>, ToGateway::Ended(why): ToGateway, _: &mut Task) -> Handled {
        Err(why.into())
    }
}
