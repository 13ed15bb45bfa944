//! Helpers that know nothing of the rest of tickd.

pub mod digest;
pub mod goals;
pub mod markdown;
pub mod text;
pub mod time;
pub mod watched;
