//! An agent's `sources`.

use std::time::Duration;

use super::custom_tool::is_tool_name;
use crate::{Adapter, Section, Shaping};

const MAX_SOURCES: usize = 1000;

/// What every kind of source takes.
#[derive(Clone, Debug)]
pub struct SourceSettings {
    pub name: String,
    pub adapter: Adapter,
    /// Without it, the kind's own.
    pub every: Option<Duration>,
    pub expect_every: Option<Duration>,
    pub shaping: Option<Box<Shaping>>,
}

impl SourceSettings {
    /// Those under `sources`.
    pub(crate) fn read_all(root: &mut Section<'_>) -> Vec<Self> {
        let all = root.entries("sources", Self::read);
        if all.len() > MAX_SOURCES {
            root.error("sources", format!("holds over {MAX_SOURCES}; share them among several agents"));
        }
        all.into_values().collect()
    }

    pub(crate) fn implied(root: &mut Section<'_>) -> Vec<Self> {
        let adapters = root.catalog().implied_sources.iter().filter_map(|kind| kind.read(root));
        adapters
            .map(|adapter| Self { name: adapter.kind.into(), adapter, every: None, expect_every: None, shaping: None })
            .collect()
    }

    fn read(name: &str, s: &mut Section<'_>) -> Self {
        let catalog = s.catalog();
        let first_key = catalog.sources.first().map_or("", |kind| kind.name);
        let named = Vec::from_iter(catalog.sources.iter().filter(|kind| s.value(kind.name).is_some()));
        let adapter = match named[..] {
            [kind] => kind.read(s),
            _ => {
                let kinds = Vec::from_iter(catalog.sources.iter().map(|kind| kind.name)).join(", ");
                s.error(
                    named.last().map_or(first_key, |kind| kind.name),
                    format!("a source takes exactly one of: {kinds}"),
                );
                None
            }
        };
        if !is_tool_name(name) || catalog.implied_sources.iter().any(|kind| kind.name == name) {
            let key = named.first().map_or(first_key, |kind| kind.name);
            s.error(
                key,
                format!("`{name}` cannot name a source; use up to 64 letters, digits, _ and -, and not `cloud`"),
            );
        }
        let every = s.duration("every");
        if every.is_some_and(|every| every < Duration::from_secs(1)) {
            s.error("every", "is at least 1s");
        }
        Self {
            name: name.into(),
            adapter: adapter.unwrap_or(Adapter::NONE),
            every,
            expect_every: s.positive_duration("expect_every"),
            shaping: Some(Box::new(Shaping::read(s))),
        }
    }
}
