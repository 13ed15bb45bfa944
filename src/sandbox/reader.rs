//! Reading a stranger's file in a process of its own, since the file can make its reader crash, spin or swell.

use std::{
    io::{self, Read, Write},
    process::{ExitCode, Stdio},
    time::Duration,
};

use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::{io::AsyncWriteExt, process::Command};

use super::guard;

const LONGEST: Duration = Duration::from_secs(30);
const MOST_MEMORY: u64 = 1 << 30;

pub struct Reader {
    /// The first argument of `tickd` that makes it this reader.
    pub word: &'static str,
    pub convert: fn(&[u8]) -> anyhow::Result<Vec<u8>>,
}

impl Reader {
    /// `None` if the input was too much for it. An error says nothing of the input.
    pub async fn run(&self, input: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let mut reader = Command::new(guard::executable());
        reader.arg(self.word).env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        // In a group of its own, so that Ctrl+C at the server's terminal does not pass for a bad input.
        let mut child = reader.process_group(0).kill_on_drop(true).spawn()?;
        let read = async {
            child.stdin.take()?.write_all(input).await.ok()?;
            child.wait_with_output().await.ok()
        };
        let output = tokio::time::timeout(2 * LONGEST, read).await?;
        Ok(output.filter(|output| output.status.success()).map(|output| output.stdout))
    }

    pub fn main(&self) -> ExitCode {
        for (resource, most) in [(Resource::Data, MOST_MEMORY), (Resource::Cpu, LONGEST.as_secs()), (Resource::Core, 0)]
        {
            let _ = setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) });
        }
        let pipe = || -> anyhow::Result<()> {
            let mut input = Vec::new();
            io::stdin().read_to_end(&mut input)?;
            io::stdout().write_all(&(self.convert)(&input)?)?;
            Ok(io::stdout().flush()?)
        };
        pipe().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
    }
}
