//! `backup`, `restore` and `compact`.

use std::{fs::File, io::BufReader, path::Path};

use anyhow::{Context, bail, ensure};
use axum::http::Method;
use bytesize::ByteSize;
use futures_util::TryStreamExt;
use serde_json::json;

use super::{Exit, Global, Invocation, Running, client::Client, output::done};
use crate::{
    net,
    server::state_dir::Claim,
    stores::{self, Location, backup},
};

pub async fn backup(global: &Global, client: &Client, file: &Path) -> Exit {
    let path = std::path::absolute(file)?;
    ensure!(backup::may_be_written(&path), "{} exists and is not a backup; give another name", file.display());
    let mut draft = backup::Draft::new(&path)?;
    let mut chunks = client.open(Method::GET, "/backup", None, None).await?;
    while let Some(chunk) = chunks.try_next().await? {
        draft.add(&chunk)?;
    }
    let records = draft.keep()?;
    done(global, &json!({"file": path, "records": records}), &format!("Wrote {records} records to {}.", file.display()))
}

pub async fn restore(global: &Global, file: &Path) -> Exit {
    let read = || File::open(file).map(BufReader::new).with_context(|| format!("cannot read {}", file.display()));
    let records = backup::verify(read()?)
        .with_context(|| format!("{} cannot be restored, and nothing was changed", file.display()))?;
    let invocation = Invocation::new(global, &Running::default())?;
    let Claim::Ours(_lock) = invocation.state.claim().await? else {
        bail!("a server is using this store; stop it first")
    };
    let workspace = invocation.settings()?;
    net::configure(&workspace);
    let location = invocation.location(&workspace);
    let store = stores::open(&location).await?;
    backup::ensure_restorable(&*store).await?;
    let store = stores::migrate(store, &location, &invocation.state.dir).await?;
    backup::restore(&*store, read()?).await?;
    done(global, &json!({"records": records}), &format!("Restored {records} records."))
}

pub async fn compact(global: &Global) -> Exit {
    let invocation = Invocation::new(global, &Running::default())?;
    let Location::File(path) = invocation.location(&invocation.settings()?) else {
        bail!("the store is in PostgreSQL, which reuses its own space; its VACUUM FULL gives that back")
    };
    ensure!(path.exists(), "there is no store at {} yet", path.display());
    let Claim::Ours(_lock) = invocation.state.claim().await? else {
        bail!("a server is using this store; stop it first")
    };
    let before = path.metadata()?.len();
    stores::compact(&path).with_context(|| format!("{} cannot be compacted, and has lost nothing", path.display()))?;
    let after = path.metadata()?.len();
    let words = format!("The store took {}, and now takes {}.", ByteSize(before), ByteSize(after));
    done(global, &json!({"bytesBefore": before, "bytesAfter": after}), &words)
}
