//! What tickd looks at for its agents.

pub mod command;
pub mod feed;
mod fetch;
pub mod files;
pub mod imap;
pub mod page;
mod shared;
pub mod supyagent;
