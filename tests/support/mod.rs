//! What the tests share: scratch workspaces, the real executable, and a mock of everything outside.

pub mod audit;
pub mod disk;
pub mod dovecot;
pub mod load;
pub mod media;
pub mod messenger;
pub mod mock;
pub mod outside;
pub mod postgres;
pub mod program;
pub mod sim;
mod site;

use std::time::Duration;

pub use site::{Server, Site};

const DEADLINE: Duration = Duration::from_secs(60);

/// Polls until `probe` gives something, and fails the test at the deadline.
pub async fn until<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let polled = async {
        loop {
            match probe().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    tokio::time::timeout(DEADLINE, polled).await.unwrap_or_else(|_| panic!("gave up waiting until {what}"))
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "expected `{part}` in:\n{text}");
}
