//! Laying one file's keys over another's.

use serde_json::{Map, Value};

use super::section::items;

/// Lays `over` on `base`: maps merge, lists replace, `deny` adds up, and `cron` and `interval` displace each other.
pub(crate) fn merge(base: &mut Map<String, Value>, over: &Map<String, Value>) {
    for (key, rival) in [("cron", "interval"), ("interval", "cron")] {
        if over.get(key).is_some_and(|value| !value.is_null()) {
            base.remove(rival);
        }
    }
    for (key, value) in over {
        match (base.get_mut(key), value) {
            (Some(_), Value::Null) => {}
            (Some(Value::Object(base)), Value::Object(over)) => merge(base, over),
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
