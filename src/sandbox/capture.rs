//! What a command prints: both ends of it, and a digest of the whole.

use std::collections::VecDeque;

use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, AsyncReadExt};

/// Kept of each end.
const KEPT_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: usize,
    hash: Sha256,
}

impl Capture {
    pub async fn read(&mut self, pipe: Option<impl AsyncRead + Unpin>) {
        let Some(mut pipe) = pipe else { return };
        let mut buffer = vec![0; 32 << 10];
        while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
            let (head, rest) = buffer[..count].split_at(count.min(KEPT_BYTES - self.head.len()));
            self.head.extend(head);
            self.tail.extend(rest);
            self.tail.drain(..self.tail.len().saturating_sub(KEPT_BYTES));
            self.total += count;
            self.hash.update(&buffer[..count]);
        }
    }

    pub fn digest(&self) -> String {
        hex::encode(self.hash.clone().finalize())
    }

    pub fn text(mut self) -> String {
        let lost = self.total - self.head.len() - self.tail.len();
        if lost > 0 {
            self.head.extend(b"\n[...]\n");
            self.tail.extend(format!("\n[{} bytes were printed in all]", self.total).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into()
    }
}
