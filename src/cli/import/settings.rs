//! The `supyagent` section of `tickd.yaml`, written without touching the rest of the file.

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};
use tickd_config::yaml;

use super::credentials::Key;

/// What the user has set stays as it is, also a `false`.
pub fn with_section<'a>(file: &str, line_end: &str, keys: impl Iterator<Item = &'a Key>) -> Result<String> {
    let parse = |text: &str| yaml::parse(text).map_err(|why| anyhow!("tickd.yaml: {why}"));
    let mut wanted = Some(parse(file)?).filter(Value::is_object).unwrap_or(json!({}));
    let before = wanted.clone();
    let section = &mut wanted["supyagent"];
    for switch in ["powers", "cloud_tools", "goals"] {
        set_if_absent(&mut section[switch], true.into());
    }
    for key in keys {
        set_if_absent(&mut section["keys"][&key.owner][&key.name], key.variable.as_str().into());
    }
    let block = yaml::write(&json!({"supyagent": section})).map_err(|why| anyhow!(why))?;
    if wanted == before {
        return Ok(file.into());
    }
    let mut is_inside = false;
    let others = file.lines().filter(|line| {
        is_inside = line.starts_with("supyagent:") || is_inside && (line.is_empty() || line.starts_with(' '));
        !is_inside
    });
    let text = format!("{}\n\n{block}", Vec::from_iter(others).join("\n").trim_end());
    let is_right = parse(&text).is_ok_and(|written| written == wanted);
    ensure!(is_right, "tickd.yaml cannot be added to as it is laid out; put this in it, and run again:\n{block}");
    Ok(text.trim_start_matches('\n').replace('\n', line_end))
}

fn set_if_absent(place: &mut Value, value: Value) {
    if place.is_null() {
        *place = value;
    }
}
