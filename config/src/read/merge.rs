//! Laying one file's keys over another's.

use serde_json::{Map, Value};

use super::section::items;

/// The keys of a schedule that displace each other.
const TIMINGS: [&str; 3] = ["cron", "interval", "at"];

/// Lays `over` on `base`: maps merge, lists and schemas replace, `deny` adds up, and a timing displaces another.
pub(crate) fn merge(base: &mut Map<String, Value>, over: &Map<String, Value>) {
    for (key, value) in over {
        match (base.get_mut(key), value) {
            (Some(_), Value::Null) => {}
            (Some(Value::Object(base)), Value::Object(over)) if key != "schema" => {
                if key == "schedule" && TIMINGS.iter().any(|key| over.get(*key).is_some_and(|value| !value.is_null())) {
                    base.retain(|key, _| !TIMINGS.contains(&key.as_str()));
                }
                merge(base, over);
            }
            (Some(Value::Object(base)), Value::String(_)) if key == "model" => {
                base.insert("provider".into(), value.clone());
            }
            (Some(base @ Value::String(_)), Value::Object(over)) if key == "model" => {
                let mut model = Map::from_iter([("provider".into(), base.take())]);
                merge(&mut model, over);
                *base = model.into();
            }
            (Some(base), _) if key == "deny" && !base.is_null() => *base = [items(base), items(value)].concat().into(),
            _ => {
                base.insert(key.clone(), value.clone());
            }
        }
    }
}
