//! The database file together with its log: making, opening, writing and closing them.

use std::{
    fs::{self, File},
    os::unix::fs::OpenOptionsExt,
    panic::catch_unwind,
    path::Path,
    sync::Mutex,
};

use anyhow::{Context, Result, anyhow};
use redb::{
    Builder, CompactionMode, Database, Durability, ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition,
    WriteTransaction,
};
use tickd_actors::records::{FORMAT, Kind};

use super::{
    log::{self, Entry, Log},
    tables::{Tables, indexes, records},
};
use crate::stores::{
    batch::Batch,
    check_format,
    writer::{Answer, Pending},
};

const CACHE_BYTES: usize = 24 << 20;
const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
/// The key in [`META`] of the number of the last entry that the tables hold.
const APPLIED: &str = "applied";

pub struct OpenFile {
    database: Database,
    pub format: u64,
    written: Mutex<Written>,
}

struct Written {
    log: Log,
    /// The number of the last entry.
    number: u64,
}

impl OpenFile {
    /// Makes it if there is none.
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        if !path.exists() {
            create(path).with_context(|| format!("cannot create {name}"))?;
        }
        let damaged = || {
            format!(
                "{name} cannot be opened, and was left as it is; if the disk is full, make room; \
                 if it is damaged, move it away and run `tickd restore` on a backup"
            )
        };
        // Read-only first, so that a newer format is refused untouched. After a crash only a writer can open it.
        if let Ok(Ok(database)) = catch_unwind(|| Builder::new().open_read_only(path)) {
            check_format(format_of(&database).with_context(damaged)?, &name)?;
        }
        let file = Self::reopen(path).with_context(damaged)?;
        check_format(file.format, &name)?;
        Ok(file)
    }

    pub fn reopen(path: &Path) -> Result<Self> {
        let database = open_database(path)?;
        let format = format_of(&database)?;
        let mut number = meta(&database, APPLIED)?.unwrap_or(0);
        let mut log = Log::empty_beside(path);
        let missing = if format == FORMAT { log.recover(number)? } else { Vec::new() };
        if let Some(last) = missing.last() {
            number = last.number;
            let mut transaction = database.begin_write()?;
            let mut tables = Tables::new(&transaction);
            missing.iter().flat_map(|entry| &entry.changes).try_for_each(|change| tables.apply(change))?;
            drop(tables);
            transaction.open_table(META)?.insert(APPLIED, number)?;
            transaction.set_durability(Durability::None)?;
            transaction.commit()?;
        }
        Ok(Self { database, format, written: Mutex::new(Written { log, number }) })
    }

    pub fn begin_read(&self) -> Result<ReadTransaction> {
        Ok(self.database.begin_read()?)
    }

    /// Readers see none of it before it is durable. After an error the file must be opened again.
    pub fn write(&self, waiting: &[Pending]) -> Result<Vec<Answer>> {
        let mut written = self.written.lock().map_err(|_| anyhow!("an earlier write was cut off"))?;
        let transaction = self.database.begin_write()?;
        let mut tables = Tables::new(&transaction);
        let commits = waiting.iter().map(|pending| &*pending.commit);
        let mut batch = Batch::of(commits, |condition| tables.holds(condition))?;
        let entry = Entry { number: written.number + 1, changes: batch.take_changes() };
        entry.changes.iter().try_for_each(|change| tables.apply(change))?;
        drop(tables);
        if batch.answers.iter().any(Result::is_ok) {
            written.commit(transaction, &entry)?;
        }
        Ok(batch.answers)
    }

    /// Syncs the database file, which then stands alone.
    pub fn close(self, path: &Path) -> Result<()> {
        if self.written.lock().map_or(true, |written| written.log.is_needed()) {
            checkpoint(self.database.begin_write()?)?;
        }
        // While redb's lock is held, or it might be the log of the next process by now.
        log::remove_beside(path)?;
        Ok(self.database.close()?)
    }
}

impl Written {
    fn commit(&mut self, mut transaction: WriteTransaction, entry: &Entry) -> Result<()> {
        transaction.open_table(META)?.insert(APPLIED, entry.number)?;
        if self.log.append(entry)? {
            transaction.set_durability(Durability::None)?;
            transaction.commit()?;
        } else {
            checkpoint(transaction)?;
            self.log.rewind();
        }
        self.number = entry.number;
        Ok(())
    }
}

/// Syncs the database file, with all that earlier transactions left unsynced.
fn checkpoint(mut transaction: WriteTransaction) -> Result<()> {
    // Or else a start after a crash would have to read the whole file.
    transaction.set_quick_repair(true);
    Ok(transaction.commit()?)
}

fn open_database(path: &Path) -> Result<Database> {
    let open = || Builder::new().set_cache_size(CACHE_BYTES).open(path);
    Ok(catch_unwind(open).map_err(|_| anyhow!("its structure is broken"))??)
}

/// Under another name until it is whole, so that an empty file is always damage and never a new store.
fn create(path: &Path) -> Result<()> {
    log::remove_beside(path)?;
    let draft = path.with_extension("new");
    File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    bring_to_format(Builder::new().create(&draft)?)?;
    fs::rename(draft, path)?;
    Ok(File::open(path.parent().unwrap_or(path))?.sync_all()?)
}

pub fn migrate(path: &Path) -> Result<()> {
    // Format 1 has no log, so this one is of a store that the file has been put in the place of.
    log::remove_beside(path)?;
    bring_to_format(open_database(path)?)
}

/// Gives the file's free space back. It works by transactions, so a kill leaves the store whole.
pub fn compact(path: &Path) -> Result<()> {
    OpenFile::open(path)?.close(path)?;
    let mut database = open_database(path)?;
    database.compact(CompactionMode::Balanced)?;
    Ok(database.close()?)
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

fn meta(database: &impl ReadableDatabase, key: &str) -> Result<Option<u64>> {
    Ok(database.begin_read()?.open_table(META)?.get(key)?.map(|found| found.value()))
}

fn format_of(database: &impl ReadableDatabase) -> Result<u64> {
    meta(database, "format")?.context("it has no format version")
}
