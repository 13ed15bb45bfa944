//! `from`: whose mail is wanted. Anyone can write any sender, so it goes by what the receiving server has verified.

use serde::{Deserialize, Serialize};
use tickd_config::Section;
use wildmatch::WildMatch;

#[derive(Clone, Serialize, Deserialize)]
pub struct Senders {
    /// In lower case.
    globs: Vec<String>,
    /// The name under which the receiving server writes its results; `None` with `verify: none`.
    authserv_id: Option<String>,
}

impl Senders {
    pub fn read(s: &mut Section<'_>) -> Option<Self> {
        let globs = Vec::from_iter(s.texts("from").iter().map(|glob| glob.trim().to_lowercase()));
        let authserv_id = s.text("authserv_id").map(|id| id.trim().to_lowercase());
        let is_unverified = s.choice("verify", &[("none", true), ("dmarc", false)]) == Some(true);
        if s.value("from").is_none() {
            if authserv_id.is_some() {
                s.warn("authserv_id", "has no effect without `from`; add one, such as [\"*@example.com\"]");
            }
            return None;
        }
        if authserv_id.is_some() == is_unverified {
            let fix = "set `authserv_id` to the first word of the Authentication-Results header that your server adds, \
                       or else `verify: none`";
            s.error("from", format!("can be forged by anyone unless it is verified; {fix}"));
        }
        for glob in globs.iter().filter(|glob| !glob.contains(['@', '*']) || glob.starts_with('@')) {
            s.warn(
                "from",
                format!(
                    "`{glob}` matches no address; for a whole domain, write \"*@{}\"",
                    glob.trim_start_matches('@')
                ),
            );
        }
        Some(Self { globs, authserv_id })
    }

    pub fn lists(&self, address: &str) -> bool {
        self.globs.iter().any(|glob| WildMatch::new(glob).matches(&address.to_lowercase()))
    }

    /// `results` are the mail's Authentication-Results, from the top. Those lower down may be the sender's own.
    pub fn vouches_for<'a>(&self, address: &str, results: impl Iterator<Item = &'a str>) -> bool {
        let Some(id) = &self.authserv_id else { return true };
        let domain = address.rsplit('@').next().unwrap_or_default().to_lowercase();
        let is_ours = |header: &String| header.split([';', ' ']).find(|word| !word.is_empty()) == Some(id);
        let Some(header) = results.map(bare).find(is_ours) else { return false };
        let verdicts = Vec::from_iter(header.split(';').map(str::trim).filter(|clause| clause.starts_with("dmarc=")));
        let passes = |clause: &&str| {
            let mut words = clause.split(' ');
            words.next() == Some("dmarc=pass") && words.any(|word| word.strip_prefix("header.from=") == Some(&domain))
        };
        !verdicts.is_empty() && verdicts.iter().all(passes)
    }
}

/// In lower case, on one line, and without comments and quoted text, in which a sender can have a say.
fn bare(header: &str) -> String {
    let mut kept = String::new();
    let mut depth = 0u32;
    let mut is_quoted = false;
    let mut chars = header.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => drop(chars.next()),
            '"' if depth == 0 => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ if depth > 0 => {}
            _ => kept.push(if c.is_whitespace() { ' ' } else { c.to_ascii_lowercase() }),
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_aligned_pass_in_our_servers_topmost_header_counts() {
        let senders = Senders { globs: Vec::new(), authserv_id: Some("mx.example".into()) };
        let pass =
            " MX.example 1;\r\n\tspf=pass (a; b) smtp.mailfrom=x;\r\n\tdmarc=pass (p=REJECT) header.from=Good.example";
        for (headers, is_trusted) in [
            (&[pass][..], true),
            (&["filter.example; dmarc=fail", pass], true),
            (&[], false),
            (&["mx.example; dmarc=fail header.from=good.example", pass], false),
            (&["mx.example; none", pass], false),
            (&["mx.example.evil.example; dmarc=pass header.from=good.example"], false),
            (&["mx.example; dmarc=pass header.from=evil.example"], false),
            (&["mx.example; dmarc=passable header.from=good.example"], false),
            (&["mx.example; spf=fail smtp.mailfrom=\"a;dmarc=pass header.from=good.example \"@evil.example"], false),
            (&["mx.example; spf=fail (x;dmarc=pass header.from=good.example )"], false),
            (&["mx.example; dmarc=pass header.from=good.example; dmarc=fail header.from=good.example"], false),
        ] {
            assert_eq!(senders.vouches_for("a@GOOD.example", headers.iter().copied()), is_trusted, "{headers:?}");
        }
    }
}
