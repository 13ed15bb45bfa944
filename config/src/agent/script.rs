//! The file behind `script/FILE`: a list of replies.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{Problem, read::file_text::FileText};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Script {
    replies: Vec<Reply>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reply {
    #[serde(default)]
    text: String,
    call: Option<String>,
    #[serde(default)]
    with: Map<String, Value>,
}

impl Script {
    pub fn read(root: &Path, file: &str) -> Result<Self, Problem> {
        serde_json::from_value(FileText::read(root, file)?.parse()?.into()).map_err(|error| {
            Problem::error(
                file,
                format!("{error}; a script has `replies`, each a `text`, or a `call` with its arguments under `with`"),
            )
        })
    }

    /// The text and the call of a reply, with `{{1}}`, `{{2}}`... replaced by the tool outputs so far.
    pub fn reply(&self, turn: usize, outputs: &[&str]) -> Option<(String, Option<(String, Value)>)> {
        let fill = |text: &str| {
            outputs
                .iter()
                .zip(1..)
                .fold(text.to_owned(), |text, (output, n)| text.replace(&format!("{{{{{n}}}}}"), output))
        };
        let reply = self.replies.get(turn)?;
        let arguments = reply
            .with
            .iter()
            .map(|(name, value)| (name.clone(), value.as_str().map_or(value.clone(), |text| fill(text).into())));
        Some((fill(&reply.text), reply.call.clone().map(|tool| (tool, Value::Object(arguments.collect())))))
    }
}
