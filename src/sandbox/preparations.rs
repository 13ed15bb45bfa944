//! What a guard is told to do to a command before it runs.

use std::{
    fs, io,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
};

use rustix::process::{Pid, Resource, Rlimit};
use serde::{Deserialize, Serialize};

/// A listener for each of the most hosts in a list, with the web's ports and the proxy's.
pub const MAX_LISTENERS: usize = 103;

#[derive(Default, Serialize, Deserialize)]
pub struct Preparations {
    pub bounds: Option<Bounds>,
    pub listening: Option<Listening>,
}

/// The sockets to open in a sandbox's own network, and to hand to the server.
#[derive(Serialize, Deserialize)]
pub struct Listening {
    pub addresses: Vec<IpAddr>,
    pub listeners: Vec<SocketAddr>,
    pub server: PathBuf,
}

impl Preparations {
    pub fn is_empty(&self) -> bool {
        self.bounds.is_none() && self.listening.is_none()
    }
}

/// On memory and processes.
#[derive(Serialize, Deserialize)]
pub enum Bounds {
    Cgroup(PathBuf),
    Rlimits { data_bytes: Option<u64>, processes: Option<u64> },
}

impl Bounds {
    /// On a process that has started no other yet.
    pub fn put_on(&self, process: Pid) -> io::Result<()> {
        match self {
            Self::Cgroup(path) => fs::write(path.join("cgroup.procs"), process.to_string()),
            // Not the address space, of which Node and Go reserve far more than they use.
            Self::Rlimits { data_bytes, processes } => {
                data_bytes.iter().try_for_each(|most| lower(process, Resource::Data, *most))?;
                processes.iter().try_for_each(|most| lower(process, Resource::Nproc, *most))
            }
        }
    }
}

fn lower(process: Pid, resource: Resource, most: u64) -> io::Result<()> {
    let most = Some(rustix::process::getrlimit(resource).maximum.map_or(most, |ours| ours.min(most)));
    let limit = Rlimit { current: most, maximum: most };
    #[cfg(target_os = "linux")]
    rustix::process::prlimit(Some(process), resource, limit)?;
    // With no bubblewrap, the process is this one.
    #[cfg(not(target_os = "linux"))]
    rustix::process::setrlimit(resource, limit).map(|()| drop(process))?;
    Ok(())
}
