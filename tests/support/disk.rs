//! A store in memory, with faults on demand. The conformance suite holds it to the same rules as the real ones.

use std::{
    collections::BTreeMap,
    ops::Add,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use jiff::Timestamp;
use tickd_actors::{
    ports::{
        Clock,
        store::{Change, Commit, Condition, Exported, Listen, PAGE_BYTES, Scan, Store, StoreError},
    },
    records::{Counters, Kind, Row},
};
use tokio::sync::mpsc;

#[derive(Default)]
pub struct Contents {
    rows: BTreeMap<(Kind, String), Row>,
    indexes: BTreeMap<(Kind, String), String>,
    /// Who hears of commits, by the number of their connection. One that is not here has been cut.
    connections: BTreeMap<u64, Arc<OnceLock<Listen>>>,
    connected: u64,
    /// With one, it is a store that several servers share.
    pub clock: Option<Arc<dyn Clock>>,
    pub full: bool,
    /// One commit in this many fails, and half of those are applied all the same.
    pub flaky: Option<(u32, fastrand::Rng)>,
}

#[derive(Clone, Default)]
pub struct Disk(pub Arc<Mutex<Contents>>);

pub struct Connection {
    disk: Disk,
    number: u64,
}

impl Connection {
    /// As when its process is killed: nothing more of it is written.
    pub fn cut(&self) {
        self.disk.0.lock().unwrap().connections.remove(&self.number);
    }
}

impl Disk {
    pub fn connect(&self) -> Arc<Connection> {
        let mut contents = self.0.lock().unwrap();
        contents.connected += 1;
        let number = contents.connected;
        contents.connections.insert(number, Arc::default());
        Arc::new(Connection { disk: self.clone(), number })
    }

    /// It can only read.
    pub fn peek(&self) -> Arc<dyn Store> {
        Arc::new(Connection { disk: self.clone(), number: 0 })
    }

    pub fn add(&self, id: &str, amount: Counters) {
        let commit = Commit { changes: vec![Change::Add(id.into(), amount)], ..Commit::default() };
        self.0.lock().unwrap().apply(&commit).unwrap();
    }

    pub fn dump(&self) -> Vec<Row> {
        self.0.lock().unwrap().rows.values().cloned().collect()
    }

    /// But for those of the bill, which is kept for good.
    pub fn rows(&self) -> usize {
        self.0.lock().unwrap().rows.keys().filter(|(_, id)| !id.starts_with("bill-")).count()
    }
}

impl Contents {
    fn counters(&self, id: &str) -> Counters {
        self.rows
            .get(&(Kind::Counters, id.into()))
            .map(|row| serde_json::from_str(&row.value).unwrap())
            .unwrap_or_default()
    }

    fn set(&mut self, kind: Kind, id: &str, row: Option<Row>) {
        for index in self.rows.remove(&(kind, id.into())).into_iter().flat_map(|old| old.indexes) {
            self.indexes.remove(&(kind, index));
        }
        if let Some(row) = row {
            self.indexes.extend(row.indexes.iter().map(|index| ((kind, index.clone()), id.into())));
            self.rows.insert((kind, id.into()), row);
        }
    }

    fn apply(&mut self, commit: &Commit) -> Result<(), StoreError> {
        let fails = |condition: &Condition| match condition {
            Condition::Version(kind, id, version) => {
                self.rows.get(&(*kind, id.clone())).map(|row| row.version) != *version
            }
            Condition::AtMost(id, most) => !self.counters(id).within(*most),
        };
        if let Some(place) = commit.fence.iter().position(fails) {
            return Err(StoreError::Stale(place));
        }
        for change in &commit.changes {
            match change {
                Change::Put(kind, row) => self.set(*kind, &row.id, Some(row.clone())),
                Change::Delete(kind, id) => self.set(*kind, id, None),
                Change::Add(id, amount) => self.set(Kind::Counters, id, Some(self.counters(id).add(*amount).row(id))),
                Change::DeleteUnder(kind, prefix) => {
                    let (low, high) = Scan::ids(prefix, 0).bounds();
                    for id in
                        self.rows.range((*kind, low)..(*kind, high)).map(|((_, id), _)| id.clone()).collect::<Vec<_>>()
                    {
                        self.set(*kind, &id, None);
                    }
                }
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Store for Connection {
    /// It takes a moment, and goes through even if its caller is killed meanwhile.
    async fn commit(&self, commit: Arc<Commit>) -> Result<(), StoreError> {
        let disk = self.disk.clone();
        let number = self.number;
        let write = async move {
            tokio::time::sleep(Duration::from_millis(1)).await;
            let fault = Err(StoreError::Unavailable("no space left on device".into()));
            let mut contents = disk.0.lock().unwrap();
            let roll = contents.flaky.as_mut().map(|(odds, random)| random.u32(..*odds * 2));
            if contents.full || !contents.connections.contains_key(&number) || roll == Some(0) {
                return fault;
            }
            contents.apply(&commit)?;
            let listeners = Vec::from_iter(contents.connections.values().cloned());
            drop(contents);
            for listener in listeners.iter().filter_map(|listener| listener.get()) {
                commit.hints.iter().for_each(listener);
            }
            if roll == Some(1) { fault } else { Ok(()) }
        };
        tokio::spawn(write).await.unwrap()
    }

    async fn get(&self, kind: Kind, id: &str) -> Result<Option<String>, StoreError> {
        Ok(self.disk.0.lock().unwrap().rows.get(&(kind, id.into())).map(|row| row.value.clone()))
    }

    async fn scan(&self, kind: Kind, scan: &Scan) -> Result<Vec<(String, String)>, StoreError> {
        let contents = self.disk.0.lock().unwrap();
        let (low, high) = scan.bounds();
        let mut bytes = 0;
        let range = (kind, low)..(kind, high);
        let mut found: Box<dyn DoubleEndedIterator<Item = (&String, &Row)>> = match scan.indexed {
            true => {
                Box::new(contents.indexes.range(range).map(|((_, key), id)| (key, &contents.rows[&(kind, id.clone())])))
            }
            false => Box::new(contents.rows.range(range).map(|((_, id), row)| (id, row))),
        };
        if scan.reverse {
            found = Box::new(found.rev());
        }
        let fitting = found.take(scan.limit).take_while(|(_, row)| {
            bytes += row.value.len();
            bytes - row.value.len() < PAGE_BYTES
        });
        Ok(fitting.map(|(key, row)| (key.clone(), row.value.clone())).collect())
    }

    async fn export(&self, to: mpsc::Sender<Exported>) -> Result<(), StoreError> {
        let rows = self.disk.0.lock().unwrap().rows.clone();
        for ((kind, id), row) in rows {
            to.send(Exported { kind, id, value: row.value }).await.unwrap();
        }
        Ok(())
    }

    fn listen(&self, listener: Listen) {
        let _ = self.disk.0.lock().unwrap().connections[&self.number].set(listener);
    }

    async fn shared_time(&self) -> Result<Option<Timestamp>, StoreError> {
        Ok(self.disk.0.lock().unwrap().clock.as_ref().map(|clock| clock.now()))
    }
}
