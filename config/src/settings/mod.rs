//! `tickd.yaml`.

pub mod connections;
pub mod server;
pub mod supyagent;
