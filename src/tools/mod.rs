//! The tools that reach outside the store.

mod built_in;
mod custom;
pub mod files;
pub mod git;
pub mod mcp;
pub mod moving;
pub mod patch;
mod schema;
pub mod search;
pub mod shell;
mod supyagent;
mod toolbox;
pub mod web;

pub use built_in::Entry;
pub use toolbox::Tools;
pub mod skill;
