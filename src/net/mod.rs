//! What all that uses the network shares.

mod addresses;
mod authority;
mod client;
mod egress;
mod headers;
mod mail_server;
mod pages;
mod proxies;
mod route;
pub mod supyagent;
mod websocket;

pub use addresses::{is_loopback, is_public, parse_address};
pub use authority::OwnAuthority;
pub use client::{TIMEOUT, body, call, describe, join, retry_after};
pub use egress::{Destination, NoWay, note_own_port};
pub use headers::{bears, header};
pub use mail_server::{MailProtocol, MailServer, OWN_MAIL_HEADER, Security};
pub use pages::{decode, text_of_html, words_of_html};
pub use proxies::Proxies;
pub use route::{AUTHORITY_VARIABLES, builder, client, configure, crypto, tls, tls_without_roots};
pub use websocket::{WebSocket, open_websocket};
