//! The way back from a sink in which people answer.

use async_trait::async_trait;
use tickd_config::Section;

use super::SinkError;

/// Where a sink posts, and who is heard there.
pub struct Room {
    /// A digest. Sinks that have the same are listened to together.
    pub connection: String,
    /// The id of the chat.
    pub place: String,
    pub people: Vec<String>,
    /// It gets the messages that answer nothing.
    pub agent: Option<String>,
}

impl Room {
    /// `None` for a sink that has no `people`, and so only posts.
    pub fn read(s: &mut Section<'_>, connection: String, place: &str) -> Option<Self> {
        let agent = s.text("agent");
        if s.value("people").is_none() {
            if agent.is_some() {
                s.warn("agent", "gets no messages, because nobody may write here; list their ids under `people`");
            }
            return None;
        }
        let people = s.texts("people").iter().map(|id| id.trim().to_owned()).collect();
        Some(Self { connection, place: place.into(), people, agent })
    }
}

/// What somebody has done in a chat.
pub struct Heard {
    /// As it is written under `people`.
    pub person: String,
    /// What they call themselves, which proves nothing.
    pub name: Option<String>,
    pub place: String,
    /// The chat is between that person and the bot alone.
    pub is_private: bool,
    pub act: Act,
}

pub enum Act {
    /// With the data of the button.
    Tap(String),
    Message(Written),
}

pub struct Written {
    /// The same however often it is heard.
    pub message: String,
    /// The one that it replies to, or that its thread hangs from.
    pub parent: Option<String>,
    /// The one that its answer is posted under.
    pub answer_under: String,
    /// If it has no parent: it begins a thread of its own, and does not go on from the messages before it.
    pub begins_thread: bool,
    /// Empty for a photo and the like.
    pub text: String,
    /// It is written as a command to the bot would be.
    pub is_to_the_bot: bool,
}

/// tickd, as a channel sees it.
#[async_trait]
pub trait Listener: Send + Sync {
    async fn connected(&self);

    /// Once this has returned, the other side may be told that it has arrived. Gives a line to show for a tap.
    async fn hear(&self, heard: Heard) -> Result<Option<String>, SinkError>;
}

#[async_trait]
pub trait Channel: Send + Sync {
    /// For all the sinks of its connection. It returns `Ok` if the other side has asked for a new connection.
    async fn listen(&self, listener: &dyn Listener) -> Result<(), SinkError>;
}
