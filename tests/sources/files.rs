//! Folders.

use std::{fs, io::Write, os::unix::fs::symlink};

use reqwest::Method;

use super::*;
use crate::support::media;

#[tokio::test]
async fn a_file_is_an_event_once_it_has_settled_and_again_only_when_it_is_written_again() {
    let (_mock, site) = watching("files: 'drop/*.pdf', settle: 3s, every: 1h").await;
    site.write("drop/Early Scan.PDF", media::pdf("early"));
    for ignored in ["drop/.hidden.pdf", "drop/notes.txt", "drop/deeper/x.pdf"] {
        site.write(ignored, "x");
    }
    symlink("notes.txt", site.root.join("drop/link.pdf")).unwrap();
    let server = site.start().await;
    first_look(&server).await;
    let mut file = fs::File::create(site.root.join("drop/slow.pdf")).unwrap();
    for piece in media::pdf("slow").as_bytes().chunks(60) {
        file.write_all(piece).unwrap();
        // A round trip through the store, so that the server sees it half written.
        server.get("/health").await;
    }
    assert_eq!(up_to(&server, "slow.pdf").await, ["drop/Early Scan.PDF", "drop/slow.pdf"]);
    let attached = events(&server, "a", "").await[1]["attachments"][0].take();
    assert_eq!([&attached["name"], &attached["mediaType"]], ["slow.pdf", "application/pdf"]);
    let stored = server.request(Method::GET, &format!("/attachments/{}", attached["id"].as_str().unwrap()));
    assert_eq!(stored.send().await.unwrap().text().await.unwrap(), media::pdf("slow"));

    server.kill().await;
    site.write("agents/a.yaml", site.read("agents/a.yaml").replace("drop/", "./drop/"));
    site.write("drop/Early Scan.PDF", media::pdf("corrected"));
    assert_eq!(up_to(&site.start().await, "Scan.PDF").await.len(), 3);
}

#[tokio::test]
async fn a_file_that_is_too_large_or_not_the_agents_to_read_is_reported() {
    let (_mock, site) = watching("files: '*.log', settle: 0s").await;
    site.write("huge.log", vec![b'x'; 11 << 20]);
    let server = site.start().await;
    assert_has(told(&server, "bad_item:s", "opened").await, "over 10 MiB");
    assert_eq!(events(&server, "a", "").await[0]["attachments"], json!([]));

    let (_mock, site) = watching("files: '.tickd/tok*', settle: 0s").await;
    site.write(".tickd/token.old", "private");
    let server = site.start().await;
    assert_has(told(&server, "bad_item:s", "opened").await, "Denied");
    assert!(events(&server, "a", "").await.is_empty());
}

#[tokio::test]
async fn a_folder_that_is_missing_is_an_incident_until_it_is_made() {
    let (_mock, site) = watching("files: drop/, settle: 0s, every: 1s").await;
    let server = site.start().await;
    assert_has(told(&server, "source_down:s", "opened").await, "drop");
    fs::create_dir(site.root.join("drop")).unwrap();
    site.replace("drop/a.txt", "a");
    up_to(&server, "a.txt").await;
    told(&server, "source_down:s", "recovered").await;
}

#[tokio::test]
async fn files_that_were_there_at_first_can_be_skipped() {
    let (_mock, site) = watching("files: 'drop/**', settle: 0s, backlog: skip").await;
    let server = site.write("drop/in/old.txt", "old").start().await;
    first_look(&server).await;
    site.replace("drop/in/new.txt", "new");
    assert_eq!(up_to(&server, "new.txt").await, ["drop/in/new.txt"]);
}
