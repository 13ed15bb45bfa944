//! What all that uses the network shares.

mod addresses;
mod client;
mod headers;

pub use addresses::{is_loopback, is_public, parse_address};
pub use client::{CLIENT, TIMEOUT, TLS, body, builder, call, describe, join, retry_after};
pub use headers::{bears, header};
