//! Which incidents a session that went well shows to be over.

use std::collections::BTreeSet;

use tickd_config::{Agent, WakeOn};

use crate::{
    World,
    incidents::{self, Trouble},
    records::{Incident, Outcome, Reason, Session, Status, Step, Usage, WORKSPACE},
    rules::{
        budget::{self, Standing},
        journal,
    },
    store::{Db, Scan, StoreError, Tx},
    tick::approval,
};

/// After a task, a chat or a delegation. An agent that is no daemon may never have a tick to end what these raised.
pub(crate) async fn after_job(
    world: &World,
    db: &Db,
    tx: &mut Tx,
    agent: &Agent,
    session: &Session,
    steps: &[Step],
) -> Result<(), StoreError> {
    if agent.daemon { Ok(()) } else { after(world, db, tx, agent, session, steps, &[]).await }
}

/// Ends those that it did not raise again.
pub(crate) async fn after(
    world: &World,
    db: &Db,
    tx: &mut Tx,
    agent: &Agent,
    session: &Session,
    steps: &[Step],
    raising: &[Trouble],
) -> Result<(), StoreError> {
    let (workspace, now) = (world.workspace(), world.now());
    let idle = session.status() == Status::Idle;
    if !idle && session.status() != Status::Succeeded {
        return Ok(());
    }
    let mut raised: BTreeSet<_> = raising.iter().map(|trouble| trouble.key.as_str()).collect();
    raised.extend(journal::alerted(steps));
    // A precheck that looks for trouble and finds none keeps the model, which raised the alert, from ever running.
    let all_clear = session.outcome().and_then(Outcome::failure).is_some_and(|f| f.reason == Reason::PrecheckQuiet)
        && agent.precheck.as_ref().is_some_and(|precheck| precheck.wake_on != WakeOn::Change);
    let thought = session.usage != Usage::default();
    let shared =
        (workspace.settings.budget != Default::default() && thought).then_some((WORKSPACE, &workspace.settings.budget));
    for (owner, ceiling) in [(agent.name.as_str(), &agent.budget)].into_iter().chain(shared) {
        for incident in db.list::<Incident>(Scan::ids(Incident::id_of(owner, ""), 1000)).await? {
            let key = incident.key.as_str();
            let over = match key {
                _ if raised.contains(key) || approval::is_about_one(key) => false,
                // The outbox ends it, when a result gets through.
                _ if let Some(to) = key.strip_prefix(incidents::UNDELIVERED) => {
                    agent.deliver_to.iter().all(|name| name != to)
                }
                _ if idle => incidents::ENDED_BY_IDLE.contains(&key) || all_clear && incidents::is_models_key(key),
                // A tick that was in flight may succeed after the ceiling is reached.
                _ if key == incidents::BUDGET_WARNING || key == Reason::Budget.word() => {
                    match budget::daily(db.tally(&budget::tally_of(owner, &workspace.settings, now)).await?, ceiling) {
                        Standing::Fine => true,
                        Standing::Near(_) => key != incidents::BUDGET_WARNING,
                        Standing::Spent(_) => false,
                    }
                }
                _ => true,
            };
            if over {
                incidents::recover(&workspace, tx, &incident, Some(session.id), now);
            }
        }
    }
    Ok(())
}
