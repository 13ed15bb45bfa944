//! Slow saves, stalled readers, full disks and runaway models.

mod commands;
mod neighbours;
mod network;
mod work;

use std::{
    fs,
    io::Write,
    os::unix::fs::{MetadataExt, PermissionsExt},
    process::Stdio,
    time::Duration,
};

use rustix::process::{Pid, Resource, Rlimit, Signal};
use serde_json::{Value, json};
use tickd::stores::backup;
use tickd_actors::records::Counters;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{
    hooks,
    models::{alerts, assert_ended, openai, tool_call},
    support::{
        Site, assert_has,
        disk::Disk,
        mock::{Mock, bash, call, say},
        until,
    },
    tools::{FAILS, WORKS, assert_cases, offered, playing},
};

#[tokio::test]
async fn half_a_file_is_never_in_force_however_slowly_it_is_saved() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    let server = site.agent("a", "tools: {allow: [read_file]}\n").start().await;
    let whole = site.read("agents/a.yaml");
    let (first, rest) = whole.split_at(whole.find("tools:").unwrap());
    for _ in 0..5 {
        let mut file = fs::File::create(site.root.join("agents/a.yaml")).unwrap();
        file.write_all(first.as_bytes()).unwrap();
        // The time is how slow the save is, not a wait for anything.
        let _ = tokio::time::timeout(Duration::from_millis(400), async {
            loop {
                server.tick("a").await;
            }
        })
        .await;
        file.write_all(rest.as_bytes()).unwrap();
    }
    assert!(!mock.model_requests().is_empty());
    assert!(mock.model_requests().iter().all(|request| !offered(request).contains(&"bash")));
}

#[tokio::test]
async fn a_file_that_is_away_for_a_moment_loses_no_work() {
    let mock = Mock::script(vec![bash("true")]).await;
    let site = Site::new(&mock);
    let server = site
        .agent("a", "schedule: {interval: off, prompt: Go., wake_on_event: false}\ntools: {ask: [bash]}")
        .start()
        .await;
    let id = server.trigger("a").await;
    let approval = until("it asks", async || server.list("/approvals", "approvals").await.pop()).await;
    let whole = site.read("agents/a.yaml");
    fs::remove_file(site.root.join("agents/a.yaml")).unwrap();
    site.agent("later", "");
    until("the folder has been read since", async || {
        (server.list("/agents", "agents").await.pop()?["name"] == "later").then_some(())
    })
    .await;
    assert_eq!(server.post("/agents/a/inbox", json!({})).await.0, 202);
    site.write("agents/a.yaml", whole);
    server.post(&format!("/approvals/{}", approval["id"].as_str().unwrap()), json!({"decision": "approve"})).await;
    assert_ended(&server.ended(&id).await, "succeeded");
}

#[tokio::test]
async fn a_log_that_nobody_reads_holds_nothing_up_and_says_what_it_lost() {
    let mock = Mock::script(vec![]).await;
    let mut site = Site::new(&mock);
    // Each refusal logs this name.
    let hook = "h".repeat(1000);
    site.set("SECRET", hooks::SECRET);
    site.agent("a", "")
        .write("tickd.yaml", format!("hooks: {{{hook}: {{agent: a, verify: bearer, secret_env: SECRET}}}}"));
    let mut child =
        site.command(&["start", "--port", "0"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut out = BufReader::new(child.stdout.take().unwrap()).lines();
    let url = format!("http://127.0.0.1:{}", out.next_line().await.unwrap().unwrap().rsplit(' ').next().unwrap());
    let http = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(30)).build().unwrap();
    for _ in 0..4200 {
        assert_eq!(http.post(format!("{url}/hooks/{hook}")).send().await.unwrap().status(), 401);
    }
    assert_eq!(http.get(format!("{url}/health")).send().await.unwrap().status(), 200);
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
    let told = async { while !log.next_line().await.unwrap().unwrap().contains("lines of this log were dropped") {} };
    tokio::time::timeout(Duration::from_secs(30), told).await.unwrap();
    for _ in 0..100 {
        http.post(format!("{url}/hooks/{hook}")).send().await.unwrap();
    }
    rustix::process::kill_process(Pid::from_raw(child.id().unwrap() as i32).unwrap(), Signal::TERM).unwrap();
    assert!(tokio::time::timeout(Duration::from_secs(30), child.wait()).await.unwrap().unwrap().success());
}

#[tokio::test]
async fn a_lock_on_the_workspace_holds_up_only_commands() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    let jobs = Vec::from_iter((0..8).map(|n| format!("job{n}")));
    for job in &jobs {
        site.write(&format!("agents/{job}.yaml"), "type: daemon\ncommand: date\nschedule: {interval: off}");
    }
    let server = site.agent("a", "").write("tickd.yaml", "max_concurrent_ticks: 32").start().await;
    let folder = fs::File::open(&site.root).unwrap();
    folder.lock().unwrap();
    let mut waiting = Vec::new();
    for job in &jobs {
        waiting.push(server.trigger(job).await);
    }
    assert_ended(&server.tick("a").await, "succeeded");
    folder.unlock().unwrap();
    for id in waiting {
        assert_ended(&server.ended(&id).await, "succeeded");
    }
}

#[tokio::test(start_paused = true)]
async fn a_backup_whose_reader_stalls_is_given_up() {
    let disk = Disk::default();
    for n in 0..500 {
        disk.add(&n.to_string(), Counters([1, 0, 0]));
    }
    let lines = backup::write(disk.connect(), ());
    tokio::time::sleep(Duration::from_secs(29)).await;
    assert!(!lines.is_closed());
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert!(lines.is_closed());
}

fn edit(path: &str, old: &str, new: &str) -> crate::support::mock::Answer {
    call("edit_file", json!({"path": path, "old_text": old, "new_text": new}))
}

/// A limit on the size of its files is a full disk that needs no mount.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_leaves_an_edited_file_as_it_was() {
    let cases =
        [(edit("alone", "old", "longer"), FAILS, "too large"), (edit("linked", "old", "longer"), FAILS, "too large")];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    let text = format!("old{}", "x".repeat(7 << 20));
    site.write("alone", &text).write("linked", &text);
    fs::hard_link(site.root.join("linked"), site.root.join("twin")).unwrap();
    let server = site.agent("a", "").start().await;
    let limit = Rlimit { current: Some(text.len() as u64 + 1), maximum: None };
    rustix::process::prlimit(Pid::from_raw(server.pid() as i32), Resource::Fsize, limit).unwrap();
    assert_cases(&server.tick("a").await, &cases);
    assert!(site.read("alone") == text && site.read("linked") == text);
    assert!(
        !fs::read_dir(&site.root).unwrap().any(|file| file.unwrap().file_name().to_string_lossy().contains("draft"))
    );
}

#[tokio::test]
async fn a_changed_file_keeps_its_mode_its_links_and_its_form() {
    let cases = [
        (edit("windows", "one\ntwo", "1\n2"), WORKS, "Edited"),
        (call("write_file", json!({"path": "rewritten", "content": "new\n"})), WORKS, "Wrote"),
        (edit("by-link", "old", "new"), WORKS, "Edited"),
        (edit("twin", "the old text", "new"), WORKS, "Edited"),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.write("windows", "\u{feff}one\r\ntwo\r\nthree\r\n")
        .write("rewritten", "old\r\n")
        .write("script", "old")
        .write("shared", "the old text");
    let path = |name| site.root.join(name);
    fs::set_permissions(path("script"), fs::Permissions::from_mode(0o750)).unwrap();
    std::os::unix::fs::symlink("script", path("by-link")).unwrap();
    fs::hard_link(path("shared"), path("twin")).unwrap();
    assert_cases(&site.agent("a", "").start().await.tick("a").await, &cases);
    assert_eq!(
        ["windows", "rewritten", "script", "shared"].map(|name| site.read(name)),
        ["\u{feff}1\r\n2\r\nthree\r\n", "new\r\n", "new", "new"]
    );
    assert_eq!(path("script").metadata().unwrap().mode() & 0o777, 0o750);
    assert!(path("by-link").is_symlink());
}

#[tokio::test]
async fn a_reply_with_a_thousand_calls_runs_none() {
    let calls =
        Value::from_iter((0..1000).map(|n| tool_call(&format!("c{n}"), "bash", r#"{"command": "echo >> ran"}"#)));
    let mock = Mock::script(vec![openai(json!({"tool_calls": calls}), "tool_calls")]).await;
    let site = Site::new(&mock);
    let session = site.agent("a", "").start().await.tick("a").await;
    assert_has(&session["error"], "one reply holds 1000 calls");
    assert_eq!(site.read("ran"), "");
}

#[tokio::test]
async fn an_image_on_standard_input_is_refused_and_a_folder_of_agents_is_pointed_out() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    site.agent("a", "").write("x.png", b"\x89PNG\r\n\x1a\n\0\0").write("agents/team/x.yaml", "command: date");
    let sent =
        site.command(&["send", "a"]).stdin(fs::File::open(site.root.join("x.png")).unwrap()).output().await.unwrap();
    assert_has(String::from_utf8_lossy(&sent.stderr), "is not UTF-8 text, and nothing was sent");
    assert_has(site.ok(&["check"]).await, "agents/team: is a folder, and no agent in it is read");
}

#[tokio::test]
async fn a_vast_result_is_a_few_parts_and_the_last_says_where_the_rest_is() {
    let mock = Mock::script(vec![say(&"word ".repeat(100_000))]).await;
    let site = Site::new(&mock);
    site.write("tickd.yaml", format!("sinks: {{team: {{format: slack, url: '{}/team'}}}}", mock.url));
    let server = site.agent("a", "deliver: {to: team}").start().await;
    assert_eq!(server.tick("a").await["deliveries"].as_array().unwrap().len(), 20);
    let last = until("all have come", async || mock.requests_to("/team").get(19).cloned()).await;
    assert_has(last.text, "more bytes were not sent; `tickd show ");
}

#[tokio::test]
async fn a_models_alerts_are_few_and_never_take_a_key_of_tickds() {
    let keys = ["gave_up".to_owned()].into_iter().chain((0..30).map(|n| format!("disk{n}")));
    let calls = keys.map(|key| tool_call(&key, "send_alert", &json!({"message": "Look.", "key": key}).to_string()));
    let mock = Mock::script(vec![
        openai(json!({"tool_calls": Value::from_iter(calls)}), "tool_calls"),
        call("fail", json!({"reason": "no disk"})),
    ])
    .await;
    let site = Site::new(&mock);
    let server = site.agent("a", "tools: {allow: [send_alert]}").start().await;
    server.tick("a").await;
    let alerts = alerts(&server).await;
    assert_eq!(alerts.len(), 21);
    assert_eq!([&alerts[0], &alerts[20]], ["a watched:gave_up opened", "a gave_up opened"]);
}

#[tokio::test]
async fn a_command_that_never_ends_is_one_failed_call_with_its_output() {
    let cases = [
        (call("bash", json!({"command": "echo first; sleep 600", "timeout": 2})), FAILS, "first\n[timed out"),
        (bash("echo second; sleep 600"), FAILS, "second\n[timed out"),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    assert_cases(&site.agent("a", "limits: {max_duration: 27s}").start().await.tick("a").await, &cases);
}
