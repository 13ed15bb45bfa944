//! What a guard does to a sandbox after bubblewrap has made it, and before its command runs.

use std::{
    io::{self, PipeReader, PipeWriter},
    os::fd::AsRawFd,
    process::{Child, Command},
};

use rustix::{
    io::{FdFlags, fcntl_setfd},
    process::Pid,
};
use serde::Deserialize;

#[cfg(target_os = "linux")]
use super::inside;
use super::preparations::Preparations;

/// bubblewrap waits until this is dropped.
pub struct Gate {
    news: PipeReader,
    _closed: PipeWriter,
    bubblewraps_ends: (PipeWriter, PipeReader),
}

#[derive(Deserialize)]
struct Made {
    #[serde(rename = "child-pid")]
    first_process: i32,
}

impl Gate {
    /// Adds its options to bubblewrap's command, which has no others yet.
    pub fn before(bubblewrap: &mut Command) -> io::Result<Self> {
        let (news, tells) = io::pipe()?;
        let (waits, closed) = io::pipe()?;
        fcntl_setfd(&tells, FdFlags::empty())?;
        fcntl_setfd(&waits, FdFlags::empty())?;
        bubblewrap.arg("--info-fd").arg(tells.as_raw_fd().to_string());
        bubblewrap.arg("--block-fd").arg(waits.as_raw_fd().to_string());
        Ok(Self { news, _closed: closed, bubblewraps_ends: (tells, waits) })
    }

    /// On an error the command does not run. This process must have one thread.
    pub fn open(self, bubblewrap: &mut Child, preparations: &Preparations) -> io::Result<()> {
        drop(self.bubblewraps_ends);
        let made = serde_json::Deserializer::from_reader(io::BufReader::new(&self.news)).into_iter::<Made>().next();
        // With no news bubblewrap has failed, and says why.
        let Some(Made { first_process }) = made.transpose()? else { return Ok(()) };
        let first = Pid::from_raw(first_process).ok_or(io::ErrorKind::InvalidData)?;
        let prepare = || {
            preparations.bounds.iter().try_for_each(|bounds| bounds.put_on(first))?;
            preparations.listening.iter().try_for_each(|listening| inside::listen(first, listening))
        };
        prepare().map_err(|error| {
            let _ = rustix::process::kill_process(first, rustix::process::Signal::KILL);
            let _ = bubblewrap.wait();
            io::Error::other(format!("the sandbox could not be given its limits and hosts: {error}"))
        })
    }
}

#[cfg(not(target_os = "linux"))]
mod inside {
    pub fn listen(_: rustix::process::Pid, _: &crate::sandbox::preparations::Listening) -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}
