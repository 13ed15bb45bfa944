//! Asking an actor for something and waiting for its answer, on this server or through the store on another.

use std::{sync::Arc, time::Duration};

use tokio::sync::{Semaphore, SemaphorePermit, oneshot};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{NoteQuery, ToDaemon, ToInbox, ToMemory, ToRoot, addresses::Addresses, ownership::Ownership};
use crate::{
    ledger::{Ledger, Tx},
    records::{Answer, DaemonRequest, ForwardedRequest, Forwarding, NewEvent, Note, RequestError, Session, Triggered},
};

/// Requests that may be in the tree's mailboxes at once.
const MAX_WAITING: usize = 4096;
/// How long a request waits for its actor, restarts included.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long another server has to take up a forwarded request. Its answer is awaited a second longer.
const FORWARDING_TIME: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug)]
pub struct Opened {
    pub how: Triggered,
    pub session: Uuid,
}

#[derive(Clone)]
pub struct Requests {
    ledger: Ledger,
    addresses: Arc<Addresses>,
    ownership: Arc<Ownership>,
    stopping: CancellationToken,
    room: Arc<Semaphore>,
}

pub(crate) fn shutting_down() -> RequestError {
    RequestError::Unavailable("the server is shutting down".into())
}

impl Requests {
    pub(crate) fn new(
        ledger: Ledger,
        addresses: Arc<Addresses>,
        ownership: Arc<Ownership>,
        stopping: CancellationToken,
    ) -> Self {
        Self { ledger, addresses, ownership, stopping, room: Arc::new(Semaphore::new(MAX_WAITING)) }
    }

    /// Mailboxes are unbounded, so a request takes one of these before it is sent.
    fn admit(&self) -> Result<SemaphorePermit<'_>, RequestError> {
        let full = |_| RequestError::Full(format!("{MAX_WAITING} requests are waiting already; try again shortly"));
        self.room.try_acquire().map_err(full)
    }

    /// Never gives [`Answer::Elsewhere`].
    pub async fn send(&self, agent: &str, request: DaemonRequest) -> Result<Answer, RequestError> {
        match self.send_here(agent, request.clone()).await? {
            Answer::Elsewhere if self.ownership.cluster().is_shared() => self.forward(agent, request).await,
            Answer::Elsewhere => Err(RequestError::Unavailable(format!("`{agent}` is restarting; try again"))),
            answer => Ok(answer),
        }
    }

    /// For a request that opens a session.
    pub async fn open(&self, agent: &str, request: DaemonRequest) -> Result<Opened, RequestError> {
        match self.send(agent, request).await? {
            Answer::Opened(how, session) => Ok(Opened { how, session }),
            _ => Err(RequestError::Invalid("that request opens no session".into())),
        }
    }

    /// Cancels an open session. A delegate's is cancelled together with the session that it works for.
    pub async fn cancel(&self, session: &Session) -> Result<(), RequestError> {
        let mut top = session.clone();
        while let Some(parent) = top.parent.filter(|_| top.status().is_open()) {
            top = self.ledger.session(parent).await?;
        }
        if !top.status().is_open() {
            return Err(RequestError::Conflict(format!("that session has ended already, as {}", top.status())));
        }
        self.send(&top.agent, DaemonRequest::Cancel(top.id)).await.map(drop)
    }

    pub(crate) async fn send_here(&self, agent: &str, request: DaemonRequest) -> Result<Answer, RequestError> {
        let _room = self.admit()?;
        if let Some(fault) = self.ledger.fault() {
            return Err(RequestError::Unavailable(fault));
        }
        let answer = tokio::time::timeout(PATIENCE, self.ask_daemon(agent, request)).await;
        answer.unwrap_or_else(|_| Err(no_answer(agent)))
    }

    async fn ask_daemon(&self, agent: &str, request: DaemonRequest) -> Result<Answer, RequestError> {
        if matches!(request, DaemonRequest::Start { .. }) {
            self.addresses.root.ask(|done| ToRoot::Unpark(agent.into(), done)).await;
        }
        if self.stopping.is_cancelled() && !self.addresses.daemons.is_up(agent) {
            return if self.ownership.cluster().is_shared() { Ok(Answer::Elsewhere) } else { Err(shutting_down()) };
        }
        let (reply, answer) = oneshot::channel();
        let daemon = self.addresses.daemons.running(agent).await?;
        daemon.cast(ToDaemon::Request(request, reply)).map_err(|_| no_answer(agent))?;
        answer.await.map_err(|_| no_answer(agent))?
    }

    /// Has the daemon's owner, whichever server that is or becomes, carry out a request.
    async fn forward(&self, agent: &str, request: DaemonRequest) -> Result<Answer, RequestError> {
        let forwarded = ForwardedRequest {
            id: self.ledger.new_id(),
            agent: agent.into(),
            expires: self.ledger.store_time().await? + FORWARDING_TIME,
            state: Forwarding::Waiting(request),
        };
        let watch = self.ledger.watch(forwarded.id);
        let mut tx = Tx::default();
        tx.put(&forwarded);
        self.ledger.commit(tx).await?;
        let answered = async {
            loop {
                watch.changed(Duration::from_millis(250)).await;
                if let Ok(Some(ForwardedRequest { state: Forwarding::Done(answer), .. })) =
                    self.ledger.get(forwarded.id).await
                {
                    return answer;
                }
            }
        };
        let answer = tokio::time::timeout(FORWARDING_TIME + Duration::from_secs(1), answered).await;
        let mut tx = Tx::default();
        tx.delete(&forwarded);
        let _ = self.ledger.commit(tx).await;
        let silent = format!("the server that owns `{agent}` did not answer; another takes over within 15 s");
        answer.unwrap_or(Err(RequestError::Unavailable(silent)))
    }

    /// Returns once the event is durable.
    pub async fn accept_event(&self, agent: &str, event: NewEvent) -> Result<Uuid, RequestError> {
        let _room = self.admit()?;
        let asked =
            self.addresses.inbox.ask(|reply| ToInbox::Accept { agent: agent.into(), event: event.into(), reply });
        let answer = tokio::time::timeout(PATIENCE, asked).await.ok().flatten();
        let silent = || {
            RequestError::Unavailable("the inbox did not answer; send it again with the same Idempotency-Key".into())
        };
        answer.ok_or_else(silent)?
    }

    /// Best first.
    pub async fn search_notes(&self, scopes: &[&str], text: &str, limit: usize) -> Result<Vec<Note>, RequestError> {
        self.search_notes_as_of(scopes, text, limit, Duration::ZERO).await
    }

    pub(crate) async fn search_notes_as_of(
        &self,
        scopes: &[&str],
        text: &str,
        limit: usize,
        staleness: Duration,
    ) -> Result<Vec<Note>, RequestError> {
        let _room = self.admit()?;
        let scopes = scopes.iter().map(|scope| scope.to_string()).collect();
        let query = NoteQuery { scopes, text: text.into(), limit, staleness };
        let found = self.addresses.memory.ask(|reply| ToMemory::Search(query, reply)).await;
        let found = found.unwrap_or(Err("it is restarting".into()));
        let ids = found.map_err(|why| RequestError::Unavailable(format!("memory search failed: {why}")))?;
        let notes = futures_util::future::try_join_all(ids.iter().map(|id| self.ledger.get::<Note>(id))).await?;
        Ok(notes.into_iter().flatten().collect())
    }
}

fn no_answer(agent: &str) -> RequestError {
    RequestError::Unavailable(format!("`{agent}` did not answer; see `tickd status` before you try again"))
}
