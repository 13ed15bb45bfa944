//! The stores, and real servers that are killed on them.

mod conformance;
mod damage;
pub mod embedded;
mod migration;
mod postgres;
#[cfg(target_os = "linux")]
mod power;
mod soak;
