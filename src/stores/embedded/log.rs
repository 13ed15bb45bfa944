//! What has been committed since the database file was last synced. A batch is durable once it is in here, at the
//! cost of one sync.
//!
//! Each line is a checksum and an entry. The file keeps its size and is written over from the start, so what follows
//! the newest entry is older, or torn. An entry is written twice, so that one damaged byte costs nothing.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tickd_actors::ports::store::Change;

use super::packing::{checked, checksum};

/// It bounds the work of a start after a crash.
const BYTES: u64 = 2 << 20;

#[derive(Serialize, Deserialize)]
pub struct Entry {
    /// One more than that of the batch before it.
    pub number: u64,
    pub changes: Vec<Change>,
}

pub struct Log {
    path: PathBuf,
    /// Opened for the first entry, so that a command which only reads makes no file.
    file: Option<File>,
    /// Of the entries that the database file may lack.
    end: u64,
}

fn path_beside(database: &Path) -> PathBuf {
    database.with_added_extension("log")
}

/// Only when the database file has all of it, or is gone.
pub fn remove_beside(database: &Path) -> io::Result<()> {
    match fs::remove_file(path_beside(database)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

impl Log {
    pub fn empty_beside(database: &Path) -> Self {
        Self { path: path_beside(database), file: None, end: 0 }
    }

    /// The entries that follow the one numbered `applied`. New ones go behind them.
    pub fn recover(&mut self, applied: u64) -> Result<Vec<Entry>> {
        if !self.path.exists() {
            return Ok(Vec::new());
        }
        let bytes = fs::read(&self.path)?;
        let mut entries = Vec::new();
        let mut read = 0;
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            read += line.len() as u64;
            let Some(entry) = parse(line).filter(|entry| entry.number > applied) else { continue };
            self.end = read;
            let last = applied + entries.len() as u64;
            if entry.number == last {
                continue;
            }
            ensure!(
                entry.number == last + 1,
                "{} is damaged, or belongs to another copy of the store; without it the store opens, but lacks its \
                 latest changes",
                self.path.display()
            );
            entries.push(entry);
        }
        // The last entry is acted on from now, but may not be on the disk: its sync was cut off, or it failed, and
        // then the system takes the pages for clean.
        let file = File::options().write(true).open(&self.path)?;
        file.write_all_at(&bytes[..self.end as usize], 0)?;
        file.sync_data()?;
        Ok(entries)
    }

    /// False, and nothing is written, if there is no room for it.
    pub fn append(&mut self, entry: &Entry) -> Result<bool> {
        let json = serde_json::to_string(entry)?;
        let lines = format!("\n{} {json}\n", checksum(&json)).repeat(2);
        if self.end + lines.len() as u64 > BYTES {
            return Ok(false);
        }
        let file = match &mut self.file {
            Some(file) => file,
            closed => match open_at_full_size(&self.path) {
                Ok(file) => closed.insert(file),
                // A disk that is nearly full may still have room for the commit itself.
                Err(_) if self.end == 0 => {
                    let _ = fs::remove_file(&self.path);
                    return Ok(false);
                }
                Err(error) => return Err(error.into()),
            },
        };
        file.write_all_at(lines.as_bytes(), self.end)?;
        file.sync_data()?;
        self.end += lines.len() as u64;
        Ok(true)
    }

    /// Whether it holds anything that the database file may lack.
    pub fn is_needed(&self) -> bool {
        self.end > 0
    }

    /// Once the database file has been synced.
    pub fn rewind(&mut self) {
        self.end = 0;
    }
}

fn parse(line: &[u8]) -> Option<Entry> {
    serde_json::from_str(checked(str::from_utf8(line).ok()?.strip_suffix('\n')?)?).ok()
}

/// Writing over blocks that exist spares each sync a commit of the file system's own journal.
fn open_at_full_size(path: &Path) -> io::Result<File> {
    const ZEROS: &[u8] = &[0; 4096];
    let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
    // A page at a time, or the system caches it in large pieces, and each sync writes a whole piece.
    for place in (file.metadata()?.len()..BYTES).step_by(ZEROS.len()) {
        file.write_all_at(ZEROS, place)?;
    }
    file.sync_all()?;
    File::open(path.parent().unwrap_or(path))?.sync_all()?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use tickd_actors::records::Kind;

    use super::*;

    fn entry(number: u64, id: &str) -> Entry {
        Entry { number, changes: vec![Change::Delete(Kind::Note, id.into())] }
    }

    fn numbers_after(database: &Path, applied: u64) -> Result<Vec<u64>> {
        Ok(Log::empty_beside(database).recover(applied)?.iter().map(|entry| entry.number).collect())
    }

    #[test]
    fn what_an_earlier_round_left_is_not_replayed() {
        let folder = tempfile::tempdir().unwrap();
        let database = folder.path().join("store");
        let mut log = Log::empty_beside(&database);
        (1..=5).for_each(|number| assert!(log.append(&entry(number, "old")).unwrap()));
        assert!(!log.append(&entry(6, &"x".repeat(BYTES as usize))).unwrap());
        log.rewind();
        log.append(&entry(7, "of another length")).unwrap();
        assert_eq!(numbers_after(&database, 6).unwrap(), [7]);

        let mut reopened = Log::empty_beside(&database);
        reopened.recover(6).unwrap();
        reopened.append(&entry(8, "next")).unwrap();
        assert_eq!(numbers_after(&database, 6).unwrap(), [7, 8]);
    }

    #[test]
    fn one_damaged_byte_costs_nothing_a_torn_last_entry_is_dropped_and_a_hole_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let database = folder.path().join("store");
        let mut log = Log::empty_beside(&database);
        (1..=3).for_each(|number| assert!(log.append(&entry(number, "a")).unwrap()));
        let whole = &fs::read(&log.path).unwrap()[..log.end as usize];
        let without = |places: std::ops::Range<usize>| {
            let mut bytes = whole.to_vec();
            bytes[places].fill(0);
            fs::write(&log.path, bytes).unwrap();
            numbers_after(&database, 0)
        };
        for place in 0..whole.len() {
            assert_eq!(without(place..place + 1).unwrap(), [1, 2, 3], "{place}");
        }
        let each = whole.len() / 3;
        assert_eq!(without(2 * each + 20..whole.len()).unwrap(), [1, 2]);
        assert!(without(each..2 * each).unwrap_err().to_string().contains("is damaged"));
    }
}
