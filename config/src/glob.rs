//! A pattern that selects agents by name.

use wildmatch::WildMatch;

#[derive(Clone, Debug)]
pub struct Glob(WildMatch);

impl Glob {
    /// `None` for a plain name.
    pub fn new(text: &str) -> Option<Self> {
        text.contains(['*', '?']).then(|| Self(WildMatch::new_case_insensitive(text)))
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(name)
    }
}
