//! Running commands and opening files on this machine, within what an agent may do.

mod availability;
mod capture;
mod code;
mod confinement;
mod environment;
pub mod files;
pub mod guard;
mod guarded;
mod host;
mod launch;
pub mod paths;
pub mod pdf;
pub mod placeholders;
pub mod reader;
mod scratch;
mod supervise;

pub use availability::{Level, level, problems, refusal};
pub use environment::environment;
pub use host::{LocalHost, Pipes};
