//! Finding the files of a workspace, and making one whole of them.

pub mod layout;
mod locations;
mod references;
pub mod settling;
mod veil;
pub mod workspace;
