//! What commands print, what they cost, and what they leave behind.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::{
    models::{assert_ended, said},
    sandbox::{has, without_bubblewrap},
    support::{
        Server, Site, assert_has,
        mock::{Mock, bash},
        until,
    },
    tools::{FAILS, WORKS, assert_cases, outputs, playing, write},
};

fn job(site: &Site, name: &str, command: &str, more: &str) {
    site.write(
        &format!("agents/{name}.yaml"),
        format!("type: daemon\nschedule: {{interval: off}}\ncommand: {}\n{more}", json!(command)),
    );
}

async fn shows(server: &Server, id: &str, part: &str) -> Value {
    let has_part = |session: &Value| session["messages"].to_string().contains(part);
    until(part, async || Some(server.get(&format!("/sessions/{id}")).await).filter(has_part)).await
}

#[tokio::test]
async fn a_jobs_result_is_whole_up_to_a_limit_that_fails_it_and_is_cut_only_in_lists() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    site.write("tickd.yaml", format!("sinks: {{out: {{url: '{}/out'}}}}", mock.url));
    job(&site, "long", "seq 40000", "deliver: {to: out}");
    job(&site, "vast", "seq 200000", "");
    let server = site.start().await;
    let whole = Vec::from_iter((1..=40_000).map(|n| n.to_string())).join("\n");
    assert!(server.tick("long").await["result"] == whole);
    assert!(until("it is delivered", async || mock.requests_to("/out").pop()).await.body["text"] == whole);
    for list in ["/sessions", "/daemons"] {
        let listed = server.get(list).await.to_string();
        assert!(listed.len() < 30_000 && listed.contains("bytes cut"), "{list}");
    }
    assert_has(&server.tick("vast").await["error"], "printed over 1 MiB");
}

#[tokio::test]
async fn a_commands_output_is_in_the_session_while_it_runs_and_after_it_was_ended() {
    let script = "echo $((6*7)) $KEY; until [ -e go ]; do sleep 0.05; done; echo $((7*7)); touch said; sleep 600";
    let mock = Mock::script(vec![bash(script)]).await;
    let site = Site::new(&mock);
    site.write(".env", "KEY=a-made-up-key").agent("model", "credentials: [KEY]");
    job(&site, "job", script, "credentials: [KEY]");
    job(&site, "late", "echo $((6*7)); sleep 600", "limits: {max_duration: 3s}");
    let server = site.start().await;
    for agent in ["job", "model"] {
        let id = server.trigger(agent).await;
        assert_eq!(shows(&server, &id, "42 [secret]").await["status"], "running");
        site.write("go", "");
        until("it has said more", async || fs::remove_file(site.root.join("said")).ok()).await;
        let (_, cancelled) = server.post(&format!("/sessions/{id}/cancel"), json!({})).await;
        assert_has(&cancelled["messages"], "42 [secret]\\n49");
        fs::remove_file(site.root.join("go")).unwrap();
    }
    let late = server.tick("late").await;
    assert_ended(&late, "max_duration");
    assert_eq!(said(&late, "check"), ["$ echo $((6*7)); sleep 600\n42"]);
}

#[tokio::test]
async fn a_result_takes_the_place_of_the_output_so_far_and_a_kill_keeps_that() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    job(&site, "job", "echo $((6*7)); until [ -e go ]; do sleep 0.05; done", "");
    let server = site.start().await;
    let cut_off = server.trigger("job").await;
    shows(&server, &cut_off, "42").await;
    server.kill().await;
    let server = site.start().await;
    assert_has(said(&server.ended(&cut_off).await, "check")[0], "\n42");
    let id = server.trigger("job").await;
    shows(&server, &id, "42").await;
    site.write("go", "");
    assert_eq!(said(&server.ended(&id).await, "check"), ["42"]);
}

#[tokio::test]
async fn a_precheck_ends_at_its_own_time_limit() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    let session = site.agent("a", "precheck: {command: sleep 600, timeout: 1s}").start().await.tick("a").await;
    assert_has(&session["error"], "the precheck did not work: [timed out");
}

#[tokio::test]
async fn a_command_has_few_mounts_beside_thousands_of_heartbeat_files_and_can_change_none() {
    let cases = [
        (bash("grep -c workspace /proc/self/mountinfo"), WORKS, ""),
        (bash("echo x > beats/7.md"), FAILS, "Read-only"),
        (bash("echo x > beats/not-there-yet.md"), FAILS, "Read-only"),
        (write("customers/7/beat.md", "x"), FAILS, "Denied"),
        (bash("echo x > customers/own/beat.md"), FAILS, "Read-only"),
        (bash("echo x > customers/8/beat.md"), FAILS, "Read-only"),
        (bash("touch top customers/own/report customers/8/report"), WORKS, ""),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    for n in 0..3200 {
        let file = if n < 100 && n != 6 { format!("customers/{n}/beat.md") } else { format!("beats/{n}.md") };
        site.write(&file, "").agent(&format!("b{n}"), &format!("schedule: {{interval: off, heartbeat_file: {file}}}"));
    }
    site.write("customers/own/beat.md", "Go.");
    site.agent("a", "schedule: {interval: off, heartbeat_file: customers/own/beat.md}\nsandbox: {write: [customers/8]}\nlimits: {circuit_breaker_threshold: 9}");
    let server = site.start().await;
    if has(&server, "full").await {
        let session = server.tick("a").await;
        assert_cases(&session, &cases);
        assert!(outputs(&session)[0].parse::<u32>().unwrap() < 20);
    }
}

#[tokio::test]
async fn what_a_kill_leaves_is_swept_at_the_next_start() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    job(&site, "a", "mkdir -p $TMPDIR/cache/x; chmod -R a-w $TMPDIR/cache; echo $TMPDIR > temp; sleep 600", "");
    let server = site.start().await;
    if !has(&server, "full").await {
        return;
    }
    let id = server.trigger("a").await;
    let temp = until("it runs", async || site.read("temp").strip_suffix('\n').map(std::path::PathBuf::from)).await;
    server.kill().await;
    assert!(site.root.join(".env").exists());
    let server = site.start().await;
    assert!([".env", ".git", ".veil", "tickd.yaml"].iter().all(|name| !site.root.join(name).exists()));
    server.ended(&id).await;
    assert!(!temp.exists() && !temp.with_extension("covers").exists());

    // As when another server has ended the session.
    server.stop().await;
    fs::create_dir(&temp).unwrap();
    site.start().await;
    assert!(!temp.exists());
}

#[tokio::test]
async fn a_bubblewrap_that_is_blocked_is_quoted_with_the_fix() {
    let mock = Mock::script(vec![]).await;
    let mut site = Site::new(&mock);
    without_bubblewrap(&mut site);
    site.agent("a", "")
        .write("../bin/bwrap", "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1");
    fs::set_permissions(site.outside().join("bin/bwrap"), fs::Permissions::from_mode(0o755)).unwrap();
    let said = site.ok(&["check"]).await;
    assert_has(&said, "blocked (bwrap: setting up uid map: Permission denied)");
    assert!(said.contains("AppArmor") && !said.contains("install bubblewrap"));
}

#[tokio::test]
async fn commands_that_overlap_leave_no_placeholder() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    site.agent("a", "command: touch began; until [ -e go ]; do sleep 0.05; done");
    site.agent("b", "command: 'true'").agent("c", "schedule: {interval: off, heartbeat_file: notes/deep/missing.md}");
    let server = site.start().await;
    let slow = server.trigger("a").await;
    until("it has begun", async || site.root.join("began").exists().then_some(())).await;
    server.tick("b").await;
    site.write("go", "");
    server.ended(&slow).await;
    assert!(!site.root.join("notes").exists());
}
