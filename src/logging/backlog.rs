//! Lines on their way to standard error, whose reader may stall.

use std::{
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

const MAX_BYTES: usize = 4 << 20;
const LAST_WAIT: Duration = Duration::from_secs(1);

pub struct Backlog {
    lines: mpsc::Sender<String>,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    waiting_bytes: AtomicUsize,
    dropped_lines: AtomicU64,
}

impl Backlog {
    pub fn start() -> Self {
        let (lines, queue) = mpsc::channel::<String>();
        let counts = Arc::new(Counts::default());
        let shared = counts.clone();
        thread::spawn(move || {
            for line in queue {
                let _ = io::stderr().write_all(line.as_bytes());
                let has_caught_up = shared.waiting_bytes.fetch_sub(line.len(), Relaxed) == line.len();
                if has_caught_up && let dropped @ 1.. = shared.dropped_lines.swap(0, Relaxed) {
                    tracing::warn!("{dropped} lines of this log were dropped, because its reader fell behind");
                }
            }
        });
        Self { lines, counts }
    }

    /// Never waits.
    pub fn add(&self, line: String) {
        if self.counts.waiting_bytes.load(Relaxed) > MAX_BYTES {
            self.counts.dropped_lines.fetch_add(1, Relaxed);
            return;
        }
        self.counts.waiting_bytes.fetch_add(line.len(), Relaxed);
        let _ = self.lines.send(line);
    }

    /// Gives the last lines a moment to go out.
    pub fn finish(&self) {
        let began = Instant::now();
        while self.counts.waiting_bytes.load(Relaxed) > 0 && began.elapsed() < LAST_WAIT {
            thread::sleep(Duration::from_millis(1));
        }
    }
}
