//! Finding the files of a workspace, and making one whole of them.

pub mod agent_file;
mod entries;
pub mod layout;
mod locations;
mod references;
mod rows;
pub mod settling;
mod template;
mod veil;
pub mod workspace;
