//! The kinds of things that a workspace's files can name. The executable fills the catalog, and each kind reads its own
//! keys, so this crate knows none of them.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use crate::Section;

#[derive(Default)]
pub struct Catalog {
    /// Chosen by a sink's `format`, or else by the key of its name. The first is the default.
    pub sinks: Vec<Kind>,
    /// Chosen by a hook's `verify`.
    pub hooks: Vec<Kind>,
    /// Each looks for its own keys in a `verify` that is a map.
    pub hook_schemes: Vec<Kind>,
    /// Chosen by a provider's `api`. The first is the default.
    pub apis: Vec<Kind>,
    /// Chosen by the key of its name, in an entry of an agent's `sources`.
    pub sources: Vec<Kind>,
    /// Each looks for its own keys in an agent's file, and is a source under its own name.
    pub implied_sources: Vec<Kind>,
    /// Likewise. An agent that has the keys of none is worked by its model.
    pub workers: Vec<Kind>,
    /// Likewise, for other programs' agents.
    pub guests: Vec<Kind>,
    pub tools: Vec<BuiltInTool>,
}

#[derive(Clone, Copy, Debug)]
pub struct BuiltInTool {
    pub name: &'static str,
    pub group: &'static str,
    /// A user's own tool or MCP server may have its name, as one could before it existed.
    pub gives_way: bool,
}

type Read = dyn Fn(&mut Section<'_>) -> Option<Arc<dyn Any + Send + Sync>> + Send + Sync;

pub struct Kind {
    pub name: &'static str,
    read: Box<Read>,
}

/// A kind, with the settings that it has read.
#[derive(Clone)]
pub struct Adapter {
    pub kind: &'static str,
    port: Option<Arc<dyn Any + Send + Sync>>,
}

impl Catalog {
    pub(crate) fn has_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.name == name && !tool.gives_way)
    }

    pub(crate) fn has_tool_group(&self, group: &str) -> bool {
        self.tools.iter().any(|tool| tool.group == group && !tool.gives_way)
    }
}

impl Kind {
    /// `Port` is the trait that its family implements. `read` gives `None` if the file does not use this kind.
    pub fn new<Port: ?Sized + Send + Sync + 'static>(
        name: &'static str,
        read: impl Fn(&mut Section<'_>) -> Option<Box<Port>> + Send + Sync + 'static,
    ) -> Self {
        Self { name, read: Box::new(move |s| Some(Arc::new(read(s)?))) }
    }

    pub(crate) fn read(&self, s: &mut Section<'_>) -> Option<Adapter> {
        Some(Adapter { kind: self.name, port: Some((self.read)(s)?) })
    }

    /// The kind that `key` names, or else the one named `default`, or else the first.
    pub(crate) fn choose<'a>(kinds: &[Self], s: &mut Section<'a>, key: &'a str, default: Option<&str>) -> Adapter {
        let choices: Vec<_> = kinds.iter().map(|kind| (kind.name, kind)).collect();
        let usual = kinds.iter().find(|kind| default.is_none_or(|name| name == kind.name));
        s.choice(key, &choices).or(usual).and_then(|kind| kind.read(s)).unwrap_or(Adapter::NONE)
    }
}

impl Adapter {
    pub(crate) const NONE: Self = Self { kind: "", port: None };

    pub fn port<Port: ?Sized + 'static>(&self) -> Option<&Port> {
        self.port.as_deref()?.downcast_ref::<Box<Port>>().map(Box::as_ref)
    }
}

impl fmt::Debug for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind)
    }
}
