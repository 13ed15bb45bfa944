//! YAML that tickd writes for a person to edit, and reads back.

use std::path::Path;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::read::file_text::{FileText, read_text};

pub fn write(value: &impl Serialize) -> Result<String, String> {
    // A line that is folded hides where a command's own lines end.
    let options = serde_saphyr::ser_options! { prefer_block_scalars: true, folded_wrap_chars: usize::MAX };
    serde_saphyr::to_string_with_options(value, options).map_err(|error| error.to_string())
}

pub fn parse(text: &str) -> Result<Value, String> {
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| format!("not valid YAML: {error}"))
}

/// As an agent's file is read, so that `007` and `17.50` stay as they are written.
pub fn read(file: &Path) -> Result<Map<String, Value>, String> {
    let text = read_text(file).map_err(|error| error.to_string())?;
    let parsed = FileText { file: String::new(), text }.parse();
    parsed.map_err(|problem| format!("line {}: {}", problem.line.unwrap_or(1), problem.message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_written_reads_back_the_same() {
        let texts = ["a\nb\n", " a\n\n b ", "007", "no", "null", "", "a: b # c", "\r\n\t\u{1b}é", &"long ".repeat(99)];
        let value = serde_json::json!({"texts": texts, "number": 1.5, "nothing": null, "map": {}});
        assert_eq!(parse(&write(&value).unwrap()), Ok(value));
    }
}
