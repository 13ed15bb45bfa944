//! What is asked of a server whose mailbox is open.

use std::{collections::BTreeMap, time::Duration};

use async_imap::{extensions::idle::IdleResponse, types::UnsolicitedResponse};
use futures_util::TryStreamExt;

use super::{
    account::{Session, in_time},
    cursor::Cursor,
};

/// In base64, 25 MiB of attachments come to this.
const MAX_MAIL_BYTES: u32 = 35 << 20;
const MAILS_AT_ONCE: usize = 100;
const BYTES_AT_ONCE: u32 = 4 << 20;

pub enum Letter {
    /// It was dealt with under an earlier UID, or was never wanted.
    Old,
    /// If it is not whole, it is only its header.
    New { raw: Vec<u8>, is_whole: bool, time: i64 },
}

/// What the server says of a mail without sending it.
#[derive(Clone, Copy)]
pub struct Listed {
    pub uid: u32,
    pub bytes: u32,
    pub time: i64,
}

fn set_of(uids: impl Iterator<Item = u32>) -> String {
    Vec::from_iter(uids.map(|uid| uid.to_string())).join(",")
}

/// In the order of their UIDs.
pub async fn list(session: &mut Session, set: &str) -> Result<Vec<Listed>, String> {
    let fetched: Vec<_> =
        in_time(async { session.uid_fetch(set, "(UID RFC822.SIZE INTERNALDATE)").await?.try_collect().await }).await?;
    let listed = fetched.iter().filter_map(|mail| {
        Some(Listed {
            uid: mail.uid?,
            bytes: mail.size?,
            time: mail.internal_date().map_or(0, |time| time.timestamp()),
        })
    });
    let mut listed = Vec::from_iter(listed);
    listed.sort_by_key(|mail| mail.uid);
    Ok(listed)
}

/// The first few of `uids`, so that memory does not grow with a backlog, and those of them that the server gave.
pub async fn fetch_some<'a>(
    session: &mut Session,
    uids: &'a [u32],
    cursor: &Cursor,
) -> Result<(&'a [u32], BTreeMap<u32, Letter>), String> {
    let mut some = &uids[..uids.len().min(MAILS_AT_ONCE)];
    let mut letters = BTreeMap::new();
    if some.is_empty() {
        return Ok((some, letters));
    }
    let mut wanted = BTreeMap::new();
    let mut bytes = 0;
    for mail in list(session, &set_of(some.iter().copied())).await? {
        if bytes >= BYTES_AT_ONCE {
            some = &some[..some.partition_point(|uid| *uid < mail.uid)];
            break;
        }
        if cursor.has_passed(mail.uid, mail.time) {
            letters.insert(mail.uid, Letter::Old);
        } else {
            bytes += mail.bytes.min(MAX_MAIL_BYTES);
            wanted.insert(mail.uid, mail);
        }
    }
    for (is_whole, query) in [(true, "(UID BODY.PEEK[])"), (false, "(UID BODY.PEEK[HEADER])")] {
        let set =
            set_of(wanted.values().filter(|mail| is_whole == (mail.bytes <= MAX_MAIL_BYTES)).map(|mail| mail.uid));
        if set.is_empty() {
            continue;
        }
        let mut fetched = in_time(session.uid_fetch(set, query)).await?;
        while let Some(mail) = in_time(fetched.try_next()).await? {
            if let Some((listed, raw)) = mail.uid.and_then(|uid| wanted.get(&uid)).zip(mail.body().or(mail.header())) {
                letters.insert(listed.uid, Letter::New { raw: raw.into(), is_whole, time: listed.time });
            }
        }
    }
    Ok((some, letters))
}

/// Returns when the mailbox may have changed, or after `longest`.
pub async fn idle(session: Session, longest: Duration) -> Result<Session, String> {
    let heard = session.unsolicited_responses.clone();
    let mut idle = session.idle();
    in_time(idle.init()).await?;
    // A mail that came during the last fetch was announced then, and is not again.
    let has_news =
        std::iter::from_fn(|| heard.try_recv().ok()).any(|said| matches!(said, UnsolicitedResponse::Exists(_)));
    if !has_news {
        let (news, _keep_waiting) = idle.wait();
        if let Ok(Ok(IdleResponse::ManualInterrupt) | Err(_)) = tokio::time::timeout(longest, news).await {
            return Err("the server closed the connection".into());
        }
    }
    in_time(idle.done()).await
}
