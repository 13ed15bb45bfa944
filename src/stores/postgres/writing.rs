//! Writing all the commits that wait in one statement.
//!
//! The writer supposes that every fence holds. If one does not, the database says what it has instead and applies
//! nothing, and the batch is made again with that knowledge.

use std::{collections::HashMap, sync::Arc};

use deadpool_postgres::Pool;
use tickd_actors::{
    ports::store::{Change, Condition, Scan, StoreError},
    records::{Counters, FORMAT, Kind},
};
use tokio::sync::mpsc;

use super::{
    connections::{query, unavailable},
    hints::Hints,
};
use crate::stores::{
    batch::Batch,
    writer::{self, Answer, Pending},
};

/// All servers' commits take turns, and a lease's renewal waits for one turn of each, so batches are kept short.
const MAX_BATCH: usize = 256;
const APPLY: &str = "SELECT * FROM tickd_apply($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16,
                     $17, $18, $19, $20)";

pub async fn write_all(pool: Pool, hints: Arc<Hints>, mut queue: mpsc::Receiver<Pending>) {
    let mut waiting = Vec::new();
    while queue.recv_many(&mut waiting, MAX_BATCH).await > 0 {
        let written = write(&pool, &hints, &waiting).await;
        writer::answer(&mut waiting, written, |hint| hints.pass_on(hint));
    }
}

async fn write(pool: &Pool, hints: &Hints, waiting: &[Pending]) -> Result<Vec<Answer>, StoreError> {
    let commits = || waiting.iter().map(|pending| &*pending.commit);
    let mut seen = Seen::default();
    loop {
        let mut batch = Batch::of(commits(), |condition| Ok(seen.allows(condition))).map_err(unavailable)?;
        if batch.answers.iter().all(Result::is_err) {
            return Ok(batch.answers);
        }
        let taken_in = commits().zip(&batch.answers).filter(|(_, answer)| answer.is_ok());
        let notes = hints.notes(&Vec::from_iter(taken_in.flat_map(|(commit, _)| &commit.hints)));
        let changes = batch.take_changes();
        let unexpected = Columns::of(&batch.relies_on, &changes).apply(pool, &hints.channel, &notes).await?;
        if unexpected.is_empty() {
            return Ok(batch.answers);
        }
        unexpected.iter().for_each(|row| seen.add(row));
    }
}

/// The records that the database had otherwise than a fence said, by table and id.
#[derive(Default)]
struct Seen(HashMap<(String, String), Stored>);

struct Stored {
    version: Option<u64>,
    counters: Counters,
}

impl Seen {
    fn add(&mut self, row: &tokio_postgres::Row) {
        let version = row.get::<_, Option<i64>>("found_token").map(|token| token as u64);
        let counters = row.get::<_, Option<&str>>("found_counters").and_then(|json| serde_json::from_str(json).ok());
        let stored = Stored { version, counters: counters.unwrap_or_default() };
        self.0.insert((row.get("found_kind"), row.get("found_id")), stored);
    }

    fn allows(&self, condition: &Condition) -> bool {
        let stored = |kind: Kind, id: &String| self.0.get(&(kind.table().into(), id.clone()));
        match condition {
            Condition::Version(kind, id, version) => stored(*kind, id).is_none_or(|it| it.version == *version),
            Condition::AtMost(id, most) => stored(Kind::Counters, id).is_none_or(|it| it.counters.within(*most)),
        }
    }
}

/// A batch as the arguments of `tickd_apply`.
#[derive(Default)]
struct Columns<'a> {
    fence_kinds: Vec<&'a str>,
    fence_ids: Vec<&'a str>,
    fence_tokens: Vec<Option<i64>>,
    capped_ids: Vec<&'a str>,
    ceilings: Vec<i64>,
    gone_kinds: Vec<&'a str>,
    gone_from: Vec<&'a str>,
    gone_until: Vec<String>,
    put_kinds: Vec<&'a str>,
    put_ids: Vec<&'a str>,
    put_tokens: Vec<i64>,
    put_values: Vec<&'a str>,
    listed_kinds: Vec<&'a str>,
    listed_keys: Vec<&'a str>,
    listed_ids: Vec<&'a str>,
    added_ids: Vec<&'a str>,
    amounts: Vec<i64>,
}

impl<'a> Columns<'a> {
    fn of(fence: &'a [Condition], changes: &'a [Change]) -> Self {
        let mut columns = Self::default();
        fence.iter().for_each(|condition| columns.expect(condition));
        changes.iter().for_each(|change| columns.change(change));
        columns
    }

    fn expect(&mut self, condition: &'a Condition) {
        match condition {
            Condition::Version(kind, id, version) => {
                self.fence_kinds.push(kind.table());
                self.fence_ids.push(id);
                self.fence_tokens.push(version.map(|version| version as i64));
            }
            Condition::AtMost(id, most) => {
                self.capped_ids.push(id);
                self.ceilings.extend(most.0);
            }
        }
    }

    fn change(&mut self, change: &'a Change) {
        match change {
            Change::Put(kind, row) => {
                self.put_kinds.push(kind.table());
                self.put_ids.push(&row.id);
                self.put_tokens.push(row.version as i64);
                self.put_values.push(&row.value);
                for key in &row.indexes {
                    self.listed_kinds.push(kind.table());
                    self.listed_keys.push(key);
                    self.listed_ids.push(&row.id);
                }
            }
            Change::Add(id, amount) => {
                self.added_ids.push(id);
                self.amounts.extend(amount.0);
            }
            Change::Delete(kind, id) => self.delete(*kind, id, format!("{id}\u{1}")),
            Change::DeleteUnder(kind, prefix) => self.delete(*kind, prefix, Scan::ids(prefix, 0).bounds().1),
        }
    }

    fn delete(&mut self, kind: Kind, from: &'a str, until: String) {
        self.gone_kinds.push(kind.table());
        self.gone_from.push(from);
        self.gone_until.push(until);
    }

    #[rustfmt::skip]
    async fn apply(&self, pool: &Pool, channel: &str, notes: &[String]) -> Result<Vec<tokio_postgres::Row>, StoreError> {
        query(pool, APPLY, &[
            &(FORMAT as i64), &channel, &notes,
            &self.fence_kinds, &self.fence_ids, &self.fence_tokens,
            &self.capped_ids, &self.ceilings,
            &self.gone_kinds, &self.gone_from, &self.gone_until,
            &self.put_kinds, &self.put_ids, &self.put_tokens, &self.put_values,
            &self.listed_kinds, &self.listed_keys, &self.listed_ids,
            &self.added_ids, &self.amounts,
        ]).await
    }
}
