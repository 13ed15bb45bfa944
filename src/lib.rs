//! tickd: everything that touches the world, and the wiring.
//!
//! The Rust API is internal, and public only for the tests. It may change in any release.
//! What stays stable is the files, the commands, the routes and the stored data.

mod api;
mod cli;
mod dashboard;
mod host;
mod http;
mod logging;
mod models;
mod reload;
mod server;
mod sinks;
mod state;
pub mod store;
mod tools;

pub fn main() -> std::process::ExitCode {
    if std::env::args_os().nth(1).is_some_and(|word| word == host::guard::WORD) {
        host::guard::main()
    } else {
        cli::main()
    }
}
