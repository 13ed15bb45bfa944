//! A WebSocket that goes the way of every other request: through the same proxies, trusting the same authorities.

use anyhow::{Result, anyhow, ensure};
use reqwest::{StatusCode, Upgraded};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{handshake::client::generate_key, protocol::Role},
};

use super::{TIMEOUT, client, describe};

pub type WebSocket = WebSocketStream<Upgraded>;

pub async fn open_websocket(url: &str) -> Result<WebSocket> {
    let request = client()
        .get(url.replacen("ws", "http", 1))
        .header("connection", "Upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", generate_key());
    let response = tokio::time::timeout(TIMEOUT, request.send()).await?.map_err(|error| anyhow!(describe(error)))?;
    ensure!(response.status() == StatusCode::SWITCHING_PROTOCOLS, "its socket answered HTTP {}", response.status());
    let wire = response.upgrade().await.map_err(|error| anyhow!(describe(error)))?;
    Ok(WebSocketStream::from_raw_socket(wire, Role::Client, None).await)
}
