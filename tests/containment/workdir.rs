//! `workdir` as a folder.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::{
    inbox::reach,
    sandbox::has,
    support::{
        Site, assert_has,
        mock::{Mock, bash, call},
        until,
    },
    tools::{FAILS, WORKS, assert_cases, make_repository, playing, read, write},
};

#[tokio::test]
async fn an_agent_starts_in_its_folder_and_sees_of_the_workspace_only_what_it_is_given() {
    let cases = [
        (bash("cat from-precheck; echo made > made.txt; pwd"), WORKS, "/workspace/data/acme"),
        (read("made.txt"), WORKS, "made"),
        (write("notes/a.txt", "noted"), WORKS, ""),
        (call("find_files", json!({"pattern": "*.txt"})), WORKS, "made.txt\nnotes/a.txt"),
        (bash("echo $(ls -A $TICKD_WORKSPACE) : $(ls -A ..)"), WORKS, "data out shared : acme"),
        (bash("cat ../../shared/prices; echo sent > ../../out/sent"), WORKS, "prices"),
        (bash("echo x > ../../shared/prices"), FAILS, "Read-only"),
        (bash("echo x > ../../tickd.yaml"), FAILS, "Read-only"),
        (read("../../agents/a.yaml"), FAILS, "`sandbox.read`"),
        (read("../beta/HEARTBEAT.md"), FAILS, "`sandbox.read`"),
        (call("list_dir", json!({"path": ".."})), FAILS, "`sandbox.read`"),
        (bash("git init --quiet && git status --short"), WORKS, "made.txt"),
        (bash("git config core.fsmonitor x"), FAILS, ""),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.write("shared/prices", "prices").write("out/old", "").write("data/beta/HEARTBEAT.md", "Work.");

    site.agent(
        "a",
        "workdir: data/acme\nsandbox: {read: [shared], write: [out]}\nprecheck: {command: 'echo go | tee from-precheck'}\n\
         postcheck: {command: test -f made.txt}",
    );
    site.agent("beta", "workdir: data/beta\nschedule: {interval: off, heartbeat_file: data/beta/HEARTBEAT.md}");
    make_repository(&site);
    let server = site.start().await;
    if has(&server, "full").await {
        assert_cases(&server.tick("a").await, &cases);
        assert_eq!([site.read("data/acme/notes/a.txt"), site.read("out/sent")], ["noted", "sent\n"]);
    }
}

#[tokio::test]
async fn folders_outside_the_workspace_are_kept_from_each_other_too() {
    let cases = [(bash("cat ../open ../own/ledger ../other/ledger"), FAILS, "open own\ncat: ../other/ledger: No such")];
    let mock = playing(&cases).await;
    let mut site = Site::new(&mock);
    // Not under /tmp, where all is hidden anyway, and where the checkout may be.
    let top = tempfile::tempdir_in(std::env::home_dir().unwrap()).unwrap();
    site.set("HOME", top.path().to_str().unwrap());
    for (name, content) in [("open", "open "), ("own/ledger", "own "), ("other/ledger", "other")] {
        site.write(top.path().join(name).to_str().unwrap(), content);
    }
    site.agent("a", "workdir: ~/own").agent("b", "workdir: ~/other");
    let server = site.start().await;
    if has(&server, "full").await {
        assert_cases(&server.tick("a").await, &cases);
    }
}

#[tokio::test]
async fn a_whole_workspace_that_is_given_keeps_its_secrets_and_its_definitions() {
    let cases = [
        (bash("cat ../agents/a.yaml; echo x > ../loose"), WORKS, "You are a."),
        (bash("cat ../.env"), FAILS, ""),
        (bash("echo x > ../tickd.yaml"), FAILS, ""),
        (write("../agents/b.yaml", ""), FAILS, "Denied"),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.agent("a", "workdir: own\nsandbox: {write: [.]}").write(".env", "A=1");
    let server = site.start().await;
    if has(&server, "full").await {
        assert_cases(&server.tick("a").await, &cases);
    }
}

#[tokio::test]
async fn a_running_command_needs_no_placeholder_and_gains_nothing_from_a_save_by_rename() {
    let wait = "touch began; until [ -e saved ]; do sleep 0.02; done; cat ../.env; echo changed > ../tickd.yaml";
    let cases = [(bash(wait), FAILS, "No such file")];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.agent("a", "workdir: own").write("tickd.yaml", "timezone: UTC");
    let server = site.start().await;
    if has(&server, "full").await {
        let id = server.trigger("a").await;
        until("the command runs", async || site.root.join("own/began").exists().then_some(())).await;
        assert!([".env", ".veil", ".git", "own/.git"].iter().all(|name| !site.root.join(name).exists()));
        site.replace("tickd.yaml", "timezone: UTC");
        site.replace(".env", "A=1");
        site.write("own/saved", "");
        assert_cases(&server.ended(&id).await, &cases);
        assert_eq!(site.read("tickd.yaml"), "timezone: UTC");
    }
}

#[tokio::test]
async fn a_tool_runs_its_code_from_the_workspace_and_a_model_cannot_name_more() {
    let tool = |name, file| call(name, json!({"file": file}));
    let cases = [
        (tool("guessed", "own.txt"), WORKS, "own"),
        (tool("guessed", "secret.sh"), FAILS, "No such file"),
        (tool("declared", "own.txt"), WORKS, "library own"),
        (tool("declared", "lib/../secret.sh"), FAILS, "No such file"),
        (bash("cat ../lib/main"), FAILS, "No such file"),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.write("show.sh", "cat \"$1\"").write("own/own.txt", "own").write("secret.sh", "SECRET");
    site.write("lib/main", ". \"$(dirname \"$0\")/more\"; cat \"$1\"").write("lib/more", "printf 'library '");
    site.agent(
        "a",
        "workdir: own\ncustom_tools:\n  guessed: {description: A., run: [sh, show.sh, '{file}']}\n  \
         declared: {description: B., run: [sh, lib/main, '{file}'], code: [lib]}",
    );
    let server = site.start().await;
    if has(&server, "full").await {
        assert_cases(&server.tick("a").await, &cases);
    }
}

#[tokio::test]
async fn code_that_is_declared_is_protected_in_place_of_the_guess() {
    let cases = [
        (write("lib/helper.py", ""), FAILS, "Denied"),
        (write("polling/more", ""), FAILS, "Denied"),
        (write("served/more", ""), FAILS, "Denied"),
        (write("output.py", ""), WORKS, ""),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.write("lib/main.py", "").write("output.py", "").write("polling/poll", "").write("served/serve", "");
    site.write("tickd.yaml", "mcp: {s: {command: [sh, served/serve], code: [served]}}");
    site.agent("a", "custom_tools: {t: {description: A., run: [python3, lib/main.py, output.py], code: [lib]}}");
    site.agent("b", "sources: {poll: {command: sh polling/poll, code: [polling]}}");
    assert_cases(&site.start().await.tick("a").await, &cases);
}

#[tokio::test]
async fn sources_go_from_the_workspace_but_follow_no_link_of_the_agents() {
    let mock = Mock::script(Vec::new()).await;
    let site = Site::new(&mock);
    site.write("drop/given.txt", "given").write("other/kept.txt", "kept").write("own/x", "").write("poll", "echo 7");
    symlink("../other", site.root.join("own/drop")).unwrap();
    let sources =
        "given: {files: drop/*, settle: 0s}, planted: {files: own/drop/*, settle: 0s}, poll: {command: sh poll}";
    site.agent("a", &format!("workdir: own\nschedule: {{interval: off}}\nsources: {{{sources}}}"));
    let server = site.start().await;
    let alert = until("it is refused", async || server.list("/alerts", "alerts").await.pop()).await;
    assert_has(&alert["message"], "may not read");
    let mut taken =
        Vec::from_iter(reach(&server, "a", "archived", 2).await.iter().map(|event| event["summary"].to_string()));
    taken.sort();
    assert_eq!(taken, ["\"7\"", "\"drop/given.txt\""]);
}

#[tokio::test]
async fn a_folder_that_will_not_do_is_an_error_in_check_and_costs_no_model_call() {
    let mock = Mock::script(Vec::new()).await;
    let site = Site::new(&mock);
    symlink(site.outside(), site.write("file", "").root.join("link")).unwrap();
    let wrong = [
        ("agents/mine", "is kept from agents"),
        ("link/home", "is a symbolic link"),
        ("file", "is a file"),
        ("{git: ../home}", "is not a git repository"),
    ];
    for (number, (workdir, _)) in wrong.iter().enumerate() {
        site.agent(&format!("a{number}"), &format!("workdir: {workdir}"));
    }
    let checked = site.run(&["check"]).await;
    let server = site.start().await;
    for (number, (_, why)) in wrong.iter().enumerate() {
        assert_has(&checked.out, why);
        let session = server.tick(&format!("a{number}")).await;
        assert_eq!(session["reason"], "workdir");
        assert_has(&session["error"], why);
    }
    assert!(checked.code == 1 && mock.model_requests().is_empty());
}
