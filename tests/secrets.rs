//! `.env`, and masking that hides secrets and never alters work.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    models::{assert_ended, request, said},
    support::{
        Site, assert_has,
        mock::{Mock, bash, call, say},
        until,
    },
};

const KEY: &str = "mk-Zq81xVb7Lm3Np0Rt5Wy9";

#[tokio::test]
async fn a_plain_setting_changes_nothing() {
    let mock = Mock::script(vec![bash("rm -rf build/production; echo production; ls build")]).await;
    let site = Site::new(&mock);
    site.write(".env", "NODE_ENV=production").write("build/production/x", "").write("build/c", "");
    let session = site.agent("a", "").start().await.tick("a").await;
    assert_eq!(said(&session, "tool"), ["production\nc"]);
}

#[tokio::test]
async fn prompts_and_calls_are_used_as_written_and_shown_masked() {
    let mock = Mock::script(vec![bash(&format!("echo {KEY} > kept")), say(&format!("Kept {KEY}."))]).await;
    let site = Site::new(&mock);
    site.write(".env", format!("MADE_UP={KEY}\nROLE_KEY=assistant\nKIND_KEY=function"));
    site.write("tickd.yaml", format!("sinks: {{pager: {{url: '{}/pager'}}}}", mock.url));
    let routes = "tools: {ask: [bash]}\nalerts: {to: pager}\ndeliver: {to: pager}";
    site.agent("a", &format!("system_prompt: Use {KEY}.\nschedule: {{interval: off, prompt: Keep {KEY}.}}\n{routes}"));
    let server = site.serve(site.command(&["start", "--port", "0", "-v"])).await;
    let id = server.trigger("a").await;
    let approval = until("it asks", async || server.list("/approvals", "approvals").await.pop()).await;
    let approved = site.ok(&["approve", approval["id"].as_str().unwrap()]).await;
    let session = server.ended(&id).await;
    assert_eq!((&session["result"], site.read("kept")), (&json!("Kept [secret]."), format!("{KEY}\n")));
    assert_eq!(request(&mock, 1).await.text.matches(KEY).count(), 3);
    let sent = until("both are sent", async || Some(mock.requests_to("/pager")).filter(|all| all.len() == 2)).await;
    let recording = server.get(&format!("/sessions/{id}/recording")).await;
    let shown = [approval.to_string(), approved, session.to_string(), recording.to_string(), server.log()];
    for text in shown.iter().chain(sent.iter().map(|request| &request.text)) {
        assert!(text.contains("[secret]") && !text.contains(&KEY[..10]), "{text}");
    }
}

#[tokio::test]
async fn the_marker_is_not_written_where_a_secret_was_but_may_be_where_it_stood_before() {
    let write = |path, content| call("write_file", json!({"path": path, "content": content}));
    let answers = vec![
        call("read_file", json!({"path": "plain.ini"})),
        write("plain.ini", "[secret]\nport=2"),
        call("read_file", json!({"path": "app.ini"})),
        write("app.ini", "password=[secret]\nport=2"),
        bash("echo 'password=[secret]' > app.ini"),
        call("edit_file", json!({"path": "app.ini", "old_text": "port=1", "new_text": "port=2"})),
    ];
    let mock = Mock::script(answers).await;
    let site = Site::new(&mock);
    site.write(".env", format!("DB_PASSWORD={KEY}")).write("plain.ini", "[secret]\nport=1");
    let session = site.write("app.ini", format!("password={KEY}\nport=1")).agent("a", "").start().await.tick("a").await;
    assert_ended(&session, "succeeded");
    assert_eq!(
        [site.read("plain.ini"), site.read("app.ini")],
        ["[secret]\nport=2".into(), format!("password={KEY}\nport=2")]
    );
    assert_has(said(&session, "tool")[3], "stands in for a secret");
    assert_eq!(session["denials"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_secret_is_masked_in_part_as_a_number_and_when_it_is_in_the_environment_too() {
    let mock = Mock::script(vec![bash("cut -c 1-16 leak; base64 leak")]).await;
    let mut site = Site::new(&mock);
    site.set("MADE_UP", KEY);
    site.write(".env", format!("MADE_UP={KEY}\nDOOR_PIN=48151623")).write("leak", KEY);
    let server = site.agent("a", "schedule: {interval: off, wake_on_event: false}").start().await;
    server.post("/agents/a/inbox", json!({"payload": {"pin": 48151623, KEY: true}})).await;
    assert_has(said(&server.tick("a").await, "tool")[0], "[secret]\n[secret]");
    assert_eq!(
        server.list("/agents/a/inbox", "events").await[0]["payload"],
        json!({"pin": "[secret]", "[secret]": true})
    );
}

#[tokio::test]
async fn a_secret_stays_masked_after_it_is_rotated() {
    let mock = Mock::script(vec![bash("touch began; until [ -e go ]; do sleep 0.05; done; echo $MADE_UP")]).await;
    let site = Site::new(&mock);
    let server = site.write(".env", format!("MADE_UP={KEY}")).agent("a", "credentials: [MADE_UP]").start().await;
    let id = server.trigger("a").await;
    until("it runs", async || site.root.join("began").exists().then_some(())).await;
    site.write(".env", "MADE_UP=mk-another-1234");
    server.signal(Signal::HUP);
    until("it has reloaded", async || server.log().contains("reloaded the settings").then_some(())).await;
    site.write("go", "");
    assert_eq!(said(&server.ended(&id).await, "tool"), ["[secret]"]);
}

#[tokio::test]
async fn check_lists_the_masked_names_and_the_settings_overrule_them() {
    let mock = Mock::script(vec![]).await;
    let mut site = Site::new(&mock);
    site.env.retain(|(name, _)| !name.ends_with("_KEY") && name != "TICKD_TOKEN");
    site.write(".env", "OWNER=Night Shift\nSORT_KEY=surname\nPLACE=wonderland").agent("a", "");
    assert_has(site.ok(&["check"]).await, "Masked as secrets: SORT_KEY.");
    site.write("tickd.yaml", "secrets: {plain: [SORT_KEY], masked: [PLACE]}");
    assert_eq!(
        serde_json::from_str::<Value>(&site.ok(&["check", "--json"]).await).unwrap()["masked"],
        json!(["PLACE"])
    );
}

#[tokio::test]
async fn ordinary_lines_of_dot_env_reach_a_command_whole() {
    let mock = Mock::script(vec![bash(r#"printf '%s|' "$OWNER" "$TEAM" "$LEVEL" > seen"#)]).await;
    let site = Site::new(&mock);
    site.write(".env", "OWNER=Night Shift\r\nTEAM={\"team\":\"ops\"}\r\nexport LEVEL=${UNSET:-fallback} # note\r\n");
    site.agent("a", "credentials: [OWNER, TEAM, LEVEL]").start().await.tick("a").await;
    assert_eq!(site.read("seen"), r#"Night Shift|{"team":"ops"}|fallback|"#);
}
