//! The store that several servers share.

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
use tokio_postgres::{
    AsyncMessage, Config, IsolationLevel, Row,
    config::{Host, SslMode},
    types::ToSql,
};
use tokio_postgres_rustls::MakeRustlsConnect;
use uuid::Uuid;

pub use self::schema::Migration;
use self::schema::Schema;
use super::writer::{self, Pending};

const CONNECTIONS: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(10);
/// All servers' commits take turns, and a lease's renewal waits behind them, so batches are kept short.
const MAX_BATCH: usize = 128;
/// A notification holds under 8,000 bytes, and a hint under 350.
const HINTS_PER_NOTE: usize = 20;

struct Shared {
    pool: Pool,
    /// Tells this store's own notifications from the others'.
    id: Uuid,
    channel: String,
    listener: OnceLock<Listen>,
}

pub struct Postgres {
    shared: Arc<Shared>,
    format: u64,
    writer: mpsc::Sender<Pending>,
    _tasks: JoinSet<()>,
}

fn tls() -> MakeRustlsConnect {
    MakeRustlsConnect::new(crate::net::TLS.clone())
}

/// TLS is always verified, and is on for any host but this one unless `sslmode=disable` says otherwise.
fn configure(url: &str) -> Result<Config> {
    let url = url.replace("sslmode=verify-full", "sslmode=require").replace("sslmode=verify-ca", "sslmode=require");
    let mut config: Config = url.parse().context("`store` is not a usable postgres:// URL")?;
    if config.get_ssl_mode() == SslMode::Prefer {
        let remote = |host: &Host| matches!(host, Host::Tcp(name) if !crate::net::is_loopback(name));
        config.ssl_mode(if config.get_hosts().iter().any(remote) { SslMode::Require } else { SslMode::Disable });
    }
    config.application_name("tickd").connect_timeout(TIMEOUT / 2).tcp_user_timeout(TIMEOUT).keepalives_idle(TIMEOUT);
    Ok(config)
}

impl Postgres {
    pub async fn open(url: &str) -> Result<Self> {
        let config = configure(url)?;
        let pool = Pool::builder(Manager::new(config.clone(), tls())).max_size(CONNECTIONS).build()?;
        let opened = async { schema::open(&mut *pool.get().await?).await };
        let Schema { format, channel } =
            opened.await.context("cannot open the PostgreSQL store; check `store` or TICKD_STORE")?;
        let shared = Arc::new(Shared { pool, id: Uuid::now_v7(), channel, listener: OnceLock::new() });
        let (writer, queue) = mpsc::channel(4096);
        let mut tasks = JoinSet::new();
        tasks.spawn(shared.clone().write_all(queue));
        tasks.spawn(shared.clone().listen_forever(config));
        Ok(Self { shared, format, writer, _tasks: tasks })
    }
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

    async fn query(&self, sql: &str, parameters: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>, StoreError> {
        let ask = async {
            let client = self.pool.get().await?;
            anyhow::Ok(client.query(&client.prepare_cached(sql).await?, parameters).await?)
        };
        tokio::time::timeout(TIMEOUT, ask).await.unwrap_or_else(|late| Err(late.into())).map_err(unavailable)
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

    async fn write_all(self: Arc<Self>, mut queue: mpsc::Receiver<Pending>) {
        let mut batch = Vec::new();
        while queue.recv_many(&mut batch, MAX_BATCH).await > 0 {
            let encoded = Value::from_iter(batch.iter().map(|(commit, _)| self.encode(commit))).to_string();
            let rows = self
                .query("SELECT tickd_commit($1::text::jsonb, $2, $3)", &[&encoded, &self.channel, &(FORMAT as i64)])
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

    async fn listen_forever(self: Arc<Self>, config: Config) {
        loop {
            let _ = self.listen_once(&config).await;
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    async fn listen_once(&self, config: &Config) -> Result<()> {
        let (client, mut connection) = config.connect(tls()).await?;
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
        writer::submit(&self.writer, self.format, commit).await
    }

    async fn get(&self, kind: Kind, id: &str) -> Result<Option<String>, StoreError> {
        // PostgreSQL's text cannot hold a NUL, and so no id does.
        if id.contains('\0') {
            return Ok(None);
        }
        let rows =
            self.shared.query(&format!("SELECT value::text FROM tickd_{} WHERE id = $1", kind.table()), &[&id]).await?;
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
            .shared
            .query(&sql, &[&low.replace('\0', "\u{1}"), &high.replace('\0', "\u{1}"), &(scan.limit as i64)])
            .await?;
        Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
    }

    async fn export(&self, to: mpsc::Sender<Exported>) -> Result<(), StoreError> {
        let copy = async {
            let mut client = self.shared.pool.get().await?;
            let snapshot = client
                .build_transaction()
                .isolation_level(IsolationLevel::RepeatableRead)
                .read_only(true)
                .start()
                .await?;
            for kind in Kind::ALL {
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
        let rows = self.shared.query("SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint", &[]).await?;
        Ok(rows.first().and_then(|row| Timestamp::from_millisecond(row.get(0)).ok()))
    }
}
