//! What a command prints: both ends of it, and a digest of the whole.

use std::collections::VecDeque;

use sha2::{Digest, Sha256};
use tickd_actors::{ports::Output, util::watched::Watched};
use tokio::io::{AsyncRead, AsyncReadExt};

/// Kept of each end.
const KEPT_BYTES: usize = Output::MAX_BYTES / 2;

#[derive(Default)]
pub struct Capture(Watched<Kept>);

#[derive(Default)]
struct Kept {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: usize,
    hash: Sha256,
}

impl Kept {
    fn add(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.head.len()));
        self.head.extend(head);
        self.tail.extend(rest);
        self.tail.drain(..self.tail.len().saturating_sub(KEPT_BYTES));
        self.total += bytes.len();
        self.hash.update(bytes);
    }
}

impl Capture {
    pub async fn read(&self, pipe: Option<impl AsyncRead + Unpin>) {
        let Some(mut pipe) = pipe else { return };
        let mut buffer = vec![0; 32 << 10];
        while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
            self.0.update(|kept| kept.add(&buffer[..count]));
        }
    }

    pub fn digest(&self) -> String {
        self.0.read(|kept| hex::encode(kept.hash.clone().finalize()))
    }

    pub fn has_overflowed(&self) -> bool {
        self.0.read(|kept| kept.total > Output::MAX_BYTES)
    }

    /// About `most_bytes` of it, up to what is kept.
    pub fn text(&self, most_bytes: usize) -> String {
        let (mut bytes, total) = self.0.read(|kept| {
            let (older, newer) = kept.tail.as_slices();
            ([&kept.head, older, newer].concat(), kept.total)
        });
        if total > most_bytes {
            bytes.splice(most_bytes / 2..bytes.len() - most_bytes / 2, *b"\n[...]\n");
            bytes.extend(format!("\n[{total} bytes were printed in all]").bytes());
        }
        String::from_utf8_lossy(&bytes).into()
    }
}

#[derive(Default)]
pub struct Streams {
    pub stdout: Capture,
    pub stderr: Capture,
}
