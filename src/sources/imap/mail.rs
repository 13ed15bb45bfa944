//! One mail, as an item.

use std::time::Instant;

use mail_parser::{Address, HeaderValue, Message, MessageParser, MimeHeaders};
use serde_json::json;
use tickd_actors::{
    ports::Item,
    records::{Attachment, NewAttachment},
    util::{digest::digest, text},
};

use super::senders::Senders;
use crate::net;

/// Marks a mail that tickd itself has sent, so that no agent is set to answering one.
const OWN_HEADER: &str = "X-Tickd";
const TEXT_BYTES: usize = 400_000;
const MAX_LISTED: usize = 100;

pub enum Letter {
    /// It was dealt with under an earlier UID, or was never wanted.
    Old,
    /// If it is not whole, it is only its header.
    New { raw: Vec<u8>, is_whole: bool, time: i64 },
}

pub enum Reading {
    Item(Box<Item>),
    NotWanted,
    Forged(String),
    Unreadable,
}

pub fn read(raw: &[u8], is_whole: bool, senders: Option<&Senders>) -> Reading {
    let Some(mail) = MessageParser::default().parse(raw) else { return Reading::Unreadable };
    let headers = |wanted: &'static str| {
        mail.headers_raw().filter(move |(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
    };
    let from = addresses(mail.from());
    if headers(OWN_HEADER).next().is_some() {
        return Reading::NotWanted;
    }
    if let Some(senders) = senders {
        let Some(listed) = from.iter().find(|address| senders.lists(address)) else { return Reading::NotWanted };
        // With two senders, the one that was verified need not be the one that is shown.
        let has_one_sender = from.len() == 1 && headers("From").count() == 1;
        if !has_one_sender || !senders.vouches_for(listed, headers("Authentication-Results")) {
            return Reading::Forged(format!(
                "says that it is from {listed}, which the server has not verified, so it was left out"
            ));
        }
    }
    Reading::Item(Box::new(item_of(&mail, raw, is_whole)))
}

fn item_of(mail: &Message<'_>, raw: &[u8], is_whole: bool) -> Item {
    let from = addresses(mail.from()).first().copied();
    let subject = mail.subject().unwrap_or_default();
    let body = body_of(mail);
    let (attachments, mut left_out) = attachments_of(mail);
    if !is_whole {
        left_out.push("it is over 35 MiB, so only its header was read".into());
    }
    if body.len() > TEXT_BYTES {
        left_out.push("its text is over 400 kB, and the middle is cut".into());
    }
    let mut payload = json!({
        "from": from,
        "fromName": mail.from().and_then(|all| all.first()?.name()),
        "replyTo": addresses(mail.reply_to()).first(),
        "to": addresses(mail.to()),
        "cc": addresses(mail.cc()),
        "subject": subject,
        "date": mail.date().map(|date| date.to_rfc3339()),
        "messageId": mail.message_id(),
        "inReplyTo": ids(mail.in_reply_to()).first(),
        "references": ids(mail.references()),
        "list": mail.header_raw("List-Id").map(str::trim),
        "leftOut": left_out,
        "text": text::cut(body.trim(), TEXT_BYTES),
    });
    if let Some(fields) = payload.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty()));
    }
    let header = raw.get(..mail.root_part().raw_body_offset() as usize).unwrap_or(raw);
    Item {
        // Not its UID, which may change, nor its Message-ID, which its sender chooses.
        id: digest(&[header, body.as_bytes()]),
        kind: "mail".into(),
        summary: format!("{}: {}", from.unwrap_or("nobody"), if subject.is_empty() { "(no subject)" } else { subject }),
        payload,
        attachments,
        problem: (!left_out.is_empty()).then(|| left_out.join("; ")),
        ..Item::default()
    }
}

fn addresses<'a>(header: Option<&'a Address<'_>>) -> Vec<&'a str> {
    header.into_iter().flat_map(Address::iter).filter_map(|one| one.address()).take(MAX_LISTED).collect()
}

fn ids<'a>(header: &'a HeaderValue<'_>) -> Vec<&'a str> {
    header.as_text_list().unwrap_or_default().iter().map(|id| &**id).take(MAX_LISTED).collect()
}

fn body_of(mail: &Message<'_>) -> String {
    let deadline = Instant::now() + net::TIMEOUT;
    let parts = mail.text_bodies().filter_map(|part| {
        let text = part.text_contents()?;
        Some(if part.is_text_html() { net::text_of_html(text, deadline) } else { text.replace("\r\n", "\n") })
    });
    Vec::from_iter(parts).join("\n")
}

/// With what had to be left out.
fn attachments_of(mail: &Message<'_>) -> (Vec<NewAttachment>, Vec<String>) {
    let mut kept = Vec::new();
    let mut left_out = Vec::new();
    let mut room = Attachment::MAX_TOTAL_BYTES;
    for (index, part) in mail.attachments().enumerate() {
        if kept.len() >= Attachment::MAX_COUNT {
            left_out.push(format!(
                "{} attachment(s) beyond the first {}",
                mail.attachment_count() - index,
                Attachment::MAX_COUNT
            ));
            break;
        }
        match NewAttachment::new(part.attachment_name().unwrap_or_default(), part.contents()) {
            Ok(file) if part.contents().len() > room => {
                left_out.push(format!("{} is beyond 25 MiB in all", file.about.name))
            }
            Ok(file) => {
                room -= part.contents().len();
                kept.push(file);
            }
            Err(why) => left_out.push(why),
        }
    }
    (kept, left_out)
}
