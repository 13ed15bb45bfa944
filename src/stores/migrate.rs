//! Bringing a store to today's format: a backup first, then one transaction. A kill leaves the old format or the new.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};
use jiff::Timestamp;
use tickd_actors::{ports::store::Store, records::FORMAT};

use super::{Location, backup, embedded, postgres::Migration};

/// `store` must be the only handle on what is at `location`. The backup goes into `folder`.
pub async fn migrate(store: Arc<dyn Store>, location: &Location, folder: &Path) -> Result<Arc<dyn Store>> {
    let from = store.format();
    if from == FORMAT {
        return Ok(store);
    }
    // With the time in its name, so that it never replaces the backup of an earlier upgrade.
    let file = folder.join(format!("format-{from}-{}.jsonl", Timestamp::now().strftime("%Y%m%dT%H%M%SZ")));
    let migrated = save_and_migrate(store, location, &file).await;
    // Or else a server that is restarted again and again would fill the disk with backups.
    if migrated.is_err() && super::open(location).await.is_ok_and(|store| store.format() == from) {
        let _ = std::fs::remove_file(&file);
    }
    migrated.with_context(|| format!("the store cannot be upgraded from format {from} to {FORMAT}"))?;
    super::open(location).await
}

async fn save_and_migrate(store: Arc<dyn Store>, location: &Location, file: &Path) -> Result<()> {
    match location {
        Location::File(path) => {
            save(&*store, file).await?;
            drop(store);
            embedded::migrate(path)?;
        }
        Location::Postgres(url) => {
            let Some(migration) = Migration::begin(url).await? else { return Ok(()) };
            save(&*store, file).await?;
            migration.finish().await?;
        }
    }
    tracing::info!("upgraded the store to format {FORMAT}; what it held before is in {}", file.display());
    Ok(())
}

async fn save(store: &dyn Store, file: &Path) -> Result<()> {
    tracing::info!("saving a backup before the upgrade");
    // What an upgrade that was killed has left.
    for other in file.with_file_name("").read_dir()?.flatten() {
        if other.file_name().to_string_lossy().starts_with(backup::DRAFT_PREFIX) {
            std::fs::remove_file(other.path())?;
        }
    }
    backup::save(store, file).await
}
