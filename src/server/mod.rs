//! The process around the tree: its ports, its socket, its signals and its files.

mod gateway;
pub mod reload;
mod serving;
mod signals;
pub mod state_dir;
mod systemd;
mod traces;
mod wiring;

pub use serving::{Server, bind, url};
pub use signals::Signals;
pub use wiring::{sweep, wire};
