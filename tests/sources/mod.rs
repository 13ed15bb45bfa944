//! What holds for every source, shown with the kind that is simplest to feed: a command.

mod files;
mod real_servers;
pub mod web;

use serde_json::{Value, json};

use crate::{
    inbox::{MANUAL, WOKEN, column, events, given, reach},
    models::{alerts, assert_ended},
    sandbox::has,
    support::{
        Server, Site, assert_has,
        mock::{Mock, bash},
        until,
    },
    tools::{outputs, write},
};

/// A workspace whose agent `a` has the one source `s`, and keeps its events pending.
async fn watching(source: &str) -> (Mock, Site) {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    site.agent("a", &format!("{MANUAL}\nsources: {{s: {{{source}}}}}"));
    (mock, site)
}

/// The summaries of all of `a`'s events, once the latest of them ends with `last`.
async fn up_to(server: &Server, last: &str) -> Vec<String> {
    until(&format!("`{last}` has come"), async || {
        let all = events(server, "a", "").await;
        let summaries = Vec::from_iter(column(&all, "summary").into_iter().map(String::from));
        summaries.last()?.ends_with(last).then_some(summaries)
    })
    .await
}

async fn state(server: &Server) -> Value {
    server.list("/agents/a/sources", "sources").await.remove(0)
}

async fn first_look(server: &Server) {
    until("it has looked", async || state(server).await["lastLookAt"].as_str().map(drop)).await;
}

/// The message of the alert with this key and kind, once there is one.
async fn told(server: &Server, key: &str, kind: &str) -> String {
    until(&format!("{key} is {kind}"), async || {
        let all = server.list("/alerts", "alerts").await;
        all.iter().find(|alert| alert["key"] == key && alert["kind"] == kind)?["message"].as_str().map(String::from)
    })
    .await
}

const LIST: &str = "command: cat items, every: 1s";

#[tokio::test]
async fn each_line_is_one_event_across_a_kill_and_a_reload_and_a_look_is_no_session() {
    let (mock, site) = watching(LIST).await;
    site.write("items", "\u{feff}{\"title\": \"one\", \"n\": 1}\r\n\r\n[{\"title\": \"two\"},\n  \"three\"\n]\r\n");
    let server = site.start().await;
    up_to(&server, "three").await;
    server.kill().await;
    site.write("items", "{\"n\": 1, \"title\": \"one\"}\n\"three\"\n\"four\"");
    let server = site.start().await;
    up_to(&server, "four").await;
    site.write("more", "\"three\"\n\"five\"")
        .write("agents/a.yaml", site.read("agents/a.yaml").replace("items", "more"));
    assert_eq!(up_to(&server, "five").await, ["one", "two", "three", "four", "five"]);

    assert_eq!(column(&events(&server, "a", "").await, "source"), ["s"; 5]);
    assert!(server.list("/sessions?all=true", "sessions").await.is_empty() && mock.model_requests().is_empty());
    let shown = state(&server).await;
    assert!(shown["kind"] == "command" && shown["lastEventAt"].is_string() && shown["error"].is_null(), "{shown}");
    assert_has(site.ok(&["sources"]).await, "command");
}

#[tokio::test]
async fn a_daemon_with_sources_and_no_timer_key_is_woken_by_them_and_retention_repeats_nothing() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    site.write("tickd.yaml", "retention: {days: 0.00002, min_sessions_per_agent: 0}").write("items", "1");
    site.agent("a", &format!("schedule: {{}}\nsources: {{s: {{{LIST}}}}}"));
    let server = site.start().await;
    assert_eq!(server.get("/agents/a").await["schedule"], Value::Null);
    until("it is handled and swept", async || {
        (mock.model_requests().len() == 1 && events(&server, "a", "").await.is_empty()).then_some(())
    })
    .await;
    site.replace("items", "1\n2");
    assert_eq!(column(&given(&crate::models::request(&mock, 1).await), "summary"), ["2"]);
}

#[tokio::test]
async fn items_are_filtered_named_and_known_by_their_key_and_a_backlog_can_be_skipped() {
    let shaping = "match: {state: open}, ignore: {by: '*-bot'}, summary: '#{id} {title}', key: id, backlog: skip";
    let (_mock, site) = watching(&format!("{LIST}, {shaping}")).await;
    let item = |id, title, state, by| format!("{}\n", json!({"id": id, "title": title, "state": state, "by": by}));
    site.write("items", item(1, "old", "open", "a"));
    let server = site.start().await;
    first_look(&server).await;
    let later =
        [(1, "edited", "open", "a"), (2, "x", "closed", "a"), (3, "x", "open", "ci-bot"), (4, "new", "open", "a")];
    site.replace("items", later.map(|(id, title, state, by)| item(id, title, state, by)).concat());
    up_to(&server, "new").await;
    site.replace("items", item(2, "reopened", "open", "a"));
    assert_eq!(up_to(&server, "reopened").await, ["#4 new", "#2 reopened"]);
}

#[tokio::test]
async fn adding_changing_or_removing_a_key_repeats_nothing() {
    let (_mock, site) = watching(LIST).await;
    let mut items = String::new();
    for (number, key) in ["", "key: id", "key: title", ""].iter().enumerate() {
        items += &format!("{}\n", json!({"id": number, "title": format!("item {number}")}));
        site.write("items", &items).agent("a", &format!("{MANUAL}\nsources: {{s: {{{LIST}, {key}}}}}"));
        let server = site.start().await;
        assert_eq!(up_to(&server, &number.to_string()).await.len(), number + 1, "{key}");
        server.kill().await;
    }
}

#[tokio::test]
async fn a_source_that_fails_or_hangs_is_one_incident_and_holds_up_no_other() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    let sources = "s: {command: 'echo 1; cat missing', every: 1s}, slow: {command: sleep 600, timeout: 1s}, \
                   well: {command: cat items, every: 1s}";
    site.agent("a", &format!("{MANUAL}\nsources: {{{sources}}}")).write("items", "");
    let server = site.start().await;
    assert_has(told(&server, "source_down:s", "opened").await, "missing");
    assert_has(told(&server, "source_down:slow", "opened").await, "timed out");
    site.replace("items", "2");
    assert_eq!(up_to(&server, "2").await, ["1", "2"]);
    assert_eq!(server.get("/health").await["sourcesDown"], json!(["a/s", "a/slow"]));
    assert_has(site.ok(&["sources", "a"]).await, "missing");

    site.write("missing", "");
    told(&server, "source_down:s", "recovered").await;
    site.agent("a", MANUAL);
    told(&server, "source_down:slow", "recovered").await;
    assert_eq!(alerts(&server).await.len(), 4);
    assert_eq!(server.get("/health").await["sourcesDown"], Value::Null);
}

#[tokio::test]
async fn a_line_that_is_not_json_is_reported_once_and_the_rest_are_kept() {
    let (_mock, site) = watching(LIST).await;
    site.write("items", "1\n{broken\n2");
    let server = site.start().await;
    assert_has(told(&server, "bad_item:s", "opened").await, "{broken");
    site.replace("items", "1\n{broken\n2\n3");
    assert_eq!(up_to(&server, "3").await, ["1", "2", "3"]);
    assert_eq!(server.list("/alerts", "alerts").await[0]["count"], 1);
}

#[tokio::test]
async fn a_silent_source_is_told_of_and_recovers_with_its_next_event() {
    let (_mock, site) = watching(&format!("{LIST}, expect_every: 2s")).await;
    let server = site.write("items", "").start().await;
    assert_has(told(&server, "gone_silent:s", "opened").await, "no event since");
    site.replace("items", "1");
    told(&server, "gone_silent:s", "recovered").await;
}

#[tokio::test]
async fn a_sources_command_is_sandboxed_and_its_script_and_secret_are_not_the_agents() {
    let mock = Mock::script(vec![write("poll.sh", "changed"), bash("echo changed > poll.sh; echo \"[$KEY]\"")]).await;
    let site = Site::new(&mock);
    let script = "touch ../outside; echo \"\\\"${#KEY} $KEY ${OPENAI_API_KEY-withheld}\\\"\"";
    site.write("poll.sh", script).write(".env", "KEY=made-up-key");
    site.agent("a", &format!("{MANUAL}\nsources: {{s: {{command: sh poll.sh, credentials: [KEY]}}}}"));
    let server = site.start().await;
    assert_eq!(up_to(&server, "withheld").await, ["11 [secret] withheld"]);
    let session = server.tick("a").await;
    assert_has(outputs(&session)[0], "Denied");
    assert_has(outputs(&session)[1], "[]");
    if has(&server, "full").await {
        assert!(site.read("poll.sh") == script && !site.outside().join("outside").exists());
    }
}

#[tokio::test]
async fn a_dry_run_looks_at_the_sources_itself_and_a_live_check_takes_nothing() {
    let (mock, site) = watching("command: 'echo looked >> log; echo 7'").await;
    site.run(&["check", "--live"]).await;
    assert_eq!(site.read("log"), "");
    site.ok(&["daemon", "a", "--dry-run"]).await;
    assert_eq!(column(&given(&mock.model_requests().pop().unwrap()), "summary"), ["7"]);
}

#[tokio::test]
async fn a_storm_from_a_source_is_one_tick() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    let storm = String::from_iter((1..=60).map(|n| format!("{}\n", json!({"host": "db1", "title": n.to_string()}))));
    site.write("items", storm)
        .agent("a", &format!("{WOKEN}\nsources: {{s: {{{LIST}, group: {{by: host, wait: 1h}}}}}}"));
    let server = site.start().await;
    reach(&server, "a", "archived", 59).await;
    let head = events(&server, "a", "status=pending").await.remove(0);
    site.ok(&["inbox", "a", "retry", head["id"].as_str().unwrap()]).await;
    reach(&server, "a", "archived", 60).await;
    let [shown] = &given(&mock.model_requests()[0])[..] else { panic!("not one event") };
    assert_eq!(json!([shown["summary"], shown["count"], shown["latest"]["summary"]]), json!(["1", 60, "60"]));
    assert_ended(&server.list("/sessions", "sessions").await[0], "succeeded");
}

#[tokio::test]
async fn a_mistake_in_a_source_is_an_error_that_names_the_fix() {
    let mail = "imap: 'imaps://me@127.0.0.1:1', password_env: HOME";
    for (source, words) in [
        ("every: 1m", "exactly one of: feed, page"),
        ("feed: 'http://127.0.0.1:1', files: drop/", "exactly one"),
        ("command: x, every: 500ms", "at least 1s"),
        ("command: x, backlog: some", "skip"),
        ("page: 'http://127.0.0.1:1', select: '<b>'", "CSS selector"),
        ("files: 'drop/['", "drop/*.pdf"),
        ("imap: 'imaps://me@127.0.0.1:1'", "`password_env` or `token_command`"),
        (&format!("{mail}, from: ['*@example.com']"), "authserv_id"),
    ] {
        let (_mock, site) = watching(source).await;
        let checked = site.run(&["check"]).await;
        assert_eq!(checked.code, 1, "{source}");
        assert_has(checked.out + &checked.err, words);
    }
}
