//! The default store: one redb file, one writer thread, and one sync for all the commits that are waiting.
//!
//! Each kind has a table from id to packed row, and another from index to id.

use std::{
    fs::{self, File},
    ops::Add,
    os::unix::fs::OpenOptionsExt,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, OnceLock, RwLock},
    thread::JoinHandle,
};

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use jiff::Timestamp;
use redb::{
    Builder, Database, ReadOnlyTable, ReadTransaction, ReadableDatabase, ReadableTable, Table, TableDefinition,
    TableError, WriteTransaction,
};
use tickd_actors::{
    ports::store::{Change, Commit, Condition, Exported, Listen, PAGE_BYTES, Scan, Store, StoreError},
    records::{Counters, FORMAT, Hint, Kind, Row},
};
use tokio::sync::mpsc;

use super::{
    packing::{pack, unpack, value_of},
    writer::{self, Pending},
};

/// Commits that share one transaction and one sync.
const MAX_BATCH: usize = 1024;
const CACHE_BYTES: usize = 24 << 20;
const META: TableDefinition<&str, u64> = TableDefinition::new("meta");

type Bytes = &'static [u8];
/// To one commit of a batch that was written.
type Answer = Result<(), StoreError>;

fn records(kind: Kind) -> TableDefinition<'static, Bytes, Bytes> {
    TableDefinition::new(kind.table())
}

fn indexes(kind: Kind) -> TableDefinition<'static, Bytes, Bytes> {
    static NAMES: LazyLock<Vec<String>> =
        LazyLock::new(|| Kind::ALL.iter().map(|kind| format!("{}_listings", kind.table())).collect());
    TableDefinition::new(&NAMES[kind as usize])
}

/// A store of an older format has no tables for the kinds that came after it, and so no such records.
fn open_if_there(
    read: &ReadTransaction,
    table: TableDefinition<'_, Bytes, Bytes>,
) -> Result<Option<ReadOnlyTable<Bytes, Bytes>>> {
    match read.open_table(table) {
        Err(TableError::TableDoesNotExist(_)) => Ok(None),
        opened => Ok(Some(opened?)),
    }
}

struct Shared {
    path: PathBuf,
    /// After an I/O error redb refuses everything until it is opened again. Until that works, this holds the error.
    database: RwLock<Result<Database, String>>,
    listener: OnceLock<Listen>,
}

pub struct Embedded {
    shared: Arc<Shared>,
    format: u64,
    writer: mpsc::Sender<Pending>,
    thread: Option<JoinHandle<()>>,
}

fn open_file(path: &Path) -> Result<Database> {
    let open = || Builder::new().set_cache_size(CACHE_BYTES).open(path);
    Ok(catch_unwind(open).map_err(|_| anyhow!("its structure is broken"))??)
}

/// Under another name until it is whole, so that an empty file is always damage and never a new store.
fn create_file(path: &Path) -> Result<()> {
    let draft = path.with_extension("new");
    File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    bring_to_format(Builder::new().create(&draft)?)?;
    fs::rename(draft, path)?;
    Ok(File::open(path.parent().unwrap_or(path))?.sync_all()?)
}

pub fn migrate(path: &Path) -> Result<()> {
    bring_to_format(open_file(path)?)
}

/// In one transaction. Every record of format 1 is one of format 2 as it stands.
fn bring_to_format(database: Database) -> Result<()> {
    let write = database.begin_write()?;
    write.open_table(META)?.insert("format", FORMAT)?;
    for kind in Kind::ALL {
        write.open_table(records(*kind))?;
        write.open_table(indexes(*kind))?;
    }
    write.commit()?;
    Ok(database.close()?)
}

fn format_of(database: &impl ReadableDatabase) -> Result<u64> {
    Ok(database.begin_read()?.open_table(META)?.get("format")?.context("it has no format version")?.value())
}

impl Embedded {
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        if !path.exists() {
            create_file(path).with_context(|| format!("cannot create {name}"))?;
        }
        let damaged = || {
            format!(
                "{name} cannot be opened, and was left as it is; \
                 if it is damaged, move it away and run `tickd restore` on a backup"
            )
        };
        // Read-only first, so that a newer format is refused untouched. After a crash only a writer can open it.
        if let Ok(Ok(database)) = catch_unwind(|| Builder::new().open_read_only(path)) {
            super::check_format(format_of(&database).with_context(damaged)?, &name)?;
        }
        let database = open_file(path).with_context(damaged)?;
        let format = format_of(&database).with_context(damaged)?;
        super::check_format(format, &name)?;
        let shared =
            Arc::new(Shared { path: path.into(), database: RwLock::new(Ok(database)), listener: OnceLock::new() });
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
    fn with<T>(&self, work: impl FnOnce(&Database) -> Result<T>) -> Result<T, StoreError> {
        let done = match self.database.read().as_deref() {
            Ok(Ok(database)) => catch_unwind(AssertUnwindSafe(|| work(database)))
                .unwrap_or_else(|_| Err(anyhow!("the file is damaged"))),
            Ok(Err(why)) => Err(anyhow!("{why}")),
            Err(_) => Err(anyhow!("it could not be reopened")),
        };
        done.map_err(|error| StoreError::Unavailable(format!("{error:#}")))
    }

    fn read<T>(&self, work: impl FnOnce(ReadTransaction) -> Result<T>) -> Result<T, StoreError> {
        self.with(|database| work(database.begin_read()?))
    }

    fn reopen(&self) {
        if let Ok(mut database) = self.database.write() {
            *database = Err(String::new());
            *database = open_file(&self.path).map_err(|error| format!("{error:#}"));
        }
    }

    fn write_all(&self, mut queue: mpsc::Receiver<Pending>) {
        let mut batch = Vec::new();
        let mut failed = false;
        while queue.blocking_recv_many(&mut batch, MAX_BATCH) > 0 {
            if self.database.read().is_ok_and(|database| database.is_err()) {
                self.reopen();
            }
            let results = self.with(|database| write(database, &batch));
            let pass_on = |hint: &Hint| {
                if let Some(listener) = self.listener.get() {
                    listener(hint);
                }
            };
            match &results {
                Err(_) => self.reopen(),
                // A commit that reported a failure may have been applied, without its hints.
                Ok(_) if failed => pass_on(&Hint::Resync),
                Ok(_) => {}
            }
            failed = results.is_err();
            for (index, (commit, reply)) in batch.drain(..).enumerate() {
                let result = results.as_ref().map_err(Clone::clone).and_then(|each| each[index].clone());
                if result.is_ok() {
                    commit.hints.iter().for_each(pass_on);
                }
                let _ = reply.send(result);
            }
        }
    }
}

fn write(database: &Database, batch: &[Pending]) -> Result<Vec<Answer>> {
    let mut transaction = database.begin_write()?;
    transaction.set_quick_repair(true);
    let mut tables = Tables { transaction: &transaction, open: Kind::ALL.iter().map(|_| None).collect() };
    let results = batch.iter().map(|(commit, _)| tables.apply(commit)).collect::<Result<_>>()?;
    drop(tables);
    transaction.commit()?;
    Ok(results)
}

struct KindTables<'t> {
    records: Table<'t, Bytes, Bytes>,
    indexes: Table<'t, Bytes, Bytes>,
}

struct Tables<'t> {
    transaction: &'t WriteTransaction,
    open: Vec<Option<KindTables<'t>>>,
}

impl<'t> Tables<'t> {
    fn of(&mut self, kind: Kind) -> Result<&mut KindTables<'t>> {
        Ok(match &mut self.open[kind as usize] {
            Some(tables) => tables,
            closed => closed.insert(KindTables {
                records: self.transaction.open_table(records(kind))?,
                indexes: self.transaction.open_table(indexes(kind))?,
            }),
        })
    }

    fn counters(&mut self, id: &str) -> Result<Counters> {
        let stored = self.of(Kind::Counters)?.records.get(id.as_bytes())?;
        let Some(stored) = stored else { return Ok(Counters::default()) };
        Ok(serde_json::from_str(&value_of(stored.value())).unwrap_or_else(|_| {
            tracing::warn!("the count {id} was damaged, and starts again from zero");
            Counters::default()
        }))
    }

    fn apply(&mut self, commit: &Commit) -> Result<Answer> {
        for (place, condition) in commit.fence.iter().enumerate() {
            let holds = match condition {
                Condition::AtMost(id, most) => self.counters(id)?.within(*most),
                Condition::Version(kind, id, version) => {
                    let stored = self.of(*kind)?.records.get(id.as_bytes())?;
                    // No writer expects this version, so each reads again and finds the damage.
                    stored.map(|stored| unpack(stored.value()).map_or(u64::MAX, |row| row.version)) == *version
                }
            };
            if !holds {
                return Ok(Err(StoreError::Stale(place)));
            }
        }
        for change in &commit.changes {
            match change {
                Change::Put(kind, row) => self.of(*kind)?.put(row)?,
                Change::Delete(kind, id) => self.of(*kind)?.delete(id.as_bytes())?,
                Change::Add(id, amount) => {
                    let row = self.counters(id)?.add(*amount).row(id);
                    self.of(Kind::Counters)?.put(&row)?;
                }
                Change::DeleteUnder(kind, prefix) => {
                    let tables = self.of(*kind)?;
                    let (low, high) = Scan::ids(prefix, 0).bounds();
                    let ids =
                        tables.records.range(low.as_bytes()..high.as_bytes())?.map(|row| Ok(row?.0.value().to_vec()));
                    for id in ids.collect::<Result<Vec<_>>>()? {
                        tables.delete(&id)?;
                    }
                }
            }
        }
        Ok(Ok(()))
    }
}

impl KindTables<'_> {
    fn put(&mut self, row: &Row) -> Result<()> {
        let id = row.id.as_bytes();
        let old = self.records.insert(id, pack(row).as_bytes())?;
        let before = indexes_of(&mut self.indexes, id, old.as_ref().map(|old| old.value()))?;
        for gone in before.iter().filter(|index| !row.indexes.iter().any(|kept| kept == *index)) {
            self.indexes.remove(gone.as_bytes())?;
        }
        for new in row.indexes.iter().filter(|index| !before.contains(&index.as_str())) {
            self.indexes.insert(new.as_bytes(), id)?;
        }
        Ok(())
    }

    fn delete(&mut self, id: &[u8]) -> Result<()> {
        let old = self.records.remove(id)?;
        for index in indexes_of(&mut self.indexes, id, old.as_ref().map(|old| old.value()))? {
            self.indexes.remove(index.as_bytes())?;
        }
        Ok(())
    }
}

/// Those that a stored row still has. A damaged one cannot say, so its indexes are searched for and removed.
fn indexes_of<'a>(indexes: &mut Table<'_, Bytes, Bytes>, id: &[u8], stored: Option<&'a [u8]>) -> Result<Vec<&'a str>> {
    match stored.map(unpack) {
        Some(Some(row)) => return Ok(row.indexes.collect()),
        Some(None) => indexes.retain(|_, owner| owner != id)?,
        None => {}
    }
    Ok(Vec::new())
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
