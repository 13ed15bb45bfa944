//! Starting one program under a guard, within a sandbox. It all blocks.

use std::{
    io,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use tickd_config::Sandbox;
use tokio::process::{Child, Command};

use super::{
    availability::{self, Level},
    confinement,
    guard::{self, Input, LaunchSpec},
    paths::{Access, Paths},
    placeholders::Placeholders,
    scratch::Scratch,
};

pub struct Launch {
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    pub stdin: Input,
    pub lease: Option<Duration>,
}

/// A guard that waits for its orders, which are the first line to write to it.
pub struct Started {
    pub child: Child,
    pub orders: String,
    /// To keep until the guard has ended.
    pub placeholders: Option<Placeholders>,
}

impl Launch {
    /// `placeholders` are there exactly if the sandbox is a full one.
    pub fn confined(
        mut self,
        sandbox: &Sandbox,
        paths: &Paths,
        scratch: &Scratch,
        mut placeholders: Option<Placeholders>,
    ) -> io::Result<Started> {
        if let Some(refusal) = availability::refusal(sandbox) {
            return Err(io::Error::other(refusal));
        }
        self.env.push(("TMPDIR".into(), scratch.path.to_string_lossy().into()));
        if let Some(placeholders) = &mut placeholders {
            self.argv.splice(..0, confinement::bubblewrap(sandbox, paths, &scratch.path, placeholders)?);
        }
        let writable = (availability::level(sandbox) == Level::Partial).then(|| {
            let rules = paths.rules.iter().filter(|(_, rule)| rule.access == Access::Write);
            rules.map(|(path, _)| path.clone()).chain(["/dev/null".into()]).collect()
        });
        Ok(Started { placeholders, ..self.start(&paths.root, writable)? })
    }

    pub fn start(self, folder: &Path, writable: Option<Vec<PathBuf>>) -> io::Result<Started> {
        let Self { argv, env, stdin, lease } = self;
        let orders = serde_json::to_string(&LaunchSpec { argv, env, stdin, writable, lease })? + "\n";
        let mut guard = Command::new(guard::executable());
        // In a group of its own, so that Ctrl+C at the server's terminal does not reach it.
        guard.arg(guard::WORD).env_clear().current_dir(folder).process_group(0);
        let child = guard.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        Ok(Started { child, orders, placeholders: None })
    }
}
