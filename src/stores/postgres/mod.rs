//! The store that several servers share.

mod address;
mod schema;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, Result};
use async_trait::async_trait;
use deadpool_postgres::{Manager, Pool};
use futures_util::StreamExt;
use jiff::Timestamp;
use serde_json::{Value, json};
use tickd_actors::{
    ports::store::{Change, Commit, Condition, Exported, Listen, PAGE_BYTES, Scan, Store, StoreError},
    records::{FORMAT, Hint, Kind},
};
use tokio::{sync::mpsc, task::JoinSet};
use tokio_postgres::{AsyncMessage, IsolationLevel, Row, types::ToSql};
use uuid::Uuid;

pub use self::schema::Migration;
use self::{
    address::{Address, TIMEOUT},
    schema::Schema,
};
use super::writer::{self, Pending};

const CONNECTIONS: usize = 8;
/// All servers' commits take turns, and a lease's renewal waits for one turn of each, so batches are kept short.
const MAX_BATCH: usize = 128;
/// A notification holds under 8,000 bytes, and a hint under 350.
const HINTS_PER_NOTE: usize = 20;

/// A lease is read and renewed on a way of its own, so that no amount of other work lets it lapse.
const OF_LEASES: [Kind; 2] = [Kind::Lease, Kind::Definitions];

struct Shared {
    /// Tells this store's own notifications from the others'.
    id: Uuid,
    channel: String,
    listener: OnceLock<Listen>,
}

/// Connections, and the queue of the one writer that uses them.
struct Way {
    pool: Pool,
    writer: mpsc::Sender<Pending>,
}

pub struct Postgres {
    shared: Arc<Shared>,
    address: Address,
    format: u64,
    work: Way,
    leases: Way,
    _tasks: JoinSet<()>,
}

impl Postgres {
    pub async fn open(url: &str) -> Result<Self> {
        let address = Address::parse(url)?;
        let pool =
            |size| Pool::builder(Manager::new(address.config.clone(), address.tls.clone())).max_size(size).build();
        let for_work = pool(CONNECTIONS)?;
        let opened = async { schema::open(&mut *for_work.get().await?).await };
        let Schema { format, channel } =
            opened.await.context("cannot open the PostgreSQL store; check `store` or TICKD_STORE")?;
        let shared = Arc::new(Shared { id: Uuid::now_v7(), channel, listener: OnceLock::new() });
        let mut tasks = JoinSet::new();
        let mut way = |pool: Pool| {
            let (writer, queue) = mpsc::channel(4096);
            tasks.spawn(shared.clone().write_all(pool.clone(), queue));
            Way { pool, writer }
        };
        let work = way(for_work);
        let leases = way(pool(1)?);
        tasks.spawn(shared.clone().listen_forever(address.clone()));
        Ok(Self { shared, address, format, work, leases, _tasks: tasks })
    }

    /// A database of an older format has no tables for the kinds that came after it, and so no such records.
    async fn read(&self, kind: Kind, sql: &str, parameters: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>, StoreError> {
        let way = if OF_LEASES.contains(&kind) { &self.leases } else { &self.work };
        if kind.since() > self.format { Ok(Vec::new()) } else { query(&way.pool, sql, parameters).await }
    }
}

async fn query(pool: &Pool, sql: &str, parameters: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>, StoreError> {
    let ask = async {
        let client = pool.get().await?;
        anyhow::Ok(client.query(&client.prepare_cached(sql).await?, parameters).await?)
    };
    tokio::time::timeout(TIMEOUT, ask).await.unwrap_or_else(|late| Err(late.into())).map_err(unavailable)
}

fn unavailable(error: anyhow::Error) -> StoreError {
    StoreError::Unavailable(format!("PostgreSQL: {}", error.root_cause()))
}

impl Shared {
    fn pass_on(&self, hint: &Hint) {
        if let Some(listener) = self.listener.get() {
            listener(hint);
        }
    }

    fn encode(&self, commit: &Commit) -> Value {
        let fence = commit.fence.iter().map(|condition| match condition {
            Condition::Version(kind, id, version) => json!({"kind": kind, "id": id, "token": version}),
            Condition::AtMost(id, most) => json!({"id": id, "most": most}),
        });
        let changes = commit.changes.iter().map(|change| match change {
            Change::Put(kind, row) => {
                json!({"kind": kind, "id": row.id, "token": row.version, "listings": row.indexes, "value": row.value})
            }
            Change::Add(id, amount) => json!({"kind": Kind::Counters, "id": id, "add": amount}),
            Change::Delete(kind, id) => json!({"kind": kind, "id": id, "until": format!("{id}\u{1}")}),
            Change::DeleteUnder(kind, prefix) => {
                json!({"kind": kind, "id": prefix, "until": Scan::ids(prefix, 0).bounds().1})
            }
        });
        let notes = commit.hints.chunks(HINTS_PER_NOTE).map(|hints| json!([self.id, hints]).to_string());
        json!({
            "fence": Value::from_iter(fence),
            "changes": Value::from_iter(changes),
            "notes": Value::from_iter(notes),
        })
    }

    async fn write_all(self: Arc<Self>, pool: Pool, mut queue: mpsc::Receiver<Pending>) {
        let mut batch = Vec::new();
        while queue.recv_many(&mut batch, MAX_BATCH).await > 0 {
            let encoded = Value::from_iter(batch.iter().map(|(commit, _)| self.encode(commit))).to_string();
            let rows = query(
                &pool,
                "SELECT tickd_commit($1::text::jsonb, $2, $3)",
                &[&encoded, &self.channel, &(FORMAT as i64)],
            )
            .await;
            let stale = rows.map(|rows| rows.first().map(|row| row.get::<_, Vec<i32>>(0)).unwrap_or_default());
            for (index, (commit, reply)) in batch.drain(..).enumerate() {
                let result = stale.as_ref().map_err(Clone::clone).and_then(|stale| {
                    usize::try_from(stale[index]).map_or(Ok(()), |place| Err(StoreError::Stale(place)))
                });
                if result.is_ok() {
                    commit.hints.iter().for_each(|hint| self.pass_on(hint));
                }
                let _ = reply.send(result);
            }
        }
    }

    async fn listen_forever(self: Arc<Self>, address: Address) {
        loop {
            let _ = self.listen_once(&address).await;
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    async fn listen_once(&self, address: &Address) -> Result<()> {
        let (client, mut connection) = address.config.connect(address.tls.clone()).await?;
        let subscribe = async {
            client.batch_execute(&format!("LISTEN {}", self.channel)).await?;
            self.pass_on(&Hint::Resync);
            anyhow::Ok(())
        };
        let receive = async {
            let mut messages = futures_util::stream::poll_fn(|context| connection.poll_message(context));
            while let Some(message) = messages.next().await {
                if let AsyncMessage::Notification(note) = message?
                    && let Ok((from, hints)) = serde_json::from_str::<(Uuid, Vec<Hint>)>(note.payload())
                    && from != self.id
                {
                    hints.iter().for_each(|hint| self.pass_on(hint));
                }
            }
            Ok(())
        };
        tokio::try_join!(subscribe, receive).map(drop)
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
        // PostgreSQL's text cannot hold a NUL, and so no id does.
        if id.contains('\0') {
            return Ok(None);
        }
        let rows =
            self.read(kind, &format!("SELECT value::text FROM tickd_{} WHERE id = $1", kind.table()), &[&id]).await?;
        Ok(rows.first().map(|row| row.get(0)))
    }

    async fn scan(&self, kind: Kind, scan: &Scan) -> Result<Vec<(String, String)>, StoreError> {
        let table = kind.table();
        let (low, high) = scan.bounds();
        let order = if scan.reverse { "DESC" } else { "ASC" };
        let (key, source) = if scan.indexed {
            ("key", format!("tickd_{table}_listings JOIN tickd_{table} USING (id)"))
        } else {
            ("id", format!("tickd_{table}"))
        };
        let sql = format!(
            "SELECT k, v FROM (
               SELECT k, v, sum(octet_length(v)) OVER (ORDER BY k {order}) - octet_length(v) AS before FROM (
                 SELECT {key} AS k, value::text AS v FROM {source}
                 WHERE {key} >= $1 AND {key} < $2 ORDER BY {key} {order} LIMIT $3
               ) page
             ) sized WHERE before < {PAGE_BYTES} ORDER BY k {order}"
        );
        let rows = self
            .read(kind, &sql, &[&low.replace('\0', "\u{1}"), &high.replace('\0', "\u{1}"), &(scan.limit as i64)])
            .await?;
        Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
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
        let _ = self.shared.listener.set(listener);
    }

    async fn shared_time(&self) -> Result<Option<Timestamp>, StoreError> {
        let rows = self.read(Kind::Lease, "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint", &[]).await?;
        Ok(rows.first().and_then(|row| Timestamp::from_millisecond(row.get(0)).ok()))
    }
}
