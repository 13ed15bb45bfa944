//! What several kinds of source read and do alike.

use std::time::Duration;

use tickd_actors::ports::{Code, Command};
use tickd_config::Section;

/// What becomes of all that is there at the first look.
#[derive(Clone, Copy, PartialEq)]
pub enum Backlog {
    Skip,
    All,
}

impl Backlog {
    pub fn read(s: &mut Section<'_>, usual: Self) -> Self {
        s.choice("backlog", &[("skip", Self::Skip), ("all", Self::All)]).unwrap_or(usual)
    }
}

/// A shell line, or a list of words that no shell reads.
pub fn read_command(s: &mut Section<'_>, key: &'static str) -> Option<Command> {
    let is_a_list = s.value(key)?.is_array();
    let words = s.texts(key);
    let Some(first) = words.first().filter(|first| !first.trim().is_empty()) else {
        s.error(key, "is empty; write a shell line, or a list of words");
        return None;
    };
    let argv = if is_a_list { words } else { Command::shell(first).argv };
    let timeout = s.positive_duration("timeout").unwrap_or(Duration::from_secs(60));
    let code = Code::new(s.code(), &argv);
    Some(Command { argv, credentials: s.credentials(), stdin: None, timeout: Some(timeout), code, in_workspace: true })
}

/// On a thread that may block, and where a parser's panic is only an error.
pub async fn apart<T: Send + 'static>(work: impl FnOnce() -> Result<T, String> + Send + 'static) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|_| "it could not be read at all".to_owned())?
}
