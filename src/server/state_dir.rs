//! The state folder: the API token, and the lock that says which process has the store.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use rustix::{
    io::Errno,
    process::{Pid, test_kill_process},
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// How long to wait for a holder that is no server, or is one that is still starting.
const PATIENCE: Duration = Duration::from_secs(15);
/// A command that a killed server was just starting holds its lock for a moment. A holder whose pid is not found
/// after this long is a server in another container.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct StateDir {
    pub dir: PathBuf,
}

/// What a server writes in the lock file.
#[derive(Serialize, Deserialize)]
pub struct Running {
    pub url: String,
    pub pid: u32,
}

impl Running {
    fn is_found(&self) -> bool {
        Pid::from_raw(self.pid as i32).map(test_kill_process) != Some(Err(Errno::SRCH))
    }
}

/// Held until it is dropped, or the process ends however it does.
pub struct Lock(File);

pub enum Claim {
    Ours(Lock),
    Server(Running),
}

impl StateDir {
    pub fn new(root: &Path, chosen: Option<&Path>) -> Self {
        Self { dir: chosen.map_or(root.join(".tickd"), Into::into) }
    }

    pub fn database(&self) -> PathBuf {
        self.dir.join("tickd.redb")
    }

    fn create(&self) -> Result<()> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.dir);
        made.with_context(|| format!("cannot create {}; choose another folder with --state", self.dir.display()))?;
        if let Ok(mut file) = File::create_new(self.dir.join(".gitignore")) {
            file.write_all(b"*\n")?;
        }
        Ok(())
    }

    /// Made on first use.
    pub fn token(&self) -> Result<String> {
        let path = self.dir.join("token");
        if !path.exists() {
            self.create()?;
            let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
            writeln!(file, "{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())?;
            file.as_file().sync_all()?;
            // If another process came first, its token stands.
            let _ = file.persist_noclobber(&path);
        }
        let token = tickd_config::read_text(&path).with_context(|| format!("cannot read {}", path.display()))?;
        if token.trim().is_empty() {
            bail!("{} is empty; remove it, and a new token is made", path.display());
        }
        Ok(token.trim().into())
    }

    pub async fn claim(&self) -> Result<Claim> {
        self.create()?;
        let path = self.dir.join("lock");
        let began = Instant::now();
        let file = File::options()
            .create(true)
            .append(true)
            .open(&path)
            .with_context(|| format!("cannot open {}", path.display()))?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file.set_len(0).map(|()| Claim::Ours(Lock(file)))?),
                Err(TryLockError::Error(error)) => {
                    return Err(error).context(format!("cannot lock {}", path.display()));
                }
                Err(TryLockError::WouldBlock) => {}
            }
            if let Ok(running) = serde_json::from_slice::<Running>(&fs::read(&path)?)
                && (running.is_found() || began.elapsed() > LINGER)
            {
                return Ok(Claim::Server(running));
            }
            if began.elapsed() > PATIENCE {
                bail!("another tickd command is using {}; wait for it to end", self.dir.display());
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

impl Lock {
    pub fn announce(&self, url: &str) -> Result<()> {
        Ok((&self.0).write_all(&serde_json::to_vec(&Running { url: url.into(), pid: std::process::id() })?)?)
    }
}
