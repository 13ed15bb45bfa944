//! Three servers on one PostgreSQL, which the bench starts for itself.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tickd_actors::records::Lease;
use tickd_actors::util::time::elapsed;
use tokio::time::sleep;

use crate::postgres::Postgres;
use crate::rig::{IN_PROCESS, Rig, SECOND, Server};
use crate::row;

async fn start(rig: &Rig, schedule: &str, database: &Postgres) -> Result<[Server; 3]> {
    rig.configure(schedule, &format!("store: '{}'\nmax_concurrent_ticks: 256", database.url()))?;
    Ok([rig.start().await?, rig.start().await?, rig.start().await?])
}

async fn succeeded(servers: &[Server]) -> Result<usize> {
    let each = servers.iter().map(|server| server.ticks("succeeded"));
    Ok(futures_util::future::try_join_all(each).await?.iter().sum())
}

/// A server that has lost its lease publishes its definitions anew, under another version.
async fn leases(database: &Postgres) -> Result<Vec<String>> {
    let (client, connection) = tokio_postgres::connect(&database.url(), tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    let rows = client.query("SELECT value::text FROM tickd_servers", &[]).await?;
    rows.iter().map(|row| Ok(serde_json::from_str::<Lease>(row.get(0))?.definitions_version.to_string())).collect()
}

/// With more slots than they can run. One that finds its daemon busy is recorded as skipped, which is work too.
pub async fn rate() -> Result<()> {
    let database = Postgres::start();
    let rig = Rig::new(3000, IN_PROCESS, Duration::ZERO).await?;
    let servers = start(&rig, "interval: 2s", &database).await?;
    sleep(SECOND * 20).await;
    let before = succeeded(&servers).await?;
    sleep(SECOND * 20).await;
    row("ticks a second, three servers on one PostgreSQL", (succeeded(&servers).await? - before) / 20);
    Ok(())
}

pub async fn burst(daemons: usize) -> Result<()> {
    let database = Postgres::start();
    let rig = Rig::new(daemons, IN_PROCESS, Duration::ZERO).await?;
    let due = Timestamp::from_second(Timestamp::now().as_second() + 45)?;
    let servers = start(&rig, &format!("cron: '{}'", due.strftime("%S %M %H * * *")), &database).await?;
    sleep(elapsed(Timestamp::now(), due)).await;
    let before = leases(&database).await?;
    while succeeded(&servers).await? < daemons && elapsed(due, Timestamp::now()) < SECOND * 180 {
        sleep(SECOND / 10).await;
    }
    let time = elapsed(due, Timestamp::now());
    let after = leases(&database).await?;
    let lost = before.iter().filter(|lease| !after.contains(lease)).count();
    row(
        format!("{daemons} due in one second on those: succeeded; after; leases lost"),
        format!("{}; {time:.1?}; {lost} of {}", succeeded(&servers).await?, before.len()),
    );
    Ok(())
}
