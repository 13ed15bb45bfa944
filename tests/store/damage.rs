//! A record that cannot be read is set aside and reported, and the rest works.

use std::fs;

use serde_json::json;

use crate::{
    inbox::MANUAL,
    models::{alerts, assert_ended},
    support::{
        Site, assert_has,
        mock::{Mock, bash},
        until,
    },
};

/// Changes the first byte of this text, wherever the store's file has it.
fn damage(site: &Site, text: &str, byte: u8) {
    let path = site.root.join(".tickd/tickd.redb");
    let mut bytes = fs::read(&path).unwrap();
    let places = bytes.windows(text.len()).enumerate().filter(|(_, window)| *window == text.as_bytes());
    let places = Vec::from_iter(places.map(|(place, _)| place));
    assert!(!places.is_empty());
    places.into_iter().for_each(|place| bytes[place] = byte);
    fs::write(path, bytes).unwrap();
}

#[tokio::test]
async fn one_damaged_byte_in_an_event_costs_that_event_alone() {
    for byte in [0xff, b'"', b'X'] {
        let mock = Mock::script(vec![]).await;
        let site = Site::new(&mock);
        site.agent("a", MANUAL);
        for summary in ["before", "unlucky", "after"] {
            site.ok(&["send", "a", summary]).await;
        }
        damage(&site, "unlucky", byte);
        site.ok(&["backup", "backup.jsonl"]).await;
        assert_has(site.read("backup.jsonl"), r#"{"kind":"damaged""#);
        site.ok(&["--state", "restored", "restore", "backup.jsonl"]).await;

        let server = site.start().await;
        assert_ended(&server.tick("a").await, "succeeded");
        let prompt = mock.model_requests().remove(0).text;
        assert!(prompt.contains("before") && prompt.contains("after") && !prompt.contains("nlucky"));
        assert_eq!(alerts(&server).await, ["a damaged_record opened"]);
        assert_has(server.get("/alerts").await, "nlucky");
        assert_eq!(server.get("/agents/a/daemon").await["pendingEvents"], 0);
    }
}

#[tokio::test]
async fn damage_to_an_unfinished_tick_repeats_nothing_and_strands_no_event() {
    for (text, ending) in [
        (r#"began":"tool"#, "crash"),
        (r#"leased":{"events"#, "crash"),
        (r#"phase":"running"#, "succeeded"),
        (r#"precheckDigest"#, "succeeded"),
    ] {
        let mock = Mock::script(vec![bash("echo >> ran; sleep 600")]).await;
        let site = Site::new(&mock);
        let server = site.agent("a", MANUAL).start().await;
        server.post("/agents/a/inbox", json!({})).await;
        let id = server.trigger("a").await;
        until("it has run", async || (site.read("ran") == "\n").then_some(())).await;
        server.kill().await;
        // After a kill the store checks itself as it opens, and damage comes to light in another way.
        site.ok(&["sessions"]).await;
        damage(&site, text, b'X');
        let server = site.start().await;
        until("it is reported", async || {
            alerts(&server).await.into_iter().find(|alert| alert.contains("damaged_record"))
        })
        .await;
        until("it has ended", async || server.get("/agents/a/daemon").await["currentSession"].is_null().then_some(()))
            .await;
        assert_ended(&server.ended(&id).await, ending);
        assert_eq!(site.read("ran"), "\n");
        assert!(server.list("/agents/a/inbox?status=leased", "events").await.is_empty());
    }
}
