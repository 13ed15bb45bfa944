//! A record that could not be read, kept for a person.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Entry, Kind, Record, Step};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Damaged {
    pub kind: Kind,
    /// The one that it had.
    pub id: String,
    pub text: String,
    pub at: Timestamp,
}

impl Damaged {
    /// `value` is as a store gives it.
    pub fn new(kind: Kind, id: &str, value: &str, at: Timestamp) -> Self {
        Self { kind, id: id.into(), text: serde_json::from_str(value).unwrap_or_else(|_| value.into()), at }
    }

    /// A journal must have no hole, or a resumed tick would repeat what the missing step had done.
    pub fn stand_in(&self) -> Option<Step> {
        let (session, index) = self.id.split_once('/').filter(|_| self.kind == Kind::Step)?;
        Some(Step {
            session: session.parse().ok()?,
            index: index.parse().ok()?,
            at: self.at,
            elapsed_ms: 0,
            entry: Entry::Lost,
        })
    }

    /// Whose it was, if that much can still be read.
    pub fn agent(&self) -> Option<&str> {
        self.text.split_once(r#""agent":""#)?.1.split('"').next()
    }
}

impl Record for Damaged {
    const KIND: Kind = Kind::Damaged;

    fn id(&self) -> String {
        format!("{}{}/{}", super::keys::time(self.at), self.kind.table(), self.id)
    }
}
