//! Reading a PDF's text in a process of its own, since a stranger's file can make the reader crash, spin or swell.

use std::{
    io::{self, Read, Write},
    process::{ExitCode, Stdio},
    time::Duration,
};

use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::{io::AsyncWriteExt, process::Command};

use super::guard;

/// The first argument of `tickd` that makes it the reader.
pub const WORD: &str = "__pdf";
const LONGEST: Duration = Duration::from_secs(30);
const MOST_MEMORY: u64 = 1 << 30;
const MOST_TEXT: usize = 1 << 20;

pub async fn text_of(pdf: Vec<u8>) -> io::Result<String> {
    let mut reader = Command::new(guard::executable());
    reader.arg(WORD).env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
    let mut child = reader.spawn()?;
    let read = async {
        if let Some(mut stdin) = child.stdin.take() {
            stdin.write_all(&pdf).await?;
        }
        child.wait_with_output().await
    };
    let output = tokio::time::timeout(LONGEST, read).await??;
    let text = String::from_utf8_lossy(&output.stdout);
    match text.trim() {
        _ if !output.status.success() => Err(io::Error::other("its text cannot be read")),
        "" => Err(io::Error::other("it holds no text, as a scan does not")),
        text => Ok(text.into()),
    }
}

pub fn main() -> ExitCode {
    for (resource, most) in [(Resource::Data, MOST_MEMORY), (Resource::Cpu, LONGEST.as_secs()), (Resource::Core, 0)] {
        let _ = setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) });
    }
    let convert = || -> anyhow::Result<()> {
        let mut pdf = Vec::new();
        io::stdin().read_to_end(&mut pdf)?;
        let text = pdf_extract::extract_text_from_mem(&pdf)?;
        Ok(io::stdout()
            .write_all(&text.as_bytes()[..text.floor_char_boundary(MOST_TEXT)])
            .and_then(|()| io::stdout().flush())?)
    };
    convert().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
