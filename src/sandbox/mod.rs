//! Running commands and opening files on this machine, within what an agent may do.

mod availability;
mod capture;
pub mod cgroup;
mod clones;
mod code;
mod confinement;
mod covers;
mod environment;
pub mod files;
mod gate;
pub mod guard;
mod guarded;
mod host;
#[cfg(target_os = "linux")]
mod inside;
mod launch;
mod layout;
pub mod limits;
pub mod paths;
pub mod pdf;
pub mod placeholders;
mod preparations;
mod proxy;
pub mod reader;
mod relays;
mod running;
mod scratch;
mod supervise;
mod unconfined;
mod workdir;

pub use availability::{Level, level, problems, refusal};
pub use environment::environment;
pub use host::LocalHost;
pub use layout::Private;
pub use running::Pipes;
pub use unconfined::run_unconfined;
