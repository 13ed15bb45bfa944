//! What a listed person's tap or message does. Each is stored with its effect, so that it acts once.

use std::time::Duration;

use tickd_config::Workspace;

use super::Needs;
use crate::ledger::{Ledger, Tx};
use crate::ports::{Heard, Room, Written, rooms};
use crate::records::{Approval, Conversation, Delivery, Entry, Post, RequestError, Ruling, Said, Thread, Topic};
use crate::rules::approvals::{self, Choice, Deciding};
use crate::util::digest::digest;
use crate::util::text;
use crate::util::time::elapsed;

const MAX_WAITING: usize = 50;
const MAX_MESSAGE_BYTES: usize = 20_000;
/// A chat about nothing in particular begins afresh after this long a silence, or each message would pay for months.
const FORGET_AFTER: Duration = Duration::from_secs(86_400);
const TOO_LATE: &str = "That has been decided, or has run out.";

#[derive(Clone, Copy)]
pub struct Seat<'a> {
    pub sink: &'a str,
    pub room: &'a Room,
}

pub struct Hearing<'a> {
    pub needs: &'a Needs,
    pub workspace: &'a Workspace,
    heard: &'a Heard,
    /// The sinks that list this person. There is at least one.
    pub seats: Vec<Seat<'a>>,
}

/// A message, with the post that it replies to.
pub struct Incoming<'a> {
    pub written: &'a Written,
    pub seat: Seat<'a>,
    parent: Option<Post>,
    /// If the parent is ours.
    pub delivery: Option<Delivery>,
    is_apart: bool,
}

impl Incoming<'_> {
    pub fn thread(&self) -> Thread {
        Thread {
            sink: self.seat.sink.into(),
            message: self.written.answer_under.clone(),
            conversation: None,
            is_apart: self.is_apart,
        }
    }

    pub fn post(&self, ledger: &Ledger) -> Post {
        Post::new(&self.written.message, self.seat.sink, ledger.now())
    }
}

impl<'a> Hearing<'a> {
    /// `None` for a stranger.
    pub fn of(needs: &'a Needs, workspace: &'a Workspace, connection: &str, heard: &'a Heard) -> Option<Self> {
        let all = rooms(workspace).map(|(sink, room)| Seat { sink, room });
        let mut seats = Vec::from_iter(all.filter(|Seat { room, .. }| {
            room.connection == connection
                && room.people.contains(&heard.person)
                && (heard.is_private || room.place == heard.place)
        }));
        seats.sort_by_key(|Seat { room, .. }| (room.place != heard.place, room.agent.is_none()));
        (!seats.is_empty()).then_some(Self { needs, workspace, heard, seats })
    }

    pub fn ledger(&self) -> &Ledger {
        &self.needs.ledger
    }

    fn signature(&self, sink: &str) -> Ruling {
        let Heard { person, name, .. } = self.heard;
        let named = |name: &String| format!("{} ({person})", approvals::visible(&text::line(name, 60)));
        Ruling { by: name.as_ref().map_or(person.clone(), named), via: sink.into(), ..Ruling::default() }
    }

    pub async fn tap(&self, data: &str) -> Result<String, RequestError> {
        let too_late = || Ok(TOO_LATE.into());
        let Some((id, choice)) = approvals::tapped(data) else { return too_late() };
        let Some(approval) = self.ledger().waiting_approval(id).await? else { return too_late() };
        let asked = self.ledger().incident_of_approval(id, approval.session_id).await?.map(|incident| incident.to);
        let was_asked = |seat: &&Seat<'_>| asked.iter().flatten().any(|sink| sink == seat.sink);
        let Some(seat) = self.seats.iter().find(was_asked) else { return Ok("That is not yours to decide.".into()) };
        let said = if matches!(choice, Choice::Deny { .. }) { "Denied." } else { "Done." };
        match self.ledger().decide(approval, choice, self.signature(seat.sink)).await {
            Ok(_) => Ok(said.into()),
            Err(fault @ RequestError::Unavailable(_)) => Err(fault),
            Err(_) => too_late(),
        }
    }

    pub async fn message(&self, incoming: &Incoming<'_>) -> Result<(), RequestError> {
        let written = incoming.written;
        while self.ledger().get::<Post>(&written.message).await?.is_none() {
            let mut tx = Tx::default();
            let mut post = incoming.post(self.ledger());
            let notice = self.draft(&mut tx, &mut post, incoming).await?;
            // What people say to each other in a group is none of our business.
            let is_for_us = self.heard.is_private || written.is_to_the_bot || incoming.parent.is_some();
            if let Some(notice) = notice.filter(|_| is_for_us || incoming.seat.room.agent.is_some()) {
                self.ledger().notice(&mut tx, &incoming.thread(), &notice);
            }
            tx.insert(&post);
            self.ledger().try_commit(tx).await?;
        }
        Ok(())
    }

    /// A reply can overtake the record of the post that it answers, so it waits a little for one that is going out.
    async fn post_named(&self, message: &str) -> Result<Option<Post>, RequestError> {
        let is_going_out =
            |head: &Delivery| head.attempts == 0 && self.seats.iter().any(|seat| seat.sink == head.to.name());
        let give_up_at = tokio::time::Instant::now() + Duration::from_secs(2);
        loop {
            let may_come = self.ledger().lane_heads().await?.iter().any(is_going_out);
            let post = self.ledger().get::<Post>(message).await?;
            if post.is_some() || !may_come || tokio::time::Instant::now() > give_up_at {
                return Ok(post);
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// A reply to what another sink has posted counts as a reply to nothing.
    pub async fn incoming(&self, written: &'a Written) -> Result<Incoming<'a>, RequestError> {
        let is_apart = written.begins_thread || self.seats[0].room.place != self.heard.place;
        let plain = Incoming { written, seat: self.seats[0], parent: None, delivery: None, is_apart };
        let Some(parent) = &written.parent else { return Ok(plain) };
        let Some(parent) = self.post_named(parent).await? else { return Ok(plain) };
        let Some(seat) = self.seats.iter().find(|seat| seat.sink == parent.sink) else { return Ok(plain) };
        let delivery = self.ledger().get(parent.delivery.unwrap_or_default()).await?;
        Ok(Incoming { written, seat: *seat, parent: Some(parent), delivery, is_apart })
    }

    /// Gives what the person has to be told, if anything.
    async fn draft(
        &self,
        tx: &mut Tx,
        post: &mut Post,
        incoming: &Incoming<'_>,
    ) -> Result<Option<String>, RequestError> {
        let text = incoming.written.text.trim();
        if text.is_empty() || text.len() > MAX_MESSAGE_BYTES {
            return Ok(Some(format!("Only text can be read here, up to {MAX_MESSAGE_BYTES} bytes of it.")));
        }
        if let Some(id) = incoming.parent.as_ref().and_then(|parent| parent.approval) {
            match self.ledger().waiting_approval(id).await? {
                Some(approval) => return Ok(self.decide_by_reply(tx, approval, incoming).err()),
                None if Deciding::of(text).is_some() => return Ok(Some(TOO_LATE.into())),
                None => {}
            }
        }
        let Some(mut conversation) = self.conversation(incoming).await? else {
            return Ok(Some(
                "No agent can answer that. Reply to an agent's message, or give this sink an `agent`.".into(),
            ));
        };
        let awaited = self.awaited_by(&conversation).await?;
        let is_decided =
            |approval: &&Approval| approval.question.is_some() || matches!(Deciding::of(text), Some(Deciding::Deny(_)));
        if let Some(approval) = awaited.as_ref().filter(is_decided) {
            return Ok(self.decide_by_reply(tx, approval.clone(), incoming).err());
        }
        if conversation.waiting.len() >= MAX_WAITING {
            return Ok(Some(format!("That was not taken: {MAX_WAITING} messages are waiting already.")));
        }
        let now = self.ledger().now();
        if conversation.topic.is_none()
            && conversation.waiting.is_empty()
            && elapsed(conversation.at, now) > FORGET_AFTER
        {
            conversation.chat = None;
        }
        post.conversation = Some(conversation.key.clone());
        let thread = Thread { conversation: post.conversation.clone(), ..incoming.thread() };
        conversation.waiting.push(Said { text: self.workspace.mask.text(text).into(), thread });
        tx.revise(Conversation { at: now, ..conversation });
        Ok(awaited
            .map(|call| format!("That waits until {}'s call of {} is approved or denied.", call.agent, call.tool)))
    }

    async fn awaited_by(&self, conversation: &Conversation) -> Result<Option<Approval>, RequestError> {
        let Some(chat) = conversation.chat else { return Ok(None) };
        match self.ledger().journal(chat).await?.pop().map(|step| step.entry) {
            Some(Entry::Asked { approval }) => Ok(self.ledger().waiting_approval(approval).await?),
            _ => Ok(None),
        }
    }

    fn decide_by_reply(&self, tx: &mut Tx, approval: Approval, incoming: &Incoming<'_>) -> Result<(), String> {
        let shown = approval.clone().masked(&self.workspace.mask);
        let choice = approvals::replied(&shown, incoming.written.text.trim());
        let choice = choice.map_err(|why| format!("That decided nothing: {why}."))?;
        let was_seen = incoming.delivery.as_ref().is_some_and(|asked| approvals::is_shown_whole(&shown, asked));
        if matches!(choice, Choice::ApproveWith(_)) && !was_seen {
            return Err("That decided nothing: the call is too long to be approved here.".into());
        }
        let decided = self.ledger().add_decision(tx, approval, choice, self.signature(incoming.seat.sink));
        decided.map(drop).map_err(|error| format!("That decided nothing: {error}."))
    }

    /// The one that the message goes on with, or begins. `None` if there is no agent for it.
    async fn conversation(&self, incoming: &Incoming<'_>) -> Result<Option<Conversation>, RequestError> {
        let Incoming { written, seat, parent, delivery, .. } = incoming;
        let can_chat = |name: &&String| self.workspace.agent(name).is_some_and(|agent| agent.chat.is_some());
        if let Some(key) = parent.as_ref().and_then(|parent| parent.conversation.as_ref())
            && let Some(known) = self.ledger().get::<Conversation>(key).await?
            && can_chat(&&known.agent)
        {
            return Ok(Some(known));
        }
        let author = delivery.as_ref().map(|delivery| &delivery.notification.agent).filter(can_chat);
        let Some(agent) = author.or(seat.room.agent.as_ref().filter(can_chat)) else { return Ok(None) };
        // An agent that stands in for another learns only what the person has read.
        let topic = delivery.as_ref().map(|delivery| Topic {
            session: delivery.notification.session.filter(|_| author.is_some()),
            delivery: Some(delivery.id),
        });
        let anchor = match (delivery, &written.parent) {
            (Some(delivery), _) => delivery.about.to_string(),
            (None, Some(parent)) => parent.clone(),
            (None, None) if written.begins_thread => written.message.clone(),
            (None, None) => self.heard.place.clone(),
        };
        let key = digest(&[seat.sink, agent, &anchor]);
        let known = self.ledger().get(&key).await?;
        let at = self.ledger().now();
        Ok(known.or(Some(Conversation {
            key,
            agent: agent.clone(),
            topic,
            chat: None,
            waiting: Vec::new(),
            at,
            revision: 0,
        })))
    }
}
