//! Carrying out a request that another server has left in the store.

use std::{sync::Arc, time::Duration};

use uuid::Uuid;

use super::Needs;
use crate::{
    ledger::{Ledger, Tx},
    messages::ToCluster,
    ports::store::StoreError,
    records::{Answer, Daemon, ForwardedRequest, Forwarding, Lease},
};

/// For requests whose hint was lost, or whose daemon has only now become this server's.
pub async fn look_out(needs: Arc<Needs>) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        for request in needs.ledger.forwarded_requests().await.unwrap_or_default() {
            needs.addresses.cluster.tell(ToCluster::Forwarded(request.id));
        }
    }
}

/// Taking it is a commit of its own, so it is carried out at most once.
pub async fn take_up(needs: &Needs, id: Uuid) -> Result<(), StoreError> {
    let ledger = &needs.ledger;
    let Some(mut forwarded) = ledger.get::<ForwardedRequest>(id).await? else { return Ok(()) };
    let now = ledger.store_time().await?;
    if now > forwarded.expires + Lease::LENGTH {
        let mut tx = Tx::default();
        tx.delete(&forwarded);
        return ledger.commit(tx).await;
    }
    let Forwarding::Waiting(request) = forwarded.state.clone() else { return Ok(()) };
    let owner = ledger.get::<Daemon>(&forwarded.agent).await?.and_then(|daemon| daemon.owner);
    if now > forwarded.expires || owner != Some(needs.ownership.server) {
        return Ok(());
    }
    advance(ledger, &mut forwarded, Forwarding::Taken).await?;
    let state = match needs.requests.send_here(&forwarded.agent, request.clone()).await {
        Ok(Answer::Elsewhere) => Forwarding::Waiting(request),
        answer => Forwarding::Done(answer),
    };
    advance(ledger, &mut forwarded, state).await
}

async fn advance(ledger: &Ledger, forwarded: &mut ForwardedRequest, state: Forwarding) -> Result<(), StoreError> {
    let mut tx = Tx::default();
    tx.unchanged(forwarded);
    forwarded.state = state;
    tx.put(forwarded);
    ledger.commit(tx).await
}
