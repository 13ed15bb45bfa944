//! The database file: damage, formats, a full disk, backups.

use std::{fs, path::Path};

use reqwest::Method;
use rustix::process::{Pid, Resource, Rlimit, Signal};
use serde_json::json;
use tickd::stores::Embedded;
use tickd_actors::{
    ports::store::{Change, Commit, Store},
    records::{Kind, Row},
};

use crate::support::{
    Server, Site, assert_has,
    mock::{Mock, bash, call},
    until,
};

const DATABASE: &str = ".tickd/tickd.redb";

/// A workspace with a finished tick, a note and a pending event.
pub async fn used(mock: &Mock) -> (Site, Server) {
    let site = Site::new(mock);
    site.agent("a", "schedule: {interval: off, prompt: Go., wake_on_event: false}");
    let server = site.start().await;
    assert_eq!(server.tick("a").await["status"], "succeeded");
    server.post("/agents/a/inbox", json!({"summary": "news", "payload": {"b": 1, "a": "\u{0}語"}})).await;
    (site, server)
}

pub async fn noting() -> Mock {
    Mock::script(vec![call("memory_write", json!({"content": "kept"}))]).await
}

/// The lines of a backup, but for the mark of when a server was last up.
pub async fn backup(site: &Site, name: &str) -> Vec<String> {
    site.ok(&["backup", name]).await;
    site.read(name)
        .lines()
        .filter(|line| !line.contains("\"alive\"") && !line.starts_with("{\"records\""))
        .map(String::from)
        .collect()
}

#[tokio::test]
async fn a_damaged_file_is_reported_and_left_as_it_was() {
    let mock = noting().await;
    let (site, server) = used(&mock).await;
    server.stop().await;
    let whole = fs::read(site.root.join(DATABASE)).unwrap();
    for damaged in [&whole[..whole.len() / 2], &whole[..100], &[], b"not a database"] {
        site.write(DATABASE, damaged);
        let ran = site.run(&["start", "--port", "0"]).await;
        assert_eq!(ran.code, 1, "{} bytes", damaged.len());
        assert_has(&ran.err, "tickd restore");
        assert!(
            fs::read(site.root.join(DATABASE)).unwrap() == damaged,
            "a file of {} bytes was changed",
            damaged.len()
        );
    }
}

#[tokio::test]
async fn a_newer_format_is_refused_untouched() {
    let mock = noting().await;
    let (site, server) = used(&mock).await;
    server.stop().await;
    let database = redb::Database::open(site.root.join(DATABASE)).unwrap();
    let write = database.begin_write().unwrap();
    write.open_table(redb::TableDefinition::<&str, u64>::new("meta")).unwrap().insert("format", 3).unwrap();
    write.commit().unwrap();
    database.close().unwrap();
    let before = fs::read(site.root.join(DATABASE)).unwrap();
    assert_has(
        site.run(&["start", "--port", "0"]).await.err,
        "has format 3, and this tickd reads up to 2; upgrade tickd",
    );
    assert!(fs::read(site.root.join(DATABASE)).unwrap() == before);
}

/// A limit on the size of its files is a full disk that needs no mount.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_acknowledges_nothing_and_is_got_over_without_a_restart() {
    let mock = noting().await;
    let (site, server) = used(&mock).await;
    let limit = |bytes| {
        rustix::process::prlimit(
            Pid::from_raw(server.pid() as i32),
            Resource::Fsize,
            Rlimit { current: bytes, maximum: None },
        )
        .unwrap()
    };
    let health = async |status| {
        until("health changes", async || {
            (Server::send(server.request(Method::GET, "/health")).await.0 == status).then_some(())
        })
        .await
    };
    limit(Some(0));
    for _ in 0..3 {
        assert_eq!(server.post("/agents/a/inbox", json!({"summary": "refused"})).await.0, 503);
    }
    health(503).await;
    limit(None);
    health(200).await;
    assert_eq!(server.tick("a").await["status"], "succeeded");
    server.stop().await;
    assert_eq!(site.ok(&["inbox", "a", "--status", "archived", "--json"]).await.matches("\"summary\"").count(), 1);
}

#[tokio::test]
async fn a_backup_of_a_live_server_restores_to_the_same_records() {
    let mock = noting().await;
    let (site, server) = used(&mock).await;
    let lines = backup(&site, "live.jsonl").await;
    assert_has(site.run(&["restore", "live.jsonl"]).await.err, "stop it first");
    server.stop().await;
    assert_has(site.run(&["restore", "live.jsonl"]).await.err, "not empty");
    fs::remove_file(site.root.join(DATABASE)).unwrap();
    site.write("short.jsonl", lines.join("\n")).write("newer.jsonl", "{\"tickdBackup\":3}\n");
    for (file, why) in
        [("short.jsonl", "cut short"), ("newer.jsonl", "upgrade tickd"), ("agents/a.yaml", "not a tickd backup")]
    {
        assert_has(site.run(&["restore", file]).await.err, why);
    }
    site.ok(&["restore", "live.jsonl"]).await;
    assert_eq!(backup(&site, "again.jsonl").await, lines);
    assert_has(site.ok(&["memory", "--agent", "a", "search", "kept"]).await, "kept");
}

/// These two files were written by the first release of format 1. Never write them again: add others beside them.
#[tokio::test]
async fn a_database_and_a_backup_of_format_1_open_whole() {
    let (mock, fixtures) = (noting().await, Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"));
    let expected = fs::read_to_string(fixtures.join("format-1.jsonl")).unwrap();
    for from_backup in [false, true] {
        let site = Site::new(&mock);
        site.agent("a", "").write("old.jsonl", &expected);
        if from_backup {
            site.ok(&["restore", "old.jsonl"]).await;
        } else {
            site.write(DATABASE, fs::read(fixtures.join("format-1.redb")).unwrap());
        }
        site.ok(&["backup", "now.jsonl"]).await;
        assert_eq!(site.read("now.jsonl").split_once('\n').unwrap().1, expected.split_once('\n').unwrap().1);
        assert_has(site.ok(&["sessions", "a", "--status", "succeeded"]).await, "all is well");
        assert_has(site.ok(&["inbox", "a"]).await, "a waiting event");
        assert_has(site.ok(&["alerts", "--open"]).await, "command");
        assert_has(site.ok(&["memory", "--agent", "a", "search", "disk"]).await, "the disk is fine");
        assert_has(site.ok(&["approve"]).await, "write_file");
    }
}

#[tokio::test]
async fn a_tick_cut_off_by_a_forced_shutdown_resumes_without_its_command() {
    for settings in ["", "shutdown_timeout: 100ms"] {
        let mock = Mock::script(vec![bash("echo ran >> effects; sleep 600")]).await;
        let site = Site::new(&mock);
        site.agent("a", "").write("tickd.yaml", settings);
        let mut server = site.start().await;
        let id = server.trigger("a").await;
        until("the command has begun", async || (site.read("effects") == "ran\n").then_some(())).await;
        server.signal(Signal::TERM);
        if settings.is_empty() {
            until("it is stopping", async || server.log().contains("a second signal").then_some(())).await;
            server.signal(Signal::TERM);
        }
        assert_eq!(server.exit_code().await, Some(0));
        let session = site.start().await.ended(&id).await;
        assert_eq!(
            (&session["status"], site.read("effects"), mock.model_requests().len()),
            (&json!("succeeded"), "ran\n".into(), 2)
        );
        assert_has(&mock.model_requests()[1].text, "its effect is unknown");
    }
}

#[tokio::test]
async fn compact_gives_space_back_and_keeps_every_record_also_after_a_kill() {
    let mock = noting().await;
    let (site, server) = used(&mock).await;
    server.stop().await;
    let store = Embedded::open(&site.root.join(DATABASE)).unwrap();
    let note = json!({"id": uuid::Uuid::nil(), "author": "a", "content": "0".repeat(900_000), "createdAt": "2026-01-01T00:00:00Z"});
    let value = note.to_string();
    let large = |id| Change::Put(Kind::Note, Row { id, version: 0, indexes: Vec::new(), value: value.clone() });
    let puts = (0..20).map(|n| large(format!("large/{n}"))).collect();
    // The record that stays comes after the others, since redb itself trims free space at the file's end.
    for changes in [puts, vec![large("kept".into())], vec![Change::DeleteUnder(Kind::Note, "large/".into())]] {
        store.commit(Commit { changes, ..Commit::default() }.into()).await.unwrap();
    }
    drop(store);
    let server = site.start().await;
    server.post("/agents/a/inbox", json!({"summary": "only in the log"})).await;
    let lines = backup(&site, "before.jsonl").await;
    assert_has(site.run(&["compact"]).await.err, "stop it first");
    server.kill().await;
    let sizes: serde_json::Value = serde_json::from_str(&site.ok(&["compact", "--json"]).await).unwrap();
    let size = site.root.join(DATABASE).metadata().unwrap().len();
    assert!(sizes["bytesAfter"] == size && size < sizes["bytesBefore"].as_u64().unwrap() / 4, "{sizes}");
    assert_eq!(backup(&site, "after.jsonl").await, lines);
}
