//! Who may call what.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use tickd_actors::Handle;
use tickd_actors::rules::links;
use tickd_config::ServerSettings;

use super::ApiError;
use crate::net::{bears, header, is_loopback, parse_address};

const FORWARDING: [&str; 6] =
    ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via"];

pub struct Access {
    pub token: String,
    /// The listener is on a loopback address.
    pub local_only: bool,
}

/// Marks a request that was let in without the token.
#[derive(Clone)]
pub struct Tokenless;

pub async fn check(
    State((handle, access)): State<(Handle, Arc<Access>)>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    decide(&access, &handle.workspace().settings.server, peer.ip(), &request)?;
    if !bears(request.headers(), &access.token) {
        request.extensions_mut().insert(Tokenless);
    }
    Ok(next.run(request).await)
}

/// `trusted` means that the caller is on this machine, and the settings let that be enough.
pub fn needs_no_token(path: &str, reading: bool, trusted: bool) -> bool {
    match path.split('/').skip(1).collect::<Vec<_>>()[..] {
        // The dashboard's files hold no data.
        ["health" | ""] | ["assets", _] | ["assets", "pages", _] => reading,
        ["daemons" | "agents" | "sessions" | "metrics" | "openapi.json"] | ["agents", _] => reading && trusted,
        ["agents", _, "daemon", "start" | "stop" | "trigger"] => trusted,
        _ => false,
    }
}

fn decide(access: &Access, server: &ServerSettings, peer: IpAddr, request: &Request) -> Result<(), ApiError> {
    let headers = request.headers();
    let path = request.uri().path();
    // A link is its own proof, from wherever it is opened.
    if path.starts_with(links::ROUTE) {
        return Ok(());
    }
    let authority = header(headers, "host").unwrap_or_default();
    let host_of =
        |authority: &str| authority.parse::<Authority>().map(|parsed| parsed.host().to_owned()).unwrap_or_default();
    let allowed = |authority: &str| {
        let public = server.public_url.iter().filter_map(|url| url.split('/').nth(2));
        server
            .allowed_hosts
            .iter()
            .map(String::as_str)
            .chain(public)
            .any(|name| name.eq_ignore_ascii_case(authority) || name.eq_ignore_ascii_case(&host_of(authority)))
    };
    let forbidden = |what| {
        Err(ApiError(
            StatusCode::FORBIDDEN,
            format!("this request has a foreign {what}; if it is yours, add it to `server.allowed_hosts`"),
        ))
    };
    let own_origin = |origin: &str| {
        origin.split_once("://").is_some_and(|(_, from)| from.eq_ignore_ascii_case(authority) || allowed(from))
    };
    if headers.contains_key("origin") && !header(headers, "origin").is_some_and(own_origin) {
        return forbidden("Origin");
    }
    // A hook's signature stands in for the token.
    if bears(headers, &access.token) || path.starts_with("/hooks/") {
        return Ok(());
    }
    // A web page can point a name of its own at this machine, but not a bare address.
    let host = host_of(authority);
    if !is_loopback(&host) && !allowed(authority) && (access.local_only || parse_address(&host).is_none()) {
        return forbidden("Host");
    }
    let local = access.local_only
        && peer.to_canonical().is_loopback()
        && is_loopback(&host)
        && !FORWARDING.iter().any(|name| headers.contains_key(*name));
    let reading = [Method::GET, Method::HEAD].contains(request.method());
    let permitted = needs_no_token(path, reading, local && !server.require_token);
    if permitted { Ok(()) } else { Err(token_needed()) }
}

pub fn token_needed() -> ApiError {
    let how = "send `Authorization: Bearer TOKEN`, with the value of TICKD_TOKEN \
               or else of the file .tickd/token in the workspace";
    ApiError(StatusCode::UNAUTHORIZED, how.into())
}
