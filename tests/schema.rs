//! `tickd schema` is held to the files' readers, in both directions.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tickd_config::{Kind, Overrides, Workspace, examples, yaml};

use crate::{
    manual::files,
    support::{Site, assert_has, mock::Mock},
};

struct Schema {
    json: Value,
    compiled: boon::Schemas,
    index: boon::SchemaIndex,
}

impl Schema {
    fn parse(text: &str) -> Self {
        let json: Value = serde_json::from_str(text).unwrap();
        let mut compiler = boon::Compiler::new();
        compiler.add_resource("urn:schema", json.clone()).unwrap();
        let mut compiled = boon::Schemas::new();
        let index = compiler.compile("urn:schema", &mut compiled).unwrap();
        Self { json, compiled, index }
    }

    fn objection(&self, text: &str) -> Option<String> {
        self.compiled.validate(&yaml::parse(text).unwrap(), self.index).err().map(|error| format!("{error:#}"))
    }
}

async fn schemas() -> (Site, Schema, Schema) {
    let site = Site::new(&Mock::script(Vec::new()).await);
    let agent = Schema::parse(&site.ok(&["schema"]).await);
    let settings = Schema::parse(&site.ok(&["schema", "settings"]).await);
    (site, agent, settings)
}

/// Each key, with the keys that lead to it. `x` stands for a name that the user chooses.
fn keys<'a>(schema: &'a Value, above: &[&'a str]) -> Vec<(Vec<&'a str>, &'a Value)> {
    let listed = schema["properties"].as_object().into_iter().flatten().map(|(key, inner)| (key.as_str(), inner));
    let chosen = Some(("x", &schema["additionalProperties"])).filter(|(_, inner)| inner.is_object());
    let mut all = Vec::new();
    for (key, inner) in listed.chain(chosen) {
        let path = [above, &[key]].concat();
        all.extend(keys(inner, &path));
        all.push((path, inner));
    }
    all.extend(schema["anyOf"].as_array().into_iter().flatten().flat_map(|inner| keys(inner, above)));
    all
}

#[tokio::test]
async fn the_examples_and_the_manual_fit_and_mistakes_do_not() {
    let (_, agent, settings) = schemas().await;
    let mut texts = Vec::new();
    for file in examples::ALL.iter().flat_map(|(name, _)| examples::files(name)) {
        texts.push((file.path.display().to_string(), String::from_utf8_lossy(file.content).into_owned()));
    }
    for (_, page) in files("", "md") {
        let blocks = page.split("```yaml\n# ").skip(1).map(|block| block.split("```").next().unwrap());
        let (of_settings, others): (Vec<_>, Vec<_>) =
            blocks.map(|block| block.split_once('\n').unwrap()).partition(|(name, _)| *name == "tickd.yaml");
        // A page's blocks of settings go on from each other.
        texts.push(("tickd.yaml".into(), of_settings.into_iter().map(|(_, text)| text).collect()));
        texts.extend(others.into_iter().map(|(name, text)| (name.into(), text.into())));
    }
    texts.retain(|(name, _)| name == "tickd.yaml" || name.starts_with("agents/") || name == "in an agent's file");
    assert!(texts.len() > 50);
    for (name, text) in texts {
        assert_eq!(if name == "tickd.yaml" { &settings } else { &agent }.objection(&text), None, "{name}: {text}");
    }
    assert_eq!(agent.objection("schedule: {on_crash: '{{how}}', max_queued: '{{n}}'}"), None);
    for mistake in [
        "shedule: {}",
        "schedule: {on_crash: retry}",
        "inbox: {parallel: 0}",
        "schedule: {interval: 300}",
        "sources: {a: {fed: b}}",
    ] {
        assert!(agent.objection(mistake).is_some(), "{mistake}");
    }
}

#[tokio::test]
async fn every_key_that_is_read_and_every_kind_is_listed() {
    let (_, agent, settings) = schemas().await;
    let all = [keys(&agent.json, &[]), keys(&settings.json, &[])].concat();
    let listed = BTreeSet::from_iter(all.iter().map(|(path, _)| *path.last().unwrap()));
    let readers = "value parsed text required secret texts text_map flag number count duration positive_duration \
                   choice section entries";
    let openings = Vec::from_iter(readers.split(' ').map(|name| format!(".{name}(\"")).chain(["(s, \"".into()]));
    let mut read = 0;
    for (path, source) in [files("config/src", "rs"), files("src", "rs"), files("actors/src", "rs")].concat() {
        // VeilCLI's JSON has keys of its own.
        if source.contains("Section<") && !path.ends_with("veil.rs") {
            for rest in openings.iter().flat_map(|opening| source.split(opening.as_str()).skip(1)) {
                let key = rest.split('"').next().unwrap();
                assert!(listed.contains(key), "{path:?} reads `{key}`, which src/cli/schema.yaml lacks");
                read += 1;
            }
        }
    }
    assert!(read > 200, "{read}");

    let catalog = tickd::catalog();
    let choices = |path: &[&str]| all.iter().find(|(other, _)| other == path).unwrap().1;
    let names = |kinds: &[Kind]| Value::from_iter(kinds.iter().map(|kind| json!(kind.name)).chain([Value::Null]));
    assert_eq!(choices(&["sinks", "x", "format"])["enum"], names(&catalog.sinks));
    assert_eq!(choices(&["providers", "x", "api"])["enum"], names(&catalog.apis));
    assert_eq!(choices(&["hooks", "x", "verify"])["anyOf"][0]["enum"], names(&catalog.hooks));
    assert!(catalog.sources.iter().all(|kind| listed.contains(kind.name)));
}

/// What may have to stand beside a key for it to be read.
fn company(path: &[&str]) -> Vec<Value> {
    let sinks = || tickd::catalog().sinks.into_iter().map(|kind| json!({"format": kind.name, "command": "true"}));
    match path {
        ["sinks", _, _] => sinks().chain([json!({"format": "slack", "channel": "C1"})]).collect(),
        ["sources", _, _, ..] => vec![
            json!({}),
            json!({"command": "true"}),
            json!({"files": "drop"}),
            json!({"page": "https://example.com"}),
            json!({"imap": "imaps://me@example.com"}),
        ],
        ["mcp", _, _] => vec![json!({"command": "true"}), json!({"url": "https://example.com"})],
        ["hooks", _, "verify", _] => vec![json!({"verify": {}}), json!({"verify": {"hmac": "X-Signature"}})],
        _ => vec![json!({})],
    }
}

#[tokio::test]
async fn every_key_that_is_listed_is_read_with_its_choices_and_its_range() {
    let (site, agent, settings) = schemas().await;
    let catalog = std::sync::Arc::new(tickd::catalog());
    let is_taken = |file: &str, path: &[&str], value: &Value| {
        company(path).into_iter().any(|company| {
            let mut keys = json!({});
            if company != json!({}) {
                keys[path[0]][path[1]] = company;
            }
            *path.iter().fold(&mut keys, |map, key| &mut map[key]) = value.clone();
            if file != "tickd.yaml" {
                let basics = json!({"type": "daemon", "system_prompt": "Work.", "model": {"provider": "openai/m"}});
                for (key, usual) in basics.as_object().unwrap() {
                    keys.as_object_mut().unwrap().entry(key).or_insert(usual.clone());
                }
                keys["worker"].as_object_mut().map(|worker| worker.entry("acp").or_insert(json!("true")));
            }
            site.write("tickd.yaml", "").write(file, keys.to_string());
            let problems = match Workspace::load(&site.root, catalog.clone(), Overrides::default()) {
                Ok(workspace) => Vec::from_iter(workspace.all_problems().into_iter().map(ToString::to_string)),
                Err(problems) => problems.iter().map(ToString::to_string).collect(),
            };
            let refusals = ["unknown key", "will not do", "is not a choice", "expected "];
            let is_about_it = |problem: &&String| problem.contains(&format!("{}:", path.join(".")));
            !problems.iter().filter(is_about_it).any(|problem| refusals.iter().any(|words| problem.contains(words)))
        })
    };
    for (file, schema) in [("agents/a.yaml", &agent), ("tickd.yaml", &settings)] {
        assert!(!is_taken(file, &["budget", "nonsense"], &json!(1)));
        for (path, key) in keys(&schema.json, &[]).into_iter().filter(|(path, _)| path[0] != "defaults") {
            let key = key.pointer("/anyOf/0").unwrap_or(key);
            let offered = ["enum", "examples"].iter().flat_map(|word| key[word].as_array().into_iter().flatten());
            let bounds = [&key["minimum"], &key["maximum"], &Value::Null];
            for value in offered.chain(bounds) {
                assert!(is_taken(file, &path, value), "{path:?}: {value}");
            }
            for beyond in [key["minimum"].as_f64().map(|n| n - 1.0), key["maximum"].as_f64().map(|n| n + 1.0)] {
                assert!(beyond.is_none_or(|number| !is_taken(file, &path, &json!(number))), "{path:?}: {beyond:?}");
            }
        }
    }
}

#[tokio::test]
async fn init_points_each_file_at_its_schema() {
    let (site, ..) = schemas().await;
    site.ok(&["-C", "new", "init"]).await;
    for (folder, file, title) in [("new", "tickd.yaml", "settings"), ("new/agents", "monitor.yaml", "A tickd agent")] {
        let text = site.read(&format!("{folder}/{file}"));
        let path = text.lines().next().unwrap().strip_prefix("# yaml-language-server: $schema=").unwrap();
        let schema = Schema::parse(&site.read(&format!("{folder}/{path}")));
        assert_has(&schema.json["title"], title);
        assert_eq!(schema.objection(&text), None);
    }
}
