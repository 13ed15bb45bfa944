//! What people and other agents ask of a daemon.

use tokio::sync::oneshot;
use uuid::Uuid;

use super::{DaemonError, DaemonState, Draft};
use crate::{
    agent::profile,
    messages::requests::shutting_down,
    ports::store::StoreError,
    records::{
        Answer, DaemonRequest, Entry, IncidentKey, Mode, Outcome, Phase, Reason, RequestError, Session, Step, Topic,
        Trigger, Triggered,
    },
    rules::conflict::Arrival,
};

/// Tasks and chats of one agent that may be open at once.
const MAX_SIDE_SESSIONS: usize = 16;
const MAX_CHAT_STEPS: usize = 10_000;

/// Why a request has no answer: the asker's doing, or the daemon's own trouble.
enum Unanswered {
    Refused(RequestError),
    Failed(DaemonError),
}

impl From<RequestError> for Unanswered {
    fn from(error: RequestError) -> Self {
        Self::Refused(error)
    }
}

impl From<DaemonError> for Unanswered {
    fn from(error: DaemonError) -> Self {
        Self::Failed(error)
    }
}

impl From<StoreError> for Unanswered {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.into())
    }
}

fn conflict(why: impl Into<String>) -> Unanswered {
    RequestError::Conflict(why.into()).into()
}

impl DaemonState {
    pub(super) async fn answer(
        &mut self,
        request: DaemonRequest,
        reply: oneshot::Sender<Result<Answer, RequestError>>,
    ) -> Result<(), DaemonError> {
        let _ = match self.handle_request(request).await {
            Ok(answer) => reply.send(Ok(answer)),
            Err(Unanswered::Refused(error)) => reply.send(Err(error)),
            Err(Unanswered::Failed(error)) => return Err(error),
        };
        Ok(())
    }

    async fn handle_request(&mut self, request: DaemonRequest) -> Result<Answer, Unanswered> {
        if !self.in_charge {
            self.review().await?;
        }
        if !self.in_charge {
            return Ok(Answer::Elsewhere);
        }
        if request.starts_work() && self.is_stopping() {
            return Err(shutting_down().into());
        }
        if request.starts_work() && !self.runs() {
            let why = format!("no server is running `{}`; run `tickd start`", self.agent.name);
            return Err(RequestError::Unavailable(why).into());
        }
        match request {
            DaemonRequest::FirstCycle if let Some(tick) = self.record.tick.or(self.latest_tick) => {
                Ok(Answer::Opened(Triggered::Started, tick))
            }
            DaemonRequest::Trigger | DaemonRequest::FirstCycle => self.trigger(self.ledger().new_id(), None).await,
            DaemonRequest::TriggerAs(id) if self.ledger().get::<Session>(id).await?.is_some() => {
                Ok(Answer::Opened(Triggered::Started, id))
            }
            DaemonRequest::TriggerAs(id) => self.trigger(id, None).await,
            DaemonRequest::ChatFrom { message, from } => self.chat_from(from, message).await,
            DaemonRequest::TriggerWith { input } => self.trigger(self.ledger().new_id(), Some(input)).await,
            DaemonRequest::Backfill(_) if self.record.backfill.is_some() => {
                let name = &self.agent.name;
                Err(conflict(format!(
                    "`{name}` has a backfill under way; wait, or run `tickd backfill {name} --cancel`"
                )))
            }
            DaemonRequest::Backfill(backfill) => Ok(self.begin_backfill(&backfill).await.map(|()| Answer::Done)?),
            DaemonRequest::CancelBackfill if self.record.backfill.is_none() => {
                Err(conflict(format!("`{}` has no backfill under way", self.agent.name)))
            }
            DaemonRequest::CancelBackfill => Ok(self.cancel_backfill().await.map(|()| Answer::Done)?),
            DaemonRequest::Start { reset_cursor } => self.set_stopped(false, reset_cursor).await,
            DaemonRequest::Stop => self.set_stopped(true, false).await,
            DaemonRequest::Cancel(id) => self.cancel(id).await,
            DaemonRequest::Task(input) => self.open_side_session(self.manual(Mode::Task), input).await,
            DaemonRequest::Chat { message, session: None } => {
                self.open_side_session(self.manual(Mode::Chat), message).await
            }
            DaemonRequest::Chat { message, session: Some(id) } => self.continue_chat(id, message).await,
        }
    }

    pub(super) fn manual(&self, mode: Mode) -> Session {
        self.ledger().new_session(&self.agent.name, mode, Trigger::Manual)
    }

    async fn trigger(&mut self, id: Uuid, input: Option<String>) -> Result<Answer, Unanswered> {
        // Whoever triggers a tick that waits for its provider wants it tried now. Input needs a tick of its own.
        if let Some(&Session { id, phase: Phase::AwaitingRetry { .. }, .. }) = self.current().map(|open| &open.session)
            && input.is_none()
        {
            self.resume(id).await?;
            return Ok(Answer::Opened(Triggered::Started, id));
        }
        let input = input.map(|text| self.ledger().workspace().mask.text(&text).into_owned());
        let session = Session { id, input, ..self.manual(Mode::Daemon) };
        let how = match self.arrive(session).await? {
            Arrival::Start => Triggered::Started,
            Arrival::Queue => Triggered::Queued,
            Arrival::Restart => Triggered::Restarted,
            Arrival::Skip(_) => Triggered::Skipped,
        };
        Ok(Answer::Opened(how, id))
    }

    async fn cancel(&mut self, id: Uuid) -> Result<Answer, Unanswered> {
        if self.record.open_sessions().all(|open| open != id) {
            return Err(conflict("that session has ended already"));
        }
        self.end(id, Outcome::ended(Reason::Cancelled, "it was cancelled")).await?;
        Ok(Answer::Done)
    }

    async fn set_stopped(&mut self, stopped: bool, reset_cursor: bool) -> Result<Answer, Unanswered> {
        // Slots that fell due before this belong to the state that it was in.
        self.settle_due_slots(self.agent.schedule.jitter, self.schedules() && !self.is_stopping()).await?;
        let now = self.now();
        let mut draft = self.draft();
        draft.record.stopped = stopped;
        if reset_cursor && draft.record.cursor.is_some_and(|cursor| cursor > now) {
            draft.record.cursor = Some(now);
            draft.record.last_unrun = None;
            if let Some(incident) = self.ledger().incident(&self.agent.name, &IncidentKey::Clock).await? {
                draft.tx.delete(&incident);
            }
        }
        self.commit(draft).await?;
        self.look_at_inbox = true;
        self.run_due_and_rearm().await?;
        Ok(Answer::Done)
    }

    async fn continue_chat(&mut self, id: Uuid, message: String) -> Result<Answer, Unanswered> {
        let session = self.own_session(id).await?;
        if session.mode != Mode::Chat {
            let fix = "leave the session out to start one, or start one from it";
            return Err(conflict(format!("that is a {} session, which a chat cannot continue; {fix}", session.mode)));
        }
        if session.status().is_open() {
            return Err(conflict("that chat is still answering; wait for it"));
        }
        self.open_side_session(Session { crashes: 0, thread: None, ..session }, message).await
    }

    async fn chat_from(&mut self, from: Uuid, message: String) -> Result<Answer, Unanswered> {
        self.own_session(from).await?;
        let topic = Topic { session: Some(from), delivery: None };
        self.open_side_session(Session { topic: Some(topic.into()), ..self.manual(Mode::Chat) }, message).await
    }

    async fn own_session(&self, id: Uuid) -> Result<Session, Unanswered> {
        let name = &self.agent.name;
        let session = self.ledger().get::<Session>(id).await?.filter(|session| session.agent == *name);
        Ok(session.ok_or_else(|| RequestError::NotFound(format!("`{name}` has no session {id}")))?)
    }

    async fn open_side_session(&mut self, session: Session, text: String) -> Result<Answer, Unanswered> {
        let id = session.id;
        if let Some(why) = self.refusal_of(session.mode) {
            return Err(conflict(why));
        }
        if !self.has_room_for_a_side_session() {
            let why =
                format!("`{}` has {MAX_SIDE_SESSIONS} tasks and chats open; wait for one to end", self.agent.name);
            return Err(RequestError::Full(why).into());
        }
        if !self.has_room_for_a_turn(id).await? {
            return Err(conflict(format!("that chat has reached {MAX_CHAT_STEPS} steps; start a new one")));
        }
        self.begin_turn(self.draft(), session, &text).await?;
        Ok(Answer::Opened(Triggered::Started, id))
    }

    pub(super) fn refusal_of(&self, mode: Mode) -> Option<String> {
        let why = if self.retired {
            "its file is gone".into()
        } else if self.agent.model().is_none() {
            "it has no model".into()
        } else if profile(&self.agent, mode).is_none() {
            format!("enable `modes.{mode}` in its agent.json")
        } else {
            return None;
        };
        Some(format!("`{}` takes no {mode}; {why}", self.agent.name))
    }

    pub(super) fn has_room_for_a_side_session(&self) -> bool {
        self.record.side_sessions.len() < MAX_SIDE_SESSIONS
    }

    pub(super) async fn has_room_for_a_turn(&self, chat: Uuid) -> Result<bool, StoreError> {
        Ok(self.next_index(chat).await? < MAX_CHAT_STEPS)
    }

    async fn next_index(&self, session: Uuid) -> Result<usize, StoreError> {
        Ok(self.ledger().last_step(session).await?.map_or(0, |last| last.index + 1))
    }

    pub(super) async fn begin_turn(
        &mut self,
        mut draft: Draft,
        session: Session,
        text: &str,
    ) -> Result<(), DaemonError> {
        let index = self.next_index(session.id).await?;
        let entry = Entry::Input { text: self.ledger().workspace().mask.text(text).into_owned() };
        draft.tx.put(&Step { session: session.id, index, at: self.now(), elapsed_ms: 0, entry });
        self.launch(draft, session).await
    }
}
