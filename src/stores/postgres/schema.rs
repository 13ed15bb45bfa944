//! Making a database's tables, and bringing them from one format to the next.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tickd_actors::records::{FORMAT, Lease};
use tokio::{task::JoinSet, time::Instant};
use tokio_postgres::{Client, Transaction, error::SqlState};

use super::address::Address;
use crate::stores::check_format;

/// One for each format, in order. A released one is never edited.
const SCRIPTS: [&str; FORMAT as usize] = [include_str!("1.sql"), include_str!("2.sql")];
const SCHEMA_LOCK: &str = "hashtext('tickd migration')";
const COMMIT_LOCK: &str = "'tickd_format'::regclass::oid::bigint";
const LOOK_EVERY: Duration = Duration::from_millis(250);

pub struct Schema {
    pub format: u64,
    /// Where its hints are sent.
    pub channel: String,
}

/// Makes the tables of an empty database. Any other is left as it is.
pub async fn open(client: &mut Client) -> Result<Schema> {
    let transaction = client.transaction().await?;
    let prepare = format!(
        "SET LOCAL idle_in_transaction_session_timeout = '5s';
         SET LOCAL lock_timeout = '60s';
         SELECT pg_advisory_xact_lock({SCHEMA_LOCK});
         CREATE TABLE IF NOT EXISTS tickd_format (format bigint PRIMARY KEY)"
    );
    if let Err(error) = transaction.batch_execute(&prepare).await {
        ensure!(
            error.code() != Some(&SqlState::LOCK_NOT_AVAILABLE),
            "another tickd has been upgrading it for over a minute; wait for that one, or end it"
        );
        return Err(error.into());
    }
    let mut format = format_of(transaction.client()).await?;
    if format == 0 {
        run_scripts(&transaction, 0).await?;
        format = FORMAT;
    }
    let channel = transaction.query_one("SELECT 'tickd_' || 'tickd_format'::regclass::oid", &[]).await?.get(0);
    transaction.commit().await?;
    Ok(Schema { format, channel })
}

async fn format_of(client: &Client) -> Result<u64> {
    let found: i64 = client.query_one("SELECT coalesce(max(format), 0) FROM tickd_format", &[]).await?.get(0);
    check_format(found as u64, "the database")?;
    Ok(found as u64)
}

async fn run_scripts(transaction: &Transaction<'_>, from: u64) -> Result<()> {
    for (script, format) in SCRIPTS.iter().zip(1i64..).skip(from as usize) {
        transaction.batch_execute(script).await?;
        transaction.execute("INSERT INTO tickd_format VALUES ($1)", &[&format]).await?;
    }
    Ok(())
}

/// While it exists, nobody else commits or opens the database. Its locks end with its connection.
pub struct Migration {
    client: Client,
    from: u64,
    _connection: JoinSet<Result<(), tokio_postgres::Error>>,
}

impl Migration {
    /// `None` if another server has done it meanwhile.
    pub async fn begin(url: &str) -> Result<Option<Self>> {
        let Address { config, tls } = Address::parse(url)?;
        let (client, connection) = config.connect(tls).await?;
        let _connection = JoinSet::from_iter([connection]);
        // The lease of a server that was killed runs out in this time. That of one which lives does not.
        let deadline = Instant::now() + Lease::LENGTH + 4 * LOOK_EVERY;
        let mut has_said = false;
        loop {
            let lock = format!("SELECT pg_advisory_lock({SCHEMA_LOCK}); SELECT pg_advisory_lock({COMMIT_LOCK})");
            client.batch_execute(&lock).await?;
            let from = format_of(&client).await?;
            if from == FORMAT {
                return Ok(None);
            }
            let holders = lease_holders(&client).await?;
            if holders.is_empty() {
                return Ok(Some(Self { client, from, _connection }));
            }
            client.batch_execute("SELECT pg_advisory_unlock_all()").await?;
            if !has_said {
                tracing::info!("before the upgrade, waiting for the lease of {} to run out", holders.join(", "));
                has_said = true;
            }
            if Instant::now() > deadline {
                bail!(
                    "an older tickd is using it ({}); stop every server on it, then start this one",
                    holders.join(", ")
                );
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    pub async fn finish(mut self) -> Result<()> {
        let transaction = self.client.transaction().await?;
        run_scripts(&transaction, self.from).await?;
        // These have all run out.
        transaction.batch_execute("DELETE FROM tickd_servers; DELETE FROM tickd_definitions").await?;
        transaction.commit().await?;
        // A commit of format 1 that waits for the lock is already inside the old function, which checks nothing.
        let waiting = "SELECT pg_cancel_backend(pid) FROM pg_locks
                       WHERE locktype = 'advisory' AND NOT granted AND objid = 'tickd_format'::regclass::oid
                       AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
        Ok(self.client.batch_execute(waiting).await?)
    }
}

async fn lease_holders(client: &Client) -> Result<Vec<String>> {
    let live = "SELECT value->>'name' FROM tickd_servers
                WHERE (value->>'renewedAt')::timestamptz + make_interval(secs => $1) > clock_timestamp()";
    Ok(client.query(live, &[&Lease::LENGTH.as_secs_f64()]).await?.iter().map(|row| row.get(0)).collect())
}
