//! The HTTP server.

use async_trait::async_trait;

#[async_trait]
pub trait Listener: Send + Sync {
    /// Returns only if serving has failed.
    async fn serve(&self) -> std::io::Error;
}
