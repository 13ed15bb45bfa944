//! What people have written in a sink, and what has been posted there.

use uuid::Uuid;

use super::{Ledger, Tx};
use crate::{
    ports::store::{Scan, StoreError},
    records::{Conversation, Notification, NotificationKind, Post, Thread, WORKSPACE, keys},
};

impl Tx {
    /// Stores the next revision of one that was read, or of one that is new and has none yet.
    pub(crate) fn revise(&mut self, conversation: Conversation) -> &mut Self {
        self.expect::<Conversation>(&conversation.key, Some(conversation.revision).filter(|revision| *revision > 0));
        self.put(&Conversation { revision: conversation.revision + 1, ..conversation })
    }
}

impl Ledger {
    /// Those that have waited longest first.
    pub(crate) async fn conversations_waiting_for(&self, agent: &str) -> Result<Vec<Conversation>, StoreError> {
        self.list(Scan::index(keys::conversations_waiting_for(agent), 100)).await
    }

    pub(crate) async fn posts_of(&self, approval: Uuid) -> Result<Vec<Post>, StoreError> {
        self.list(Scan::index(keys::posts_of(approval), 1000)).await
    }

    /// A conversation's messages go in order, and wait for no others.
    pub(crate) fn say_in(&self, tx: &mut Tx, thread: &Thread, notification: Notification) {
        let about = notification.session.unwrap_or_else(|| self.new_id());
        let notification =
            Notification { key: thread.conversation.clone(), thread: Some(thread.clone().into()), ..notification };
        self.enqueue(tx, std::slice::from_ref(&thread.sink), about, &notification);
    }

    /// In tickd's own name.
    pub(crate) fn notice(&self, tx: &mut Tx, thread: &Thread, text: &str) {
        self.say_in(
            tx,
            thread,
            Notification::new(WORKSPACE, NotificationKind::Notice, self.workspace().mask.text(text)),
        );
    }
}
