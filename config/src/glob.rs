//! A pattern that selects agents by name.

use wildmatch::WildMatch;

#[derive(Clone, Debug)]
pub struct Glob(WildMatch);

impl Glob {
    /// `None` for a plain name.
    pub fn new(text: &str) -> Option<Self> {
        text.contains(['*', '?']).then(|| Self(WildMatch::new_case_insensitive(text)))
    }

    pub fn or_name(text: &str) -> Self {
        Self::new(text).unwrap_or_else(|| Self(WildMatch::new(text)))
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(name)
    }
}
