//! Replacing secrets in text.

use std::{borrow::Cow, collections::BTreeSet, fmt, ops::Range, sync::Arc};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use serde_json::Value;

use super::shapes;

#[derive(Clone, Default)]
pub struct Mask(Option<Arc<Shapes>>);

struct Shapes {
    sorted: Vec<String>,
    finder: AhoCorasick,
}

impl Mask {
    /// What stands where a secret was.
    pub const MARKER: &str = "[secret]";
    /// What the token of an approval's link starts with. A link can come back, as in a mail that quotes it.
    pub const LINK_PREFIX: &str = "tkl_";

    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let mut all = BTreeSet::new();
        for secret in secrets {
            shapes::add(&mut all, secret);
        }
        if all.is_empty() {
            return Self(None);
        }
        let finder = AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(&all);
        let finder = finder.expect("secrets come from files of limited size, so they fit an automaton");
        Self(Some(Arc::new(Shapes { sorted: all.into_iter().collect(), finder })))
    }

    /// Where the secrets are, in order. Those that overlap are one, so that none is left half shown.
    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let known = self.0.iter().flat_map(|shapes| shapes.finder.find_overlapping_iter(text));
        let mut hits = Vec::from_iter(known.map(|hit| hit.range()).chain(link_tokens(text)));
        hits.sort_by_key(|range| range.end);
        let mut found: Vec<Range<usize>> = Vec::new();
        for mut range in hits {
            while let Some(earlier) = found.pop_if(|earlier| earlier.end > range.start) {
                range.start = range.start.min(earlier.start);
            }
            found.push(range);
        }
        found
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let found = self.find(text);
        if found.is_empty() {
            return text.into();
        }
        let mut masked = String::new();
        let mut done = 0;
        for range in found {
            masked.extend([&text[done..range.start], Self::MARKER]);
            done = range.end;
        }
        (masked + &text[done..]).into()
    }

    pub fn string(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.text(text) {
            *text = masked;
        }
    }

    /// Texts, numbers and the names of fields.
    pub fn json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.string(text),
            Value::Number(number) => {
                if let Cow::Owned(masked) = self.text(&number.to_string()) {
                    *value = masked.into();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(fields) => {
                for (mut name, mut value) in std::mem::take(fields) {
                    self.string(&mut name);
                    self.json(&mut value);
                    fields.insert(name, value);
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// The last place, up to `most`, at which `text` can be cut without leaving the start of a secret behind.
    pub fn safe_cut(&self, text: &str, most: usize) -> usize {
        let cut = text.floor_char_boundary(most);
        self.find(text).iter().find(|range| range.contains(&cut)).map_or(cut, |range| range.start)
    }

    /// For text that comes in pieces: takes out of `pending`, masked, all that no later piece can make a secret of.
    pub fn take_settled(&self, pending: &mut String) -> String {
        let cut = self.safe_cut(pending, self.start_of_unfinished(pending));
        let rest = pending.split_off(cut);
        self.text(&std::mem::replace(pending, rest)).into_owned()
    }

    /// Where the longest end of `text` begins that is also the beginning of a secret.
    fn start_of_unfinished(&self, text: &str) -> usize {
        let Some(shapes) = &self.0 else { return text.len() };
        let begins_a_secret = |end: &str| {
            let next = shapes.sorted.partition_point(|shape| shape.as_str() <= end);
            shapes.sorted.get(next).is_some_and(|shape| shape.starts_with(end))
        };
        let mut starts = text.char_indices().map(|(start, _)| start);
        starts.find(|start| begins_a_secret(&text[*start..])).unwrap_or(text.len())
    }
}

fn link_tokens(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(Mask::LINK_PREFIX).filter_map(|(start, prefix)| {
        let digits = text[start + prefix.len()..].bytes().take_while(u8::is_ascii_hexdigit).count();
        (digits >= 16).then_some(start..start + prefix.len() + digits)
    })
}

impl fmt::Debug for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Mask")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const KEY: &str = "sk-Zq81xVb7Lm3Np0Rt5Wy9Kd2Hf";

    #[test]
    fn a_secret_is_found_in_part_and_in_other_shapes() {
        let pem = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\nAQEFAASCBKcwggSjAgEAAoIB\n-----END KEY-----";
        let secrets = [KEY, "postgres://app:p%40ss-word@db/shop", "a \"b\" & c", pem, r#"{"token":"letmein"}"#];
        let mask = Mask::new(secrets);
        let cases = [
            ("key sk-Zq81xVb7Lm3N...", "key [secret]..."),
            ("...Rt5Wy9Kd2Hf, 0Rt5Wy9Kd2Hf", "...Rt5Wy9Kd2Hf, [secret]"),
            ("password p@ss-word refused by db/shop", "password [secret] refused by db/shop"),
            (r#"{"v":"a \"b\" & c"}"#, r#"{"v":"[secret]"}"#),
            ("?v=a%20%22b%22%20%26%20c", "?v=[secret]"),
            ("-----BEGIN KEY----- AQEFAASCBKcwggSjAgEAAoIB", "-----BEGIN KEY----- [secret]"),
            ("token: letmein", "token: [secret]"),
            ("Basic dTpzay1acTgxeFZiN0xtM05wMFJ0NVd5OUtkMkhm", "Basic dTpz[secret]"),
        ];
        for (text, masked) in cases {
            assert_eq!(mask.text(text), masked);
        }
    }

    #[test]
    fn a_secret_is_found_in_json_that_was_written_in_ascii() {
        assert_eq!(Mask::new(["pässwörd"]).text(r"p\u00e4ssw\u00f6rd p\u00E4ssw\u00F6rd"), "[secret] [secret]");
    }

    #[test]
    fn the_ordinary_parts_of_a_secret_are_left_alone() {
        let mask = Mask::new(["https://hooks.example.com/services/Zq81xVb7Lm3Np0Rt", "production-database-pw1"]);
        let text = "see https://hooks.example.com/services/ about the production-database";
        assert_eq!(mask.text(text), text);
    }

    #[test]
    fn json_is_masked_in_numbers_and_names_too() {
        let mut value = json!({"pin": 48151623, KEY: [KEY, 42]});
        Mask::new(["48151623", KEY]).json(&mut value);
        assert_eq!(value, json!({"pin": "[secret]", "[secret]": ["[secret]", 42]}));
    }

    #[test]
    fn text_in_any_pieces_is_masked_as_it_is_whole() {
        let mask = Mask::new([KEY, "geheimnis-ü"]);
        let whole = format!("é sk- {KEY}{KEY} geheim geheimnis-ü {} end", &KEY[5..20]);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut rest = whole.as_str();
            let mut pending = String::new();
            let mut shown = String::new();
            while !rest.is_empty() {
                let (piece, more) = rest.split_at(rest.ceil_char_boundary(random.usize(1..9)));
                pending += piece;
                shown += &mask.take_settled(&mut pending);
                rest = more;
            }
            assert_eq!(shown + &mask.text(&pending), mask.text(&whole));
        }
    }
}
