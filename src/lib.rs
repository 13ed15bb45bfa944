//! tickd: everything that touches the world, and the wiring.
//!
//! The Rust API is internal, and public only for the tests. It may change in any release.
//! What stays stable is the files, the commands, the routes and the stored data.

// What adapters share.
mod logging;
mod net;
mod sandbox;

// The adapters, a folder to a family and a file to a kind.
mod hooks;
mod models;
mod sinks;
mod sources;
pub mod stores;
mod tools;
mod workers;

// The one list of kinds.
mod catalog;

// The ways in.
mod api;
mod cli;
mod dashboard;
mod server;

pub use catalog::catalog;

pub fn main() -> std::process::ExitCode {
    let word = std::env::args_os().nth(1).unwrap_or_default();
    if word == sandbox::guard::WORD {
        return sandbox::guard::main();
    }
    let reader = [sandbox::pdf::READER, sources::imap::READER].into_iter().find(|reader| word == reader.word);
    reader.map_or_else(cli::main, |reader| reader.main())
}
