//! From format 1 to today's, on both stores.

use std::{fs, path::PathBuf, time::Duration};

use serde_json::{Value, json};
use tickd_actors::records::Kind;
use tokio_postgres::{Client, NoTls};

use crate::support::{Site, assert_has, mock::Mock, postgres::Postgres, until};

const DATABASE: &str = ".tickd/tickd.redb";
const OLD_FILE: &[u8] = include_bytes!("../fixtures/format-1.redb");
const OLD_BACKUP: &str = include_str!("../fixtures/format-1.jsonl");

fn saved_backups(site: &Site) -> Vec<PathBuf> {
    let files = fs::read_dir(site.root.join(".tickd")).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.file_name().unwrap().to_string_lossy().starts_with("format-1-")).collect()
}

async fn contents(site: &Site) -> String {
    site.ok(&["backup", "now.jsonl"]).await;
    site.read("now.jsonl")
}

async fn commands_read_it_and_change_nothing(site: &Site) {
    assert_has(site.ok(&["inbox", "a"]).await, "a waiting event");
    for command in [&["send", "a", "news"][..], &["memory", "add", "more"], &["ask", "a", "Well?"]] {
        let ran = site.run(command).await;
        assert_eq!(ran.code, 1, "{command:?}");
        assert_has(ran.err, "run `tickd start` once");
    }
    assert_has(site.run(&["restore", "old.jsonl"]).await.err, "not empty");
    assert_eq!(contents(site).await, OLD_BACKUP);
    assert!(saved_backups(site).is_empty());
}

async fn a_server_upgrades_it_once(site: &Site) {
    let server = site.start().await;
    assert_has(server.log(), "upgraded the store to format 2");
    assert_eq!(server.post("/agents/a/inbox", json!({"summary": "news"})).await.0, 202);
    server.stop().await;
    site.start().await.stop().await;
    let [saved] = &saved_backups(site)[..] else { panic!("{:?}", saved_backups(site)) };
    assert_eq!(fs::read_to_string(saved).unwrap(), OLD_BACKUP);
    assert_has(contents(site).await, "{\"tickdBackup\":2}");
    assert_has(site.ok(&["memory", "--agent", "a", "search", "disk"]).await, "the disk is fine");
}

async fn site() -> (Site, Mock) {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    site.agent("a", "").write("old.jsonl", OLD_BACKUP);
    (site, mock)
}

#[tokio::test]
async fn only_a_server_upgrades_a_file_and_it_saves_a_backup_first() {
    let (site, _mock) = site().await;
    site.write(DATABASE, OLD_FILE);
    commands_read_it_and_change_nothing(&site).await;
    a_server_upgrades_it_once(&site).await;
}

#[tokio::test]
async fn a_kind_that_an_older_file_lacks_reads_as_empty_and_gets_its_tables() {
    let (site, _mock) = site().await;
    site.write(DATABASE, OLD_FILE);
    let database = redb::Database::open(site.root.join(DATABASE)).unwrap();
    let write = database.begin_write().unwrap();
    for table in ["notes", "notes_listings"] {
        assert!(write.delete_table(redb::TableDefinition::<&[u8], &[u8]>::new(table)).unwrap());
    }
    write.commit().unwrap();
    database.close().unwrap();
    assert_has(site.run(&["memory", "--agent", "a"]).await.err, "No entries");
    let server = site.start().await;
    assert_eq!(server.post("/memory", json!({"content": "new"})).await.0, 201);
}

#[tokio::test]
async fn a_kill_during_the_upgrade_leaves_one_format_or_the_other_whole() {
    let (site, _mock) = site().await;
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..12 {
        let _ = fs::remove_dir_all(site.root.join(".tickd"));
        site.write(DATABASE, OLD_FILE);
        let mut server = site.command(&["start", "--port", "0"]).spawn().unwrap();
        // The backup's draft is the first sign of the upgrade. The time is the moment of the kill.
        let has_begun = || {
            fs::read_dir(site.root.join(".tickd")).unwrap().flatten().any(|file| {
                let name = file.file_name().to_string_lossy().into_owned();
                name.starts_with(".tickd-backup") || name.starts_with("format-1-")
            })
        };
        let began = async {
            while !has_begun() {
                tokio::task::yield_now().await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), began).await.unwrap();
        tokio::time::sleep(Duration::from_millis(random.u64(..30))).await;
        server.kill().await.unwrap();
        let now = contents(&site).await;
        if now != OLD_BACKUP {
            assert_has(&now, "{\"tickdBackup\":2}");
            assert_eq!(fs::read_to_string(&saved_backups(&site)[0]).unwrap(), OLD_BACKUP);
        }
        let server = site.start().await;
        assert_has(server.get("/memory?agent=a").await, "the disk is fine");
        server.kill().await;
        let mut names = fs::read_dir(site.root.join(".tickd")).unwrap().map(|file| file.unwrap().file_name());
        assert!(!names.any(|name| name.to_string_lossy().starts_with(".tickd-backup")));
    }
}

/// A database as the release of format 1 made it, with the records of its backup.
async fn old_database(database: &Postgres) -> Client {
    let client = connect(database).await;
    client
        .batch_execute("CREATE TABLE tickd_format (format bigint PRIMARY KEY); INSERT INTO tickd_format VALUES (1)")
        .await
        .unwrap();
    client.batch_execute(include_str!("../fixtures/format-1.sql")).await.unwrap();
    let lines = OLD_BACKUP.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    for line in lines.filter(|line| line["kind"].is_string()) {
        let kind: Kind = serde_json::from_value(line["kind"].clone()).unwrap();
        let row = kind.row(line["id"].as_str().unwrap(), &line["value"].to_string()).unwrap();
        let put =
            json!({"kind": kind, "id": row.id, "token": row.version, "listings": row.indexes, "value": row.value});
        old_commit(&client, put).await.unwrap();
    }
    client
}

async fn connect(database: &Postgres) -> Client {
    let (client, connection) = tokio_postgres::connect(&database.url(), NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

async fn old_commit(client: &Client, change: Value) -> Result<u64, tokio_postgres::Error> {
    let batch = json!([{"fence": [], "changes": [change], "notes": []}]).to_string();
    client.execute("SELECT tickd_commit($1::text::jsonb, 'hints')", &[&batch]).await
}

fn lease() -> Value {
    let id = uuid::Uuid::max();
    let value = json!({"id": id, "name": "old:1", "renewedAt": jiff::Timestamp::now(), "leaving": false, "edition": id, "revision": 0});
    json!({"kind": "servers", "id": id, "token": 0, "listings": [], "value": value.to_string()})
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL's programs"]
async fn a_postgres_database_is_upgraded_only_when_its_older_servers_are_gone_and_then_refuses_them() {
    let database = Postgres::start();
    let old = old_database(&database).await;
    let prepared = old.prepare("SELECT tickd_commit('[]'::jsonb, 'hints')").await.unwrap();
    old.execute(&prepared, &[]).await.unwrap();
    let (mut site, _mock) = site().await;
    site.set("TICKD_STORE", &database.url());
    commands_read_it_and_change_nothing(&site).await;

    old_commit(&old, lease()).await.unwrap();
    let renew = async {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            old_commit(&old, lease()).await.unwrap();
        }
    };
    let refused = tokio::select! { ran = site.run(&["start", "--port", "0"]) => ran, () = renew => unreachable!() };
    assert_has(refused.err, "an older tickd is using it (old:1)");
    assert_eq!(contents(&site).await, OLD_BACKUP);

    old.batch_execute("CREATE TABLE tickd_conversations ()").await.unwrap();
    old.batch_execute("DELETE FROM tickd_servers").await.unwrap();
    assert_has(site.run(&["start", "--port", "0"]).await.err, "cannot be upgraded");
    assert!(saved_backups(&site).is_empty());
    old.batch_execute("DROP TABLE tickd_conversations").await.unwrap();

    old_commit(&old, lease()).await.unwrap();
    // Its lease is still there, as after a kill, and has to run out first.
    a_server_upgrades_it_once(&site).await;
    for refused in [old.execute(&prepared, &[]).await, old_commit(&old, lease()).await] {
        assert_has(refused.unwrap_err().as_db_error().unwrap().message(), "a newer tickd has upgraded this database");
    }

    old.batch_execute("INSERT INTO tickd_format VALUES (3)").await.unwrap();
    assert_has(site.run(&["start", "--port", "0"]).await.err, "has format 3");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL's programs"]
async fn an_older_commit_that_waits_out_a_postgres_upgrade_is_not_applied() {
    let database = Postgres::start();
    let old = old_database(&database).await;
    let (mut site, _mock) = site().await;
    site.set("TICKD_STORE", &database.url());
    // A locked table holds the upgrade in the middle of its backup.
    let blocker = connect(&database).await;
    blocker.batch_execute("BEGIN; LOCK TABLE tickd_notes").await.unwrap();
    let watcher = connect(&database).await;
    let someone_waits_for = async |kind: &str| {
        let count = "SELECT count(*) FROM pg_locks WHERE NOT granted AND locktype = $1";
        until("a lock is waited for", async || {
            (watcher.query_one(count, &[&kind]).await.unwrap().get::<_, i64>(0) > 0).then_some(())
        })
        .await
    };
    let commit = async {
        someone_waits_for("relation").await;
        old_commit(&old, lease()).await
    };
    let release = async {
        someone_waits_for("advisory").await;
        blocker.batch_execute("COMMIT").await.unwrap()
    };
    let (server, committed, ()) = tokio::join!(site.start(), commit, release);
    assert!(committed.is_err());
    assert_eq!(server.get("/status").await["servers"].as_array().unwrap().len(), 1);
}
