//! Handing a delivery to a sink, with the buttons and the link that only exist while it goes out.

use tickd_config::Workspace;
use uuid::Uuid;

use crate::{
    ledger::Ledger,
    ports::{Outgoing, Revision, Sink, SinkError},
    records::{Delivery, NotificationKind, Post},
    rules::{approvals, links},
};

pub struct Posting<'a> {
    pub ledger: &'a Ledger,
    pub workspace: &'a Workspace,
    pub name: &'a str,
    pub sink: &'a dyn Sink,
}

impl Posting<'_> {
    pub async fn send(&self, delivery: &Delivery) -> Result<Option<Post>, SinkError> {
        let notification = &delivery.notification;
        let mut outgoing = Outgoing::plain(self.workspace, delivery);
        let approval = notification.approval.filter(|_| delivery.part.number == delivery.part.of);
        match approval {
            Some(id) if notification.kind == NotificationKind::Settled && self.sink.channel().is_some() => {
                return self.revise_posts(id, &notification.text).await.map(|()| None);
            }
            Some(id) => self.add_ways_to_decide(&mut outgoing, id).await?,
            None => {}
        }
        let message = self.sink.send(&outgoing).await?.filter(|_| self.sink.channel().is_some());
        Ok(message.map(|message| Post {
            delivery: Some(delivery.id),
            approval,
            conversation: notification.thread.as_ref().and_then(|thread| thread.conversation.clone()),
            ..Post::new(&message, self.name, self.ledger.now())
        }))
    }

    async fn add_ways_to_decide(&self, outgoing: &mut Outgoing<'_>, id: Uuid) -> Result<(), SinkError> {
        let Some(approval) = self.ledger.waiting_approval(id).await? else { return Ok(()) };
        outgoing.link = links::link(&approval, self.name, &self.workspace.settings);
        if outgoing.link.is_some() || self.sink.channel().is_some() {
            let shown = approval.masked(&self.workspace.mask);
            let is_shown_whole = approvals::is_shown_whole(&shown, outgoing.delivery);
            outgoing.buttons = approvals::buttons(&shown, is_shown_whole);
            outgoing.takes_edits = is_shown_whole && shown.question.is_none() && self.sink.channel().is_some();
        }
        Ok(())
    }

    /// The message that asked, and each reminder of it.
    async fn revise_posts(&self, approval: Uuid, outcome: &str) -> Result<(), SinkError> {
        for post in self.ledger.posts_of(approval).await?.iter().filter(|post| post.sink == self.name) {
            let Some(asked) = self.ledger.get::<Delivery>(post.delivery.unwrap_or_default()).await? else { continue };
            let revision = Some(Revision { message: &post.message, outcome });
            match self.sink.send(&Outgoing { revision, ..Outgoing::plain(self.workspace, &asked) }).await {
                Err(error) if !error.permanent => return Err(error),
                // It has been deleted, or says so already.
                Err(_) | Ok(_) => {}
            }
        }
        Ok(())
    }
}
