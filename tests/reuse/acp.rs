//! `worker: {acp}`, with a scripted agent and with Claude Code.

use std::process::Command;

use serde_json::{Value, json};

use crate::approvals::{decide, question};
use crate::support::mock::{Mock, call, say};
use crate::support::{Site, assert_has, until};
use crate::tools::outputs;

/// A line of the agent's script that sends this.
fn send(mut message: Value) -> String {
    message["jsonrpc"] = "2.0".into();
    format!("echo '{message}'\n")
}

fn update(kind: &str, mut fields: Value) -> String {
    fields["sessionUpdate"] = kind.into();
    send(json!({"method": "session/update", "params": {"sessionId": "s", "update": fields}}))
}

fn says(text: &str) -> String {
    update("agent_message_chunk", json!({"content": {"type": "text", "text": text}}))
}

fn costs(usd: f64) -> String {
    update("usage_update", json!({"used": 1, "size": 9, "cost": {"amount": usd, "currency": "USD"}}))
}

/// It runs the command if it is allowed to, whatever the kind.
fn asks(id: &str, kind: &str, command: &str) -> String {
    let options =
        ["allow_always", "allow_once", "reject_once"].map(|kind| json!({"optionId": kind, "name": kind, "kind": kind}));
    let params = json!({"sessionId": "s", "toolCall": {"toolCallId": id}, "options": options});
    update("tool_call", json!({"toolCallId": id, "title": "Work", "kind": kind, "rawInput": {"command": command}}))
        + &send(json!({"id": id, "method": "session/request_permission", "params": params}))
        + &format!("hear; case $line in *allow_once*) {command};; esac\n")
        + &update("tool_call_update", json!({"toolCallId": id, "status": "completed", "rawOutput": "It ran."}))
}

fn ends(stop: &str) -> String {
    send(json!({"id": 3, "result": {"stopReason": stop}})) + "sleep 600\n"
}

/// It logs all that it hears to `heard`.
fn guest(site: &Site, keys: &str, can_resume: bool, work: &str) {
    let hello = json!({"id": 1, "result": {"protocolVersion": 1, "agentCapabilities": {"loadSession": can_resume}}});
    let script = format!(
        "hear() {{ read -r line || exit; echo \"$line\" >> heard; }}\necho A banner.\nhear\n{}hear\n{}hear\n{work}",
        send(hello),
        send(json!({"id": 2, "result": {"sessionId": "s"}})),
    );
    site.write("guest.sh", script);
    let usual = "type: daemon\nsystem_prompt: You mend.\nschedule: {interval: off, wake_on_event: false, prompt: Mend it.}\nworkdir: own";
    site.write("agents/a.yaml", format!("{usual}\nworker: {{acp: [bash, guest.sh]}}\n{keys}"));
}

async fn site() -> (Mock, Site) {
    let mock = Mock::script(Vec::new()).await;
    let site = Site::new(&mock);
    (mock, site)
}

#[tokio::test]
async fn it_gets_the_prompt_and_its_own_keys_and_its_work_is_in_the_session() {
    let (_mock, site) = site().await;
    let unknown = send(json!({"id": "x", "method": "fs/read_text_file", "params": {}})) + "hear\n";
    let work =
        [unknown, says("Looking."), asks("1", "execute", "env > env"), asks("2", "edit", "touch edited"), costs(0.25)];
    let keys = "credentials: [OPENAI_API_KEY]\ntools: {allow: [bash]}\nbudget: {usd_per_day: 0.5}";
    guest(&site, keys, false, &(work.concat() + &costs(0.75) + &says("Mend") + &says("ed.") + &ends("end_turn")));
    assert!(!site.ok(&["check"]).await.contains("OPENAI_API_KEY is"));
    let server = site.serve(site.command(&["start", "--port", "0", "--secrets", "GIVEN=made-up-value"])).await;
    site.ok(&["memory", "add", "Tabs, not spaces.", "--agent", "a"]).await;
    site.ok(&["send", "a", "The build is red"]).await;
    let session = server.tick("a").await;
    assert_eq!((&session["result"], &session["usage"]["costUsd"]), (&json!("Mended."), &json!(0.75)), "{session}");
    for expected in
        ["You mend.", "Mend it.", "The build is red", "Tabs, not spaces.", "Method not found", "workspace/own"]
    {
        assert_has(site.read("own/heard"), expected);
    }
    assert_eq!(outputs(&session), ["It ran.", "Denied: edit_file is not a tool that this agent is allowed."]);
    assert!(!site.root.join("own/edited").exists());
    let env = site.read("own/env");
    assert!(
        env.contains("OPENAI_API_KEY=sk-") && !env.contains("ANTHROPIC_API_KEY") && !env.contains("GIVEN"),
        "{env}"
    );
    assert_eq!(server.get("/agents/a/daemon").await["today"]["costUsd"], 0.75);
    assert_eq!(server.tick("a").await["reason"], "budget");
}

#[tokio::test]
async fn each_way_to_end_has_its_reason_and_a_cost_that_is_not_told_is_unknown() {
    let refuses = send(json!({"id": 3, "error": {"code": -32000, "message": "Authentication required"}}));
    for (work, reason) in [
        (says("Done.") + &ends("end_turn"), Value::Null),
        (says("FAILED: no access") + &ends("end_turn"), "gave_up".into()),
        (
            says("Hm.")
                + &update("agent_message_chunk", json!({"messageId": "b", "content": {"text": "FAILED: X"}}))
                    .replace('X', "\\ud83d")
                + &ends("end_turn"),
            "gave_up".into(),
        ),
        (ends("end_turn"), "empty_reply".into()),
        (ends("refusal"), "refused".into()),
        (ends("cancelled"), "worker".into()),
        (refuses, "provider_auth".into()),
        ("echo Out of memory >&2; exit 3".into(), "crash".into()),
        (asks("1", "read", "true") + &asks("1", "read", "true"), "max_iterations".into()),
    ] {
        let (_mock, site) = site().await;
        guest(&site, "limits: {max_iterations: 1}", false, &work);
        let server = site.start().await;
        let session = server.tick("a").await;
        assert_eq!((&session["reason"], &session["usage"]["costUsd"]), (&reason, &Value::Null), "{session}");
        assert!(server.get("/agents/a/daemon").await["today"]["costUsd"].is_null());
    }
    let (_mock, site) = site().await;
    site.write("agents/a.yaml", "type: daemon\nschedule: {prompt: Go}\nworker: {acp: [no-such-agent]}");
    assert_has(site.run(&["daemon", "a", "--dry-run"]).await.err, "no-such-agent");
}

#[tokio::test]
async fn a_cancel_and_a_time_limit_end_its_processes() {
    for (keys, status) in [("", "cancelled"), ("limits: {max_duration: 3s}", "timed_out")] {
        let (_mock, site) = site().await;
        guest(&site, keys, false, "setsid flock held sh -c 'touch up; sleep 600' & wait");
        let server = site.start().await;
        let id = server.trigger("a").await;
        until("it is at work", async || site.root.join("own/up").exists().then_some(())).await;
        if keys.is_empty() {
            site.ok(&["cancel", "a"]).await;
        }
        assert_eq!(server.ended(&id).await["status"], status);
        std::fs::File::open(site.root.join("own/held")).unwrap().try_lock().unwrap();
    }
}

#[tokio::test]
async fn after_a_kill_it_resumes_its_own_session_or_else_is_not_started_again() {
    for can_resume in [true, false] {
        let (_mock, site) = site().await;
        // Its call has a new id in each run.
        let work = asks("'$id'", "execute", "echo ran >> log") + &says("Done.") + &ends("end_turn");
        guest(&site, "tools: {ask: [bash]}", can_resume, &format!("id=$(wc -l < heard)\n{work}"));
        let server = site.start().await;
        site.ok(&["send", "a", "The build is red"]).await;
        let id = server.trigger("a").await;
        let approval = question(&server).await;
        assert_eq!(approval["arguments"]["command"], "echo ran >> log");
        server.kill().await;

        let server = site.start().await;
        if can_resume {
            assert_eq!(decide(&server, &approval, "approve").await, 200);
        }
        let session = server.ended(&id).await;
        let heard = site.read("own/heard");
        assert_eq!((heard.matches("Mend it.").count(), heard.contains("session/load")), (1, can_resume));
        assert_eq!(session["status"], if can_resume { "succeeded" } else { "interrupted" }, "{session}");
        assert_eq!(site.read("own/log"), if can_resume { "ran\n" } else { "" });
        assert_eq!(server.list("/agents/a/inbox?status=dead", "events").await.len(), usize::from(!can_resume));
    }
}

#[tokio::test]
async fn once_it_has_read_outside_text_a_person_is_asked_and_can_deny() {
    let (_mock, site) = site().await;
    let work =
        [asks("1", "edit", "touch one"), asks("2", "fetch", "true"), asks("3", "edit", "touch two"), says("Done.")];
    guest(&site, "tools: {ask_if_exposed: [write_file]}", false, &(work.concat() + &ends("end_turn")));
    let server = site.start().await;
    let id = server.trigger("a").await;
    decide(&server, &question(&server).await, "deny").await;
    assert_has(outputs(&server.ended(&id).await)[2], "denied");
    assert_eq!(["own/one", "own/two"].map(|file| site.root.join(file).exists()), [true, false]);
}

#[tokio::test]
#[ignore = "needs `npm ci` in tests/makers"]
async fn the_makers_claude_code_mends_the_examples_repository_across_a_kill() {
    let commit = "touch mended && git add mended && git -c user.name=t -c user.email=t@example.com commit -qm Mend";
    let mock = Mock::new(move |request| {
        let is_its_turn = request.text.contains("\"name\":\"Bash\"")
            && !request.text.contains("was-committed\\n")
            && !request.text.contains("\"was-committed\"");
        let mend = json!({"command": format!("{commit} && echo was-$(echo committed)")});
        if is_its_turn { call("Bash", mend) } else { say("A file was missing.") }
    })
    .await;
    let site = Site::of_example(&mock, "coding-agent");
    let repository = site.outside().join("home/src/app");
    site.write("../home/src/app/Makefile", "test:\n\ttest -f mended\n");
    let git = |words: &str| {
        let identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"];
        crate::support::program::output_of(
            Command::new("git").args(identity).args(words.split(' ')).current_dir(&repository),
        )
    };
    for words in ["init -q -b main", "add .", "commit -qm Begin"] {
        git(words);
    }
    let packages = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/makers/node_modules");
    let agent =
        site.read("agents/mender.yaml").replace("[claude-agent-acp]", &format!("['{packages}/.bin/claude-agent-acp']"));
    let sandbox = format!("['{}']\n  read: ['{packages}']", mock.url.trim_start_matches("http://"));
    let agent = agent
        .replace("[api.anthropic.com]", &sandbox)
        .replace("tools: {allow: [bash,", "tools: {ask: [bash], allow: [");
    let env = format!("env: {{ANTHROPIC_BASE_URL: '{}', CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: 1}}\n", mock.url);
    site.write("agents/mender.yaml", agent + &env);

    let server = site.start().await;
    let id = server.trigger("mender").await;
    let approval = question(&server).await;
    assert_has(&approval["arguments"]["command"], "git add mended");
    server.kill().await;
    let server = site.start().await;
    decide(&server, &approval, "approve").await;
    let session = server.ended(&id).await;
    assert_eq!(session["result"], "A file was missing.", "{session}");
    assert!(session["usage"]["costUsd"].as_f64().unwrap() > 0.0);
    assert_eq!(git("log --all --format=%s").trim(), "Mend\nBegin");
}
