//! VeilCLI's `agent.json`, translated into the keys of the YAML format.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::{
    Agent, Profile,
    agent::definition::Context,
    read::{
        merge::merge,
        section::{Findings, Section},
    },
};

/// Keys of a mode, and where each goes. Only the daemon mode has those after the first two.
const MODE_KEYS: [(&str, &str); 6] = [
    ("maxIterations", "limits.max_iterations"),
    ("permissions", "tools"),
    ("cron", "schedule.cron"),
    ("conflictPolicy", "schedule.conflict_policy"),
    ("heartbeatFile", "schedule.heartbeat_file"),
    ("alertRouting", "alerts.to"),
];

/// How a translated key may be spelt in `agent.json`, likeliest first.
pub(crate) fn spellings(key: &str) -> Vec<String> {
    let mut all = Vec::new();
    for (own, translated) in MODE_KEYS {
        if let Some(rest) = key.strip_prefix(translated) {
            all.extend(["daemon", "task", "chat", "subagent"].map(|mode| format!("modes.{mode}.{own}{rest}")));
        }
    }
    all.push(if key == "model.provider" { "model".into() } else { key.into() });
    all.push(format!("tickd.{key}"));
    all.extend(key.strip_prefix("model.").map(String::from));
    all
}

fn set(map: &mut Map<String, Value>, path: &str, value: Value) {
    if let Value::Object(nested) = path.rsplit('.').fold(value, |inner, key| json!({ key: inner })) {
        merge(map, &nested);
    }
}

/// The keys of one mode, if it is enabled.
fn translate_mode<'a>(modes: &mut Section<'a>, mode: &'a str) -> Option<Map<String, Value>> {
    let mut s = modes.section(mode);
    let mut keys = Map::new();
    for (own, translated) in &MODE_KEYS[..if mode == "daemon" { MODE_KEYS.len() } else { 2 }] {
        if let Some(value) = s.value(own) {
            set(&mut keys, translated, value.clone());
        }
    }
    if let Some(seconds) = s.count("maxDurationSeconds", 1..=31_536_000) {
        set(&mut keys, "limits.max_duration", format!("{seconds}s").into());
    }
    let enabled = s.flag("enabled");
    if enabled.is_none() && !keys.is_empty() {
        s.warn("enabled", format!("is missing, so the {mode} mode is off; set it to true"));
    }
    (enabled == Some(true)).then_some(keys)
}

pub(crate) fn read(
    file: &Map<String, Value>,
    prompt: Option<&str>,
    context: &Context<'_>,
    findings: &Findings<'_>,
) -> Option<Agent> {
    let mut s = Section::root(file, findings);
    let mut common = context.settings.defaults.clone();
    for (own, translated) in [("name", "name"), ("description", "description"), ("temperature", "model.temperature")] {
        if let Some(value) = s.value(own) {
            set(&mut common, translated, value.clone());
        }
    }
    if let Some(model) = s.text("model") {
        let whole =
            if model.starts_with("script/") { model } else { format!("{}/{model}", context.settings.default_provider) };
        set(&mut common, "model.provider", whole.into());
    }
    if let Some(prompt) = prompt.filter(|prompt| !prompt.trim().is_empty()) {
        set(&mut common, "system_prompt", prompt.into());
    }
    let overlay = s.get("tickd", |value| value.as_object().ok_or("must be an object of agent keys".into()));
    let layered = |mode: &Map<String, Value>| {
        let mut keys = common.clone();
        merge(&mut keys, mode);
        overlay.into_iter().for_each(|overlay| merge(&mut keys, overlay));
        keys
    };

    let mut modes = s.section("modes");
    let daemon = translate_mode(&mut modes, "daemon");
    let others = ["task", "subagent", "chat"].map(|mode| translate_mode(&mut modes, mode));
    let mut main = Map::new();
    set(&mut main, "type", if daemon.is_some() { "daemon" } else { "interactive" }.into());
    if daemon.is_some() {
        let name = file.get("name").and_then(Value::as_str).unwrap_or(context.name);
        set(&mut main, "schedule.heartbeat_file", format!(".veil/heartbeats/{name}.md").into());
    }
    // Without a daemon mode an alert still wakes it, and must find it no freer than its other modes do.
    match daemon.as_ref().or(others.iter().flatten().next()) {
        Some(mode) => merge(&mut main, mode),
        None => set(&mut main, "tools.allow", "fail".into()),
    }
    if main.get("schedule").is_none_or(|schedule| schedule.get("cron").is_none()) {
        set(&mut main, "schedule.interval", "off".into());
    }

    let mut agent = Agent::read(&layered(&main), context, findings)?;
    let profile = |mode: Option<Map<String, Value>>| -> Option<Arc<Profile>> {
        let keys = layered(&mode.filter(|_| agent.model().is_some())?);
        let mut section = Section::root(&keys, findings);
        let profile = Profile::read(&mut section, &agent.sandbox);
        section.leave_rest();
        Some(profile)
    };
    [agent.task, agent.subagent, agent.chat] = others.map(profile);
    Some(agent)
}
