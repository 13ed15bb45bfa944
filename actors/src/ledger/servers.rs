//! What servers store about themselves, and what they pass to each other.

use jiff::Timestamp;
use uuid::Uuid;

use super::{Ledger, Tx};
use crate::{
    ports::store::{Change, Scan, StoreError},
    records::{Checkpoint, ForwardedRequest, Kind, Lease},
};

impl Tx {
    /// Holds only if that server's lease has been removed.
    pub(crate) fn server_is_gone(&mut self, server: Uuid) -> &mut Self {
        self.expect::<Lease>(server, None)
    }

    pub(crate) fn remove_server(&mut self, server: Uuid) {
        self.change(Change::Delete(Kind::Lease, server.to_string()));
        self.change(Change::Delete(Kind::Definitions, server.to_string()));
    }
}

impl Ledger {
    pub(crate) async fn is_shared(&self) -> Result<bool, StoreError> {
        Ok(self.store().shared_time().await?.is_some())
    }

    /// The one clock that all servers agree on.
    pub(crate) async fn store_time(&self) -> Result<Timestamp, StoreError> {
        Ok(self.store().shared_time().await?.unwrap_or(self.now()))
    }

    pub(crate) async fn leases(&self) -> Result<Vec<Lease>, StoreError> {
        self.all(Scan::ids("", 100)).await
    }

    pub(crate) async fn forwarded_requests(&self) -> Result<Vec<ForwardedRequest>, StoreError> {
        self.list(Scan::ids("", 100)).await
    }

    pub(crate) async fn mark_alive(&self) -> Result<(), StoreError> {
        let mut tx = Tx::default();
        tx.put(&Checkpoint { name: Checkpoint::ALIVE.into(), at: self.now() });
        self.commit(tx).await
    }

    /// When some server was last known to be up.
    pub(crate) async fn last_alive(&self) -> Result<Timestamp, StoreError> {
        Ok(self.get::<Checkpoint>(Checkpoint::ALIVE).await?.map_or(Timestamp::MIN, |alive| alive.at))
    }
}
