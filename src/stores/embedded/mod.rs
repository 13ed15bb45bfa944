//! The default store: one redb file, one writer thread, and one sync for all the commits that are waiting.

mod file;
mod log;
mod packing;
mod tables;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock, RwLock},
    thread::JoinHandle,
};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use jiff::Timestamp;
use redb::{ReadTransaction, ReadableTable};
use tickd_actors::{
    ports::store::{Commit, Exported, Listen, PAGE_BYTES, Scan, Store, StoreError},
    records::{Hint, Kind},
};
use tokio::sync::mpsc;

pub use self::file::{compact, migrate};
use self::{
    file::OpenFile,
    packing::value_of,
    tables::{indexes, open_if_there, records},
};
use super::writer::{self, Pending};

/// Commits that share one transaction and one sync.
const MAX_BATCH: usize = 1024;

struct Shared {
    path: PathBuf,
    /// After an I/O error redb refuses everything until it is opened again. Until that works, this holds the error.
    file: RwLock<Result<OpenFile, String>>,
    listener: OnceLock<Listen>,
}

pub struct Embedded {
    shared: Arc<Shared>,
    format: u64,
    writer: mpsc::Sender<Pending>,
    thread: Option<JoinHandle<()>>,
}

impl Embedded {
    pub fn open(path: &Path) -> Result<Self> {
        let file = OpenFile::open(path)?;
        let format = file.format;
        let shared = Arc::new(Shared { path: path.into(), file: RwLock::new(Ok(file)), listener: OnceLock::new() });
        let (writer, queue) = mpsc::channel(4 * MAX_BATCH);
        let for_thread = shared.clone();
        let thread = std::thread::Builder::new().name("store".into()).spawn(move || for_thread.write_all(queue))?;
        Ok(Self { shared, format, writer, thread: Some(thread) })
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        self.writer = mpsc::channel(1).0;
        // A hint's receiver may drop the last handle on the writer's own thread.
        if let Some(thread) = self.thread.take().filter(|thread| thread.thread().id() != std::thread::current().id()) {
            let _ = thread.join();
        }
    }
}

impl Shared {
    fn with<T>(&self, work: impl FnOnce(&OpenFile) -> Result<T>) -> Result<T, StoreError> {
        let done = match self.file.read().as_deref() {
            Ok(Ok(file)) => {
                catch_unwind(AssertUnwindSafe(|| work(file))).unwrap_or_else(|_| Err(anyhow!("the file is damaged")))
            }
            Ok(Err(why)) => Err(anyhow!("{why}")),
            Err(_) => Err(anyhow!("it could not be reopened")),
        };
        done.map_err(|error| StoreError::Unavailable(format!("{error:#}")))
    }

    fn read<T>(&self, work: impl FnOnce(ReadTransaction) -> Result<T>) -> Result<T, StoreError> {
        self.with(|file| work(file.begin_read()?))
    }

    fn reopen(&self) {
        if let Ok(mut file) = self.file.write() {
            *file = Err(String::new());
            *file = OpenFile::reopen(&self.path).map_err(|error| format!("{error:#}"));
        }
    }

    fn pass_on(&self, hint: &Hint) {
        if let Some(listener) = self.listener.get() {
            listener(hint);
        }
    }

    fn write_all(&self, mut queue: mpsc::Receiver<Pending>) {
        let mut waiting = Vec::new();
        let mut failed = false;
        while queue.blocking_recv_many(&mut waiting, MAX_BATCH) > 0 {
            if self.file.read().is_ok_and(|file| file.is_err()) {
                self.reopen();
            }
            let written = self.with(|file| file.write(&waiting));
            match &written {
                Err(_) => self.reopen(),
                // A commit that reported a failure may have been applied, without its hints.
                Ok(_) if failed => self.pass_on(&Hint::Resync),
                Ok(_) => {}
            }
            failed = written.is_err();
            writer::answer(&mut waiting, written, |hint| self.pass_on(hint));
        }
        self.close();
    }

    fn close(&self) {
        let Ok(mut file) = self.file.write() else { return };
        if let Ok(file) = std::mem::replace(&mut *file, Err("it is closed".into())) {
            // If this fails the log stays, as after a crash.
            let _ = file.close(&self.path);
        }
    }
}

// Reads are small and mostly cached, so they run where they are called.
#[async_trait]
impl Store for Embedded {
    fn format(&self) -> u64 {
        self.format
    }

    async fn commit(&self, commit: Arc<Commit>) -> Result<(), StoreError> {
        writer::submit(&self.writer, self.format, commit).await
    }

    async fn get(&self, kind: Kind, id: &str) -> Result<Option<String>, StoreError> {
        self.shared.read(|read| {
            let Some(table) = open_if_there(&read, records(kind))? else { return Ok(None) };
            Ok(table.get(id.as_bytes())?.map(|stored| value_of(stored.value())))
        })
    }

    async fn scan(&self, kind: Kind, scan: &Scan) -> Result<Vec<(String, String)>, StoreError> {
        tokio::task::consume_budget().await;
        self.shared.read(|read| {
            let (low, high) = scan.bounds();
            let table = if scan.indexed { indexes(kind) } else { records(kind) };
            let Some(keys) = open_if_there(&read, table)? else { return Ok(Vec::new()) };
            let mut range = keys.range(low.as_bytes()..high.as_bytes())?;
            let mut rows = Vec::new();
            let mut bytes = 0;
            let mut values = None;
            while rows.len() < scan.limit && bytes < PAGE_BYTES {
                let Some((key, stored)) = if scan.reverse { range.next_back() } else { range.next() }.transpose()?
                else {
                    break;
                };
                let value = if scan.indexed {
                    let values = match &mut values {
                        Some(open) => open,
                        closed => closed.insert(read.open_table(records(kind))?),
                    };
                    // Damage to an id can leave an index that leads nowhere.
                    let Some(row) = values.get(stored.value())? else { continue };
                    value_of(row.value())
                } else {
                    value_of(stored.value())
                };
                bytes += value.len();
                rows.push((String::from_utf8_lossy(key.value()).into(), value));
            }
            Ok(rows)
        })
    }

    async fn export(&self, to: mpsc::Sender<Exported>) -> Result<(), StoreError> {
        let read = self.shared.read(Ok)?;
        let copy = move || -> Result<()> {
            for kind in Kind::ALL {
                let Some(table) = open_if_there(&read, records(*kind))? else { continue };
                for row in table.iter()? {
                    let (id, stored) = row?;
                    let id = String::from_utf8_lossy(id.value()).into();
                    to.blocking_send(Exported { kind: *kind, id, value: value_of(stored.value()) })?;
                }
            }
            Ok(())
        };
        let copied = tokio::task::spawn_blocking(copy).await.unwrap_or_else(|error| Err(error.into()));
        copied.map_err(|error| StoreError::Unavailable(format!("{error:#}")))
    }

    fn listen(&self, listener: Listen) {
        let _ = self.shared.listener.set(listener);
    }

    async fn shared_time(&self) -> Result<Option<Timestamp>, StoreError> {
        Ok(None)
    }
}
