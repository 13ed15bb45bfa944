//! How outside text has reached a session.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Session, short_id};
use crate::util::text;

const MAX_LINKS: usize = 10;

/// The chain from the first outside text, in order. A long one loses its middle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Exposure(pub Vec<ExposureLink>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExposureLink {
    pub agent: String,
    pub session_id: Uuid,
    /// What that session read.
    pub read: String,
}

/// Who wrote an event, or what will become one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// Or not known, as in format 1.
    #[default]
    Outside,
    Session(Option<Exposure>),
}

impl Origin {
    pub fn is_outside(&self) -> bool {
        matches!(self, Self::Outside)
    }

    /// What reading it passes on. From outside, that is a chain with no link yet.
    pub fn exposure(&self) -> Option<Exposure> {
        match self {
            Self::Outside => Some(Exposure::default()),
            Self::Session(exposure) => exposure.clone(),
        }
    }

    /// Once a session has added words of its own.
    pub fn joined_by(&self, exposure: Option<&Exposure>) -> Self {
        match self {
            Self::Session(None) => Self::Session(exposure.cloned()),
            other => other.clone(),
        }
    }
}

impl Exposure {
    pub fn then(mut self, reader: &Session, read: &str) -> Self {
        let read = text::line(read, 160);
        // An agent that goes on from its own last result would otherwise add a link with every tick.
        self.0.pop_if(|last| last.agent == reader.agent && last.read == read);
        if self.0.len() >= MAX_LINKS {
            self.0.remove(MAX_LINKS / 2);
        }
        self.0.push(ExposureLink { agent: reader.agent.clone(), session_id: reader.id, read });
        self
    }

    /// One for each link.
    pub fn lines(&self) -> Vec<String> {
        let line = |link: &ExposureLink| format!("{} ({}) read {}", link.agent, short_id(link.session_id), link.read);
        self.0.iter().map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::{Mode, Trigger};

    #[test]
    fn a_chain_keeps_its_start_and_its_end_and_does_not_grow_for_ever() {
        let reader = Session::new(Uuid::nil(), "a", Mode::Daemon, Trigger::Event, Default::default());
        let reads = (0..100).map(|n| n.to_string()).chain(["its last result".into(), "its last result".into()]);
        let chain = reads.fold(Exposure::default(), |chain, read| chain.then(&reader, &read));
        let reads = Vec::from_iter(chain.0.iter().map(|link| link.read.as_str()));
        assert_eq!(reads, ["0", "1", "2", "3", "4", "96", "97", "98", "99", "its last result"]);
    }
}
