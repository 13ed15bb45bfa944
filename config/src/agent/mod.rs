//! What an agent is.

pub mod budget;
pub mod custom_tool;
pub mod definition;
pub mod mail;
pub mod network;
pub mod output;
pub mod permissions;
pub mod quiet;
pub mod sandbox;
pub mod script;
pub mod skill;
pub mod source;
pub mod workdir;
