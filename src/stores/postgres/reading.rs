//! Reading: all the scans of one shape that wait are one statement.

use std::{collections::BTreeMap, sync::Arc};

use deadpool_postgres::Pool;
use tickd_actors::{
    ports::store::{PAGE_BYTES, Scan, StoreError},
    records::Kind,
};
use tokio::sync::{Mutex, mpsc, oneshot};

use super::connections::query;

const MAX_BATCH: usize = 256;

type Page = Vec<(String, String)>;

/// What decides a statement's text.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    kind: Kind,
    indexed: bool,
    reverse: bool,
}

pub struct Wanted {
    shape: Shape,
    low: String,
    high: String,
    limit: i64,
    reply: oneshot::Sender<Result<Page, StoreError>>,
}

/// The keys are at least the first bound, and less than the second.
pub async fn page(
    readers: &mpsc::Sender<Wanted>,
    kind: Kind,
    scan: &Scan,
    (low, high): (String, String),
) -> Result<Page, StoreError> {
    let (reply, answer) = oneshot::channel();
    let wanted = Wanted {
        shape: Shape { kind, indexed: scan.indexed, reverse: scan.reverse },
        // PostgreSQL's text cannot hold a NUL, and so no key does.
        low: low.replace('\0', "\u{1}"),
        high: high.replace('\0', "\u{1}"),
        limit: i64::try_from(scan.limit).unwrap_or(i64::MAX),
        reply,
    };
    let _ = readers.send(wanted).await;
    answer.await.unwrap_or_else(|_| Err(StoreError::Unavailable("its readers have stopped".into())))
}

/// Several share one queue, so that a slow scan does not hold up all the others.
pub async fn read_all(pool: Pool, queue: Arc<Mutex<mpsc::Receiver<Wanted>>>) {
    let mut waiting = Vec::new();
    while queue.lock().await.recv_many(&mut waiting, MAX_BATCH).await > 0 {
        let mut by_shape = BTreeMap::<_, Vec<_>>::new();
        for wanted in waiting.drain(..) {
            by_shape.entry(wanted.shape).or_default().push(wanted);
        }
        futures_util::future::join_all(by_shape.into_iter().map(|(shape, all)| read(&pool, shape, all))).await;
    }
}

async fn read(pool: &Pool, shape: Shape, all: Vec<Wanted>) {
    let lows = Vec::from_iter(all.iter().map(|wanted| &wanted.low));
    let highs = Vec::from_iter(all.iter().map(|wanted| &wanted.high));
    let limits = Vec::from_iter(all.iter().map(|wanted| wanted.limit));
    let rows = query(pool, &shape.sql(), &[&lows, &highs, &limits]).await;
    let mut pages = vec![Page::new(); all.len()];
    for row in rows.iter().flatten() {
        pages[row.get::<_, i64>("place") as usize].push((row.get("key"), row.get("value")));
    }
    for (wanted, mut page) in all.into_iter().zip(pages) {
        // Here, because the database would sort the values of all pages on its disk.
        page.sort_by(|(a, _), (b, _)| if shape.reverse { b.cmp(a) } else { a.cmp(b) });
        let _ = wanted.reply.send(rows.as_ref().map(|_| page).map_err(Clone::clone));
    }
}

impl Shape {
    fn sql(self) -> String {
        let table = self.kind.table();
        let order = if self.reverse { "DESC" } else { "ASC" };
        // Not a join, for the reason that 2.sql gives.
        let (key, value, source) = if self.indexed {
            let value = format!("(SELECT value::text FROM tickd_{table} WHERE id = listed.id)");
            ("key", value, format!("tickd_{table}_listings listed"))
        } else {
            ("id", "value::text".into(), format!("tickd_{table}"))
        };
        format!(
            "SELECT n - 1 AS place, key, value
             FROM unnest($1::text[], $2::text[], $3::bigint[]) WITH ORDINALITY wanted (low, high, most, n), LATERAL (
               SELECT *, sum(octet_length(value)) OVER (ORDER BY key {order} ROWS UNBOUNDED PRECEDING) AS bytes FROM (
                 SELECT {key} AS key, {value} AS value FROM {source}
                 WHERE {key} >= low AND {key} < high ORDER BY {key} {order} LIMIT most
               ) page
             ) sized WHERE bytes - octet_length(value) < {PAGE_BYTES}"
        )
    }
}
