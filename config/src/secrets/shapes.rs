//! The shapes in which a secret turns up: escaped, encoded, and in part.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use super::plain;

/// Shorter values would match ordinary words and numbers.
pub(super) const SHORTEST: usize = 6;
/// So many characters in a row of a key give part of it away, and do not occur by chance.
const FRAGMENT: usize = 12;
const IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Adds every text that would give `secret` away.
pub(super) fn add(shapes: &mut BTreeSet<String>, secret: &str) {
    let secret = secret.trim();
    if secret.len() < SHORTEST || !shapes.insert(secret.into()) {
        return;
    }
    let quoted = Value::from(secret).to_string();
    shapes.insert(quoted[1..quoted.len() - 1].into());
    // Python writes JSON in ASCII, and so do many models.
    let in_ascii = |spell: fn(u16) -> String| {
        let units = quoted[1..quoted.len() - 1].encode_utf16();
        String::from_iter(units.map(|unit| if unit < 128 { char::from(unit as u8).into() } else { spell(unit) }))
    };
    shapes.insert(in_ascii(|unit| format!("\\u{unit:04x}")));
    shapes.insert(in_ascii(|unit| format!("\\u{unit:04X}")));
    shapes.insert(utf8_percent_encode(secret, IN_URLS).to_string());
    let parts = parts(secret);
    if parts.is_empty() && !secret.contains("://") {
        add_base64(shapes, secret.as_bytes());
        add_fragments(shapes, secret);
    }
    for part in parts {
        add(shapes, &part);
    }
}

/// The secrets inside one that is an address, a JSON document, a key file, or a name with its password.
fn parts(secret: &str) -> Vec<String> {
    if let Ok(document @ Value::Object(_)) = serde_json::from_str(secret) {
        return secret_fields(&document);
    }
    if secret.contains('\n') {
        let is_telling = |line: &&str| !line.starts_with("-----") && !plain::is_plain("", line);
        return secret.lines().filter(is_telling).map(String::from).collect();
    }
    let Some((_, address)) = secret.split_once("://") else {
        let pair = secret.split_once(':').or(secret.split_once("Bearer ")).or(secret.split_once("Basic "));
        return pair
            .map(|(_, password)| password.into())
            .filter(|part: &String| part.len() >= SHORTEST)
            .into_iter()
            .collect();
    };
    let (authority, rest) = address.split_at(address.find(['/', '?']).unwrap_or(address.len()));
    let login = authority.rsplit_once('@').map(|(login, _)| login);
    // A password that repeats the user's name or the scheme, as in `postgres:postgres`, is a word in every log.
    let is_own = |password: &&str| secret.matches(password).count() == 1;
    let password = login.and_then(|login| login.split_once(':')).map(|(_, password)| password).filter(is_own);
    let is_telling = |part: &&str| part.len() >= FRAGMENT && !plain::is_plain("", part);
    let fields = rest.split(['?', '&']).filter_map(|field| field.split_once('='));
    let named = fields.filter(|(name, _)| plain::suggests_a_secret(name)).map(|(_, value)| value);
    let others = rest.split(['/', '?', '&', '=']).chain(login.filter(|login| !login.contains(':'))).filter(is_telling);
    let written = password.into_iter().chain(named).chain(others);
    written.flat_map(|part| [part.into(), percent_decode_str(part).decode_utf8_lossy().into()]).collect()
}

fn secret_fields(document: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for (name, value) in document.as_object().into_iter().flatten() {
        match value {
            Value::String(text) if !plain::is_plain(name, text) => found.push(text.clone()),
            other => found.extend(secret_fields(other)),
        }
    }
    found
}

/// Base64 works in threes, so a secret has one form for each offset at which it may stand. Short pieces of each are
/// still found when the text is wrapped.
fn add_base64(shapes: &mut BTreeSet<String>, secret: &[u8]) {
    for offset in 0..3 {
        for piece in secret[offset..].windows(SHORTEST).step_by(3) {
            shapes.insert(BASE64_STANDARD.encode(piece));
        }
    }
}

fn add_fragments(shapes: &mut BTreeSet<String>, secret: &str) {
    let characters: Vec<char> = secret.chars().collect();
    for fragment in characters.windows(FRAGMENT) {
        let could_be_prose = fragment.iter().any(|c| " -_./".contains(*c))
            && !fragment.iter().any(|c| c.is_ascii_digit())
            && plain::is_plain("", &String::from_iter(fragment));
        if !could_be_prose {
            shapes.insert(String::from_iter(fragment));
        }
    }
}
