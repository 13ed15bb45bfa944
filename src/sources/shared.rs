//! What several kinds of source read and do alike.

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

/// On a thread that may block, and where a parser's panic is only an error.
pub async fn apart<T: Send + 'static>(work: impl FnOnce() -> Result<T, String> + Send + 'static) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|_| "it could not be read at all".to_owned())?
}
