//! Reading many records. No read costs more as history grows.

use uuid::Uuid;

use super::{Ledger, db::decode};
use crate::{
    ports::store::{PAGE_BYTES, Scan, StoreError},
    records::{Kind, Record},
};

/// Rounds that a filtered list reads before it hands back a cursor with whatever it has found.
const MAX_ROUNDS: usize = 20;

/// Which page of a list is wanted.
#[derive(Clone, Debug)]
pub struct Paging {
    /// The `next` of the page before.
    pub cursor: Option<String>,
    pub limit: usize,
}

impl Paging {
    pub fn first(limit: usize) -> Self {
        Self { cursor: None, limit }
    }

    pub(super) fn of(self, scan: Scan) -> Scan {
        Scan { limit: self.limit, ..scan.after(self.cursor) }
    }
}

pub struct Page<R> {
    pub records: Vec<R>,
    /// What follows the prefix in the last key, if there may be more.
    pub next: Option<String>,
}

fn cursor_after(rows: &[(String, String)], scan: &Scan) -> Option<String> {
    let is_full = rows.len() >= scan.limit || rows.iter().map(|(_, value)| value.len()).sum::<usize>() >= PAGE_BYTES;
    rows.last().filter(|_| is_full).map(|(key, _)| key[scan.prefix.len()..].to_owned())
}

impl Ledger {
    pub(super) async fn rows(&self, kind: Kind, scan: &Scan) -> Result<Vec<(String, String)>, StoreError> {
        let mut faults = 0;
        loop {
            let result = self.store().scan(kind, scan).await;
            if !self.goes_on(&result, &mut faults).await {
                return result;
            }
        }
    }

    pub(super) async fn page<R: Record>(&self, scan: Scan) -> Result<Page<R>, StoreError> {
        let mut set_aside = None;
        loop {
            let rows = self.rows(R::KIND, &scan).await?;
            let mut records = Vec::with_capacity(rows.len());
            for (key, value) in &rows {
                match decode(R::KIND, key, value) {
                    Ok(record) => records.push(record),
                    Err(error) if set_aside.as_ref() == Some(key) => return Err(error),
                    Err(_) => break,
                }
            }
            let Some((key, value)) = rows.get(records.len()) else {
                return Ok(Page { records, next: cursor_after(&rows, &scan) });
            };
            self.set_aside(R::KIND, key, value).await?;
            set_aside = Some(key.clone());
        }
    }

    /// The records of one page.
    pub(super) async fn list<R: Record>(&self, scan: Scan) -> Result<Vec<R>, StoreError> {
        Ok(self.page(scan).await?.records)
    }

    /// Page after page, to the end. Only for sets that have a small bound.
    pub(super) async fn all<R: Record>(&self, mut scan: Scan) -> Result<Vec<R>, StoreError> {
        let mut records = Vec::new();
        loop {
            let page = self.page(scan.clone()).await?;
            records.extend(page.records);
            if page.next.is_none() {
                return Ok(records);
            }
            scan = scan.after(page.next);
        }
    }

    /// One page of several indexes that are each ordered by id, as if they were one.
    pub(super) async fn merged<R: Record>(
        &self,
        scans: Vec<Scan>,
        Paging { mut cursor, limit }: Paging,
        wanted: impl Fn(&R) -> bool,
    ) -> Result<Page<R>, StoreError> {
        let reverse = scans.iter().any(|scan| scan.reverse);
        let order = |a: &String, b: &String| if reverse { b.cmp(a) } else { a.cmp(b) };
        let mut records = Vec::new();
        for round in 0..MAX_ROUNDS {
            let paging = Paging { cursor, limit: if round == 0 { limit + 1 } else { limit.max(250) } };
            let pages = scans.iter().map(|scan| self.page::<R>(paging.clone().of(scan.clone())));
            let pages = futures_util::future::try_join_all(pages).await?;
            // Beyond the point where the first unfinished index stopped, the merge would have holes.
            let horizon = pages.iter().filter_map(|page| page.next.clone()).min_by(order);
            let found = pages.into_iter().flat_map(|page| page.records).filter(&wanted);
            let mut found: Vec<_> = found.map(|record| (record.id(), record)).collect();
            found.retain(|(id, _)| horizon.as_ref().is_none_or(|horizon| order(id, horizon).is_le()));
            found.sort_by(|(a, _), (b, _)| order(a, b));
            // A record that changed between two of the reads may be in both.
            found.dedup_by(|(a, _), (b, _)| a == b);
            records.extend(found.into_iter().map(|(_, record)| record));
            cursor = horizon;
            if records.len() > limit {
                records.truncate(limit);
                cursor = records.last().map(Record::id);
            }
            if cursor.is_none() || records.len() == limit {
                break;
            }
        }
        Ok(Page { records, next: cursor })
    }

    /// The records that a whole id or a short one may mean.
    pub async fn by_id<R: Record>(&self, text: &str) -> Result<Vec<R>, StoreError> {
        if let Ok(id) = text.parse::<Uuid>() {
            return Ok(self.get(id).await?.into_iter().collect());
        }
        if text.len() != 12 || !text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Vec::new());
        }
        let text = text.to_lowercase();
        let (minute, ending) = text.split_at(8);
        let mut scan = Scan::ids(minute, 1000);
        let mut found = Vec::new();
        loop {
            let page = self.page::<R>(scan.clone()).await?;
            found.extend(page.records.into_iter().filter(|record| record.id().ends_with(ending)));
            if page.next.is_none() {
                return Ok(found);
            }
            scan = scan.after(page.next);
        }
    }
}
