//! Moving, copying and deleting files.

use std::path::PathBuf;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tickd_actors::ports::{Definition, Effect, ToolOutput};

use super::built_in::{BuiltIn, Done, Surroundings};
use crate::sandbox::files;
use crate::sandbox::paths::{Access, Paths};

/// The real path of a file that the agent may take out of its folder.
pub(super) fn removable(paths: &Paths, path: &str) -> Result<PathBuf, ToolOutput> {
    let real = paths.check(path, Access::Write)?;
    if paths.root.join(path.trim_end_matches('/')).is_symlink() {
        return Err(ToolOutput::error(format!("{path} is a symbolic link, and was left alone.")));
    }
    if paths.rules.contains_key(&real) || !paths.could_be_made(&real) {
        return Err(ToolOutput::denied(format!("Denied: {path} may be changed, but not removed.")));
    }
    Ok(real)
}

#[derive(Deserialize, JsonSchema)]
pub struct MoveFile {
    source: String,
    destination: String,
}

impl Definition for MoveFile {
    const NAME: &str = "move_file";
    const GROUP: &str = "files";
    const EFFECT: Effect = Effect::External;
    const GIVES_WAY: bool = true;
    const DESCRIPTION: &str = "Move a file to a new path.";
}

#[async_trait]
impl BuiltIn for MoveFile {
    async fn vet(self, on: Surroundings<'_>) -> Result<(), ToolOutput> {
        on.may_reach(self.source, Access::Write).await?;
        on.may_reach(self.destination, Access::Write).await
    }

    async fn call(self, on: Surroundings<'_>) -> Done {
        on.with_files(move |paths| {
            files::rename(&removable(paths, &self.source)?, &paths.check(&self.destination, Access::Write)?)?;
            Ok("Moved.".into())
        })
        .await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct CopyFile {
    source: String,
    destination: String,
}

impl Definition for CopyFile {
    const NAME: &str = "copy_file";
    const GROUP: &str = "files";
    const EFFECT: Effect = Effect::External;
    const GIVES_WAY: bool = true;
    const DESCRIPTION: &str = "Copy a file to a new path.";
}

#[async_trait]
impl BuiltIn for CopyFile {
    async fn vet(self, on: Surroundings<'_>) -> Result<(), ToolOutput> {
        on.may_reach(self.source, Access::Read).await?;
        on.may_reach(self.destination, Access::Write).await
    }

    async fn call(self, on: Surroundings<'_>) -> Done {
        on.with_files(move |paths| {
            files::copy(&paths.check(&self.source, Access::Read)?, &paths.check(&self.destination, Access::Write)?)?;
            Ok("Copied.".into())
        })
        .await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct DeleteFile {
    path: String,
}

impl Definition for DeleteFile {
    const NAME: &str = "delete_file";
    const GROUP: &str = "files";
    const EFFECT: Effect = Effect::External;
    const GIVES_WAY: bool = true;
    const DESCRIPTION: &str = "Delete a file or an empty folder.";
}

#[async_trait]
impl BuiltIn for DeleteFile {
    async fn vet(self, on: Surroundings<'_>) -> Result<(), ToolOutput> {
        on.may_reach(self.path, Access::Write).await
    }

    async fn call(self, on: Surroundings<'_>) -> Done {
        on.with_files(move |paths| {
            files::remove(&removable(paths, &self.path)?)?;
            Ok("Deleted.".into())
        })
        .await
    }
}
