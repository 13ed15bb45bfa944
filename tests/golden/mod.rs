//! What users and their stores rely on, pinned in the files beside this one.
//!
//! `TICKD_PIN=1 cargo test golden` writes the files again. A line that a release had must never go from them.

use std::{collections::BTreeSet, fs, path::Path};

use redb::{ReadableDatabase, ReadableTable, TableDefinition};
use serde_json::{Value, json};
use tickd_actors::records::{Kind, Row};

use crate::{
    models::{FORMATS, request, with_provider},
    support::{Site, mock::Mock},
};

fn pinned(name: &str, now: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden").join(name);
    if std::env::var_os("TICKD_PIN").is_some() {
        fs::write(&path, now).unwrap();
    }
    fs::read_to_string(path).unwrap()
}

/// New lines are welcome.
fn assert_none_is_lost(name: &str, lines: &BTreeSet<String>) {
    let before = pinned(name, &String::from_iter(lines.iter().map(|line| format!("{line}\n"))));
    let lost: Vec<_> = before.lines().filter(|line| !lines.contains(*line)).collect();
    assert!(lost.is_empty(), "{name} has lost {lost:#?}");
}

/// One line for each fact, whatever its place in a list, and none for prose.
fn facts(path: &str, value: &Value, found: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => {
            let is_prose = |name: &str, value: &Value| ["description", "summary"].contains(&name) && value.is_string();
            for (name, value) in fields.iter().filter(|(name, value)| !is_prose(name, value)) {
                facts(&format!("{path} {name}"), value, found);
            }
        }
        Value::Array(items) => {
            for item in items {
                facts(format!("{path} {}", item["name"].as_str().unwrap_or_default()).trim_end(), item, found);
            }
        }
        leaf => drop(found.insert(format!("{} = {leaf}", path.trim()))),
    }
}

#[tokio::test]
async fn no_route_or_field_is_lost() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    let document = site.start().await.get("/openapi.json").await;
    let mut found = BTreeSet::new();
    facts("", &document["paths"], &mut found);
    facts("", &document["components"]["schemas"], &mut found);
    assert_none_is_lost("api.txt", &found);
}

#[tokio::test]
async fn no_command_or_flag_is_lost() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    let mut found = BTreeSet::new();
    let mut commands = vec![Vec::<String>::new()];
    while let Some(command) = commands.pop() {
        let help = site.ok(&Vec::from_iter(command.iter().map(String::as_str).chain(["-h"]))).await;
        for section in help.split("\n\n") {
            let (title, lines) = section.split_once('\n').unwrap_or_default();
            for word in lines.lines().filter_map(|line| line.trim().split("  ").next()).filter(|word| *word != "help") {
                match title {
                    "Commands:" => commands.push([&command[..], &[word.into()]].concat()),
                    "Arguments:" | "Options:" => {}
                    "Everywhere:" if command.is_empty() => {}
                    _ => continue,
                }
                found.insert(format!("tickd {} {word}", command.join(" ")).replace("  ", " "));
            }
        }
    }
    assert_none_is_lost("commands.txt", &found);
}

/// Providers cache by these bytes, and agents' prompts were written against these tools.
#[tokio::test]
async fn a_first_request_keeps_its_bytes() {
    let mut sent = String::new();
    let all = "[shell, files, edit, find, search, git, web, memory, inbox, agents]";
    for (api, allow) in FORMATS.map(|(api, _)| (api, "[bash]")).into_iter().chain([("openai", all)]) {
        let mock = Mock::script(vec![]).await;
        let site = with_provider(&mock, api, false, "");
        let more = "delegates: [a]\nsandbox: {host_processes: true}\ncustom_tools: {own: {description: Mine., run: [echo, '{x}']}}";
        let more = if allow == all { more } else { "sandbox: {host_processes: true}" };
        site.agent("a", &format!("model: own/mock\ntools: {{allow: {allow}}}\n{more}"));
        site.start().await.tick("a").await;
        let text = request(&mock, 0).await.text;
        let (before, rest) = text.split_once("Time: ").unwrap();
        sent += &format!("{before}Time:{}\n", rest.split_once("+00:00").unwrap().1);
    }
    assert_eq!(sent, pinned("first-requests.jsonl", &sent));
}

fn row_line(kind: Kind, row: &Row) -> String {
    let value: Value = serde_json::from_str(&row.value).unwrap();
    format!("{}\n", json!({"kind": kind, "id": row.id, "token": row.version, "listings": row.indexes, "value": value}))
}

#[test]
fn the_rows_of_format_1_are_written_again_as_they_were() {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("copy");
    fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.redb"), &copy).unwrap();
    let read = redb::Database::open(copy).unwrap();
    let read = read.begin_read().unwrap();
    let mut rows = 0;
    for kind in Kind::ALL {
        let Ok(table) = read.open_table(TableDefinition::<&[u8], &[u8]>::new(kind.table())) else { continue };
        for (id, stored) in table.iter().unwrap().map(Result::unwrap) {
            let (head, value) = str::from_utf8(stored.value()).unwrap().split_once('\n').unwrap();
            let mut head = head.split('\u{1f}').map(String::from);
            let id = String::from_utf8(id.value().into()).unwrap();
            let version = head.next().unwrap().parse().unwrap();
            assert_eq!(
                kind.row(&id, value).unwrap(),
                Row { id, version, indexes: head.collect(), value: value.into() }
            );
            rows += 1;
        }
    }
    assert_eq!(rows, 54);
}

/// The kinds and variants that the fixture happens to lack.
#[test]
fn the_rarer_records_of_format_1_are_too() {
    let rewrite = |line: &str| {
        let line: Value = serde_json::from_str(line).unwrap();
        let kind: Kind = serde_json::from_value(line["kind"].clone()).unwrap();
        row_line(kind, &kind.row("", &line["value"].to_string()).unwrap())
    };
    let now: String = include_str!("rows.jsonl").lines().map(rewrite).collect();
    assert_eq!(now, pinned("rows.jsonl", &now));
}
