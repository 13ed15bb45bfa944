//! `mail`: by which sink, and to whom, an agent may send mail.

use wildmatch::WildMatch;

use crate::Section;

#[derive(Clone, Debug)]
pub struct MailRules {
    pub sink: String,
    /// Patterns of the addresses that `mail_send` may write to.
    pub to: Vec<String>,
    /// For each address.
    pub max_per_day: u32,
}

impl MailRules {
    pub(crate) fn read(root: &mut Section<'_>) -> Option<Box<Self>> {
        root.value("mail")?;
        let mut s = root.section("mail");
        Some(Box::new(Self {
            sink: s.required("sink", "name a sink of tickd.yaml that has `format: mail`"),
            to: s.texts("to").iter().map(|pattern| pattern.trim().to_lowercase()).collect(),
            max_per_day: s.count("max_per_day", 1..=10_000).unwrap_or(10),
        }))
    }

    pub fn lists(&self, address: &str) -> bool {
        self.to.iter().any(|pattern| WildMatch::new(pattern).matches(&address.to_lowercase()))
    }
}

/// Whether it is one plain address, which can stand in an SMTP command and reach nobody else.
pub fn is_mail_address(text: &str) -> bool {
    let is_made_of = |part: &str, marks: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
    };
    let parts = text.split_once('@').filter(|_| text.len() <= 254);
    parts.is_some_and(|(name, domain)| is_made_of(name, ".+-_='#&/") && is_made_of(domain, ".-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_one_mailbox_and_nothing_more() {
        assert!(is_mail_address("o'neil+bills@mail.example.com"));
        for text in ["", "a", "a@", "a@b.c,d@e.f", "a@b@c", "a%b@c.d", "A <a@b.c>", "a@b.c\r\nDATA", "a b@c.d"] {
            assert!(!is_mail_address(text), "{text}");
        }
    }
}
