//! Whether a program may answer a mail, and how. Two programs that answer each other never stop.

use mail_parser::{Message, MimeHeaders};
use tickd_actors::{
    records::{Envelope, ReplyPath},
    util::text,
};
use tickd_config::is_mail_address;

const MAX_REFERENCES: usize = 20;
const ROBOTS: [&str; 6] = ["mailer-daemon", "postmaster", "noreply", "no-reply", "donotreply", "do-not-reply"];

/// It leads to `From`, which is what can be verified, and never to `Reply-To`.
pub fn reply_path(mail: &Message<'_>) -> ReplyPath {
    let senders = Vec::from_iter(mail.from().into_iter().flat_map(|all| all.iter()).filter_map(|one| one.address()));
    let sender = match senders[..] {
        [sender] if is_mail_address(sender) => sender,
        _ => return ReplyPath::Closed("it has no one plain sender".into()),
    };
    if let Some(why) = objection(mail, sender) {
        return ReplyPath::Closed(why.into());
    }
    let subject = text::line(mail.subject().unwrap_or_default(), 300);
    let is_a_reply = subject.to_lowercase().starts_with("re:");
    ReplyPath::Open(Envelope {
        to: sender.into(),
        subject: if is_a_reply { subject } else { format!("Re: {subject}") },
        references: references(mail),
        is_reply: true,
    })
}

fn objection(mail: &Message<'_>, sender: &str) -> Option<&'static str> {
    let has = |wanted: &str, is_telling: fn(&str) -> bool| {
        let mut values = mail.headers_raw().filter(|(name, _)| name.eq_ignore_ascii_case(wanted));
        values.any(|(_, value)| is_telling(&value.trim().to_lowercase()))
    };
    let is_report = mail.content_type().and_then(|kind| kind.subtype()).is_some_and(|kind| kind == "report");
    let is_robot = ROBOTS.iter().any(|name| sender.to_lowercase().starts_with(&format!("{name}@")));
    if is_report || has("Return-Path", |path| path.replace(' ', "") == "<>") {
        Some("it is a bounce")
    } else if has("List-Id", |_| true) || has("Precedence", |word| ["bulk", "list", "junk"].contains(&word)) {
        Some("it came from a list")
    } else if is_robot || has("Auto-Submitted", |word| !word.starts_with("no")) || has("X-Autoreply", |_| true) {
        Some("a program sent it")
    } else {
        None
    }
}

/// Only ids that can stand in a header. Of a long thread, the first and the latest.
fn references(mail: &Message<'_>) -> Vec<String> {
    let earlier = mail.references().as_text_list().or(mail.in_reply_to().as_text_list()).unwrap_or_default();
    let is_fit = |id: &&str| id.len() <= 500 && id.chars().all(|c| c.is_ascii_graphic() && !"<>".contains(c));
    let Some(own) = mail.message_id().filter(is_fit) else { return Vec::new() };
    let mut all = Vec::from_iter(earlier.iter().map(|id| &**id).filter(is_fit).chain([own]).map(String::from));
    all.drain(1..=all.len().saturating_sub(MAX_REFERENCES));
    all
}

#[cfg(test)]
mod tests {
    use mail_parser::MessageParser;

    use super::*;

    fn path(headers: &str) -> ReplyPath {
        reply_path(&MessageParser::default().parse(format!("{headers}\r\n\r\nHello").as_bytes()).unwrap())
    }

    #[test]
    fn a_reply_goes_to_the_sender_in_its_thread() {
        let long = String::from_iter((0..30).map(|n| format!(" <{n}@x>")));
        let headers = format!(
            "From: A <a@x.org>\r\nReply-To: thief@y.org\r\nAuto-Submitted: no\r\nSubject: RE: Hi\r\n\
             Message-ID: <own@x>\r\nReferences:{long}"
        );
        let ReplyPath::Open(envelope) = path(&headers) else { panic!() };
        assert_eq!((envelope.to.as_str(), envelope.subject.as_str()), ("a@x.org", "RE: Hi"));
        assert_eq!(envelope.references.len(), 20);
        assert_eq!(
            [&envelope.references[0], &envelope.references[1], &envelope.references[19]],
            ["0@x", "12@x", "own@x"]
        );
    }

    #[test]
    fn no_bounce_list_or_program_is_answered() {
        for header in [
            "Return-Path: <>",
            "Content-Type: Multipart/Report; boundary=b",
            "list-id: <news.x.org>",
            "Precedence: Bulk",
            "Auto-Submitted: auto-replied",
        ] {
            assert!(matches!(path(&format!("From: a@x.org\r\n{header}")), ReplyPath::Closed(_)), "{header}");
        }
        for from in ["MAILER-DAEMON@x.org", "a@x.org, b@x.org", "\"a b\"@x.org", ""] {
            assert!(matches!(path(&format!("From: {from}")), ReplyPath::Closed(_)), "{from}");
        }
    }
}
