//! What has become of an agent's file.

use std::sync::Arc;

use super::locations::Location;
use crate::{Agent, Problem};

/// One agent file, or one row of a family, whether or not it loads.
#[derive(Clone, Debug)]
pub struct AgentFile {
    pub file: String,
    /// After a broken edit, the last good definition.
    pub agent: Option<Arc<Agent>>,
    pub problems: Vec<Problem>,
    /// Of the text that was read, to tell an edit from a mere save.
    pub digest: u64,
    /// How many of `problems` are the file's own. The rest depend on its neighbours.
    pub(super) own_problems: usize,
    /// The settings have been read again since this was.
    pub(super) has_old_settings: bool,
    /// The name that its rows' names are added to.
    pub family: Option<Arc<str>>,
    /// Its file, or that of its rows, could not be parsed.
    pub(super) may_have_rows: bool,
}

impl AgentFile {
    pub(super) fn new(place: &Location, agent: Option<Agent>, problems: Vec<Problem>, digest: u64) -> Self {
        Self {
            file: place.file.clone(),
            agent: agent.filter(|_| !problems.iter().any(Problem::is_error)).map(Arc::new),
            own_problems: problems.len(),
            has_old_settings: false,
            family: None,
            may_have_rows: false,
            problems,
            digest,
        }
    }

    /// Without what its neighbours have added.
    pub(super) fn alone(&self) -> Self {
        Self { problems: self.problems[..self.own_problems].to_vec(), ..self.clone() }
    }
}
