//! A mailbox, over IMAP. It is opened read-only, so its mail stays unread.

mod account;
mod commands;
mod cursor;
mod mail;
mod reading;
mod replying;
mod senders;

use std::{collections::BTreeMap, ops::ControlFlow, time::Duration};

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;
use tickd_actors::ports::{Batch, Command, Intake, Reject, Source};
use tickd_config::Section;

pub use self::reading::READER;
use self::{
    account::{Account, Session, in_time},
    commands::{Letter, fetch_some, idle, list},
    cursor::Cursor,
    mail::Reading,
    senders::Senders,
};
use super::shared::Backlog;

/// Servers end an IDLE after half an hour, and routers sooner.
const LONGEST_IDLE: Duration = Duration::from_secs(600);
/// Looks at a mail that the server lists and does not give, before it is passed over.
const MAX_TRIES: u32 = 5;

struct Mailbox {
    account: Account,
    senders: Option<Senders>,
    backlog: Backlog,
}

pub fn read(s: &mut Section<'_>) -> Option<Box<dyn Source>> {
    let senders = Senders::read(s);
    let backlog = Backlog::read(s, Backlog::Skip);
    Some(Box::new(Mailbox { account: Account::read(s)?, senders, backlog }))
}

#[async_trait]
impl Source for Mailbox {
    fn usual_pause(&self) -> Duration {
        Duration::from_secs(60)
    }

    fn command(&self) -> Option<&Command> {
        self.account.token_command()
    }

    async fn look(&self, intake: &mut dyn Intake) -> Result<(), String> {
        let mut session = self.account.connect(intake).await?;
        let can_idle = in_time(session.capabilities()).await?.has_str("IDLE");
        loop {
            while session.unsolicited_responses.try_recv().is_ok() {}
            let cursor = self.open(&mut session, intake).await?;
            let is_done = self.fetch_new(&mut session, intake, cursor).await?.is_break();
            let Some(pause) = intake.caught_up().await?.filter(|_| !is_done) else {
                return in_time(session.logout()).await.or(Ok(()));
            };
            if can_idle {
                session = idle(session, pause.min(LONGEST_IDLE)).await?;
            } else {
                tokio::time::sleep(pause).await;
            }
        }
    }
}

impl Mailbox {
    /// Gives the cursor for the mailbox as it is now.
    async fn open(&self, session: &mut Session, intake: &dyn Intake) -> Result<Cursor, String> {
        let opened = in_time(session.examine(self.account.folder())).await?;
        let validity = opened.uid_validity.ok_or("the server gives no UIDVALIDITY")?;
        let earlier = Cursor::deserialize(intake.cursor()).ok().filter(|earlier| earlier.mailbox == self.account.id());
        if let Some(cursor) = earlier.clone().filter(|earlier| earlier.validity == validity) {
            return Ok(cursor);
        }
        let last = if opened.exists > 0 { list(session, "*").await?.pop() } else { None };
        if opened.exists > 0 && last.is_none() {
            return Err("the server does not list its last mail".into());
        }
        let end = last.map_or(1, |last| last.uid.saturating_add(1));
        let start = Cursor { mailbox: self.account.id(), validity, next_uid: 1, ..Cursor::default() };
        Ok(match (earlier, last) {
            (Some(earlier), _) => earlier.renumbered(validity, end),
            (None, Some(last)) if self.backlog == Backlog::Skip => {
                Cursor { next_uid: end, floor: last.time + 1, latest: last.time, ..start }
            }
            (None, _) => start,
        })
    }

    async fn fetch_new(
        &self,
        session: &mut Session,
        intake: &mut dyn Intake,
        mut cursor: Cursor,
    ) -> Result<ControlFlow<()>, String> {
        let mut uids = Vec::from_iter(in_time(session.uid_search(format!("UID {}:*", cursor.next_uid))).await?);
        // `N:*` finds the last mail even if its UID is lower.
        uids.retain(|uid| *uid >= cursor.next_uid);
        uids.sort_unstable();
        let mut rest = &uids[..];
        loop {
            let (some, letters) = fetch_some(session, rest, &cursor).await?;
            let readings = reading::read_all(&letters, self.senders.as_ref()).await?;
            let (batch, withheld) = batch_of(some, letters, readings, &mut cursor);
            let flow = intake.take(Batch { cursor: Some(json!(cursor)), ..batch }).await?;
            // If it has only been deleted meanwhile, the next look does not find it.
            if let Some(uid) = withheld {
                return Err(format!("the server did not give the mail with UID {uid}"));
            }
            rest = &rest[some.len()..];
            if rest.is_empty() || flow.is_break() {
                return Ok(flow);
            }
        }
    }
}

/// Takes the mails in order, up to the first that the server did not give, whose UID it returns too.
fn batch_of(
    uids: &[u32],
    mut letters: BTreeMap<u32, Letter>,
    mut readings: BTreeMap<u32, Reading>,
    cursor: &mut Cursor,
) -> (Batch, Option<u32>) {
    let mut batch = Batch::default();
    for &uid in uids {
        let unread = |why: &str| Reject {
            id: format!("{} {uid}", cursor.validity),
            why: format!("the mail with UID {uid} {why}"),
        };
        match letters.remove(&uid) {
            Some(Letter::Old) => {}
            Some(Letter::New { time, .. }) => {
                match readings.remove(&uid).unwrap_or(Reading::Unreadable) {
                    Reading::Item(item) => batch.items.push(*item),
                    Reading::Forged(why) => batch.rejects.push(unread(&why)),
                    Reading::Unreadable => batch.rejects.push(unread("cannot be read")),
                    Reading::NotWanted => {}
                }
                cursor.latest = cursor.latest.max(time.min(jiff::Timestamp::now().as_second()));
            }
            None if cursor.tries >= MAX_TRIES => {
                batch.rejects.push(unread("is listed, but the server does not give it"))
            }
            None => {
                cursor.tries += 1;
                return (batch, Some(uid));
            }
        }
        cursor.move_past(uid);
    }
    (batch, None)
}
