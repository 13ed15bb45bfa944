//! The two stores, the backup format that moves data between them, and the way from an older format.

pub mod backup;
mod batch;
mod embedded;
mod migrate;
mod postgres;
mod writer;

use std::{path::PathBuf, sync::Arc};

pub use embedded::{Embedded, compact};
pub use migrate::migrate;
pub use postgres::Postgres;
use tickd_actors::{ports::store::Store, records::FORMAT};
use tokio::signal::unix::{SignalKind, signal};

pub enum Location {
    File(PathBuf),
    Postgres(String),
}

/// Makes the store if there is none. One of an older format can be read, and takes commits only after [`migrate`].
pub async fn open(location: &Location) -> anyhow::Result<Arc<dyn Store>> {
    // With a handler, a write past `ulimit -f` fails as on a full disk, and does not end the process.
    let _ = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    Ok(match location {
        Location::Postgres(url) => Arc::new(Postgres::open(url).await?),
        Location::File(path) => Arc::new(Embedded::open(path)?),
    })
}

fn check_format(found: u64, what: &str) -> anyhow::Result<()> {
    anyhow::ensure!(
        found <= FORMAT,
        "{what} has format {found}, and this tickd reads up to {FORMAT}; upgrade tickd. Nothing was changed"
    );
    Ok(())
}
