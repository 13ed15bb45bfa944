//! Giving the tree its real ports.

use std::{path::PathBuf, sync::Arc};

use jiff::Timestamp;
use tickd_actors::{
    Handle, Ports, Role,
    ports::{Clock, store::Store},
};
use tickd_config::Workspace;

use crate::{catalog, models::Models, sandbox::LocalHost, tools::Tools};

struct SystemClock;

impl Clock for SystemClock {
    /// In whole milliseconds, which is what keys and intervals count in.
    fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
    }
}

/// `private` is what no agent may see, besides what the workspace's layout says.
pub fn wire(workspace: Workspace, store: Arc<dyn Store>, role: Role, private: Vec<PathBuf>) -> Handle {
    let host = Arc::new(LocalHost::new(private));
    let toolbox = Arc::new(Tools::new(host.clone(), catalog::TOOLS));
    let ports = Ports { store, clock: Arc::new(SystemClock), model: Arc::new(Models::default()), host, toolbox };
    Handle::new(ports, workspace, role)
}
