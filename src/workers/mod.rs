//! Workers: what does a tick's work in the place of a model.

pub mod acp;
pub mod command;
