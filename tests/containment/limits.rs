//! `sandbox.limits`, and the time limits of checks. Every hungry command here has a bound of its own.

use serde_json::json;

use crate::{
    sandbox::{has, without_bubblewrap},
    support::{
        Site, assert_has,
        mock::{Mock, bash},
    },
    tools::{FAILS, WORKS, assert_cases, outputs, playing},
};

const LIMITS: &str = "sandbox: {limits: {memory: 64MiB, processes: 20, temp: 1MiB}}";
const TAKES_100_MB: &str = "dd if=/dev/zero of=/dev/null bs=100M count=1";
const STARTS_40: &str = "sh -c 'for n in $(seq 40); do sleep 1 & done; wait'";

#[tokio::test]
async fn a_command_that_passes_a_limit_is_told_which() {
    let cases = [
        (bash("dd if=/dev/zero of=/dev/null bs=20M count=1; head -c 500000 /dev/zero > /tmp/kept"), WORKS, ""),
        (bash("wc -c < /tmp/kept"), WORKS, "500000"),
        (bash(TAKES_100_MB), FAILS, "`sandbox.limits.memory` (64.0 MiB)"),
        (bash("head -c 2000000 /dev/zero > /tmp/big"), FAILS, "`sandbox.limits.temp` (1.0 MiB)"),
        (bash("ls /tmp/kept /tmp/big"), FAILS, "No such file"),
        (bash("head -c 2000000 /dev/zero > $TMPDIR/big; sleep 600"), FAILS, "`sandbox.limits.temp`"),
        (bash("head -c 2000000 /dev/zero > /dev/shm/big"), FAILS, "`sandbox.limits.temp`"),
        (bash("head -c 2000000 /dev/zero > /dev/big"), FAILS, "Read-only"),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    let server = site.agent("a", LIMITS).agent("free", "").start().await;
    if has(&server, "full").await {
        let session = server.tick("a").await;
        assert_cases(&session, &cases);
        assert_has(&session["denials"][0], "`sandbox.limits.memory`");
        assert_eq!(server.get("/agents/a").await["limits"], "rlimits");
        assert_eq!(server.get("/agents/free").await["limits"], json!(null));
        assert_has(site.ok(&["check"]).await, "sandbox.limits: rlimits are in force");
    }
}

#[tokio::test]
async fn memory_is_limited_without_bubblewrap_too() {
    let cases = [(bash("printf -v big %100000000s; echo got it"), FAILS, "`sandbox.limits.memory`")];
    let mock = playing(&cases).await;
    let mut site = Site::new(&mock);
    without_bubblewrap(&mut site);
    site.agent("a", LIMITS);
    assert_cases(&site.start().await.tick("a").await, &cases);
    assert_has(site.ok(&["check"]).await, "cannot limit `processes`");
}

/// Root is exempt from the rlimit, and enters a sandbox's network by other rights than a user does.
#[tokio::test]
async fn an_ordinary_users_commands_are_held_to_their_processes_and_their_hosts() {
    let web = Mock::new(|_| crate::support::mock::say("")).await;
    let cases = [
        (bash(STARTS_40), FAILS, "`sandbox.limits.processes` (20)"),
        (bash(&format!("{}; curl -sS {}", STARTS_40.replace("40", "10"), web.url)), WORKS, "ok"),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    let hosts = format!("network: ['{}', '203.0.113.7:22'], limits", web.url.trim_start_matches("http://"));
    site.agent("a", &LIMITS.replace("limits", &hosts));
    let server = site.serve(site.command_of_a_user(&["start", "--port", "0"])).await;
    if has(&server, "full").await {
        assert_cases(&server.tick("a").await, &cases);
    }
}

#[tokio::test]
#[ignore = "needs a cgroup v2 that it may divide, named in TICKD_TEST_CGROUP"]
async fn a_delegated_cgroup_limits_the_sum_of_a_commands_processes() {
    let cases = [
        (
            bash("for n in 1 2 3 4; do dd if=/dev/zero bs=30M count=1 | sleep 3 & done; wait"),
            FAILS,
            "[it passed `sandbox.limits.memory`",
        ),
        (bash(STARTS_40), FAILS, "[it passed `sandbox.limits.processes`"),
        (bash(&STARTS_40.replace("40", "10")), WORKS, ""),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.agent("a", LIMITS);
    let group = std::path::PathBuf::from(std::env::var("TICKD_TEST_CGROUP").unwrap());
    let mut command = tokio::process::Command::new("sh");
    command.args(["-c", r#"echo $$ > "$1/cgroup.procs" && exec "$0" start --port 0"#, env!("CARGO_BIN_EXE_tickd")]);
    command.arg(&group).current_dir(&site.root).env_clear().envs(site.env.clone()).kill_on_drop(true);
    let server = site.serve(command).await;
    assert_cases(&server.tick("a").await, &cases);
    assert_eq!(server.get("/agents/a").await["limits"], "cgroup");
    assert_has(site.ok(&["check"]).await, "a cgroup holds each command");
    let left = std::fs::read_dir(group).unwrap().flatten().filter(|entry| entry.path().is_dir());
    assert_eq!(Vec::from_iter(left.map(|entry| entry.file_name())), ["server"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn every_command_gives_way_to_the_server() {
    let mock = Mock::script(vec![bash("nice; cat /proc/self/oom_score_adj")]).await;
    let site = Site::new(&mock);
    let server = site.agent("a", "").agent("b", "sandbox: {enabled: false}").start().await;
    let lower = (rustix::process::getpriority_process(None).unwrap() + 10).min(19);
    for agent in ["a", "b"] {
        assert_eq!(outputs(&server.tick(agent).await), [format!("{lower}\n1000")]);
    }
    assert_has(site.ok(&["service"]).await, "\nDelegate=yes\nOOMPolicy=continue\n");
}

#[tokio::test]
async fn a_check_ends_at_its_own_time_limit() {
    let mock = Mock::script(Vec::new()).await;
    let site = Site::new(&mock);
    for stage in ["precheck", "postcheck"] {
        site.agent(stage, &format!("{stage}: {{command: sleep 600, timeout: 0.2s}}"));
    }
    let server = site.agent("slow", "postcheck: {command: make, timeout: 20m}").start().await;
    for stage in ["precheck", "postcheck"] {
        let session = server.tick(stage).await;
        assert_eq!(session["reason"], stage);
        assert_has(&session["error"], "timed out");
    }
    assert_has(&server.get("/agents/slow").await["warnings"], "raise `limits.max_duration`");
}
