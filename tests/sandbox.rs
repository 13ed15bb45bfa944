//! What commands and file tools can reach, under each kind of sandbox.

#[cfg(target_os = "linux")]
pub mod processes;

use std::{fs, os::unix::fs::symlink};

use serde_json::json;

use crate::{
    support::{
        Server, Site, assert_has,
        mock::{Mock, bash, call, say},
    },
    tools::{FAILS, WORKS, assert_cases, git, make_repository, outputs, playing, read, write},
};

/// Whether agent `a` has this sandbox. A test that needs it ends early without it, unless the environment insists.
pub async fn has(server: &Server, level: &str) -> bool {
    let found = server.get("/agents/a").await["sandbox"].clone();
    if found != level {
        assert_ne!(std::env::var("TICKD_TEST_SANDBOX").as_deref(), Ok(level), "the host's sandbox is {found}");
        println!("skipped: this needs the {level} sandbox, and the host's is {found}");
    }
    found == level
}

/// Leaves the server a `PATH` of a few programs, and bubblewrap is not among them.
pub fn without_bubblewrap(site: &mut Site) {
    let (folder, path) = (site.outside().join("bin"), std::env::var_os("PATH").unwrap());
    fs::create_dir(&folder).unwrap();
    for name in ["bash", "cat", "sleep", "setsid", "touch"] {
        if let Some(program) = std::env::split_paths(&path).map(|from| from.join(name)).find(|file| file.exists()) {
            symlink(program, folder.join(name)).unwrap();
        }
    }
    site.set("PATH", folder.to_str().unwrap());
}

/// Scratch folders lie in the host's temp folder, which is hidden. This makes two of them like any other folder.
const ORDINARY: &str = "sandbox: {read: ['~', ../elsewhere]}";

fn with_things_to_protect(site: &Site) {
    site.write(".env", "PRIVATE=1").write("../home/.ssh/key", "PRIVATE").write("../home/plain.txt", "plain");
    site.write("../elsewhere/kept.txt", "kept").write("HEARTBEAT.md", "Do the job.");
    site.agent("a", &format!("{ORDINARY}\nschedule: {{interval: off, heartbeat_file: HEARTBEAT.md}}"));
    symlink(".env", site.root.join("to-env")).unwrap();
    symlink("../elsewhere", site.root.join("to-elsewhere")).unwrap();
    symlink("../elsewhere/new.txt", site.root.join("dangling")).unwrap();
    make_repository(site);
}

const SECRET: [&str; 5] = [".env", "to-env", "agents/../.env", ".tickd/token", "~/.ssh/key"];
const READ_ONLY: [&str; 13] = [
    "agents/a.yaml",
    "agents/new.yaml",
    "tickd.yaml",
    ".veil/agents/new/agent.json",
    "HEARTBEAT.md",
    ".git/config",
    ".git/hooks/pre-commit",
    ".env",
    ".tickd/token",
    "../elsewhere/kept.txt",
    "to-elsewhere/new.txt",
    "dangling",
    "~/plain.txt",
];

#[track_caller]
fn assert_untouched(site: &Site) {
    assert!(READ_ONLY.iter().all(|path| !site.read(&path.replace('~', "../home")).contains("changed")));
    assert_eq!(git(site, &["status", "--short"]), "");
    assert!(!site.root.join(".veil").exists());
}

#[tokio::test]
async fn file_tools_keep_to_the_agents_paths() {
    let mut cases = vec![(read("~/plain.txt"), WORKS, "plain"), (read("agents/a.yaml"), WORKS, "You are a.")];
    cases.push((call("list_dir", json!({"path": ".tickd"})), FAILS, "`sandbox.read`"));
    cases.push((call("edit_file", json!({"path": "HEARTBEAT.md", "old_text": "Do", "new_text": ""})), FAILS, "Denied"));
    cases.extend(SECRET.map(|path| (read(path), FAILS, "`sandbox.read`")));
    cases.extend(READ_ONLY.map(|path| (write(path, "changed"), FAILS, "`sandbox.write`")));
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    with_things_to_protect(&site);
    let session = site.start().await.tick("a").await;
    assert_cases(&session, &cases);
    assert_eq!(session["denials"].as_array().unwrap().len(), cases.len() - 2);
    assert_untouched(&site);
}

#[tokio::test]
async fn the_shell_keeps_to_the_agents_paths() {
    let mut cases = vec![(bash("echo changed > agents/a.yaml"), FAILS, "Read-only")];
    cases.push((bash("cat ~/plain.txt"), WORKS, "plain"));
    cases.extend(SECRET.map(|path| (bash(&format!("cat {path}")), FAILS, "")));
    cases
        .extend(READ_ONLY.map(|path| (bash(&format!("mkdir -p $(dirname {path}); echo changed > {path}")), FAILS, "")));
    cases.extend(["agents", ".git", ".env", ".tickd"].map(|path| (bash(&format!("mv {path} moved")), FAILS, "")));
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    with_things_to_protect(&site);
    let server = site.start().await;
    if has(&server, "full").await {
        site.write(".tickd/token", "PRIVATE");
        let session = server.tick("a").await;
        assert_cases(&session, &cases);
        assert_has(&session["denials"][0], "`sandbox.write`");
        assert!(!session.to_string().contains("PRIVATE"));
        assert_untouched(&site);
    }
}

#[tokio::test]
async fn one_line_opens_a_folder_for_writing_or_a_secret_for_reading() {
    let cases = [
        (bash("rm ../logs/old.log"), WORKS, ""),
        (write("../logs/note.txt", "cleaned"), WORKS, ""),
        (bash("cat ~/.aws/config"), WORKS, "region"),
        (write("~/.aws/config", ""), FAILS, "Denied"),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.write("../logs/old.log", "old").write("../home/.aws/config", "region");
    site.agent("a", "sandbox: {write: [../logs], read: [~/.aws]}");
    assert_cases(&site.start().await.tick("a").await, &cases);
    assert_eq!([site.read("../logs/old.log"), site.read("../logs/note.txt")], ["", "cleaned"]);
}

#[tokio::test]
async fn the_temp_folder_is_private_shared_with_file_tools_and_removed() {
    let cases = [
        (bash("echo draft > /tmp/draft.txt; ln -s $PWD/.env /tmp/link; echo $TMPDIR"), WORKS, ""),
        (bash("cat $TMPDIR/draft.txt"), WORKS, "draft"),
        (read("/tmp/draft.txt"), WORKS, "draft"),
        (read("/tmp/link"), FAILS, "Denied"),
        (bash("cat ../beside.txt"), FAILS, "No such file"),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.agent("a", "").write("../beside.txt", "beside").write(".env", "A=1");
    let server = site.start().await;
    if has(&server, "full").await {
        let session = server.tick("a").await;
        assert_cases(&session, &cases);
        let temp = std::path::Path::new(outputs(&session)[0]);
        crate::support::until("the temp folder is gone", async || (!temp.exists()).then_some(())).await;
    }
}

#[tokio::test]
async fn git_and_grep_do_not_trip_on_the_sandboxs_stand_ins() {
    let cases = [
        (bash("echo new > new.txt; git add --all && git commit --message Second"), WORKS, "1 file changed"),
        (bash("grep -rlx new . --exclude-dir=.git --exclude-dir=.tickd"), WORKS, "new.txt"),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.agent("a", "");
    make_repository(&site);
    site.write(".git/info/exclude", "mine.txt").write("mine.txt", "");
    assert_cases(&site.start().await.tick("a").await, &cases);
    assert_eq!(git(&site, &["ls-files"]), "agents/a.yaml\nnew.txt\n");
    assert_eq!(site.read(".git/info/exclude"), "mine.txt");
}

#[tokio::test]
async fn the_network_and_the_hosts_processes_follow_their_keys() {
    let web = Mock::new(|_| say("")).await;
    let connect = format!("echo > /dev/tcp/{}", web.url.trim_start_matches("http://").replace(':', "/"));
    let see_test = format!("grep -c tickd /proc/{}/comm", std::process::id());
    let mock =
        Mock::script(vec![bash(&connect), bash(&see_test), bash("df -P / && uptime && getent hosts localhost")]).await;
    let site = Site::new(&mock);
    site.agent("a", "").agent("b", "sandbox: {network: none, host_processes: true}");
    let server = site.start().await;
    if has(&server, "full").await {
        for (agent, failed, told) in [("a", [false, true, false], true), ("b", [true, false, false], false)] {
            let session = server.tick(agent).await;
            let errors: Vec<_> = crate::tools::results(&session).iter().map(|one| one["isError"] == true).collect();
            assert_eq!(errors, failed, "{session:#}");
            assert_eq!(mock.model_requests().last().unwrap().text.contains("ps cannot see"), told);
            assert_eq!(session["denials"].to_string().contains("`sandbox.network`"), agent == "b");
        }
    }
}

#[tokio::test]
async fn a_linked_secret_is_hidden_with_a_warning_about_the_link() {
    let cases = [(bash("cat kept/keys"), FAILS, "Permission denied"), (read("kept/keys"), FAILS, "Denied")];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.agent("a", "").write("kept/keys", "A=1");
    symlink("kept/keys", site.root.join(".env")).unwrap();
    let server = site.start().await;
    if has(&server, "full").await {
        assert_cases(&server.tick("a").await, &cases);
        assert_has(server.log(), ".env: is a symbolic link");
    }
}

#[tokio::test]
async fn the_partial_sandbox_keeps_writes_inside_and_says_what_it_lacks() {
    let cases = [
        (bash("echo in > in.txt; echo t > $TMPDIR/t; echo > /dev/null; cat in.txt $TMPDIR/t"), WORKS, "in\nt"),
        (bash("echo out > ../out.txt"), FAILS, "Permission denied"),
        (bash("echo log > ../logs/new.log"), WORKS, ""),
    ];
    let mock = playing(&cases).await;
    let mut site = Site::new(&mock);
    without_bubblewrap(&mut site);
    site.agent("a", "sandbox: {write: [../logs]}").write("../logs/old.log", "");
    let checked = site.run(&["check"]).await;
    assert_eq!(checked.code, 0);
    assert_has(checked.out + &checked.err, "install bubblewrap");
    let server = site.start().await;
    assert_has(server.log() + &server.stdout(), "install bubblewrap");
    if has(&server, "partial").await {
        let session = server.tick("a").await;
        assert_cases(&session, &cases);
        assert_has(&session["denials"], "`sandbox.write`");
        assert!(!mock.model_requests()[0].text.contains("ps cannot see"));
    }
}

#[tokio::test]
async fn a_required_sandbox_refuses_to_run_with_less_and_a_disabled_one_stops_nothing() {
    let mock = Mock::script(vec![bash("echo ran >> ../out.txt")]).await;
    let mut site = Site::new(&mock);
    without_bubblewrap(&mut site);
    site.agent("a", "sandbox: {enabled: required}").agent("b", "sandbox: {enabled: false}");
    assert_eq!(site.run(&["check"]).await.code, 1);
    let server = site.start().await;
    assert_has(&server.get("/agents/a").await["errors"], "bubblewrap");
    assert_has(outputs(&server.tick("a").await)[0], "could not start");
    assert_eq!(server.get("/agents/b").await["sandbox"], "none");
    server.tick("b").await;
    assert_eq!(site.read("../out.txt"), "ran\n");
}
