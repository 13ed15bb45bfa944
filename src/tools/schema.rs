//! Making a tool's schema one that every provider takes. They refuse a whole request over a single tool.

use serde_json::{Map, Value, json};

const COMBINATIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// How far references and combinations are followed from the root. A schema may refer to itself.
const MAX_DEPTH: usize = 4;

pub fn acceptable_name(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).take(64).collect()
}

/// A plain object that allows at least what `schema` does. The tool's own server still checks the rest.
pub fn acceptable(schema: &Map<String, Value>) -> Value {
    let whole = Value::Object(schema.clone());
    let Fields { properties, mut required } = fields(&whole, &whole, MAX_DEPTH);
    required.retain(|name| name.as_str().is_some_and(|name| properties.contains_key(name)));
    let mut root = schema.clone();
    for keyword in COMBINATIONS.into_iter().chain(["$ref", "enum", "const", "not", "if", "then", "else"]) {
        root.shift_remove(keyword);
    }
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.into());
    if required.is_empty() {
        root.shift_remove("required");
    } else {
        root.insert("required".into(), required.into());
    }
    let mut root = root.into();
    give_arrays_items(&mut root);
    root
}

struct Fields {
    properties: Map<String, Value>,
    required: Vec<Value>,
}

/// All the properties that a schema may have, and those that it must.
fn fields(schema: &Value, root: &Value, depth: usize) -> Fields {
    let list = |keyword: &str| schema[keyword].as_array().map_or(&[][..], Vec::as_slice);
    let properties = schema["properties"].as_object().cloned().unwrap_or_default();
    let mut all = Fields { properties, required: list("required").to_vec() };
    let Some(depth) = depth.checked_sub(1) else { return all };
    let target = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    for part in list("allOf").iter().chain(target) {
        let part = fields(part, root, depth);
        all.require(part.required);
        all.allow(part.properties);
    }
    for keyword in ["anyOf", "oneOf"] {
        let choices: Vec<_> = list(keyword).iter().map(|choice| fields(choice, root, depth)).collect();
        let named = choices.iter().flat_map(|choice| &choice.required);
        all.require(
            named.filter(|name| choices.iter().all(|choice| choice.required.contains(name))).cloned().collect(),
        );
        choices.into_iter().for_each(|choice| all.allow(choice.properties));
    }
    all
}

impl Fields {
    fn require(&mut self, names: Vec<Value>) {
        for name in names {
            if !self.required.contains(&name) {
                self.required.push(name);
            }
        }
    }

    fn allow(&mut self, properties: Map<String, Value>) {
        for (name, schema) in properties {
            let known = self.properties.entry(name).or_insert(schema.clone());
            if *known != schema {
                *known = json!({"anyOf": [known, schema]});
            }
        }
    }
}

fn give_arrays_items(schema: &mut Value) {
    match schema {
        Value::Object(keywords) => {
            let is_array = match keywords.get("type") {
                Some(Value::Array(kinds)) => kinds.contains(&"array".into()),
                kind => kind.is_some_and(|kind| kind == "array"),
            };
            if is_array {
                keywords.entry("items").or_insert(json!({}));
            }
            keywords.values_mut().for_each(give_arrays_items);
        }
        Value::Array(schemas) => schemas.iter_mut().for_each(give_arrays_items),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn made(schema: Value) -> Value {
        acceptable(schema.as_object().unwrap())
    }

    #[test]
    fn choices_at_the_root_become_one_object_that_requires_what_all_of_them_do() {
        let by_id =
            json!({"properties": {"op": {"const": "get"}, "id": {"type": "integer"}}, "required": ["op", "id"]});
        let by_tags = json!({"properties": {"op": {"const": "find"}, "tags": {"type": "array"}}, "required": ["op"]});
        let schema = made(json!({"anyOf": [{"$ref": "#/$defs/get"}, by_tags], "$defs": {"get": by_id}}));
        let properties = json!({
            "op": {"anyOf": [{"const": "get"}, {"const": "find"}]},
            "id": {"type": "integer"},
            "tags": {"type": "array", "items": {}},
        });
        assert_eq!(
            schema,
            json!({"type": "object", "properties": properties, "required": ["op"], "$defs": {"get": by_id}})
        );
    }

    #[test]
    fn a_good_schema_stays_and_a_hopeless_one_is_an_empty_object() {
        let good = json!({"type": "object", "properties": {"a": {"anyOf": [{"type": "string"}]}}, "required": ["a"]});
        assert_eq!(made(good.clone()), good);
        assert_eq!(made(json!({"$ref": "#", "required": ["ghost"]})), json!({"type": "object", "properties": {}}));
    }
}
