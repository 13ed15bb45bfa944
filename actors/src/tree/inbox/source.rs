//! A source's actor: it looks again and again, backs off when that fails, and notices silence.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tickd_config::{Agent, duration};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use crate::{
    agent::intake::{Failed, Look},
    ledger::Ledger,
    messages::{ownership::Ownership, requests::Requests, tasks::Task},
    ports::{AgentSource, Host, sources_of},
    records::IncidentKey,
    rules::{incidents::NewIncident, silence},
    util::{
        time::{doubled, elapsed},
        watched::Watched,
    },
};

/// Between the starts of any two looks, so that a thousand sources do not all hold a connection at once.
const SPACING: Duration = Duration::from_millis(2);
const FIRST_RETRY: Duration = Duration::from_secs(60);
const LONGEST_RETRY: Duration = Duration::from_secs(900);
/// A connection that breaks after this long was a good one.
const STEADY: Duration = Duration::from_secs(60);

/// What the inbox and all its sources share.
pub struct Needs {
    pub ledger: Ledger,
    pub ownership: Arc<Ownership>,
    pub host: Arc<dyn Host>,
    pub requests: Requests,
    /// As `AGENT/SOURCE`, or `*/SINK`.
    pub sources_down: Arc<Watched<BTreeSet<String>>>,
    pub starting: Mutex<()>,
}

impl Needs {
    pub fn set_down(&self, id: &str, is_down: bool) {
        self.sources_down.update(|all| if is_down { all.insert(id.into()) } else { all.remove(id) });
    }
}

#[derive(Clone)]
pub struct Watch {
    pub needs: Arc<Needs>,
    pub agent: Arc<Agent>,
    pub name: String,
}

pub struct SourceActor;

impl Actor for SourceActor {
    type Msg = ();
    type State = Task;
    type Arguments = Watch;

    async fn pre_start(&self, myself: ActorRef<()>, watch: Watch) -> Result<Task, ActorProcessingErr> {
        Ok(Task::spawn(&myself, async move {
            let sources = sources_of(&watch.agent, &watch.needs.ledger.workspace());
            let source = sources.into_iter().find(|source| source.settings.name == watch.name);
            if let Some(source) = source {
                tokio::join!(biased; watch.keep_looking(source), watch.listen_for_silence(source));
            }
        }))
    }
}

impl Watch {
    pub fn id(&self) -> String {
        format!("{}/{}", self.agent.name, self.name)
    }

    fn set_down(&self, is_down: bool) {
        self.needs.set_down(&self.id(), is_down);
    }

    async fn keep_looking(&self, source: AgentSource<'_>) {
        let Needs { ledger, host, starting, .. } = &*self.needs;
        let look =
            Look { ledger, host: &**host, agent: &self.agent, source, on_working: Some(&|| self.set_down(false)) };
        let mut failures = 0;
        let mut has_reconnected = false;
        loop {
            let turn = starting.lock().await;
            sleep(SPACING).await;
            drop(turn);
            let began = Instant::now();
            // Boxed, so that a source at rest does not carry room for a look.
            let result = Box::pin(look.run()).await;
            if result.as_ref().err().is_none_or(|failed| failed.had_caught_up && began.elapsed() >= STEADY) {
                failures = 0;
                has_reconnected = false;
            }
            let pause = match result {
                Ok(()) => source.pause(),
                // A server may close a connection at any time. Only what the next look finds is news.
                Err(Failed { had_caught_up: true, .. }) if !has_reconnected => {
                    has_reconnected = true;
                    Duration::from_millis(200)
                }
                // The store's own alert covers this.
                Err(_) if ledger.fault().is_some() => Duration::from_secs(5),
                Err(Failed { error, .. }) => {
                    Box::pin(self.report(look.incident_key(), &error)).await;
                    failures += 1;
                    let longest =
                        if source.port.backs_off() { source.pause().max(LONGEST_RETRY) } else { source.pause() };
                    doubled(source.pause().min(FIRST_RETRY), failures - 1, longest)
                }
            };
            sleep(pause).await;
        }
    }

    pub async fn report(&self, key: IncidentKey, error: &str) {
        self.set_down(true);
        let message = format!("the source {} does not work: {error}", self.name);
        self.needs.ledger.report(NewIncident::new(&self.agent.name, key, message)).await;
    }

    async fn listen_for_silence(&self, source: AgentSource<'_>) {
        let Some(expected) = source.settings.expect_every else { return };
        loop {
            let wait = Box::pin(self.check_silence(source, expected)).await;
            sleep(wait.min(Duration::from_secs(3600))).await;
        }
    }

    /// Returns how long it is until that could next be news.
    async fn check_silence(&self, source: AgentSource<'_>, expected: Duration) -> Duration {
        let ledger = &self.needs.ledger;
        let Ok(state) = ledger.source_state(&self.agent.name, source.settings).await else { return FIRST_RETRY };
        let last = state.event_at.unwrap_or(state.began_at);
        // After downtime, the source is given the time to bring what came meanwhile.
        let deadline = silence::deadline(last, expected);
        let has_looked =
            state.error.is_some() || state.looked_at.is_some_and(|at| at + source.pause() + FIRST_RETRY >= deadline);
        let left = elapsed(ledger.now(), deadline);
        if !left.is_zero() {
            return left;
        }
        if has_looked {
            let message = format!(
                "the source {} has had no event since {last}, and `expect_every` is {}",
                self.name,
                duration::show(expected)
            );
            ledger
                .report_once(NewIncident::new(&self.agent.name, IncidentKey::Silent(Some(self.name.clone())), message))
                .await;
        }
        expected.min(FIRST_RETRY)
    }
}
