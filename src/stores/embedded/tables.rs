//! Each kind has a table from id to packed row, and another from index to id.

use std::{ops::Add, sync::LazyLock};

use anyhow::Result;
use redb::{ReadOnlyTable, ReadTransaction, ReadableTable, Table, TableDefinition, TableError, WriteTransaction};
use tickd_actors::{
    ports::store::{Change, Condition, Scan},
    records::{Counters, Kind, Row},
};

use super::packing::{pack, unpack, value_of};

type Bytes = &'static [u8];

pub fn records(kind: Kind) -> TableDefinition<'static, Bytes, Bytes> {
    TableDefinition::new(kind.table())
}

pub fn indexes(kind: Kind) -> TableDefinition<'static, Bytes, Bytes> {
    static NAMES: LazyLock<Vec<String>> =
        LazyLock::new(|| Kind::ALL.iter().map(|kind| format!("{}_listings", kind.table())).collect());
    TableDefinition::new(&NAMES[kind as usize])
}

/// A store of an older format has no tables for the kinds that came after it, and so no such records.
pub fn open_if_there(
    read: &ReadTransaction,
    table: TableDefinition<'_, Bytes, Bytes>,
) -> Result<Option<ReadOnlyTable<Bytes, Bytes>>> {
    match read.open_table(table) {
        Err(TableError::TableDoesNotExist(_)) => Ok(None),
        opened => Ok(Some(opened?)),
    }
}

struct KindTables<'t> {
    records: Table<'t, Bytes, Bytes>,
    indexes: Table<'t, Bytes, Bytes>,
}

pub struct Tables<'t> {
    transaction: &'t WriteTransaction,
    open: Vec<Option<KindTables<'t>>>,
}

impl<'t> Tables<'t> {
    pub fn new(transaction: &'t WriteTransaction) -> Self {
        Self { transaction, open: Kind::ALL.iter().map(|_| None).collect() }
    }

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

    pub fn holds(&mut self, condition: &Condition) -> Result<bool> {
        Ok(match condition {
            Condition::AtMost(id, most) => self.counters(id)?.within(*most),
            Condition::Version(kind, id, version) => {
                let stored = self.of(*kind)?.records.get(id.as_bytes())?;
                // No writer expects this version, so each reads again and finds the damage.
                stored.map(|stored| unpack(stored.value()).map_or(u64::MAX, |row| row.version)) == *version
            }
        })
    }

    pub fn apply(&mut self, change: &Change) -> Result<()> {
        match change {
            Change::Put(kind, row) => self.of(*kind)?.put(row),
            Change::Delete(kind, id) => self.of(*kind)?.delete(id.as_bytes()),
            Change::Add(id, amount) => {
                let row = self.counters(id)?.add(*amount).row(id);
                self.of(Kind::Counters)?.put(&row)
            }
            Change::DeleteUnder(kind, prefix) => {
                let tables = self.of(*kind)?;
                let (low, high) = Scan::ids(prefix, 0).bounds();
                let ids = tables.records.range(low.as_bytes()..high.as_bytes())?.map(|row| Ok(row?.0.value().to_vec()));
                ids.collect::<Result<Vec<_>>>()?.iter().try_for_each(|id| tables.delete(id))
            }
        }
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
