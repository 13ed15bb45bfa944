//! Helpers that know nothing of tickd.

pub mod digest;
pub mod markdown;
pub mod text;
pub mod time;
pub mod watched;
