//! The built-in tools, an agent's own, and the permissions on both.

mod custom;
mod web;

use std::{os::unix::fs::symlink, process::Command};

use serde_json::{Value, json};

use crate::support::{
    Site, assert_has,
    mock::{Answer, Mock, Request, bash, call},
};

/// A call, whether it must fail, and a part of its result.
pub type Case = (Answer, bool, &'static str);
pub const WORKS: bool = false;
pub const FAILS: bool = true;

pub async fn playing(cases: &[Case]) -> Mock {
    Mock::script(cases.iter().map(|case| case.0.clone()).collect()).await
}

pub fn results(session: &Value) -> Vec<&Value> {
    session["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool").collect()
}

pub fn outputs(session: &Value) -> Vec<&str> {
    results(session).iter().map(|result| result["content"].as_str().unwrap()).collect()
}

#[track_caller]
pub fn assert_cases(session: &Value, cases: &[Case]) {
    assert_eq!(session["status"], "succeeded", "{session:#}");
    let results = results(session);
    assert_eq!(results.len(), cases.len());
    let wrong = results.iter().zip(cases).enumerate().filter(|(_, (result, (_, fails, part)))| {
        result["isError"] != *fails || !result["content"].as_str().unwrap().contains(part)
    });
    let wrong: Vec<_> = wrong
        .map(|(index, (result, (_, fails, part)))| format!("call {index}: wanted {fails}, `{part}`; got {result:#}"))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

pub fn offered(request: &Request) -> Vec<&str> {
    request.body["tools"].as_array().unwrap().iter().map(|tool| tool["function"]["name"].as_str().unwrap()).collect()
}

pub fn read(path: &str) -> Answer {
    call("read_file", json!({"path": path}))
}

pub fn write(path: &str, content: &str) -> Answer {
    call("write_file", json!({"path": path, "content": content}))
}

pub fn git(site: &Site, arguments: &[&str]) -> String {
    let mut command = Command::new("git");
    let output = command.args(arguments).current_dir(&site.root).env_clear().envs(site.env.clone()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Commits what the workspace holds so far.
pub fn make_repository(site: &Site) {
    git(site, &["init", "--initial-branch", "trunk"]);
    git(site, &["config", "user.name", "Ada"]);
    git(site, &["config", "user.email", "ada@example.invalid"]);
    git(site, &["add", "--all"]);
    git(site, &["commit", "--message", "First"]);
}

#[tokio::test]
async fn files_are_written_edited_read_and_listed() {
    let edit = |old, new| call("edit_file", json!({"path": "new/deep/a.txt", "old_text": old, "new_text": new}));
    let cases = [
        (write("new/deep/a.txt", "one two two\n"), WORKS, "Wrote 12 bytes"),
        (edit("two", "2"), FAILS, "occurs 2 times"),
        (edit("three", "3"), FAILS, "occurs 0 times"),
        (edit("one two", "1"), WORKS, "Edited"),
        (read("new/../new/deep/a.txt"), WORKS, "1 two\n"),
        (call("list_dir", json!({"path": "new"})), WORKS, "deep/"),
        (call("list_dir", json!({"path": "nowhere"})), FAILS, "nowhere: No such file"),
        (read("absent.txt"), FAILS, "absent.txt: No such file"),
        (read("new"), FAILS, "not a regular file"),
        (read("loop"), FAILS, "symbolic links"),
        (read("program"), FAILS, "not text"),
        (call("read_file", json!({})), FAILS, "missing field `path`"),
        (read("long.txt"), WORKS, "line 1500\n\n[cut here; go on with start_line 1501]"),
        (call("read_file", json!({"path": "long.txt", "start_line": 1501})), WORKS, "line 1501\n"),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.agent("a", "").write("long.txt", (1..=2000).map(|n| format!("line {n:04}\n")).collect::<String>());
    site.write("program", b"\x7fELF\x02\x01\x01\0\0\0\0\0\0");
    symlink("loop", site.root.join("loop")).unwrap();
    assert_cases(&site.start().await.tick("a").await, &cases);
    assert_eq!(site.read("new/deep/a.txt"), "1 two\n");
}

#[tokio::test]
async fn searches_skip_what_is_ignored_secret_or_binary() {
    let cases = [
        (call("search", json!({"pattern": "need+le"})), WORKS, ""),
        (call("find_files", json!({"pattern": "*.rs"})), WORKS, ""),
        (call("search", json!({"pattern": "needle", "glob": "*.md"})), WORKS, ""),
        (call("search", json!({"pattern": "("})), FAILS, "Bad pattern"),
        (call("search", json!({"pattern": "x", "path": "nowhere"})), FAILS, "nowhere: No such file"),
        (call("search", json!({"pattern": "x", "path": ".env"})), FAILS, "Denied"),
        (call("search", json!({"pattern": "hay", "path": "many.txt"})), WORKS, "200: hay\n[stopped here"),
        (call("search", json!({"pattern": "wide"})), WORKS, "…\nwide.txt:2: wide too"),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.agent("a", "").write(".gitignore", "built/\n");
    make_repository(&site);
    site.write("src/a.rs", "first\nneedle\n").write("built/b.rs", "needle").write("notes.md", "a needle");
    site.write(".env", "needle=1").write("blob", "\0needle").write("many.txt", "hay\n".repeat(500));
    site.write("wide.txt", "wide ".repeat(20_000) + "\nwide too\n");
    let session = site.start().await.tick("a").await;
    assert_cases(&session, &cases);
    assert_eq!(
        outputs(&session)[..3],
        ["notes.md:1: a needle\nsrc/a.rs:2: needle", "src/a.rs", "notes.md:1: a needle"]
    );
}

#[tokio::test]
async fn the_git_tools_inspect_branch_and_commit() {
    let cases = [
        (call("git_status", json!({})), WORKS, " M old.txt"),
        (call("git_diff", json!({"file": "old.txt"})), WORKS, "+after"),
        (call("git_diff", json!({"staged": true})), WORKS, "(no output)"),
        (call("git_diff", json!({"ref": "--output=x"})), FAILS, "may not start with a dash"),
        (call("git_branch", json!({"action": "create", "name": "work"})), WORKS, "work"),
        (call("git_commit", json!({"message": "Add $(it)", "files": ["new file.txt"]})), WORKS, "1 file changed"),
        (call("git_commit", json!({"message": "Change"})), WORKS, "1 file changed"),
        (call("git_log", json!({"n": 2})), WORKS, "Ada: Add $(it)"),
        (call("git_branch", json!({"action": "switch", "name": "trunk"})), WORKS, "trunk"),
        (call("git_branch", json!({})), WORKS, "* trunk\n  work"),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.agent("a", "tools: {allow: [git]}").write("old.txt", "before\n");
    make_repository(&site);
    site.write("old.txt", "after\n").write("new file.txt", "new\n");
    let session = site.start().await.tick("a").await;
    assert_cases(&session, &cases);
    assert_eq!(outputs(&session)[0], "## trunk\n M old.txt\n?? \"new file.txt\"");
    assert_eq!(git(&site, &["log", "--format=%s", "work"]), "Change\nAdd $(it)\nFirst\n");
}

#[tokio::test]
async fn a_command_reports_its_output_and_status_within_a_cap() {
    let cases = [
        (bash("echo out; echo err >&2; exit 3"), FAILS, "out\nerr\n[exit status 3]"),
        (bash("cat"), WORKS, "(no output)"),
        (bash("ls"), WORKS, "agents"),
        (bash(r"printf 'a\377b'"), WORKS, "a\u{fffd}b"),
        (bash("sleep 600 & echo left"), WORKS, "left"),
        (call("bash", json!({"command": 7})), FAILS, "`command` must be given"),
        (bash("seq 200000"), WORKS, "200000\n\n[1288895 bytes were printed in all]"),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.agent("a", "");
    let session = site.start().await.tick("a").await;
    assert_cases(&session, &cases);
    let long = outputs(&session)[6];
    assert!(long.starts_with("1\n2\n") && long.len() < 16_100);
}

#[tokio::test]
async fn only_what_is_allowed_is_offered_and_only_that_runs() {
    let mock = Mock::script(vec![bash("touch ran")]).await;
    let site = Site::new(&mock);
    let agents = [
        ("tools: {allow: [files], deny: [write_file]}", "read_file list_dir"),
        ("tools: {allow: ['shell:*', 'git_l*'], deny: [shell__run_command]}", "git_log"),
        ("tools: {allow: ['edit:*', 'find:*', 'search:*']}", "edit_file find_files search"),
        ("tools: {allow: [bash, web]}\nsandbox: {allow_shell: false}", "web_fetch http_request"),
        ("tools: {allow: [web, list_sessions]}\nsandbox: {network: none}", "list_sessions"),
        ("tools: {deny: ['*']}", ""),
    ];
    for (index, (keys, _)) in agents.iter().enumerate() {
        site.agent(&format!("a{index}"), &format!("memory: {{enabled: false}}\n{keys}"));
    }
    let server = site.start().await;
    for (index, (keys, tools)) in agents.iter().enumerate() {
        let session = server.tick(&format!("a{index}")).await;
        assert_eq!(offered(mock.model_requests().last().unwrap()).join(" "), format!("{tools} fail").trim(), "{keys}");
        assert_has(outputs(&session)[0], "Denied: bash");
        assert_has(&session["denials"], "tools.allow");
    }
    assert!(!site.root.join("ran").exists());
}

#[tokio::test]
async fn fail_ends_the_tick_with_the_models_reason() {
    let mock = Mock::script(vec![call("fail", json!({"reason": "the disk is gone"}))]).await;
    let site = Site::new(&mock);
    site.agent("a", "");
    let session = site.start().await.tick("a").await;
    assert_eq!([&session["status"], &session["reason"], &session["error"]], ["failed", "gave_up", "the disk is gone"]);
}
