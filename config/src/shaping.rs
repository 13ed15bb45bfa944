//! What a hook or a source does with an item: whether it is kept, what it is called, and what it is counted with.

use std::time::Duration;

use serde_json::Value;
use wildmatch::WildMatch;

use crate::read::section::{self, Section};

#[derive(Clone, Debug, Default)]
pub struct Shaping {
    must_match: Vec<Test>,
    ignore: Vec<Test>,
    summary: Option<String>,
    pub key: Vec<String>,
    pub group: Option<Grouping>,
}

#[derive(Clone, Debug)]
struct Test {
    path: String,
    globs: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Grouping {
    by: Vec<String>,
    pub wait: Duration,
    pub cooldown: Duration,
}

/// An item, as paths see it.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub kind: &'a str,
    pub payload: &'a Value,
}

impl Shaping {
    pub(crate) fn read(s: &mut Section<'_>) -> Self {
        let mut tests = |key| {
            let mut fields = s.section(key);
            fields.keys().into_iter().map(|path| Test { path: path.into(), globs: fields.texts(path) }).collect()
        };
        Self {
            must_match: tests("match"),
            ignore: tests("ignore"),
            summary: s.text("summary"),
            key: s.texts("key"),
            group: s.value("group").map(|_| Grouping::read(s.section("group"))),
        }
    }

    /// An item passes if every `match` field fits and no `ignore` field does.
    pub fn accepts(&self, item: Fields<'_>) -> bool {
        let fits = |Test { path, globs }: &Test| {
            let values = item.at(path);
            globs.iter().any(|glob| values.iter().any(|value| WildMatch::new(glob).matches(value)))
        };
        self.must_match.iter().all(fits) && !self.ignore.iter().any(fits)
    }

    /// With each `{path}` filled in. What is filled in is not read again.
    pub fn summary(&self, item: Fields<'_>) -> Option<String> {
        let mut rest = self.summary.as_deref()?;
        let mut filled = String::new();
        while let Some((before, (path, after))) =
            rest.split_once('{').and_then(|(before, tail)| Some((before, tail.split_once('}')?)))
        {
            filled += before;
            filled += &item.at(path.trim()).join(", ");
            rest = after;
        }
        Some(filled + rest).filter(|summary| !summary.trim().is_empty())
    }

    /// `None` if the item lacks a part of it, so that all such items are not taken for one.
    pub fn key(&self, item: Fields<'_>) -> Option<String> {
        let parts = Vec::from_iter(self.key.iter().map(|path| item.at(path)));
        let is_whole = !parts.is_empty() && parts.iter().all(|values| values.iter().any(|value| !value.is_empty()));
        is_whole.then(|| Value::from(parts).to_string())
    }
}

impl Grouping {
    fn read(mut s: Section<'_>) -> Self {
        Self {
            by: s.texts("by"),
            wait: s.duration("wait").unwrap_or(Duration::from_secs(30)),
            cooldown: s.duration("cooldown").unwrap_or_default(),
        }
    }

    pub fn of(&self, item: Fields<'_>) -> String {
        Value::from_iter(self.by.iter().map(|path| item.at(path))).to_string()
    }
}

impl Fields<'_> {
    fn at(self, path: &str) -> Vec<String> {
        if path == "type" {
            return vec![self.kind.into()];
        }
        let values = at_path(self.payload, path).into_iter().filter(|value| !value.is_null());
        values.map(|value| section::text(value).unwrap_or_else(|_| value.to_string())).collect()
    }
}

/// A step is a field's name, a place in a list, or `*` for all. A list that has no such step stands for all its items.
fn at_path<'a>(payload: &'a Value, path: &str) -> Vec<&'a Value> {
    let mut found = vec![payload];
    for step in path.split('.') {
        let inside = |value: &'a Value| -> Vec<&'a Value> {
            match (value, step.parse::<usize>()) {
                (Value::Array(list), Ok(place)) => Vec::from_iter(list.get(place)),
                (Value::Array(list), _) if step == "*" => list.iter().collect(),
                (Value::Object(fields), _) if step == "*" => fields.values().collect(),
                _ => section::items(value).iter().filter_map(|item| item.get(step)).collect(),
            }
        };
        found = found.into_iter().flat_map(inside).collect();
    }
    found.into_iter().flat_map(section::items).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_path_goes_through_lists_by_place_by_star_or_by_itself() {
        let payload = json!({"alerts": [{"labels": {"team": "ops"}}, {"labels": {"team": "web"}}]});
        let found = |path| json!(super::at_path(&payload, path));
        assert_eq!(found("alerts.1.labels.team"), json!(["web"]));
        assert_eq!(found("alerts.2.labels.team"), json!([]));
        for path in ["alerts.*.labels.team", "alerts.labels.team", "alerts.labels.*"] {
            assert_eq!(found(path), json!(["ops", "web"]), "{path}");
        }
    }

    #[test]
    fn a_summary_is_filled_once_and_a_key_needs_all_its_parts() {
        let payload = json!({"id": 7, "title": "{id}", "tags": ["a", "b"]});
        let item = super::Fields { kind: "issue", payload: &payload };
        let summary = Some("{type} #{ id }: {title} [{tags}]{nothing} {".into());
        let mut shaping = super::Shaping { summary, key: vec!["id".into()], ..Default::default() };
        assert_eq!(shaping.summary(item).unwrap(), "issue #7: {id} [a, b] {");
        assert!(shaping.key(item).is_some());
        shaping.key.push("nothing".into());
        assert_eq!(shaping.key(item), None);
    }
}
