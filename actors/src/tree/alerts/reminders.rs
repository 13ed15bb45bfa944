//! Telling of trouble that no tick will mention: incidents that stay open, and daemons that do not load.

use super::Needs;
use crate::{
    ledger::Tx,
    ports::rooms,
    ports::store::StoreError,
    records::{Daemon, IncidentKey, WORKSPACE},
    rules::incidents::NewIncident,
};

pub async fn remind(Needs { ledger, ownership, .. }: &Needs) -> Result<(), StoreError> {
    if !ownership.owns_chore("reminders") {
        return Ok(());
    }
    let workspace = ledger.workspace();
    let mut commits = Vec::new();
    for incident in ledger.incidents_to_remind_of().await? {
        let mut tx = Tx::default();
        // An agent that was removed can never recover.
        let has_owner = incident.agent == WORKSPACE || ownership.knows(&workspace, &incident.agent);
        if has_owner && !incident.key.is_news() {
            ledger.remind(&mut tx, &incident);
        } else {
            ledger.lapse(&mut tx, &incident);
        }
        commits.push(ledger.try_commit(tx));
    }
    futures_util::future::try_join_all(commits).await.map(drop)
}

/// A broken edit does no harm until the next start, and then its daemon would be gone in silence.
pub async fn tell_of_unloaded(Needs { ledger, ownership, .. }: &Needs) -> Result<(), StoreError> {
    let workspace = ledger.workspace();
    let mut told = ledger.retrying().open_incidents().await?;
    // A source or a sink that has been taken out of its file can never recover.
    for incident in &told {
        let about = workspace.agent(&incident.agent).zip(incident.key.source());
        let is_of_no_sink = |name| incident.agent == WORKSPACE && rooms(&workspace).all(|(sink, _)| sink != name);
        if about.is_some_and(|(agent, name)| agent.sources.iter().all(|source| source.name != name))
            || incident.key.source().is_some_and(is_of_no_sink)
        {
            ledger.resolve(&incident.agent, &incident.key).await;
        }
    }
    told.retain(|incident| incident.key == IncidentKey::NotLoaded);
    for mended in told.iter().filter(|incident| workspace.agent(&incident.agent).is_some()) {
        ledger.resolve(&mended.agent, &mended.key).await;
    }
    for name in workspace.entries.keys() {
        let Err(why) = workspace.find(name) else { continue };
        let is_told = told.iter().any(|incident| incident.agent == *name);
        if is_told || !ownership.schedules(name) || ownership.cluster().defines(name) {
            continue;
        }
        let used_to_run =
            |daemon: Daemon| !daemon.stopped && (daemon.cursor.is_some() || daemon.last_session.is_some());
        if ledger.retrying().get(name).await?.is_some_and(used_to_run) {
            ledger.report(NewIncident::new(name, IncidentKey::NotLoaded, why)).await;
        }
    }
    Ok(())
}
