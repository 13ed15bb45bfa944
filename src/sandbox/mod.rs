//! Running commands and opening files on this machine, within what an agent may do.

mod capture;
mod confinement;
pub mod files;
pub mod guard;
mod host;
pub mod paths;
pub mod placeholders;

pub use confinement::{Level, level, problems, refusal};
pub use host::{LocalHost, environment};
