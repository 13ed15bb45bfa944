//! `output.schema`: the JSON that an agent's result must be.

use std::{fmt, sync::Arc};

use boon::{CompileError, Compiler, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use serde_json::Value;

use crate::Section;

const LOCATION: &str = "tickd:///output.schema";
const MAX_BYTES: usize = 64 << 10;
const MAX_FAULTS: usize = 10;

pub struct OutputSchema {
    pub json: Value,
    compiled: Schemas,
    root: SchemaIndex,
}

impl OutputSchema {
    pub(crate) fn read(mut s: Section<'_>) -> Option<Arc<Self>> {
        s.get("schema", Self::compile).map(Arc::new)
    }

    pub fn compile(json: &Value) -> Result<Self, String> {
        let example = "write a JSON Schema, as in {type: object, properties: {total: {type: number}}}";
        let keywords = ["type", "properties", "items", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"];
        // Unknown keywords are legal, so {total: number} would be a schema that everything fits.
        if keywords.iter().all(|keyword| json.get(keyword).is_none()) {
            return Err(format!("says nothing of the result; {example}"));
        }
        if json.to_string().len() > MAX_BYTES {
            return Err("is over 64 KiB, and goes into every request; shorten it".into());
        }
        let mut compiler = Compiler::new();
        // With no scheme, a reference reaches no file and no address.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        compiler.enable_format_assertions();
        let mut compiled = Schemas::new();
        let explain = |error| match error {
            CompileError::ValidationError { src, .. } => format!("{}; {example}", faults(&src)),
            other => format!("{}; {example}", format!("{other:#}").replace(LOCATION, "")),
        };
        compiler.add_resource(LOCATION, json.clone()).map_err(explain)?;
        let root = compiler.compile(LOCATION, &mut compiled).map_err(explain)?;
        Ok(Self { json: json.clone(), compiled, root })
    }

    /// The JSON that `text` is, without a Markdown fence; or else what is wrong with it.
    pub fn check<'a>(&self, text: &'a str) -> Result<&'a str, String> {
        let text = text.trim();
        let fenced = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
        let text = fenced.map_or(text, |(_language, inside)| inside.trim());
        let value = serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
        self.compiled.validate(&value, self.root).map_err(|error| faults(&error))?;
        Ok(text)
    }
}

impl fmt::Debug for OutputSchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.json.fmt(f)
    }
}

/// The first few of the innermost causes, each with its place.
fn faults(error: &ValidationError<'_, '_>) -> String {
    let mut found = Vec::new();
    let mut unread = vec![error];
    while let Some(error) = unread.pop().filter(|_| found.len() < MAX_FAULTS) {
        unread.extend(error.causes.iter().rev());
        if error.causes.is_empty() {
            let place = error.instance_location.to_string();
            found.push(format!("at {}: {}", if place.is_empty() { "/" } else { &place }, error.kind));
        }
    }
    // The library lists some causes in the order of a hash map.
    found.sort();
    found.join("; ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_result_is_json_that_fits_with_or_without_a_fence() {
        let schema = json!({"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}, "on": {"format": "date"}}});
        let schema = OutputSchema::compile(&schema).unwrap();
        assert_eq!(schema.check(" {\"n\": 1}\n"), Ok("{\"n\": 1}"));
        assert_eq!(schema.check("```json\r\n{\"n\": 1}\r\n```"), Ok("{\"n\": 1}"));
        for (text, fault) in [
            ("Here it is: {\"n\": 1}", "not JSON"),
            ("{}", "missing properties 'n'"),
            ("{\"n\": \"1\"}", "at /n: want integer"),
            ("{\"n\": 1, \"on\": \"today\"}", "at /on"),
        ] {
            let said = schema.check(text).unwrap_err();
            assert!(said.contains(fault), "{said}");
        }
    }

    #[test]
    fn a_schema_that_checks_nothing_or_reaches_outside_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("other.json");
        std::fs::write(&file, "{}").unwrap();
        let outside = json!({"$ref": format!("file://{}", file.display())});
        for schema in [json!("schema.json"), json!({"total": "number"}), json!({"type": "text"}), outside] {
            assert!(OutputSchema::compile(&schema).unwrap_err().contains("write a JSON Schema"), "{schema}");
        }
    }
}
