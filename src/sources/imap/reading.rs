//! Having mails parsed outside the server. One that forwards itself deeply enough uses up the parser's stack.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::{
    commands::Letter,
    mail::{self, Reading},
    senders::Senders,
};
use crate::{sandbox::reader::Reader, sources::shared::apart};

#[derive(Serialize, Deserialize)]
struct Order {
    senders: Option<Senders>,
    mails: Vec<Raw>,
}

#[derive(Serialize, Deserialize)]
struct Raw {
    uid: u32,
    base64: String,
    is_whole: bool,
}

pub const READER: Reader = Reader {
    word: "__mail",
    convert: |order| {
        let Order { senders, mails } = serde_json::from_slice(order)?;
        let mut readings = BTreeMap::new();
        for Raw { uid, base64, is_whole } in mails {
            readings.insert(uid, mail::read(&BASE64_STANDARD.decode(base64)?, is_whole, senders.as_ref()));
        }
        Ok(serde_json::to_vec(&readings)?)
    },
};

/// By UID. A mail that cannot be read is missing, and costs no other.
pub async fn read_all(
    letters: &BTreeMap<u32, Letter>,
    senders: Option<&Senders>,
) -> Result<BTreeMap<u32, Reading>, String> {
    let all = Vec::from_iter(letters);
    if let Some(readings) = read_together(&all, senders).await? {
        return Ok(readings);
    }
    let mut readings = BTreeMap::new();
    for one in all.chunks(1) {
        readings.extend(read_together(one, senders).await?.unwrap_or_default());
    }
    Ok(readings)
}

async fn read_together(
    letters: &[(&u32, &Letter)],
    senders: Option<&Senders>,
) -> Result<Option<BTreeMap<u32, Reading>>, String> {
    let mut mails = Vec::new();
    for &(&uid, letter) in letters {
        if let Letter::New { raw, is_whole, .. } = letter {
            mails.push(Raw { uid, base64: BASE64_STANDARD.encode(raw), is_whole: *is_whole });
        }
    }
    if mails.is_empty() {
        return Ok(Some(BTreeMap::new()));
    }
    let order = Order { senders: senders.cloned(), mails };
    let order = apart(move || serde_json::to_vec(&order).map_err(|error| error.to_string())).await?;
    let output = READER.run(&order).await.map_err(|error| format!("its mail cannot be parsed: {error}"))?;
    apart(move || Ok(output.and_then(|output| serde_json::from_slice(&output).ok()))).await
}
