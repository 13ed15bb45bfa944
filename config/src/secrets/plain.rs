//! Telling a plain setting in `.env` from a secret. In doubt, it is a secret.

const SECRET_ANYWHERE: [&str; 19] = [
    "KEY",
    "TOKEN",
    "SECRET",
    "PASS",
    "PWD",
    "AUTH",
    "CRED",
    "PRIVATE",
    "SALT",
    "PEPPER",
    "SIGNATURE",
    "SIGNING",
    "COOKIE",
    "SESSION",
    "WEBHOOK",
    "SEED",
    "PHRASE",
    "MNEMONIC",
    "BEARER",
];
/// Too short to look for inside other words.
const SECRET_WORDS: [&str; 10] = ["PW", "PIN", "PINCODE", "PAT", "OTP", "TOTP", "SK", "JWT", "DSN", "CODE"];
/// These hold one of the above by chance.
const INNOCENT_WORDS: [&str; 5] = ["AUTHOR", "AUTHORS", "KEYWORD", "KEYWORDS", "KEYBOARD"];
/// Under such a name, a colon comes before a tag and not before a password.
const TAGGED: [&str; 8] = ["IMAGE", "IMAGES", "TAG", "TAGS", "LABEL", "LABELS", "MODEL", "SCOPES"];
const USUAL_TAGS: [&str; 8] = ["latest", "stable", "alpine", "slim", "main", "production", "staging", "development"];
const LONGEST_PORT: usize = 5;
const LONGEST_WORD: usize = 20;
/// A card number is longer.
const LONGEST_NUMBER: usize = 14;

pub(super) fn is_plain(name: &str, value: &str) -> bool {
    let is_tagged = name.to_uppercase().split(|c: char| !c.is_alphabetic()).any(|word| TAGGED.contains(&word));
    let value = if is_tagged && !value.contains(['@', '?']) && !value.contains("://") {
        value.replace(':', "/")
    } else {
        value.into()
    };
    !suggests_a_secret(name) && is_ordinary(value.trim())
}

pub(super) fn suggests_a_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    let mut words = name.split(|c: char| !c.is_alphabetic()).filter(|word| !INNOCENT_WORDS.contains(word));
    words.any(|word| {
        SECRET_WORDS.contains(&word) || word.ends_with("PW") || SECRET_ANYWHERE.iter().any(|sign| word.contains(sign))
    })
}

/// Words, a number, a host, a path, or an address that holds no password and could not itself be one.
fn is_ordinary(value: &str) -> bool {
    if let Some((_, rest)) = value.split_once("://") {
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let is_generic = |step: &str| step == "api" || step.len() <= 2;
        return !host.contains('@') && is_ordinary(host) && path.split('/').all(is_generic);
    }
    if value.match_indices(':').any(|(at, _)| could_be_a_password(&value[at + 1..])) {
        return false;
    }
    // `db1` is usual in a host or a path, but `hunter2` is no word.
    let is_compound = value.contains(['.', '/']);
    let mut words = value.split(|c: char| c.is_whitespace() || ".,-_/\\:~+@'[]".contains(c));
    words.all(|word| {
        let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_number = stem.is_empty() && word.len() <= LONGEST_NUMBER;
        let is_abbreviation = word.len() <= 3 && word.chars().all(char::is_alphanumeric);
        let is_numbered = is_compound && word.len() - stem.len() <= 3 && is_word(stem);
        is_number || is_abbreviation || is_numbered || is_word(word)
    })
}

/// `rest` follows a colon.
fn could_be_a_password(rest: &str) -> bool {
    let word = rest.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
    let is_a_port_or_version = !word.starts_with(char::is_alphabetic) && word.len() <= LONGEST_PORT;
    rest.contains('@') || !(is_a_port_or_version || USUAL_TAGS.contains(&word))
}

/// In one case, or with capitals no closer together than names have them.
fn is_word(word: &str) -> bool {
    let has_names_capitals = word.split(char::is_uppercase).skip(1).all(|after| after.chars().count() >= 2);
    word.chars().count() <= LONGEST_WORD
        && word.chars().all(char::is_alphabetic)
        && (has_names_capitals || !word.contains(char::is_lowercase))
}

#[cfg(test)]
mod tests {
    use super::is_plain;

    #[test]
    fn ordinary_values_under_ordinary_names_are_plain() {
        let values = "production|Night Shift|NightShift|1000000|-1001234567890|eu-west-1|db01.example.com:5432|\
                      10.0.0.12|/srv/app/releases|~/reports|ops@example.com|https://api.example.com/v1|\
                      redis://localhost:6379/0|en_US.UTF-8|Europe/Berlin|Zürich|gpt-4o-mini|\
                      nginx:latest|env:production|postgres:16.1|09:30";
        for value in values.split('|') {
            assert!(is_plain("SETTING", value), "{value}");
        }
        assert!(is_plain("DD_TAGS", "team:payments,tier:backend"));
        for name in ["NODE_ENV", "GIT_AUTHOR_NAME", "SHIPPING_ZONE", "DATA_PATH"] {
            assert!(is_plain(name, "production"), "{name}");
        }
    }

    #[test]
    fn a_telling_name_or_an_odd_value_makes_a_secret() {
        for name in ["API_KEY", "apikey", "DB_PASSWORD", "DBPW", "DOOR_PIN", "AUTHORIZATION", "GH_PAT", "PIN2"] {
            assert!(!is_plain(name, "production"), "{name}");
        }
        let values = "hunter2|xK9mQ2vL|aBcDeFgHiJ|s3cr3t!|admin:letmein|4111111111111111|user:8475@db.example.com|\
                      user:84751236|\
                      postgres://app:letmein@db/app|https://ntfy.sh/my-topic|https://example.com/?a=b|\
                      0b1e5c52-9a3f-4c1d-8e7a-5d2f6b8c9e01|abcdefghijklmnopqrstuvwxyz";
        for value in values.split('|') {
            assert!(!is_plain("SETTING", value), "{value}");
        }
    }
}
