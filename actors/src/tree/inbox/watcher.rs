//! The two kinds of child that the inbox supervises.

use std::sync::Arc;

use ractor::{Actor, ActorCell, SpawnErr};

use super::{
    channel::{ChannelActor, Line},
    source::{SourceActor, Watch},
};
use crate::records::IncidentKey;

#[derive(Clone)]
pub enum Watcher {
    Source(Watch),
    Channel(Line),
}

impl Watcher {
    pub fn id(&self) -> String {
        match self {
            Self::Source(watch) => watch.id(),
            Self::Channel(line) => line.id(),
        }
    }

    /// Whether a child that was started for `other` can go on.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Source(one), Self::Source(other)) => Arc::ptr_eq(&one.agent, &other.agent),
            (Self::Channel(one), Self::Channel(other)) => one.connection == other.connection,
            _ => false,
        }
    }

    pub async fn spawn(self, parent: ActorCell) -> Result<ActorCell, SpawnErr> {
        Ok(match self {
            Self::Source(watch) => Actor::spawn_linked(None, SourceActor, watch, parent).await?.0.get_cell(),
            Self::Channel(line) => Actor::spawn_linked(None, ChannelActor, line, parent).await?.0.get_cell(),
        })
    }

    pub async fn report(&self, error: &str) {
        match self {
            Self::Source(watch) => watch.report(IncidentKey::Source(watch.name.clone()), error).await,
            Self::Channel(line) => line.report(error).await,
        }
    }
}
