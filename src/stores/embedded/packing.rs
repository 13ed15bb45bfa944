//! A row as the embedded store keeps it: `=checksum version ␟ index ␟ ... ⏎ JSON`. Format 1 wrote no checksum.

use std::str::Split;

use tickd_actors::records::Row;

const SEPARATOR: char = '\u{1f}';
const HEX_DIGITS: usize = 8;

pub struct Unpacked<'a> {
    pub version: u64,
    pub indexes: Split<'a, char>,
    pub json: &'a str,
}

pub fn checksum(text: &str) -> String {
    format!("{:0HEX_DIGITS$x}", crc32fast::hash(text.as_bytes()))
}

/// What follows a checksum and a space, if it fits them.
pub fn checked(text: &str) -> Option<&str> {
    text.split_once(' ').filter(|(sum, rest)| *sum == checksum(rest)).map(|(_, rest)| rest)
}

pub fn pack(row: &Row) -> String {
    let mut packed = row.version.to_string();
    for index in &row.indexes {
        packed.push(SEPARATOR);
        packed.push_str(index);
    }
    packed.extend(["\n", &row.value]);
    format!("={} {packed}", checksum(&packed))
}

/// `None` if it is damaged.
pub fn unpack(stored: &[u8]) -> Option<Unpacked<'_>> {
    let mut text = str::from_utf8(stored).ok()?;
    if let Some(with_checksum) = text.strip_prefix('=') {
        text = checked(with_checksum)?;
    }
    let (head, json) = text.split_once('\n')?;
    let mut indexes = head.split(SEPARATOR);
    Some(Unpacked { version: indexes.next()?.parse().ok()?, indexes, json })
}

/// The record's JSON, or if it is damaged, a JSON string of what is left.
pub fn value_of(stored: &[u8]) -> String {
    match unpack(stored) {
        Some(row) => row.json.into(),
        None => {
            let text = String::from_utf8_lossy(stored);
            serde_json::Value::from(text.split_once('\n').map_or(&*text, |(_, json)| json)).to_string()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_changed_byte_is_noticed() {
        let row = Row { id: "a".into(), version: 7, indexes: vec!["x/a".into()], value: r#"{"n":1}"#.into() };
        let packed = pack(&row).into_bytes();
        assert_eq!(value_of(&packed), row.value);
        for place in 0..packed.len() {
            for byte in (0..=255).filter(|byte| *byte != packed[place]) {
                let mut damaged = packed.clone();
                damaged[place] = byte;
                assert!(unpack(&damaged).is_none(), "{byte} at {place}");
            }
        }
    }
}
