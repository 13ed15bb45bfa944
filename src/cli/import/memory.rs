//! What supyagent's `memory.db` knows now: each entity's summary, and the facts that still hold.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use tickd_actors::ledger::MAX_NOTE_BYTES;
use tickd_actors::util::text;

use crate::api::replies::ImportedNote;

const KNOWN: &str = "
    SELECT id, name, summary, updated_at AS at FROM entities WHERE summary <> ''
    UNION ALL
    SELECT edges.id, name, fact, edges.created_at FROM edges LEFT JOIN entities ON entities.id = source_id
    WHERE valid_until IS NULL
    ORDER BY at";

pub fn read(database: &Path) -> Result<Vec<ImportedNote>> {
    if !database.metadata().is_ok_and(|file| file.len() > 0) {
        return Ok(Vec::new());
    }
    read_a_copy(database).with_context(|| {
        format!("{} cannot be read, and nothing was changed; move it away to import the rest", database.display())
    })
}

/// Even a reader makes SQLite write beside a database.
fn read_a_copy(database: &Path) -> Result<Vec<ImportedNote>> {
    let folder = tempfile::tempdir()?;
    let copy = folder.path().join("memory.db");
    for ending in ["db", "db-wal"].into_iter().filter(|ending| database.with_extension(ending).exists()) {
        fs::copy(database.with_extension(ending), copy.with_extension(ending))?;
    }
    let connection = rusqlite::Connection::open(&copy)?;
    let mut query = connection.prepare(KNOWN)?;
    let mut rows = query.query([])?;
    let mut notes = Vec::new();
    while let Some(row) = rows.next()? {
        let id: String = row.get("id")?;
        let name: Option<String> = row.get("name")?;
        let said: String = row.get("summary")?;
        let at: String = row.get("at")?;
        for piece in text::split(&said, MAX_NOTE_BYTES).into_iter().filter(|piece| !piece.trim().is_empty()) {
            notes.push(ImportedNote {
                key: format!("{id} {piece}"),
                subject: name.as_deref().map(|name| text::line(name, 150)),
                content: piece.into(),
                created_at: instant(&at),
            });
        }
    }
    Ok(notes)
}

/// One without an offset is in UTC.
fn instant(text: &str) -> Option<Timestamp> {
    text.parse().ok().or_else(|| TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok())
}
