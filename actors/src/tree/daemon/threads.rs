//! Chats with people in a sink: one turn for each message, in order, and each answered where it was asked.

use super::{DaemonError, DaemonState};
use crate::{
    ledger::Tx,
    ports::rooms,
    records::{Conversation, Mode, Notification, NotificationKind, Origin, Outcome, Session},
};

impl DaemonState {
    pub(super) async fn start_turns(&mut self) -> Result<(), DaemonError> {
        let is_wanted = std::mem::take(&mut self.look_at_threads) && self.needs.ownership.role.is_unattended();
        if !is_wanted || rooms(&self.ledger().workspace()).next().is_none() {
            return Ok(());
        }
        for conversation in self.ledger().conversations_waiting_for(&self.agent.name).await? {
            let is_busy = conversation.chat.is_some_and(|chat| self.open.contains_key(&chat));
            if !is_busy && self.has_room_for_a_side_session() {
                self.start_turn(conversation).await?;
            }
        }
        Ok(())
    }

    /// The message leaves its queue in the commit that begins the turn. If another has just come, that commit does
    /// not hold, and the newcomer's hint brings us back here.
    async fn start_turn(&mut self, mut conversation: Conversation) -> Result<(), DaemonError> {
        let mut draft = self.draft();
        if let Some(why) = self.refusal_of(Mode::Chat) {
            for said in std::mem::take(&mut conversation.waiting) {
                self.ledger().notice(&mut draft.tx, &said.thread, &format!("That was not answered: {why}"));
            }
            draft.tx.revise(conversation);
            return self.commit(draft).await.map(drop);
        }
        let said = conversation.waiting.remove(0);
        let earlier = match conversation.chat {
            Some(id) if self.has_room_for_a_turn(id).await? => self.ledger().get::<Session>(id).await?,
            _ => None,
        };
        let chat = earlier.unwrap_or(Session { topic: conversation.topic.map(Box::new), ..self.manual(Mode::Chat) });
        draft.tx.revise(Conversation { chat: Some(chat.id), ..conversation });
        self.begin_turn(draft, Session { thread: Some(said.thread.into()), crashes: 0, ..chat }, &said.text).await
    }

    pub(super) fn answer_in_thread(&self, tx: &mut Tx, chat: &Session, outcome: &Outcome) {
        let Some(thread) = &chat.thread else { return };
        match outcome {
            Outcome::Succeeded(reply) => {
                let answer = Notification {
                    session: Some(chat.id),
                    origin: Origin::Session(chat.exposure.clone()),
                    ..Notification::new(&chat.agent, NotificationKind::Answer, reply)
                };
                self.ledger().say_in(tx, thread, answer);
            }
            Outcome::NotSucceeded(failure) => {
                let text = format!("{} could not answer ({}): {}", chat.agent, failure.reason, failure.error);
                self.ledger().notice(tx, thread, &text);
            }
        }
    }
}
