//! Mail that an agent sends.

use serde::{Deserialize, Serialize};

/// All of a mail but its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Envelope {
    pub to: String,
    pub subject: String,
    /// The Message-IDs of the thread that it answers, the mail itself last.
    pub references: Vec<String>,
    pub is_reply: bool,
}

/// Marks an event that came as a mail. Only a mailbox can set it, whatever a payload says.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplyPath {
    Open(Envelope),
    /// With the reason why it must get no automatic answer.
    Closed(String),
}
