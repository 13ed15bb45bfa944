//! Talking with people in a sink that carries answers back.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Hint, Kind, Record, keys};

/// A message in a chat, ours or a person's. A reply finds its topic by it, and a person's message acts only once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Post {
    /// As its kind of sink names it, and unlike any other.
    pub message: String,
    pub sink: String,
    pub at: Timestamp,
    /// If it is ours.
    pub delivery: Option<Uuid>,
    /// If it asks for a decision.
    pub approval: Option<Uuid>,
    /// If it is part of one.
    pub conversation: Option<String>,
    /// If it is a `/run`: the id that its tick has, once there is one.
    pub tick: Option<Uuid>,
}

impl Post {
    pub fn new(message: &str, sink: &str, at: Timestamp) -> Self {
        Self {
            message: message.into(),
            sink: sink.into(),
            at,
            delivery: None,
            approval: None,
            conversation: None,
            tick: None,
        }
    }
}

impl Record for Post {
    const KIND: Kind = Kind::Post;

    fn id(&self) -> String {
        self.message.clone()
    }

    fn indexes(&self) -> Vec<String> {
        let by_age = keys::BY_AGE.to_owned() + &keys::time(self.at);
        [by_age].into_iter().chain(self.approval.map(keys::posts_of)).map(|prefix| prefix + &self.message).collect()
    }
}

/// What a chat began from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Topic {
    pub session: Option<Uuid>,
    /// The one that a person replied to.
    pub delivery: Option<Uuid>,
}

/// Where an answer goes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    pub sink: String,
    /// The one that it is posted under.
    pub message: String,
    pub conversation: Option<String>,
    /// What is posted in the sink's own chat is not seen from here.
    #[serde(default)]
    pub is_apart: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Said {
    pub text: String,
    pub thread: Thread,
}

/// Ties a thread to the chat that answers it, and holds what is said while that is busy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conversation {
    /// A digest.
    pub key: String,
    pub agent: String,
    pub topic: Option<Topic>,
    pub chat: Option<Uuid>,
    /// Oldest first.
    pub waiting: Vec<Said>,
    /// Of its latest message.
    pub at: Timestamp,
    pub revision: u64,
}

impl Record for Conversation {
    const KIND: Kind = Kind::Conversation;

    fn id(&self) -> String {
        self.key.clone()
    }

    fn indexes(&self) -> Vec<String> {
        let mut prefixes = vec![keys::BY_AGE.to_owned() + &keys::time(self.at)];
        if !self.waiting.is_empty() {
            prefixes.push(keys::conversations_waiting_for(&self.agent) + &keys::time(self.at));
        }
        prefixes.into_iter().map(|prefix| prefix + &self.key).collect()
    }

    fn version(&self) -> u64 {
        self.revision
    }

    fn hint(&self) -> Option<Hint> {
        (!self.waiting.is_empty()).then(|| Hint::Conversation { agent: self.agent.clone() })
    }
}
