//! Keeping this server's lease, and reading the others'.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;

use super::Needs;
use crate::{
    ledger::Tx,
    messages::{ToAlerts, ToInbox, ownership::Role},
    ports::store::StoreError,
    records::{Definitions, Lease},
    rules::placement::{Cluster, Member},
    util::time::elapsed,
};

const RENEW_EVERY: Duration = Duration::from_secs(1);
/// Commands die this long before the lease does, to allow for clocks that run at different rates.
const MARGIN: Duration = Duration::from_secs(1);
/// After the store comes back, the others get this long to renew before they are given up.
const AMNESTY: Duration = Duration::from_secs(3);
/// Renewals between two looks at everything, in case a hint was lost.
const POLL_EVERY: u32 = 30;

/// What is done about a lease that has run out.
#[derive(Clone, Copy, PartialEq)]
enum Expired {
    Spare,
    Remove,
}

/// Takes this server's place before any daemon starts. On a store of its own there is nothing to do.
pub async fn join(needs: &Needs) -> Result<(), StoreError> {
    if needs.ledger.is_shared().await? {
        needs.ownership.set_cluster(Arc::new(Cluster { me: Some(needs.ownership.server), members: Vec::new() }));
        refresh(needs, Expired::Spare).await?;
    }
    Ok(())
}

pub async fn leave(needs: &Needs) {
    if needs.ownership.cluster().is_shared() {
        let mut tx = Tx::default();
        tx.remove_server(needs.ownership.server);
        let _ = needs.ledger.commit(tx).await;
    }
}

pub async fn keep(needs: Arc<Needs>) {
    let mut connected_since = Instant::now();
    let mut renewed = Instant::now();
    for beat in 1.. {
        tokio::time::sleep(RENEW_EVERY).await;
        // After a gap, whether this process or the store was away, what it knows may be out of date.
        let had_gap = renewed.elapsed() > AMNESTY;
        if had_gap {
            connected_since = Instant::now();
        }
        let expired = if connected_since.elapsed() >= AMNESTY { Expired::Remove } else { Expired::Spare };
        let refreshed = tokio::time::timeout(Lease::LENGTH / 2, refresh(&needs, expired)).await;
        if !refreshed.is_ok_and(|result| result.is_ok()) {
            continue;
        }
        renewed = Instant::now();
        if had_gap {
            needs.ledger.resync();
        } else if beat % POLL_EVERY == 0 {
            needs.addresses.daemons.review_all();
        }
    }
}

/// Renews this server's lease, and takes note of the others'.
async fn refresh(needs: &Needs, expired: Expired) -> Result<(), StoreError> {
    let Needs { ledger, ownership, .. } = needs;
    let asked = Instant::now();
    let known = ownership.cluster();
    let now = ledger.store_time().await?;
    let has_run_out = |lease: &Lease| elapsed(lease.renewed_at, now) > Lease::LENGTH;
    let mut leases = ledger.leases().await?;
    if ownership.role == Role::Offline {
        leases.retain(|lease| !has_run_out(lease));
    } else {
        let own = leases.iter().position(|lease| lease.id == ownership.server).map(|index| leases.remove(index));
        leases.push(renew(needs, own, now).await?);
        needs.host.extend_lease((Lease::LENGTH - MARGIN).saturating_sub(asked.elapsed()));
    }
    leases.sort_by_key(|lease| lease.id);
    let mut members = Vec::new();
    for lease in leases {
        if expired == Expired::Remove && has_run_out(&lease) && remove(needs, &lease).await? {
            continue;
        }
        let definitions =
            match known.member(lease.id).filter(|known| known.lease.definitions_version == lease.definitions_version) {
                Some(known) => known.definitions.clone(),
                None => Arc::new(ledger.get(lease.id).await?.unwrap_or_default()),
            };
        members.push(Member { lease, definitions });
    }
    let cluster = Arc::new(Cluster { me: Some(ownership.server), members });
    ownership.set_cluster(cluster.clone());
    if !cluster.places_alike(&known) {
        let differing: Vec<_> = cluster.disagreements().into_iter().take(20).collect();
        if !differing.is_empty() {
            tracing::warn!("the servers define these agents differently: {}", differing.join(", "));
        }
        needs.addresses.daemons.review_all();
        needs.addresses.alerts.tell(ToAlerts::Round);
        needs.addresses.inbox.tell(ToInbox::Review);
    }
    Ok(())
}

/// `stored` is `None` at the start, and after the others have given this server up.
async fn renew(needs: &Needs, stored: Option<Lease>, now: Timestamp) -> Result<Lease, StoreError> {
    let Needs { ledger, ownership, .. } = needs;
    let workspace = ledger.workspace();
    let runnable = workspace.entries.iter().filter(|(name, file)| file.agent.is_some() && ownership.schedules(name));
    let agents: BTreeMap<_, _> = runnable.map(|(name, file)| (name.clone(), file.digest)).collect();
    let known = ownership.cluster();
    let published = known.member(ownership.server).filter(|me| me.definitions.agents == agents);
    let published = published.map(|me| me.lease.definitions_version);
    let still_current =
        stored.as_ref().map(|lease| lease.definitions_version).filter(|version| Some(*version) == published);
    let lease = Lease {
        id: ownership.server,
        name: format!("{}:{}", needs.host.name(), std::process::id()),
        renewed_at: now,
        leaving: needs.stopping.is_cancelled(),
        definitions_version: still_current.unwrap_or_else(|| ledger.new_id()),
        revision: stored.as_ref().map_or(0, |lease| lease.revision + 1),
    };
    let mut tx = Tx::default();
    match &stored {
        Some(stored) => tx.unchanged(stored).put(&lease),
        None => tx.insert(&lease),
    };
    if still_current.is_none() {
        tx.put(&Definitions { server: ownership.server, agents });
    }
    ledger.commit(tx).await?;
    Ok(lease)
}

/// False if it was renewed just in time.
async fn remove(needs: &Needs, lease: &Lease) -> Result<bool, StoreError> {
    let mut tx = Tx::default();
    tx.unchanged(lease).remove_server(lease.id);
    let removed = needs.ledger.try_commit(tx).await?;
    if removed {
        tracing::warn!("the lease of server {} has run out; its daemons move", lease.name);
    }
    Ok(removed)
}
