//! Something of the executable's that runs for as long as the tree does, such as the HTTP listener.

use async_trait::async_trait;

#[async_trait]
pub trait Service: Send + Sync {
    /// That of its actor.
    fn name(&self) -> &'static str;

    /// Returns only if it has failed, and is then called again.
    async fn run(&self) -> std::io::Error;
}
