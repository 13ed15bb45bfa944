//! `set_subgoal`, the only way in which an agent changes `GOALS.md`.

use std::io;
use std::path::Path;

use async_trait::async_trait;
use rustix::fs::OFlags;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tickd_actors::ports::{CallContext, Definition, Effect, Tool, ToolOutput, ToolSpec};
use tickd_actors::util::goals::{Progress, with_subgoal};
use tickd_config::{Offer, Supyagent};

use crate::sandbox::files;

#[derive(Deserialize, JsonSchema)]
struct SetSubgoal {
    subgoal: String,
    status: Progress,
}

impl Definition for SetSubgoal {
    const NAME: &str = "set_subgoal";
    const GROUP: &str = "goals";
    const EFFECT: Effect = Effect::External;
    const DESCRIPTION: &str = "Add a subgoal to GOALS.md, or mark the one with this text.";
}

impl SetSubgoal {
    /// In place, since running commands have the file mounted read-only.
    fn write(&self, path: &Path) -> io::Result<()> {
        let file = files::open(&path.canonicalize()?, OFlags::RDWR)?;
        file.lock()?;
        let text = with_subgoal(&io::read_to_string(&file)?, &self.subgoal, self.status).map_err(io::Error::other)?;
        files::overwrite(&file, text.as_bytes())
    }
}

pub struct Subgoals(ToolSpec);

impl Default for Subgoals {
    fn default() -> Self {
        Self(ToolSpec { offer: Offer::Always, ..SetSubgoal::spec() })
    }
}

#[async_trait]
impl Tool for Subgoals {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    async fn call(&self, context: &CallContext, arguments: &Value) -> ToolOutput {
        let call = match SetSubgoal::parse(arguments) {
            Ok(call) => call,
            Err(wrong) => return wrong,
        };
        let path = context.workspace.root.join(Supyagent::GOALS);
        files::blocking(move || call.write(&path)).await.map_or_else(Into::into, |()| ToolOutput::ok("Noted."))
    }
}
