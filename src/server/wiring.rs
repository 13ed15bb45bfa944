//! Giving the tree its real ports.

use std::sync::Arc;

use jiff::Timestamp;
use tickd_actors::{
    Handle, Ports, Role,
    ports::{Clock, Host, store::Store},
    records::Session,
};
use tickd_config::Workspace;

use crate::{
    catalog,
    models::Models,
    sandbox::{LocalHost, Private},
    tools::Tools,
};

struct SystemClock;

impl Clock for SystemClock {
    /// In whole milliseconds, which is what keys and intervals count in.
    fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
    }
}

pub fn wire(workspace: Workspace, store: Arc<dyn Store>, role: Role, private: Private) -> Handle {
    let host = LocalHost::new(private);
    let toolbox = Arc::new(Tools::new(host.clone(), catalog::TOOLS));
    let ports = Ports {
        store,
        clock: Arc::new(SystemClock),
        model: Arc::new(Models::default()),
        host: Arc::new(host),
        toolbox,
    };
    Handle::new(ports, workspace, role)
}

/// Removes what a killed server has left on disk. A session that is still open needs its temp folder.
pub async fn sweep(handle: &Handle, private: Private) {
    let host = LocalHost::new(private);
    let workspace = handle.workspace();
    let sweeper = host.clone();
    for id in tokio::task::spawn_blocking(move || sweeper.sweep(&workspace)).await.unwrap_or_default() {
        if handle
            .ledger()
            .get::<Session>(id)
            .await
            .is_ok_and(|found| found.is_some_and(|session| !session.status().is_open()))
        {
            host.release(id).await;
        }
    }
}
