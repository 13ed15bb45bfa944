//! The backup format: JSON lines. A header, one line for each record, and a trailer that counts them.

use std::{
    fs::File,
    io::{BufRead, BufReader, BufWriter, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use tempfile::NamedTempFile;
use tickd_actors::{
    ports::store::{Change, Commit, Exported, Scan, Store},
    records::{Checkpoint, Damaged, Kind, Row},
};
use tokio::sync::mpsc;

pub(super) const DRAFT_PREFIX: &str = ".tickd-backup";
/// What running servers say of themselves means nothing anywhere else.
const TRANSIENT: [Kind; 3] = [Kind::Lease, Kind::Definitions, Kind::ForwardedRequest];
/// Present while a restore is under way, so that one which was cut off is not taken for a whole store.
const RESTORING: &str = "restoring";
/// Few, because a record may be a whole attachment.
const IN_FLIGHT: usize = 8;
/// A backup holds a snapshot, and the store cannot reuse its room meanwhile.
const LONGEST_STALL: Duration = Duration::from_secs(30);

/// Lines of a backup, as of one instant. If the store fails, they end without the trailer.
/// `place` is held for as long as the snapshot is.
pub fn write(store: Arc<dyn Store>, place: impl Send + 'static) -> mpsc::Receiver<String> {
    let (lines, out) = mpsc::channel(IN_FLIGHT);
    tokio::spawn(async move {
        let _place = place;
        send_lines(&*store, lines).await
    });
    out
}

async fn send_lines(store: &dyn Store, lines: mpsc::Sender<String>) -> Result<()> {
    let send = |line| lines.send_timeout(line, LONGEST_STALL);
    let (records, mut exported) = mpsc::channel(IN_FLIGHT);
    let export = async { Ok(store.export(records).await?) };
    let format = async {
        let mut count = 0u64;
        send(format!("{}\n", json!({"tickdBackup": store.format()}))).await?;
        while let Some(record) = exported.recv().await {
            for Exported { kind, id, value } in to_keep(record, store.format()) {
                count += 1;
                send(format!("{{\"kind\":{},\"id\":{},\"value\":{value}}}\n", json!(kind), json!(id))).await?;
            }
        }
        anyhow::Ok(count)
    };
    let ((), count) = tokio::try_join!(export, format)?;
    Ok(send(format!("{}\n", json!({"records": count}))).await?)
}

/// A damaged record is set aside, as a read would have done. A format with no place for that has to do without it.
fn to_keep(record: Exported, format: u64) -> Vec<Exported> {
    if TRANSIENT.contains(&record.kind) {
        return Vec::new();
    }
    if record.kind.row(&record.id, &record.value).is_ok() {
        return vec![record];
    }
    tracing::warn!(
        "the record {} among the {} is damaged, so a restore will be without it",
        record.id,
        record.kind.table()
    );
    if format < Kind::Damaged.since() {
        return Vec::new();
    }
    let damaged = Damaged::new(record.kind, &record.id, &record.value, jiff::Timestamp::now());
    let stand_in = damaged.stand_in().map(|step| (Kind::Step, Row::of(&step)));
    let rows = stand_in.into_iter().chain([(Kind::Damaged, Row::of(&damaged))]);
    rows.map(|(kind, row)| Exported { kind, id: row.id, value: row.value }).collect()
}

/// A backup that is being written. It gets its name only when it is whole and has been read back.
pub struct Draft {
    file: BufWriter<NamedTempFile>,
    path: PathBuf,
}

impl Draft {
    pub fn new(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        let file = NamedTempFile::with_prefix_in(DRAFT_PREFIX, folder).with_context(|| cannot_write(&path))?;
        Ok(Self { file: BufWriter::new(file), path })
    }

    pub fn add(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).with_context(|| cannot_write(&self.path))
    }

    /// Returns how many records it has.
    pub fn keep(self) -> Result<usize> {
        let failed = || cannot_write(&self.path);
        let file = self.file.into_inner().with_context(failed)?;
        file.as_file().sync_all().with_context(failed)?;
        let records =
            verify(BufReader::new(file.reopen()?)).context("the backup did not come out whole, and was not kept")?;
        file.persist(&self.path).with_context(failed)?;
        File::open(self.path.parent().unwrap_or(&self.path))?.sync_all().with_context(failed)?;
        Ok(records)
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

pub async fn save(store: &dyn Store, path: &Path) -> Result<()> {
    let mut draft = Draft::new(path)?;
    let (lines, mut sent) = mpsc::channel::<String>(IN_FLIGHT);
    let copy = async {
        while let Some(line) = sent.recv().await {
            draft.add(line.as_bytes())?;
        }
        Ok(())
    };
    tokio::try_join!(send_lines(store, lines), copy)?;
    draft.keep().map(drop)
}

/// The rows of a backup. It ends with an error unless the backup is whole.
fn rows(input: impl BufRead) -> Result<impl Iterator<Item = Result<(Kind, Row)>>> {
    #[derive(Deserialize)]
    struct Line<'a> {
        #[serde(rename = "tickdBackup")]
        format: Option<u64>,
        records: Option<usize>,
        kind: Option<Kind>,
        id: Option<String>,
        #[serde(borrow)]
        value: Option<&'a RawValue>,
    }
    let mut lines = input.lines().filter(|line| !line.as_ref().is_ok_and(|line| line.trim().is_empty()));
    let header = lines.next().transpose()?.unwrap_or_default();
    let format =
        serde_json::from_str::<Line<'_>>(header.trim_start_matches('\u{feff}')).ok().and_then(|line| line.format);
    super::check_format(format.context("it is not a tickd backup")?, "the backup")?;
    let mut next = move |count: usize| {
        let text = lines.next().context("it is cut short: its last line is missing")??;
        let at = || format!("line {}", count + 2);
        match serde_json::from_str::<Line<'_>>(&text).with_context(at)? {
            Line { kind: Some(kind), id: Some(id), value: Some(value), .. } => {
                Ok(Some((kind, kind.row(&id, value.get()).with_context(at)?)))
            }
            Line { records: Some(records), .. } if records == count => Ok(None),
            _ => bail!("{} is neither a record nor the count of those before it", at()),
        }
    };
    Ok((0..).map_while(move |count| next(count).transpose()))
}

/// Whether nothing is there but an empty file, or one that begins as a backup does.
pub fn may_be_written(path: &Path) -> bool {
    let is_backup = || File::open(path).is_ok_and(|file| rows(BufReader::new(file.take(100))).is_ok());
    path.metadata().ok().is_none_or(|there| there.is_file() && (there.len() == 0 || is_backup()))
}

/// How many records a whole backup has.
pub fn verify(input: impl BufRead) -> Result<usize> {
    rows(input)?.try_fold(0, |count, row| row.map(|_| count + 1))
}

pub async fn ensure_whole(store: &dyn Store) -> Result<()> {
    ensure!(
        store.get(Kind::Checkpoint, RESTORING).await?.is_none(),
        "a restore into this store was cut off; run `tickd restore` again"
    );
    Ok(())
}

/// A restore that was cut off may be written over. Any other data may not.
pub async fn ensure_restorable(store: &dyn Store) -> Result<()> {
    if ensure_whole(store).await.is_err() {
        return Ok(());
    }
    for kind in Kind::ALL.iter().filter(|kind| **kind != Kind::Checkpoint) {
        ensure!(
            store.scan(*kind, &Scan::ids("", 1)).await?.is_empty(),
            "the store is not empty, and nothing was changed; move it away, or give another with --state or TICKD_STORE"
        );
    }
    Ok(())
}

pub async fn restore(store: &dyn Store, input: impl BufRead) -> Result<()> {
    let commit = async |changes| store.commit(Arc::new(Commit { changes, ..Commit::default() })).await;
    ensure_restorable(store).await?;
    let marker = Row::of(&Checkpoint { name: RESTORING.into(), at: jiff::Timestamp::now() });
    let wipe = Kind::ALL.iter().map(|kind| Change::DeleteUnder(*kind, String::new()));
    commit(wipe.chain([Change::Put(Kind::Checkpoint, marker)]).collect()).await?;
    let mut changes = Vec::new();
    let mut bytes = 0;
    for row in rows(input)? {
        let (kind, row) = row?;
        bytes += row.value.len() + 500;
        changes.push(Change::Put(kind, row));
        if bytes > 4 << 20 {
            commit(std::mem::take(&mut changes)).await?;
            bytes = 0;
        }
    }
    changes.push(Change::Delete(Kind::Checkpoint, RESTORING.into()));
    Ok(commit(changes).await?)
}
