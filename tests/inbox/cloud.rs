//! supyagent's cloud inbox, on a mock of its protocol.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{MANUAL, WOKEN, column, events, given, reach};
use crate::support::{
    Site, assert_has,
    mock::{Answer, Mock, raw, say},
    until,
};

const KEY: &str = "cloud-key-made-up";

#[derive(Default)]
struct Remote {
    unread: Vec<Value>,
    /// The answer to every request, in place of the usual one.
    fault: Option<Answer>,
}

fn mail(n: usize) -> Value {
    let received = format!("2030-01-01T00:00:{n:02}Z");
    json!({"id": format!("m{n}"), "provider": "gmail", "event_type": "email", "summary": format!("mail {n}"), "payload": {"n": n}, "received_at": received})
}

/// It gives two events a page, whatever limit is asked for.
async fn cloud(unread: Vec<Value>) -> (Mock, Site, Arc<Mutex<Remote>>) {
    let remote = Arc::new(Mutex::new(Remote { unread, fault: None }));
    let held = remote.clone();
    let mock = Mock::new(move |request| {
        let Some(rest) = request.path.strip_prefix("/api/v1/inbox") else { return say("done") };
        let mut remote = held.lock().unwrap();
        if let Some(fault) = &remote.fault {
            return fault.clone();
        }
        if request.headers["authorization"] != format!("Bearer {KEY}") {
            return raw(401, json!({"error": "wrong key"}));
        }
        if let Some(id) = rest.strip_suffix("/archive") {
            remote.unread.retain(|event| event["id"] != id[1..]);
            return raw(200, json!({}));
        }
        let offset: usize = rest.strip_prefix("?status=unread&limit=100&offset=").unwrap().parse().unwrap();
        let events: Vec<_> = remote.unread.iter().skip(offset).take(2).collect();
        let page = json!({"events": events, "has_more": offset + 2 < remote.unread.len()});
        raw(200, if offset == 0 { json!({"ok": true, "data": page}) } else { page })
    })
    .await;
    let mut site = Site::new(&mock);
    site.set("SUPYAGENT_SERVICE_API_KEY", KEY);
    (mock, site, remote)
}

#[tokio::test]
async fn cloud_events_are_handled_oldest_first_and_archived_there_before_a_dry_run_ends() {
    let (mock, site, remote) = cloud(vec![mail(2), mail(1), mail(3)]).await;
    site.agent("mail", "schedule: {interval: 5m}");
    site.ok(&["daemon", "mail", "--dry-run"]).await;
    let shown = given(&mock.model_requests()[0]);
    assert_eq!(column(&shown, "summary"), ["mail 1", "mail 2", "mail 3"]);
    assert_eq!(json!([shown[0]["type"], shown[0]["source"], shown[0]["payload"]]), json!(["email", "gmail", {"n": 1}]));
    assert_eq!(shown[0]["received"], "2030-01-01T00:00:01Z");
    assert!(remote.lock().unwrap().unread.is_empty());
}

#[tokio::test]
async fn cloud_events_that_are_held_already_are_paged_past_and_stay_unread_until_archived_here() {
    let (_mock, site, remote) = cloud((0..5).map(mail).collect()).await;
    let schedule = "schedule: {interval: off, wake_on_event: false, max_events_per_cycle: 2}";
    site.agent("mail", &format!("{schedule}\ninbox: {{auto_archive: false, retry_delay: 1h}}"));
    let server = site.start().await;
    for held in [2, 4, 5, 5] {
        server.tick("mail").await;
        assert_eq!(events(&server, "mail", "").await.len(), held);
    }
    assert_eq!(remote.lock().unwrap().unread.len(), 5);
    site.ok(&["inbox", "mail", "archive", column(&events(&server, "mail", "").await, "id")[1]]).await;
    until("it is archived there", async || (remote.lock().unwrap().unread.len() == 4).then_some(())).await;
    assert_eq!(column(&remote.lock().unwrap().unread, "id"), ["m0", "m2", "m3", "m4"]);
}

#[tokio::test]
async fn a_cloud_error_is_a_failure_and_never_an_empty_inbox() {
    let (_mock, site, remote) = cloud(vec![]).await;
    site.agent("mail", MANUAL);
    let server = site.start().await;
    for (fault, words) in [
        (raw(401, json!({"error": format!("{KEY} has expired")})), "[secret] has expired"),
        (raw(200, json!({"ok": false, "error": "upstream"})), "not a list of events"),
        (Answer::Raw(200, vec![], "<html>".into()), "cannot be read"),
    ] {
        remote.lock().unwrap().fault = Some(fault);
        let session = server.tick("mail").await;
        assert_eq!(json!([session["status"], session["reason"]]), json!(["failed", "source"]));
        assert_has(&session["error"], words);
    }
    assert_eq!(server.list("/alerts?open=true", "alerts").await[0]["count"], 3);
    remote.lock().unwrap().fault = None;
    assert_eq!(server.tick("mail").await["status"], "idle");
    assert_eq!(column(&server.list("/alerts", "alerts").await, "kind"), ["recovered", "opened"]);
}

#[tokio::test]
async fn a_daemon_with_no_timer_polls_the_cloud_and_recovers_without_a_tick() {
    let (_mock, site, remote) = cloud(vec![]).await;
    site.agent("mail", WOKEN);
    // It looks when the server starts, and then only once a minute.
    for (fault, alerts) in [(Some(raw(502, json!({"error": "upstream"}))), 1), (None, 2)] {
        remote.lock().unwrap().fault = fault;
        let server = site.start().await;
        until("it is told", async || (server.list("/alerts", "alerts").await.len() == alerts).then_some(())).await;
        server.stop().await;
    }
    remote.lock().unwrap().unread.push(mail(1));
    reach(&site.start().await, "mail", "archived", 1).await;
}

#[tokio::test]
async fn the_cloud_is_left_alone_without_its_key_or_with_the_service_off() {
    let (mock, mut site, _) = cloud(vec![mail(1)]).await;
    site.agent("off", &format!("{MANUAL}\nservice: {{enabled: false}}")).agent("on", MANUAL);
    site.ok(&["daemon", "off", "--dry-run"]).await;
    site.env.retain(|(_, value)| value != KEY);
    site.ok(&["daemon", "on", "--dry-run"]).await;
    assert!(mock.requests_to("/").is_empty());
}
