//! An agent's `output.schema`, as providers take one. The reply is checked against the agent's own afterwards.

use serde_json::Value;

pub struct Structured {
    pub schema: Value,
    /// Every object is closed and requires all its properties, as OpenAI's strict mode demands.
    pub is_strict: bool,
}

impl Structured {
    pub const NAME: &str = "result";

    pub fn of(schema: &Value) -> Self {
        let mut schema = schema.clone();
        let is_strict = close(&mut schema);
        Self { schema, is_strict }
    }
}

/// Forbids further properties where the schema names some and is silent on others. Returns whether it is then strict.
fn close(schema: &mut Value) -> bool {
    let Value::Object(keywords) = schema else { return true };
    // Each part of a combination may name properties that the others do not.
    if ["allOf", "oneOf", "if", "patternProperties"].iter().any(|keyword| keywords.contains_key(*keyword)) {
        return false;
    }
    let required = keywords.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let mut is_strict = match keywords.get("properties").and_then(Value::as_object) {
        Some(_) if keywords.contains_key("anyOf") || keywords.contains_key("$ref") => return false,
        Some(named) if required.iter().any(|name| name.as_str().is_none_or(|name| !named.contains_key(name))) => false,
        Some(named) => {
            let requires_all = required.len() == named.len();
            *keywords.entry("additionalProperties").or_insert(false.into()) == false && requires_all
        }
        None => keywords.get("type").is_none_or(|kind| kind != "object"),
    };
    for (keyword, value) in keywords {
        let inner: Vec<_> = match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => named.values_mut().collect(),
            ("anyOf", Value::Array(choices)) => choices.iter_mut().collect(),
            ("items", items) => vec![items],
            _ => continue,
        };
        for schema in inner {
            is_strict &= close(schema);
        }
    }
    is_strict
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn objects_are_closed_and_only_one_that_requires_all_is_strict() {
        let row = json!({"type": "object", "properties": {"n": {"type": "number"}}, "required": ["n"]});
        let list = Structured::of(&json!({"properties": {"rows": {"items": row}}, "required": ["rows"]}));
        assert!(list.is_strict);
        assert_eq!(list.schema["properties"]["rows"]["items"]["additionalProperties"], false);
        assert!(!Structured::of(&json!({"properties": {"row": row}})).is_strict);
        for open in [json!({"type": "object"}), json!({"allOf": [row]}), json!({"properties": {}, "required": ["n"]})] {
            let sent = Structured::of(&open);
            assert_eq!((sent.schema, sent.is_strict), (open, false));
        }
    }
}
