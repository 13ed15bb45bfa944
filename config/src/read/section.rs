//! Typed reads from a map of keys. Every mistake is collected, and no key goes unmentioned.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::{Map, Value};

use crate::problem::suggest;
use crate::read::file_text::FileText;
use crate::{Catalog, Problem, Secrets, Severity, duration};

/// Of each severity. Whoever has mended these sees the next.
const MAX_FINDINGS: usize = 100;
const UNKNOWN_KEY: &str = "unknown key, ignored";

/// One reading of a file: what its sections may consult, and what they have found.
pub(crate) struct Findings<'a> {
    pub catalog: &'a Catalog,
    pub secrets: &'a Secrets,
    found: RefCell<Vec<Finding>>,
    named: RefCell<NamedSecrets>,
}

/// A problem that knows its key, but not yet its file and line.
#[derive(PartialEq)]
struct Finding {
    severity: Severity,
    key: String,
    message: String,
}

/// What a file has shown to be secret.
#[derive(Clone, Debug, Default)]
pub(crate) struct NamedSecrets {
    pub variables: Vec<String>,
    pub values: Vec<String>,
}

impl<'a> Findings<'a> {
    pub fn new(catalog: &'a Catalog, secrets: &'a Secrets) -> Self {
        Self { catalog, secrets, found: RefCell::default(), named: RefCell::default() }
    }

    pub fn add(&self, severity: Severity, key: &str, message: impl Into<String>) {
        let finding = Finding { severity, key: key.into(), message: message.into() };
        let mut all = self.found.borrow_mut();
        let alike = all.iter().filter(|other| other.severity == severity).count();
        if alike > MAX_FINDINGS || all.contains(&finding) {
            return;
        }
        let message =
            if alike == MAX_FINDINGS { "the file has more problems, from here on".into() } else { finding.message };
        all.push(Finding { message, ..finding });
    }

    /// Adds to the warning about the first unknown key that is `meant`, and returns that warning.
    pub fn explain_unknown_key(&self, meant: impl Fn(&str) -> bool, consequence: &str) -> Option<String> {
        let mut all = self.found.borrow_mut();
        let finding = all.iter_mut().find(|finding| finding.message.starts_with(UNKNOWN_KEY) && meant(&finding.key))?;
        finding.message = finding.message.replacen(UNKNOWN_KEY, &format!("{UNKNOWN_KEY}, {consequence}"), 1);
        Some(format!("{}: {}", finding.key, finding.message))
    }

    pub fn is_empty(&self) -> bool {
        self.found.borrow().is_empty()
    }

    pub fn take_named_secrets(&self) -> NamedSecrets {
        self.named.take()
    }

    /// `places` gives the files that a key may have come from, and its spelling in each, likeliest first.
    pub fn locate<'f>(self, places: impl Fn(&str) -> Vec<(&'f FileText, String)>) -> Vec<Problem> {
        let mut lines = HashMap::new();
        let mut line_of = |source: &'f FileText, key: &str| {
            lines.entry(&source.file).or_insert_with(|| source.lines()).get(key).copied()
        };
        let locate = |Finding { severity, key, message }| {
            let places = places(&key);
            let exact = places.iter().find_map(|(source, key)| Some((*source, key, Some(line_of(source, key)?))));
            // A missing key has no line of its own, so point at the section that lacks it.
            let (source, key, line) = exact.or_else(|| {
                let (source, key) = places.first()?;
                Some((*source, key, key.rmatch_indices('.').find_map(|(dot, _)| line_of(source, &key[..dot]))))
            })?;
            Some(Problem { severity, file: source.file.clone(), line, key: Some(key.clone()), message })
        };
        self.found.into_inner().into_iter().filter_map(locate).collect()
    }
}

/// One map in a file. Dropping it warns of the keys that nobody asked for.
pub struct Section<'a> {
    map: Option<&'a Map<String, Value>>,
    path: String,
    known: BTreeSet<&'a str>,
    findings: &'a Findings<'a>,
}

impl<'a> Section<'a> {
    pub(crate) fn root(map: &'a Map<String, Value>, findings: &'a Findings<'a>) -> Self {
        Self { map: Some(map), path: String::new(), known: BTreeSet::new(), findings }
    }

    pub(crate) fn catalog(&self) -> &'a Catalog {
        self.findings.catalog
    }

    pub(crate) fn secrets(&self) -> &'a Secrets {
        self.findings.secrets
    }

    pub fn is_set(&self, variable: &str) -> bool {
        self.secrets().get(variable).is_some()
    }

    /// Has a value masked wherever it turns up.
    pub fn mask(&self, value: &str) {
        self.findings.named.borrow_mut().values.push(value.into());
    }

    pub fn error(&self, key: &str, message: impl Into<String>) {
        self.findings.add(Severity::Error, &format!("{}{key}", self.path), message);
    }

    pub fn warn(&self, key: &str, message: impl Into<String>) {
        self.findings.add(Severity::Warning, &format!("{}{key}", self.path), message);
    }

    /// A null counts as absent.
    pub fn value(&mut self, key: &'a str) -> Option<&'a Value> {
        self.known.insert(key);
        self.map?.get(key).filter(|value| !value.is_null())
    }

    pub fn keys(&self) -> Vec<&'a str> {
        self.map.into_iter().flat_map(Map::keys).map(String::as_str).collect()
    }

    /// Leaves the keys that were not read to another reader.
    pub fn leave_rest(mut self) {
        self.map = None;
    }

    pub fn get<T>(&mut self, key: &'a str, parse: impl FnOnce(&'a Value) -> Result<T, String>) -> Option<T> {
        parse(self.value(key)?).map_err(|message| self.error(key, message)).ok()
    }

    pub fn parsed<T>(&mut self, key: &'a str, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        self.get(key, |value| parse(&text(value)?))
    }

    /// Blank text counts as absent.
    pub fn text(&mut self, key: &'a str) -> Option<String> {
        self.get(key, text).filter(|text| !text.trim().is_empty())
    }

    pub fn required(&mut self, key: &'a str, fix: &str) -> String {
        self.text(key).unwrap_or_else(|| {
            self.error(key, format!("is missing; {fix}"));
            String::new()
        })
    }

    /// The value of the variable that `key` names. Its absence is a warning, so that the rest still runs.
    pub fn secret(&mut self, key: &'a str) -> Option<String> {
        let name = self.parsed(key, |name| match name.contains(['/', ':', '$', ' ']) {
            true => Err("takes the bare name of a variable; put its value in .env".into()),
            false => Ok(name.to_owned()),
        })?;
        let value = self.secrets().get(&name).map(|value| value.trim().to_owned());
        if value.is_none() {
            self.warn(key, format!("{name} is not set; put it in the environment, in .env or in --secrets"));
        }
        self.findings.named.borrow_mut().variables.push(name);
        value
    }

    /// The names of the secrets that a command gets.
    pub fn credentials(&mut self) -> Vec<String> {
        let names = self.texts("credentials");
        for name in names.iter().filter(|name| self.secrets().get(name).is_none()) {
            self.warn("credentials", format!("{name} is not set; put it in the environment, in .env or in --secrets"));
        }
        self.findings.named.borrow_mut().variables.extend(names.clone());
        names
    }

    /// The files and folders that a command runs, if its file declares them.
    pub fn code(&mut self) -> Option<Vec<String>> {
        self.value("code").map(|_| self.texts("code"))
    }

    /// One value or a list of them.
    pub fn texts(&mut self, key: &'a str) -> Vec<String> {
        self.get(key, |value| items(value).iter().map(text).collect()).unwrap_or_default()
    }

    pub fn text_map(&mut self, key: &'a str) -> BTreeMap<String, String> {
        let mut section = self.section(key);
        section.keys().into_iter().filter_map(|name| Some((name.into(), section.get(name, text)?))).collect()
    }

    pub fn flag(&mut self, key: &'a str) -> Option<bool> {
        self.parsed(key, flag)
    }

    pub fn number(&mut self, key: &'a str, range: RangeInclusive<f64>) -> Option<f64> {
        self.parsed(key, |text| number(text, range))
    }

    pub fn count(&mut self, key: &'a str, range: RangeInclusive<u32>) -> Option<u32> {
        self.parsed(key, |text| {
            let low = range.start();
            let high = range.end();
            let whole = number(text, f64::from(*low)..=f64::from(*high)).ok().filter(|n| n.fract() == 0.0);
            whole
                .map(|n| n as u32)
                .ok_or_else(|| format!("`{text}` will not do; use a whole number from {low} to {high}"))
        })
    }

    pub fn duration(&mut self, key: &'a str) -> Option<Duration> {
        self.parsed(key, duration::parse)
    }

    pub fn positive_duration(&mut self, key: &'a str) -> Option<Duration> {
        self.parsed(key, |text| match duration::parse(text)? {
            Duration::ZERO => Err("cannot be zero; use a duration such as 30s".into()),
            length => Ok(length),
        })
    }

    pub fn choice<T: Copy>(&mut self, key: &'a str, choices: &[(&str, T)]) -> Option<T> {
        self.parsed(key, |text| {
            let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
            found.map(|(_, choice)| *choice).ok_or_else(|| {
                let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
                format!("`{text}` is not a choice here; use one of: {}", names.join(", "))
            })
        })
    }

    pub fn section(&mut self, key: &'a str) -> Section<'a> {
        let map = self.get(key, |value| {
            value.as_object().ok_or_else(|| {
                let usual = USUAL_KEYS.iter().find(|(section, _)| *section == key);
                let example = usual.map(|(_, keys)| format!(", such as `{}`", keys[0])).unwrap_or_default();
                format!("expected keys with values under it{example}, but found {value}")
            })
        });
        Section { map, path: format!("{}{key}.", self.path), known: BTreeSet::new(), findings: self.findings }
    }

    /// A section in which every key is absent.
    pub fn empty(&self) -> Section<'a> {
        Section { map: None, path: self.path.clone(), known: BTreeSet::new(), findings: self.findings }
    }

    /// A map of names that the user chose, each with a section of its own.
    pub fn entries<T>(
        &mut self,
        key: &'a str,
        mut read: impl FnMut(&str, &mut Section<'a>) -> T,
    ) -> BTreeMap<String, T> {
        let mut all = self.section(key);
        all.keys().into_iter().map(|name| (name.into(), read(name, &mut all.section(name)))).collect()
    }

    /// Keys that other programs act on and tickd does not.
    pub fn inert(&mut self, keys: &[&'a str], instead: &str) {
        for key in keys {
            let says_nothing = |value: &Value| *value == false || value.as_array().is_some_and(Vec::is_empty);
            if self.value(key).is_some_and(|value| !says_nothing(value)) {
                self.warn(key, format!("has no effect in tickd; {instead}"));
            }
        }
    }
}

/// For advice to those who write a section as one value, or a key outside its section.
const USUAL_KEYS: &[(&str, &[&str])] = &[
    (
        "schedule",
        &[
            "cron",
            "interval",
            "prompt",
            "timezone",
            "conflict_policy",
            "heartbeat_file",
            "jitter",
            "catch_up",
            "at",
            "hours",
        ],
    ),
    ("tools", &["allow", "deny", "ask", "ask_if_exposed"]),
    ("limits", &["max_iterations", "max_duration"]),
    ("budget", &["tokens_per_day", "usd_per_day", "usd_per_month", "tokens_per_tick", "usd_per_tick"]),
    ("precheck", &["command", "wake_on"]),
    ("postcheck", &["command"]),
    ("output", &["schema"]),
    ("sandbox", &["network", "write"]),
    ("alerts", &["to"]),
    ("deliver", &["to", "quiet"]),
    ("approvals", &["to"]),
    ("mail", &["sink"]),
    ("server", &["port", "host", "require_token"]),
    ("defaults", &["model", "alerts", "deliver", "tools", "limits", "schedule", "sandbox", "memory"]),
];

impl Drop for Section<'_> {
    fn drop(&mut self) {
        for key in self.keys().into_iter().filter(|key| !self.known.contains(key)).take(MAX_FINDINGS + 1) {
            let home = USUAL_KEYS.iter().find(|(section, keys)| self.known.contains(section) && keys.contains(&key));
            let fix = match home {
                Some(_) if key == "prompt" => "use `system_prompt` or `schedule.prompt`".into(),
                Some((section, _)) => format!("move it under `{section}`"),
                None => suggest(key, self.known.iter().copied(), "remove it"),
            };
            self.warn(key, format!("{UNKNOWN_KEY}; {fix}"));
        }
    }
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

pub(crate) fn text(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(format!("expected text, but found {value}; put it in quotes")),
    }
}

pub fn flag(text: &str) -> Result<bool, String> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err(format!("`{text}` is neither true nor false; use one of those")),
    }
}

pub(crate) fn number(text: &str, range: RangeInclusive<f64>) -> Result<f64, String> {
    let parsed = text.trim().replace('_', "").parse().ok().filter(|number| range.contains(number));
    parsed.ok_or_else(|| format!("`{text}` will not do; use a number from {} to {}", range.start(), range.end()))
}

/// The address is not repeated in the error, because it may hold a key.
pub fn url(text: &str) -> Result<String, String> {
    let text = text.trim();
    match text.split_once("://") {
        Some((scheme, rest)) if ["http", "https"].contains(&scheme.to_lowercase().as_str()) && !rest.is_empty() => {
            Ok(text.into())
        }
        _ if text.starts_with('$') => {
            Err("variables are not expanded; write the address itself, or in a sink use `url_env`".into())
        }
        _ => Err("is not a web address; start it with http:// or https://".into()),
    }
}
