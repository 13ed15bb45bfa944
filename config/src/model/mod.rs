//! Providers, models, and what an agent asks of its model.

mod advice;
mod habits;
mod name;
mod options;
mod provider;
mod table;

pub use habits::{Habit, Habits};
pub use name::{ModelRef, SUGGESTED_MODEL};
pub use options::{ModelOptions, Reasoning, Sees};
pub use provider::Provider;
pub use table::Listing;
