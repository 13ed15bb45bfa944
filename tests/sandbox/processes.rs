//! No process outlives its tick.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use super::without_bubblewrap;
use crate::support::{
    Site,
    mock::{Mock, bash, say},
    until,
};

/// How many processes run `sleep` with this argument.
pub fn sleepers(seconds: &str) -> usize {
    let lines =
        fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| fs::read(entry.path().join("cmdline")).ok());
    lines.filter(|line| *line == format!("sleep\0{seconds}\0").as_bytes()).count()
}

/// Zombies included.
fn children(pid: u32) -> String {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect()
}

const RESTARTS: &str = "schedule: {interval: off, prompt: Go., conflict_policy: restart}";

async fn leaves_no_process(ending: &str) {
    for (bubblewrap, sandbox) in [(true, "{}"), (true, "{host_processes: true}"), (false, "{}")] {
        let seconds = format!("600.{}", fastrand::u32(..));
        let command =
            format!("[ -e once ] && exit; touch once; setsid sleep {seconds} & sleep {seconds} & sleep {seconds}");
        let mock = Mock::script(vec![bash(&command)]).await;
        let mut site = Site::new(&mock);
        if !bubblewrap {
            without_bubblewrap(&mut site);
        }
        let limit = if ending == "timeout" { "1s" } else { "10m" };
        site.write("tickd.yaml", "shutdown_timeout: 0.1s");
        site.agent("a", &format!("{RESTARTS}\nsandbox: {sandbox}\nlimits: {{max_duration: {limit}}}"));
        let mut server = site.start().await;
        let id = server.trigger("a").await;
        if ending != "timeout" {
            until("all three sleep", async || (sleepers(&seconds) == 3).then_some(())).await;
        }
        match ending {
            "timeout" => assert_eq!(server.ended(&id).await["status"], "timed_out"),
            "cancel" => assert_eq!(server.post(&format!("/sessions/{id}/cancel"), json!({})).await.0, 200),
            "restart" => assert_eq!(server.tick("a").await["status"], "succeeded"),
            _ => {
                server.signal(if ending == "shutdown" { Signal::TERM } else { Signal::KILL });
                server.exit_code().await;
                until("none sleeps", async || (sleepers(&seconds) == 0).then_some(())).await;
                continue;
            }
        }
        assert_eq!((sleepers(&seconds), children(server.pid())), (0, String::new()), "{bubblewrap} {sandbox}");
    }
}

#[tokio::test]
async fn a_timeout_leaves_no_process() {
    leaves_no_process("timeout").await;
}

#[tokio::test]
async fn a_cancellation_or_a_restart_leaves_no_process() {
    leaves_no_process("cancel").await;
    leaves_no_process("restart").await;
}

#[tokio::test]
async fn a_server_that_stops_or_is_killed_leaves_no_process() {
    leaves_no_process("shutdown").await;
    leaves_no_process("kill").await;
}

#[tokio::test]
async fn a_command_that_ignores_sigterm_appends_nothing_once_its_successor_has_started() {
    for bubblewrap in [true, false] {
        let command = "if [ -e log ]; then echo new >> log; sleep 0.1; \
                       else trap '' TERM; while :; do echo old >> log; sleep 0.005; done; fi";
        let mock = Mock::new(move |request| if request.turn() == 0 { bash(command) } else { say("done") }).await;
        let mut site = Site::new(&mock);
        if !bubblewrap {
            without_bubblewrap(&mut site);
        }
        site.agent("a", RESTARTS);
        let server = site.start().await;
        server.trigger("a").await;
        until("it appends", async || site.read("log").contains("old").then_some(())).await;
        let successor = server.trigger("a").await;
        let old = site.read("log").matches("old").count();
        assert_eq!(server.ended(&successor).await["status"], "succeeded");
        assert_eq!(site.read("log"), "old\n".repeat(old) + "new\n");
    }
}
