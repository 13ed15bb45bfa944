//! Files that appear in a folder. Each is an event once it has stopped changing, and is left where it is.

use std::{
    collections::HashSet,
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Component, Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use globset::{GlobBuilder, GlobMatcher};
use jiff::Timestamp;
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use serde_json::json;
use tickd_actors::{
    ports::{Batch, Intake, Item, Reject, Source},
    records::{Attachment, NewAttachment},
    util::time::elapsed,
};
use tickd_config::{Section, Workspace};
use tokio::sync::Notify;

use super::shared::{Backlog, apart};

const MAX_FILES: usize = 40_000;
/// After this many new files, all that are there are shown to the inbox again, which would otherwise forget them.
const RENEW_AFTER: usize = 5000;
/// A file that is being written is a great many notices.
const GATHER: Duration = Duration::from_millis(100);
const UNFINISHED: [&str; 5] = ["~", ".part", ".partial", ".crdownload", ".tmp"];

#[derive(Clone)]
struct Folder {
    pattern: String,
    /// The pattern up to its first wildcard.
    base: PathBuf,
    rest: GlobMatcher,
    /// How far below the base it can match.
    depth: Option<usize>,
    settle: Duration,
    backlog: Backlog,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Found {
    /// From the base.
    path: PathBuf,
    bytes: u64,
    modified: Timestamp,
    /// Unlike `modified`, no copy can set this back.
    changed: Timestamp,
}

pub fn read(s: &mut Section<'_>) -> Option<Box<dyn Source>> {
    let settle = s.duration("settle").unwrap_or(Duration::from_secs(2));
    let backlog = Backlog::read(s, Backlog::All);
    let folder = s.parsed("files", |pattern| {
        let whole = PathBuf::from(if pattern.ends_with('/') { format!("{pattern}*") } else { pattern.into() });
        let whole = PathBuf::from_iter(whole.components().filter(|part| *part != Component::CurDir));
        let is_plain = |part: &Component<'_>| !part.as_os_str().to_string_lossy().contains(['*', '?', '[', '{']);
        let base: PathBuf = whole.parent().into_iter().flat_map(Path::components).take_while(is_plain).collect();
        let rest = whole.strip_prefix(&base).unwrap_or(&whole).to_string_lossy();
        let glob = GlobBuilder::new(&rest).literal_separator(true).case_insensitive(true).build();
        let glob = glob.map_err(|error| format!("{error}; write a pattern such as \"drop/*.pdf\""))?;
        let depth = (!rest.contains("**")).then(|| rest.matches('/').count() + 1);
        Ok(Folder {
            pattern: whole.to_string_lossy().into(),
            rest: glob.compile_matcher(),
            base,
            depth,
            settle,
            backlog,
        })
    });
    Some(Box::new(folder?))
}

impl Found {
    fn new(path: PathBuf, about: &Metadata) -> Self {
        let time = |seconds, nanoseconds| Timestamp::new(seconds, nanoseconds as i32).unwrap_or_default();
        Self {
            path,
            bytes: about.len(),
            modified: time(about.mtime(), about.mtime_nsec()),
            changed: time(about.ctime(), about.ctime_nsec()),
        }
    }
}

#[async_trait]
impl Source for Folder {
    fn usual_pause(&self) -> Duration {
        Duration::from_secs(30)
    }

    async fn look(&self, intake: &mut dyn Intake) -> Result<(), String> {
        let base = self.place(&intake.context().workspace);
        let changed = Arc::new(Notify::new());
        let mut handed_over = HashSet::new();
        let mut watcher = None;
        let mut fresh = 0;
        loop {
            // Watched first and read second, so that no change falls between. Without a watch it is only polled.
            watcher = watcher.or_else(|| self.watch(&base, &changed).ok());
            let (folder, place) = (self.clone(), base.clone());
            let found = apart(move || folder.list(&place)).await?;
            let now = Timestamp::now();
            let is_skipped = self.backlog == Backlog::Skip && *intake.cursor() != self.pattern;
            let (ready, changing): (Vec<_>, Vec<_>) =
                found.into_iter().partition(|file| is_skipped || file.changed + self.settle <= now);
            let new = Vec::from_iter(ready.iter().filter(|file| !handed_over.contains(*file)));
            fresh += new.len();
            if self.hand_over(intake, &base, &new, is_skipped).await?.is_break() {
                return Ok(());
            }
            handed_over = HashSet::from_iter(ready);
            if fresh > RENEW_AFTER + handed_over.len() {
                handed_over.clear();
                fresh = 0;
            }
            let Some(pause) = intake.caught_up().await? else { return Ok(()) };
            let settles_in = changing.iter().map(|file| elapsed(Timestamp::now(), file.changed + self.settle)).min();
            match tokio::time::timeout(settles_in.map_or(pause, |soon| soon.min(pause)), changed.notified()).await {
                Ok(()) => tokio::time::sleep(GATHER).await,
                // The folder may have been replaced, and its watch gone with it.
                Err(_) if settles_in.is_none() => watcher = None,
                Err(_) => {}
            }
        }
    }
}

impl Folder {
    fn place(&self, workspace: &Workspace) -> PathBuf {
        match (self.base.strip_prefix("~"), workspace.secrets.get("HOME")) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            _ => workspace.root.join(&self.base),
        }
    }

    fn watch(&self, base: &Path, changed: &Arc<Notify>) -> notify::Result<RecommendedWatcher> {
        let changed = changed.clone();
        let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            if !event.is_ok_and(|event| matches!(event.kind, EventKind::Access(_))) {
                changed.notify_one();
            }
        })?;
        watcher
            .watch(base, if self.depth == Some(1) { RecursiveMode::NonRecursive } else { RecursiveMode::Recursive })?;
        Ok(watcher)
    }

    /// Oldest first. Links, hidden names and names of unfinished downloads are left out.
    fn list(&self, base: &Path) -> Result<Vec<Found>, String> {
        std::fs::read_dir(base).map_err(|error| format!("the folder {} cannot be read: {error}", base.display()))?;
        let mut found = Vec::new();
        for entry in
            ignore::WalkBuilder::new(base).standard_filters(false).hidden(true).max_depth(self.depth).build().flatten()
        {
            let path = entry.path().strip_prefix(base).unwrap_or(entry.path());
            if entry.depth() == 0 || !self.rest.is_match(path) {
                continue;
            }
            let Ok(about) = entry.metadata() else { continue };
            if about.is_dir() && self.rest.glob().glob().chars().all(|c| !"*?[{".contains(c)) {
                return Err(format!("{0} is a folder; for the files in it, write \"{0}/*\"", self.pattern));
            }
            if about.is_file() && !UNFINISHED.iter().any(|ending| path.to_string_lossy().ends_with(ending)) {
                found.push(Found::new(path.into(), &about));
            }
            if found.len() > MAX_FILES {
                return Err(format!("over {MAX_FILES} files match {}; move the old ones away", self.pattern));
            }
        }
        found.sort_by(|a, b| (a.modified, &a.path).cmp(&(b.modified, &b.path)));
        Ok(found)
    }

    async fn hand_over(
        &self,
        intake: &mut dyn Intake,
        base: &Path,
        files: &[&Found],
        is_skipped: bool,
    ) -> Result<std::ops::ControlFlow<()>, String> {
        let mut known = Batch { is_skipped: true, cursor: Some(self.pattern.as_str().into()), ..Batch::default() };
        for file in files {
            let item = self.item_of(file);
            if is_skipped || intake.knows(&item.id).await? {
                known.items.push(item);
                continue;
            }
            let batch = with_contents(intake, &base.join(&file.path), file, item).await;
            if intake.take(batch).await?.is_break() {
                break;
            }
        }
        intake.take(known).await
    }

    /// A file that is written again is another item.
    fn item_of(&self, Found { path, bytes, modified, .. }: &Found) -> Item {
        let shown = self.base.join(path).to_string_lossy().into_owned();
        Item {
            id: format!("{:?} {bytes} {}", self.base.join(path), modified.as_nanosecond()),
            kind: "file".into(),
            payload: json!({"path": shown, "name": path.file_name().map(|name| name.to_string_lossy()), "bytes": bytes, "modified": modified}),
            summary: shown,
            ..Item::default()
        }
    }
}

/// Empty if the file has changed or gone since it was listed. The next listing then has it as it is.
async fn with_contents(intake: &dyn Intake, path: &Path, file: &Found, mut item: Item) -> Batch {
    let read = intake.host().read_as(&intake.context(), path, Attachment::MAX_BYTES + 1).await;
    let now = tokio::fs::symlink_metadata(path).await.ok().map(|about| Found::new(file.path.clone(), &about));
    if now.as_ref() != Some(file) {
        return Batch::default();
    }
    let bytes = match read {
        Ok(bytes) => bytes,
        // Under an id of its own, so that the file is taken once it can be read.
        Err(error) => {
            let reject = Reject { id: format!("unread {}", item.id), why: format!("{}: {error}", item.summary) };
            return Batch { rejects: vec![reject], ..Batch::default() };
        }
    };
    let name = item.summary.clone();
    match apart(move || NewAttachment::new(&name, &bytes)).await {
        Ok(attachment) => item.attachments.push(attachment),
        Err(why) => {
            item.payload["notAttached"] = why.as_str().into();
            item.problem = Some(format!("{why}, so its event has only its path"));
        }
    }
    Batch { items: vec![item], ..Batch::default() }
}
