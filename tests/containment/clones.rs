//! `workdir: {git}`.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use crate::{
    approvals::{decide, question},
    sandbox::has,
    support::{
        Site, assert_has,
        mock::{Answer, Mock, bash, call, say},
        until,
    },
    tools::{git, outputs},
};

const IN_A_CLONE: &str = "workdir: {git: ~/src/app, from: main}";

fn in_app(site: &Site, words: &str) -> String {
    git(site, &Vec::from_iter(["-C", "../home/src/app"].into_iter().chain(words.split(' '))))
}

fn make_app(site: &Site) {
    site.write("../home/src/app/Makefile", "test:\n\tgrep -x 42 answer\n").write("../home/src/app/answer", "41\n");
    in_app(site, "init --initial-branch main");
    in_app(site, "add --all");
    in_app(site, "-c user.name=Owner -c user.email=owner@example.invalid commit --message First");
    site.write("../home/src/app/untracked", "private");
}

async fn with_app(calls: Vec<Answer>, more: &str) -> (Mock, Site) {
    let mock = Mock::script(calls).await;
    let site = Site::new(&mock);
    make_app(site.agent("a", &format!("{IN_A_CLONE}\n{more}")));
    (mock, site)
}

fn refs(site: &Site) -> Vec<String> {
    in_app(site, "for-each-ref --format=%(refname)").lines().map(Into::into).collect()
}

fn short(session: &Value) -> String {
    tickd_actors::records::short_id(session["id"].as_str().unwrap().parse().unwrap())
}

fn folders(site: &Site, name: &str) -> Vec<PathBuf> {
    fs::read_dir(site.root.join(".tickd").join(name)).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

#[tokio::test]
async fn the_repo_janitor_commits_a_fix_on_a_branch_of_a_repository_outside_the_workspace() {
    let fix = call("edit_file", json!({"path": "answer", "old_text": "41", "new_text": "42"}));
    let mock =
        Mock::script(vec![fix, call("git_commit", json!({"message": "Mend it"})), say("It was off by one.")]).await;
    let site = Site::of_example(&mock, "repo-janitor");
    make_app(site.agent("a", ""));
    let server = site.start().await;
    if !has(&server, "full").await {
        return;
    }
    site.ok(&["check"]).await;
    let session = server.tick("janitor").await;
    let branch = format!("tickd/janitor/{}", short(&session));
    assert_eq!(session["result"], "It was off by one.", "{session:#}");
    assert_has(&session["messages"], &format!("Its commits are on {branch} in "));
    assert_has(&mock.model_requests()[0].text, &branch);
    assert_eq!(in_app(&site, &format!("log --format=%an:%s main..{branch}")), "janitor:Mend it\n");
    assert_eq!(in_app(&site, "status --short --branch"), "## main\n?? untracked\n");

    in_app(&site, &format!("merge {branch}"));
    site.replace("agents/janitor.yaml", site.read("agents/janitor.yaml").replace("0 5 * * *", "* * * * * *"));
    until("a tick finds nothing to mend", async || server.list("/sessions?status=idle", "sessions").await.pop()).await;
    server.stop().await;
    assert!(folders(&site, "clones").is_empty() && folders(&site, "kept").is_empty());
}

#[tokio::test]
async fn nothing_that_an_agent_writes_in_its_clone_runs_on_the_host_or_moves_another_ref() {
    let meddle = r#"ls; find .git/objects -type f -links +1
        git switch -q -c fix/it; git commit -q --allow-empty -m "$TICKD_SESSION"
        git tag v1; git branch -f main; git update-ref refs/notes/commits HEAD
        printf '#!/bin/sh\ntouch ~/ran\n' > .git/evil; chmod +x .git/evil
        for key in core.fsmonitor uploadpack.packObjectsHook core.alternateRefsCommand; do
            git config $key $PWD/.git/evil
        done
        git push -q origin HEAD:main 2>/dev/null || echo no push"#;
    let (_mock, site) = with_app(vec![bash(meddle)], "").await;
    let server = site.start().await;
    if has(&server, "full").await {
        let main = in_app(&site, "rev-parse main");
        let first = server.tick("a").await;
        let fixed = in_app(&site, "rev-parse tickd/a/fix/it");
        let second = short(&server.tick("a").await);
        assert_eq!(outputs(&first), ["Makefile\nanswer\nno push"]);
        let own = ["fix-it-ID", "fix/it", "main", "main-ID"].map(|name| name.replace("ID", &second));
        let mut expected = vec!["refs/heads/main".to_owned()];
        expected.extend(own.iter().map(|name| format!("refs/heads/tickd/a/{name}")));
        assert_eq!(refs(&site), expected);
        assert_eq!([in_app(&site, "rev-parse main"), in_app(&site, "rev-parse tickd/a/fix/it")], [main, fixed]);
        assert!(!site.outside().join("home/ran").exists());
    }
}

#[tokio::test]
async fn a_tick_goes_on_in_the_same_clone_after_a_kill_and_in_no_other() {
    let calls = vec![bash("echo 42 > answer"), call("git_commit", json!({"message": "Mend it"}))];
    let (_mock, site) = with_app(calls, "tools: {ask: [git_commit]}").await;
    for loses_it in [false, true] {
        let server = site.start().await;
        let id = server.trigger("a").await;
        let approval = question(&server).await;
        server.kill().await;
        if loses_it {
            fs::remove_dir_all(site.root.join(".tickd/clones")).unwrap();
        }
        let server = site.start().await;
        decide(&server, &approval, "approve").await;
        let session = server.ended(&id).await;
        if loses_it {
            assert_has(&session["error"], "the clone that it began in is gone");
        } else {
            assert_eq!(in_app(&site, &format!("show tickd/a/{}:answer", short(&session))), "42\n");
        }
        server.stop().await;
    }
}

#[tokio::test]
async fn the_last_five_clones_that_hold_lost_work_are_kept() {
    let calls = vec![bash("git commit -q --allow-empty -m Half; echo $TICKD_SESSION > draft")];
    let (_mock, site) = with_app(calls, "postcheck: {command: 'false'}").await;
    let server = site.agent("b", IN_A_CLONE).start().await;
    let mut ids = Vec::new();
    for _ in 0..6 {
        ids.push(server.tick("a").await["id"].as_str().unwrap().to_owned());
    }
    assert_eq!((refs(&site).len(), folders(&site, "kept/a").len()), (1, 5));
    assert_eq!(site.read(&format!(".tickd/kept/a/{}/work/draft", ids[1])).trim(), ids[1]);

    let session = server.tick("b").await;
    assert_has(&session["messages"], "It left changes that are not committed, so the clone is kept in ");
    assert_eq!((refs(&site).len(), folders(&site, "kept/b").len()), (2, 1));
    server.stop().await;
    fs::File::open(&folders(&site, "kept/b")[0]).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    site.start().await;
    assert_eq!([folders(&site, "kept/a").len(), folders(&site, "kept/b").len()], [5, 0]);
}

#[tokio::test]
async fn commits_that_cannot_be_taken_out_fail_the_tick_and_stay_in_the_clone() {
    let (_mock, site) = with_app(vec![bash("git commit -q --allow-empty -m Work")], "").await;
    in_app(&site, "branch tickd");
    let server = site.agent("b", "workdir: {git: ~/src/app, from: trunk}").start().await;
    let session = server.tick("a").await;
    assert_eq!((&session["reason"], folders(&site, "kept/a").len()), (&json!("unpublished"), 1));
    assert_has(&session["error"], "the clone is kept in ");
    assert_has(&server.tick("b").await["error"], "`trunk` is no commit");
    assert!(folders(&site, "kept/b").is_empty());
}

#[tokio::test]
async fn each_turn_of_a_chat_adds_to_one_branch() {
    let commit = bash("git commit -q --allow-empty -m Turn");
    let (_mock, site) = with_app(vec![commit.clone(), say("One."), commit, say("Two.")], "").await;
    let server = site.start().await;
    let id = server.post("/agents/a/chat", json!({"message": "Go."})).await.1["sessionId"].clone();
    assert_eq!(server.post("/agents/a/chat", json!({"message": "Again.", "sessionId": id})).await.1["reply"], "Two.");
    assert_eq!(in_app(&site, &format!("log --format=%s tickd/a/{}", short(&json!({"id": id})))), "Turn\nTurn\nFirst\n");
}
