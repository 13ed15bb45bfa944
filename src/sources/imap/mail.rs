//! One mail, as an item.

use std::time::Instant;

use mail_parser::{Address, HeaderValue, Message, MessageParser, MessagePart, MimeHeaders};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tickd_actors::{
    ports::Item,
    records::{Attachment, NewAttachment},
    util::{digest::digest, text},
};

use super::{replying::reply_path, senders::Senders};
use crate::net;

const TEXT_BYTES: usize = 400_000;
const MAX_LISTED: usize = 100;

#[derive(Serialize, Deserialize)]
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
    if headers(net::OWN_MAIL_HEADER).next().is_some() {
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
    let body = body_of(mail, Instant::now() + net::TIMEOUT);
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
    let files = String::from_iter(attachments.iter().map(|file| file.about.id.as_str()));
    let header = raw.get(..mail.root_part().raw_body_offset() as usize).unwrap_or(raw);
    Item {
        // Not its UID, which may change, nor its Message-ID, which its sender chooses.
        id: digest(&[header, body.as_bytes(), files.as_bytes()]),
        kind: "mail".into(),
        summary: format!("{}: {}", from.unwrap_or("nobody"), if subject.is_empty() { "(no subject)" } else { subject }),
        payload,
        attachments,
        reply_path: Some(reply_path(mail).into()),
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

/// With that of any mail that is forwarded in it.
fn body_of(mail: &Message<'_>, deadline: Instant) -> String {
    let text_of = |part: &MessagePart<'_>| {
        let text = part.text_contents()?;
        Some(if part.is_text_html() { net::text_of_html(text, deadline) } else { text.replace("\r\n", "\n") })
    };
    let mut body = Vec::from_iter(mail.text_bodies().filter_map(text_of)).join("\n");
    if body.trim().is_empty() {
        body = Vec::from_iter(mail.html_bodies().filter_map(text_of)).join("\n");
    }
    for inner in mail.attachments().filter_map(MessagePart::message) {
        let from = addresses(inner.from()).join(", ");
        let subject = inner.subject().unwrap_or_default();
        body += &format!("\n\n[An attached mail, unverified, from {from}: {subject}]\n{}", body_of(inner, deadline));
    }
    body
}

fn files_in<'a>(mail: &'a Message<'a>) -> Vec<&'a MessagePart<'a>> {
    mail.attachments().flat_map(|part| part.message().map_or(vec![part], files_in)).collect()
}

/// With what had to be left out.
fn attachments_of(mail: &Message<'_>) -> (Vec<NewAttachment>, Vec<String>) {
    let mut kept = Vec::new();
    let mut left_out = Vec::new();
    let mut room = Attachment::MAX_TOTAL_BYTES;
    let parts = files_in(mail);
    for (index, part) in parts.iter().enumerate() {
        if kept.len() >= Attachment::MAX_COUNT {
            left_out.push(format!("{} attachment(s) beyond the first {}", parts.len() - index, Attachment::MAX_COUNT));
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

#[cfg(test)]
mod tests {
    use super::*;

    fn item(raw: &str) -> Item {
        let Reading::Item(item) = read(raw.as_bytes(), true, None) else { panic!("no item") };
        *item
    }

    fn multipart(kind: &str, parts: [&str; 2]) -> String {
        let [first, second] = parts;
        format!(
            "Subject: {kind}\nContent-Type: multipart/{kind}; boundary={kind}\n\n--{kind}\n{first}\n--{kind}\n{second}\n--{kind}--\n"
        )
    }

    #[test]
    fn an_empty_plain_part_gives_way_to_the_html() {
        let mail =
            multipart("alternative", ["Content-Type: text/plain\n\n", "Content-Type: text/html\n\n<p>Hello</p>"]);
        assert_eq!(item(&mail).payload["text"], "Hello");
    }

    #[test]
    fn a_forwarded_mail_gives_its_text_and_its_files_which_tell_it_from_another() {
        let forwarding = |bytes| {
            let inner = multipart(
                "related",
                ["\nPlease pay.", &format!("Content-Disposition: attachment; filename=a.csv\n\n{bytes}")],
            );
            item(&multipart("mixed", ["\nSee below.", &format!("Content-Type: message/rfc822\n\n{inner}")]))
        };
        let mail = forwarding("1,2");
        assert!(mail.payload["text"].as_str().unwrap().ends_with("related]\nPlease pay."), "{}", mail.payload);
        assert_eq!(Vec::from_iter(mail.attachments.iter().map(|file| &file.about.name)), ["a.csv"]);
        assert_ne!(mail.id, forwarding("3,4").id);
    }
}
