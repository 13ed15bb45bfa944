//! The store that several servers share.

mod address;
mod connections;
mod hints;
mod reading;
mod schema;
mod writing;

use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use deadpool_postgres::Pool;
use futures_util::StreamExt;
use jiff::Timestamp;
use tickd_actors::{
    ports::store::{Change, Commit, Exported, Listen, Scan, Store, StoreError},
    records::Kind,
};
use tokio::{
    sync::{Mutex, mpsc},
    task::JoinSet,
};
use tokio_postgres::IsolationLevel;

pub use self::schema::Migration;
use self::{
    address::Address,
    connections::{pool, query, unavailable},
    hints::Hints,
    reading::Wanted,
    schema::Schema,
};
use super::writer::{self, Pending};

const CONNECTIONS: usize = 8;
const READERS: usize = 2;
const MAX_WAITING: usize = 4096;

/// A lease is read and renewed on a way of its own, so that no amount of other work lets it lapse.
const OF_LEASES: [Kind; 2] = [Kind::Lease, Kind::Definitions];

/// Connections, and the queues of the readers and the one writer that use them.
struct Way {
    pool: Pool,
    readers: mpsc::Sender<Wanted>,
    writer: mpsc::Sender<Pending>,
}

impl Way {
    fn new(pool: Pool, hints: &Arc<Hints>, tasks: &mut JoinSet<()>) -> Self {
        let (writer, commits) = mpsc::channel(MAX_WAITING);
        tasks.spawn(writing::write_all(pool.clone(), hints.clone(), commits));
        let (readers, scans) = mpsc::channel(MAX_WAITING);
        let scans = Arc::new(Mutex::new(scans));
        for _ in 0..READERS {
            tasks.spawn(reading::read_all(pool.clone(), scans.clone()));
        }
        Self { pool, readers, writer }
    }
}

pub struct Postgres {
    hints: Arc<Hints>,
    address: Address,
    format: u64,
    work: Way,
    leases: Way,
    _tasks: JoinSet<()>,
}

impl Postgres {
    pub async fn open(url: &str) -> Result<Self> {
        let address = Address::parse(url)?;
        let for_work = pool(&address, CONNECTIONS)?;
        let opened = async { schema::open(&mut *for_work.get().await?).await };
        let Schema { format, channel } =
            opened.await.context("cannot open the PostgreSQL store; check `store` or TICKD_STORE")?;
        let hints = Arc::new(Hints::new(channel));
        let mut tasks = JoinSet::new();
        let work = Way::new(for_work, &hints, &mut tasks);
        let leases = Way::new(pool(&address, 1)?, &hints, &mut tasks);
        tasks.spawn(hints.clone().listen_forever(address.clone()));
        Ok(Self { hints, address, format, work, leases, _tasks: tasks })
    }

    /// A database of an older format has no tables for the kinds that came after it, and so no such records.
    async fn read(
        &self,
        kind: Kind,
        scan: &Scan,
        bounds: (String, String),
    ) -> Result<Vec<(String, String)>, StoreError> {
        let way = if OF_LEASES.contains(&kind) { &self.leases } else { &self.work };
        if kind.since() > self.format { Ok(Vec::new()) } else { reading::page(&way.readers, kind, scan, bounds).await }
    }
}

#[async_trait]
impl Store for Postgres {
    fn format(&self) -> u64 {
        self.format
    }

    async fn commit(&self, commit: Arc<Commit>) -> Result<(), StoreError> {
        let is_of_leases = |change: &Change| matches!(change, Change::Put(kind, _) | Change::Delete(kind, _) if OF_LEASES.contains(kind));
        let way = if commit.changes.iter().all(is_of_leases) { &self.leases } else { &self.work };
        writer::submit(&way.writer, self.format, commit).await
    }

    async fn get(&self, kind: Kind, id: &str) -> Result<Option<String>, StoreError> {
        let found = self.read(kind, &Scan::ids(id, 1), (id.into(), format!("{id}\u{1}"))).await?;
        Ok(found.into_iter().next().map(|(_, value)| value))
    }

    async fn scan(&self, kind: Kind, scan: &Scan) -> Result<Vec<(String, String)>, StoreError> {
        self.read(kind, scan, scan.bounds()).await
    }

    async fn export(&self, to: mpsc::Sender<Exported>) -> Result<(), StoreError> {
        let copy = async {
            // A connection of its own, since its reader sets the pace.
            let (mut client, connection) = self.address.config.connect(self.address.tls.clone()).await?;
            let _connection = JoinSet::from_iter([connection]);
            let snapshot = client
                .build_transaction()
                .isolation_level(IsolationLevel::RepeatableRead)
                .read_only(true)
                .start()
                .await?;
            for kind in Kind::ALL.iter().filter(|kind| kind.since() <= self.format) {
                let sql = format!("SELECT id, value::text FROM tickd_{} ORDER BY id", kind.table());
                let mut rows = std::pin::pin!(snapshot.query_raw(&sql, [0i32; 0]).await?);
                while let Some(row) = rows.next().await.transpose()? {
                    to.send(Exported { kind: *kind, id: row.get(0), value: row.get(1) }).await?;
                }
            }
            Ok(())
        };
        copy.await.map_err(unavailable)
    }

    fn listen(&self, listener: Listen) {
        let _ = self.hints.listener.set(listener);
    }

    async fn shared_time(&self) -> Result<Option<Timestamp>, StoreError> {
        let rows =
            query(&self.leases.pool, "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint", &[]).await?;
        Ok(rows.first().and_then(|row| Timestamp::from_millisecond(row.get(0)).ok()))
    }
}
