//! What a supyagent workspace brings: goals, cloud tools, its models and its meanings.

mod real;

use serde_json::{Value, json};

use crate::support::mock::{Answer, Mock, bash, call, raw, say};
use crate::support::{Site, assert_has, until};
use crate::tools::{offered, outputs, write};

const GOALS: &str = "# Goals\n\n## User Goals\n- Tidy the shed\n\n## Subgoals\n- [ ] Find the key\n";
const NO_PROMPT: &str = "schedule: {interval: off}";

#[tokio::test]
async fn goals_are_off_until_asked_for_and_then_only_subgoals_can_be_changed() {
    let done = call("set_subgoal", json!({"subgoal": "Find the key", "status": "done"}));
    let removal = call("delete_file", json!({"path": "GOALS.md"}));
    let mock = Mock::script(vec![done, write("GOALS.md", "Rest."), removal]).await;
    let site = Site::new(&mock);
    site.agent("a", NO_PROMPT).write("GOALS.md", GOALS);
    assert_has(site.ok(&["check"]).await, "tickd import supyagent");
    assert_eq!(site.run(&["daemon", "a", "--dry-run"]).await.code, 0);
    assert!(mock.model_requests().is_empty());

    site.write("tickd.yaml", "supyagent: {goals: true}");
    let server = site.agent("beat", "schedule: {interval: off, heartbeat_file: GOALS.md}").start().await;
    until("it says so", async || server.log().contains("goals are in force").then_some(())).await;
    for agent in ["a", "beat"] {
        let session = server.tick(agent).await;
        assert_eq!(session["messages"].to_string().matches("Tidy the shed").count(), 1);
        assert!(outputs(&session)[1..].iter().all(|output| output.starts_with("Denied")), "{session}");
        assert_eq!(site.read("GOALS.md"), GOALS.replace("[ ]", "[x]"));
    }
    site.write("GOALS.md", GOALS.replace("Tidy the shed", ""));
    assert_eq!(server.tick("a").await["reason"], "nothing_to_do");
}

fn cloud_tool(name: &str, provider: &str, service: &str, method: &str, path: &str) -> Value {
    let metadata = json!({"provider": provider, "service": service, "method": method, "path": path, "bodyDefaults": {"as": "bot"}});
    json!({"type": "function", "function": {"name": name, "parameters": {"type": "object"}}, "metadata": metadata})
}

async fn cloud(script: Vec<Answer>) -> (Mock, Site) {
    let tools = json!({"data": {"tools": [
        cloud_tool("gmail_get", "google", "gmail", "GET", "/api/v1/gmail/{id}"),
        cloud_tool("calendar_add", "google", "calendar", "POST", "/api/v1/calendar"),
        cloud_tool("slack_post", "slack", "slack", "POST", "/api/v1/slack"),
        cloud_tool("inbox_batch", "platform", "inbox", "POST", "/api/v1/inbox/batch"),
        {"not": "a tool"},
    ]}});
    let mock = Mock::new(move |request| match request.path.as_str() {
        "/api/v1/tools" => raw(200, tools.clone()),
        "/api/v1/slack" => Answer::Hang,
        path if path.starts_with("/api/v1/inbox") => raw(200, json!({"events": []})),
        _ if request.is_model() => script.get(request.turn()).cloned().unwrap_or(say("done")),
        _ => raw(200, json!({"got": request.path})),
    })
    .await;
    let mut site = Site::new(&mock);
    site.set("SUPYAGENT_SERVICE_API_KEY", "cloud-key-made-up");
    site.write("tickd.yaml", "supyagent: {cloud_tools: true}");
    (mock, site)
}

#[tokio::test]
async fn cloud_tools_are_permitted_by_service_patterns() {
    for (keys, is_on, expected) in [
        ("", false, ""),
        ("", true, "gmail_get calendar_add slack_post"),
        ("tools: {allow: ['service:*'], deny: ['service:slack']}", true, "gmail_get calendar_add"),
        ("tools: {allow: ['service:google:*']}", true, "gmail_get calendar_add"),
        ("tools: {allow: ['service:gm:*', slack_post]}", true, "gmail_get slack_post"),
        ("tools: {allow: [bash, 'service:gm']}", true, ""),
        ("service: {enabled: false}", true, ""),
        ("sandbox: {network: none}", true, ""),
    ] {
        let (mock, site) = cloud(vec![]).await;
        site.write("tickd.yaml", format!("supyagent: {{cloud_tools: {is_on}}}")).agent("a", keys);
        site.ok(&["daemon", "a", "--dry-run"]).await;
        let request = &mock.model_requests()[0];
        let mut names = offered(request);
        names.retain(|name| ["gmail", "calendar", "slack", "inbox_batch"].iter().any(|start| name.starts_with(start)));
        assert_eq!(names.join(" "), expected, "{keys}");
    }
}

#[tokio::test]
async fn a_cloud_call_fills_its_route_and_one_that_changes_something_is_not_made_twice() {
    let get = |id: &str| call("gmail_get", json!({"id": id, "full": true}));
    let script = vec![get("../a b"), get(".."), call("calendar_add", json!({"at": 9})), call("slack_post", json!({}))];
    let (mock, site) = cloud(script).await;
    let server = site.agent("a", "").start().await;
    let id = server.trigger("a").await;
    until("it posts", async || mock.requests_to("/api/v1/slack").pop()).await;
    server.kill().await;
    let session = site.start().await.ended(&id).await;
    let said = outputs(&session);
    assert_has(said[0], "/api/v1/gmail/..%2Fa%20b?full=true");
    assert_has(said[1], "Bad arguments");
    assert_has(said[3], "effect is unknown");
    assert_has(&session["exposure"], "gmail_get");
    let added = &mock.requests_to("/api/v1/calendar")[0];
    assert_eq!(added.body, json!({"as": "bot", "at": 9}));
    assert_eq!(added.headers["authorization"], "Bearer cloud-key-made-up");
    assert_eq!(mock.requests_to("/api/v1/slack").len(), 1);
}

#[tokio::test]
async fn the_newer_file_tools_go_with_write_files_permission() {
    let all = "write_file edit_lines apply_patch move_file copy_file delete_file";
    for (keys, expected) in [
        ("tools: {allow: [read_file, write_file]}", all),
        ("tools: {allow: [write_file], deny: ['files:delete_file', 'patch:*']}", "write_file edit_lines move_file"),
        ("tools: {allow: [files, edit, patch], deny: [write_file]}", ""),
        ("tools: {allow: [write_file], deny: ['edit:replace_lines']}", "write_file move_file delete_file"),
        ("tools: {allow: [write_file], deny: [delete_file]}", "write_file edit_lines move_file"),
        ("type: execution\ntools: {allow: }", ""),
        ("type: execution\ntools: {allow: []}", ""),
        ("limits: {max_tool_calls_per_turn: 0}", ""),
    ] {
        let mock = Mock::script(vec![bash("touch ran")]).await;
        let site = Site::new(&mock);
        site.agent("a", keys).ok(&["ask", "a", "Go"]).await;
        let request = &mock.model_requests()[0];
        let mut names = offered(request);
        names.retain(|name| all.split(' ').any(|own| own == *name));
        assert_eq!(names.join(" "), expected, "{keys}");
        assert!(!site.root.join("ran").exists());
    }
}

#[tokio::test]
async fn files_are_moved_copied_patched_and_deleted_but_never_lost_or_unprotected() {
    let two = |tool, source, destination| call(tool, json!({"source": source, "destination": destination}));
    let patch = |text: &str| call("apply_patch", json!({"patch": text}));
    let cases = [
        (two("copy_file", "a", "new/b"), "Copied"),
        (two("move_file", "new/b", "a"), "exists"),
        (two("move_file", "new/b", "c"), "Moved"),
        (two("move_file", "agents/a.yaml", "d"), "Denied"),
        (two("copy_file", ".env", "d"), "Denied"),
        (call("delete_file", json!({"path": "link"})), "symbolic link"),
        (call("delete_file", json!({"path": "new"})), "Deleted"),
        (call("edit_lines", json!({"path": "c", "start_line": 2, "end_line": 2, "new_text": "x\ny"})), "Edited"),
        (call("read_file", json!({"path": "c", "start_line": 2, "end_line": 3})), "x\r\ny\r\n"),
        (patch("*** Delete File: a\n*** Update File: c\n-nothing"), "Nothing was changed"),
        (
            patch(
                "*** Begin Patch\n*** Add File: e\n+hi\n*** Update File: c\n@@ x\n-y\n*** Delete File: a\n*** End Patch",
            ),
            "3 file",
        ),
    ];
    let mock = Mock::script(cases.iter().map(|(call, _)| call.clone()).collect()).await;
    let site = Site::new(&mock);
    site.agent("a", "limits: {circuit_breaker_threshold: 9}").write("a", "1\r\n2\r\n3\r\n").write(".env", "A=b");
    std::os::unix::fs::symlink("a", site.root.join("link")).unwrap();
    let session = site.start().await.tick("a").await;
    assert_eq!(outputs(&session).len(), cases.len());
    outputs(&session).iter().zip(&cases).for_each(|(output, (_, expected))| assert_has(output, expected));
    assert_eq!(["a", "c", "d", "e"].map(|name| site.read(name)), ["", "1\r\nx\r\n3\r\n", "", "hi\n"]);
}

#[tokio::test]
async fn roles_and_litellms_prefixes_resolve_and_take_no_key_from_a_command() {
    let mock = Mock::script(vec![bash("echo ${#XAI_API_KEY}")]).await;
    let mut site = Site::new(&mock);
    site.set("XAI_API_BASE", &format!("{}/v1", mock.url));
    site.set("XAI_API_KEY", "xai-made-up");
    site.set("OLLAMA_API_BASE", &mock.url);
    site.write("../home/.supyagent/models.yaml", "default: ollama_chat/usual\nroles: {fast: xai/quick}");
    site.agent("a", "model: {role: fast}\ncredentials: [XAI_API_KEY]").agent("b", "model: {role: other}");
    let server = site.start().await;
    assert_eq!(outputs(&server.tick("a").await), ["11"]);
    assert_eq!(mock.model_requests()[0].headers["authorization"], "Bearer xai-made-up");
    assert_eq!(server.tick("b").await["model"], "ollama_chat/usual");
}

#[tokio::test]
async fn what_is_missing_is_named() {
    let mock = Mock::script(vec![]).await;
    let mut site = Site::new(&mock);
    site.agent("a", "service: {enabled: true}").write("powers/crm.py", "");
    assert_has(site.ok(&["check"]).await, "no cloud event arrives");
    site.set("PATH", "/usr/bin/none");
    let ran = site.run(&["import", "supyagent"]).await;
    assert_has(ran.out, "pipx install supypowers");
    assert_has(&site.start().await.tick("a").await["error"], "pipx install supypowers");
    site.write(".supyagent/credentials/a.enc", "damaged");
    assert_has(site.run(&["import", "supyagent"]).await.err, "a.enc cannot be decrypted");
}
