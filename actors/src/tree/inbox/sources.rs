//! Looking at the sources of the agents that events wake. The others look at theirs when they tick.

use std::time::Duration;

use super::Needs;
use crate::{
    agent::intake::look_at_sources,
    ports::sources_of,
    records::{IncidentKey, Reason},
    rules::incidents::NewIncident,
};

const POLL_EVERY: Duration = Duration::from_secs(60);
const KEY: IncidentKey = IncidentKey::Failure(Reason::Source);

pub async fn poll(needs: Needs) {
    loop {
        look_once(&needs).await;
        tokio::time::sleep(POLL_EVERY).await;
    }
}

async fn look_once(Needs { ledger, ownership, requests }: &Needs) {
    let workspace = ledger.workspace();
    for agent in workspace.agents() {
        if !agent.schedule.wake_on_event
            || sources_of(agent, &workspace).is_empty()
            || !ownership.looks_after(&agent.name)
        {
            continue;
        }
        match look_at_sources(ledger, requests, agent).await {
            // With nothing new to wake it, no tick would show that the trouble is over.
            Ok(()) => ledger.resolve(&agent.name, &KEY).await,
            Err(error) => ledger.report(NewIncident::new(&agent.name, KEY, error)).await,
        }
    }
}
