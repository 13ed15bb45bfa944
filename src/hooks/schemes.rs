//! The two ways in which most senders prove themselves: an HMAC-SHA256 of the body, or the secret itself, in a header.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use subtle::ConstantTimeEq;
use tickd_config::Section;

use super::hook::{Description, Hook, Incoming, Rejection, guess};

pub type Name = Cow<'static, str>;

#[derive(Clone)]
pub enum Scheme {
    Hmac(Signature),
    Token(Name),
}

#[derive(Clone)]
pub struct Signature {
    /// It may hold several, with commas between, while the sender rotates its secret.
    pub header: Name,
    pub prefix: Name,
    pub encoding: Encoding,
    pub time: SignedTime,
}

#[derive(Clone, Copy)]
pub enum Encoding {
    Hex,
    Base64,
}

/// What keeps a request from being played again much later.
#[derive(Clone)]
pub enum SignedTime {
    None,
    /// Seconds in this header, if it is there. They are signed ahead of the body, with a colon.
    Header(Name),
    /// Seconds after `t=` among the signatures. They are signed ahead of the body, with a dot.
    Beside,
    /// Milliseconds in this field of the body.
    Field(&'static str),
}

pub fn read_hmac(s: &mut Section<'_>) -> Option<Box<dyn Hook>> {
    Some(Box::new(Scheme::Hmac(Signature {
        header: s.text("hmac")?.into(),
        prefix: s.text("prefix").unwrap_or_default().into(),
        encoding: s
            .choice("encoding", &[("hex", Encoding::Hex), ("base64", Encoding::Base64)])
            .unwrap_or(Encoding::Hex),
        time: s.text("timestamp").map_or(SignedTime::None, |header| SignedTime::Header(header.into())),
    })))
}

pub fn read_token(s: &mut Section<'_>) -> Option<Box<dyn Hook>> {
    Some(Box::new(Scheme::Token(s.text("token")?.into())))
}

impl Signature {
    fn verify(&self, secret: &str, request: &Incoming<'_>) -> Option<()> {
        let entries = || request.header(&self.header).into_iter().flat_map(|all| all.split(',')).map(str::trim);
        let ahead = match &self.time {
            SignedTime::Header(name) if request.header(name).is_some() => format!("{}:", request.fresh_time(name)?),
            SignedTime::None | SignedTime::Header(_) => String::new(),
            SignedTime::Beside => {
                let seconds = entries().find_map(|entry| entry.strip_prefix("t="))?;
                request.is_fresh(seconds.parse().ok()?).then(|| format!("{seconds}."))?
            }
            SignedTime::Field(name) => request.is_fresh(request.payload()[name].as_i64()? / 1000).then(String::new)?,
        };
        let written = entries().filter_map(|entry| entry.strip_prefix(&*self.prefix)).take(10);
        let mut signatures = written.filter_map(|text| match self.encoding {
            Encoding::Hex => hex::decode(text).ok(),
            Encoding::Base64 => BASE64_STANDARD.decode(text).ok(),
        });
        signatures.find_map(|signature| request.check_signature(secret.as_bytes(), &ahead, &signature).ok())
    }
}

impl Hook for Scheme {
    fn verify(&self, secret: &str, request: &Incoming<'_>) -> Result<(), Rejection> {
        match self {
            Self::Hmac(signature) => signature.verify(secret, request).ok_or(Rejection::BAD_SIGNATURE),
            Self::Token(header) => {
                let is_right =
                    request.header(header).is_some_and(|given| given.trim().as_bytes().ct_eq(secret.as_bytes()).into());
                is_right.then_some(()).ok_or(Rejection::Unproven("the token is wrong or missing"))
            }
        }
    }

    /// Two equal bodies with no id may well be two events.
    fn describe<'a>(&self, request: &Incoming<'a>, payload: &'a Value) -> Description<'a> {
        guess(request, payload)
    }
}
