//! Sinks. An agent's text stays text: it mentions nobody and sets no header.

pub mod command;
pub mod discord;
pub mod json;
pub mod mail;
pub mod ntfy;
mod pace;
pub mod slack;
pub mod telegram;
mod webhook;
mod wording;
