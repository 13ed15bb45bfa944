//! Sinks. An agent's text stays text: it mentions nobody and sets no header.

pub mod discord;
pub mod json;
pub mod ntfy;
pub mod slack;
mod webhook;
