//! A channel's actor: it keeps one connection for all the sinks that share a token, and backs off when that fails.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use ractor::{Actor, ActorProcessingErr, ActorRef};

use super::{
    Needs,
    commands::{self, Command},
    people::Hearing,
};
use crate::{
    messages::tasks::Task,
    ports::{Act, Channel, Heard, Listener, Sink, SinkError, rooms, sink_named},
    records::{IncidentKey, RequestError, WORKSPACE},
    rules::incidents::NewIncident,
    util::{text, time::doubled, watched::Watched},
};

const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Failures in a row, about half a minute's worth, before anybody is told. Connections that last for days do break.
const PATIENCE: u32 = 6;
/// Strangers are logged once each, until there have been this many.
const MAX_STRANGERS: usize = 1000;

#[derive(Clone)]
pub struct Line {
    needs: Arc<Needs>,
    pub connection: String,
    /// The first of its sinks, which stands for them all.
    sink: String,
}

pub struct ChannelActor;

impl Actor for ChannelActor {
    type Msg = ();
    type State = Task;
    type Arguments = Line;

    async fn pre_start(&self, myself: ActorRef<()>, line: Line) -> Result<Task, ActorProcessingErr> {
        Ok(Task::spawn(&myself, async move {
            let workspace = line.needs.ledger.workspace();
            if let Some((_, channel)) = sink_named(&workspace, &line.sink).and_then(Sink::channel) {
                Listening { line, failures: 0.into(), strangers: Watched::default() }.keep_on(channel).await;
            }
        }))
    }
}

impl Line {
    /// Those that fall to this server.
    pub fn all(needs: &Arc<Needs>) -> Vec<Self> {
        let mut lines: Vec<Self> = Vec::new();
        for (sink, room) in rooms(&needs.ledger.workspace()) {
            let connection = &room.connection;
            let is_ours = needs.ownership.role.is_unattended() && needs.ownership.owns_chore(connection);
            if is_ours && lines.iter().all(|line| line.connection != *connection) {
                lines.push(Self { needs: needs.clone(), connection: connection.clone(), sink: sink.into() });
            }
        }
        lines
    }

    pub fn id(&self) -> String {
        format!("{WORKSPACE}/{}", self.sink)
    }

    fn incident_key(&self) -> IncidentKey {
        IncidentKey::Source(self.sink.clone())
    }

    pub async fn report(&self, error: &str) {
        let message = format!("no message or tap from the sink {} is heard: {error}", self.sink);
        self.needs.ledger.report(NewIncident::new(WORKSPACE, self.incident_key(), message)).await;
    }
}

struct Listening {
    line: Line,
    /// In a row.
    failures: AtomicU32,
    strangers: Watched<BTreeSet<String>>,
}

impl Listening {
    async fn keep_on(&self, channel: &dyn Channel) {
        loop {
            let ended = channel.listen(self).await;
            let failures = self.failures.fetch_add(1, Relaxed);
            let mut pause = doubled(Duration::from_millis(500), failures, LONGEST_PAUSE);
            if let Err(error) = ended {
                let why = text::line(&self.line.needs.ledger.workspace().mask.text(&error.message), 500);
                tracing::warn!("the sink {} is not heard for now: {why}", self.line.sink);
                self.line.needs.set_down(&self.line.id(), true);
                if error.permanent || failures >= PATIENCE {
                    self.line.report(&why).await;
                }
                pause = pause.max(error.retry_after.unwrap_or_default());
            }
            tokio::time::sleep(pause).await;
        }
    }

    fn log_stranger(&self, heard: &Heard) {
        let Heard { person, place, .. } = heard;
        let is_new = self.strangers.update(|all| {
            if all.len() >= MAX_STRANGERS {
                all.clear();
            }
            all.insert(format!("{person} {place}"))
        });
        if is_new {
            let name = text::line(heard.name.as_deref().unwrap_or("somebody"), 60);
            tracing::warn!(
                "{name} was ignored in the chat {place}, by the sink {}; to hear them there, add {person} to its `people`",
                self.line.sink
            );
        }
    }
}

#[async_trait]
impl Listener for Listening {
    async fn connected(&self) {
        self.failures.store(0, Relaxed);
        self.line.needs.set_down(&self.line.id(), false);
        self.line.needs.ledger.resolve(WORKSPACE, &self.line.incident_key()).await;
    }

    async fn hear(&self, heard: Heard) -> Result<Option<String>, SinkError> {
        let workspace = self.line.needs.ledger.workspace();
        let Some(hearing) = Hearing::of(&self.line.needs, &workspace, &self.line.connection, &heard) else {
            self.log_stranger(&heard);
            return Ok(Some(format!("You may not decide here. Your id is {}.", heard.person)));
        };
        act(&hearing, &heard.act).await.map_err(|error| SinkError::passing(error.to_string()))
    }
}

/// After an error it has not been dealt with, and must be heard again.
async fn act<'a>(hearing: &Hearing<'a>, act: &'a Act) -> Result<Option<String>, RequestError> {
    let written = match act {
        Act::Tap(data) => return hearing.tap(data).await.map(Some),
        Act::Message(written) => written,
    };
    let incoming = hearing.incoming(written).await?;
    match Command::parse(&written.text).filter(|_| written.is_to_the_bot) {
        Some(command) => commands::carry_out(hearing, &incoming, command).await?,
        None => hearing.message(&incoming).await?,
    }
    Ok(None)
}
