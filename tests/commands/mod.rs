//! The commands that set a workspace up and run it.

mod operate;

use std::path::Path;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::net::UnixDatagram;

use crate::support::mock::{Answer, Mock, bash, raw, say};
use crate::support::{Server, Site, assert_has, until};

/// `stuck` never gets an answer, `broken` gets a 404, and `slow` works until there is a file `go`.
async fn site() -> (Mock, Site) {
    let mock = Mock::new(|request| match () {
        () if request.is_from("stuck") => Answer::Hang,
        () if request.is_from("broken") => raw(404, json!({"error": {"message": "no such model"}})),
        () if request.is_from("slow") && request.turn() == 0 => bash("until [ -e go ]; do sleep 0.02; done"),
        () => say("done"),
    })
    .await;
    let site = Site::new(&mock);
    site.agent("report", "").agent("stuck", "").agent("broken", "").agent("slow", "");
    (mock, site)
}

async fn data(site: &Site, arguments: &[&str]) -> Value {
    serde_json::from_str(&site.ok(&[arguments, &["--json"]].concat()).await).unwrap()
}

async fn logged(server: &Server, text: &str) {
    until(text, async || server.log().contains(text).then_some(())).await;
}

#[tokio::test]
async fn init_writes_a_workspace_that_runs_and_overwrites_nothing() {
    let (_mock, site) = site().await;
    assert_has(site.run(&["-C", "new", "check"]).await.err, "tickd init");
    site.ok(&["-C", "new", "init"]).await;
    assert_eq!(site.read("new/.gitignore"), ".env\n");
    assert_has(site.read("new/tickd.yaml"), "require_token: true");
    assert_has(site.ok(&["-C", "new", "check"]).await, "1 agent(s) loaded, 0 error(s)");
    assert!(!site.root.join("new/.tickd").exists());
    assert_has(site.ok(&["-C", "new", "daemon", "monitor", "--dry-run"]).await, "done");

    site.write("tickd.yaml", "# mine").write(".gitignore", "target\n");
    assert_has(site.ok(&["init"]).await, "Add .env to .gitignore");
    assert_eq!([site.read("tickd.yaml"), site.read("agents/monitor.yaml")], ["# mine", ""]);
}

#[tokio::test]
async fn the_demo_does_real_work_says_that_it_is_scripted_and_leaves_nothing() {
    let (mock, site) = site().await;
    for more in [&[][..], &["--model", "openai/mock"]] {
        let server = site.serve(site.command(&[&["demo"], more].concat())).await;
        let ticks = async || server.list("/sessions?agent=monitor&status=succeeded", "sessions").await.pop();
        let tick = until("the monitor has run", ticks).await;
        until("the link is shown", async || server.stdout().contains("/#token=").then_some(())).await;
        assert_eq!(tick["scripted"], more.is_empty());
        assert_eq!(server.stdout().contains("This demo is scripted"), more.is_empty());
        assert_eq!(mock.model_requests().is_empty(), more.is_empty());
        if more.is_empty() {
            assert_eq!(server.list("/sessions?agent=backup&status=failed", "sessions").await.len(), 1);
            assert_eq!(crate::approvals::question(&server).await["agent"], "cleanup");
            assert_has(&server.list("/memory?agent=monitor", "entries").await[0]["content"], "% full");
        }
        let folder = server.get("/status").await["workspace"].as_str().unwrap().to_owned();
        server.stop().await;
        assert!(!Path::new(&folder).exists() && !site.root.join(".tickd").exists());
    }
}

#[tokio::test]
async fn start_listens_where_it_is_told_and_names_a_taken_port() {
    let (mock, site) = site().await;
    let taken = mock.url.rsplit(':').next().unwrap();
    site.write("tickd.yaml", format!("server: {{port: {taken}, host: 0.0.0.0}}"));
    let ran = site.run(&["start", "--host", "127.0.0.1"]).await;
    assert_eq!(ran.code, 1);
    assert_has(ran.err, &format!("cannot listen on 127.0.0.1:{taken}; choose another"));

    let server =
        site.serve(site.command(&["start", "--host", "127.0.0.1", "--port", "0", "--model", "anthropic/other"])).await;
    assert!(server.stdout().starts_with(&format!("tickd v{} started on port ", env!("CARGO_PKG_VERSION"))));
    assert_eq!(server.tick("report").await["model"], "anthropic/other");
}

#[tokio::test]
async fn a_second_server_names_the_first_and_the_ways_out() {
    let (_mock, site) = site().await;
    let first = site.start().await;
    for arguments in [&["start", "--port", "0"][..], &["daemon", "report"]] {
        let ran = site.run(arguments).await;
        assert_eq!(ran.code, 1);
        for said in [&format!("pid {}", first.pid()), &first.url, "daemon A B", "--state"] {
            assert_has(&ran.err, said);
        }
    }
    site.ok(&["daemon", "report", "--dry-run", "--state", "elsewhere"]).await;
    assert_eq!(first.list("/sessions", "sessions").await.len(), 0);
    site.ok(&["daemon", "report", "--dry-run"]).await;
    assert_eq!(first.list("/sessions", "sessions").await.len(), 1);
    assert_eq!(site.run(&["daemon", "broken", "--dry-run"]).await.code, 1);
}

#[tokio::test]
async fn a_lock_that_outlives_its_server_for_a_moment_is_waited_for() {
    let (_mock, site) = site().await;
    site.start().await.kill().await;
    let lock = std::fs::File::open(site.root.join(".tickd/lock")).unwrap();
    lock.lock().unwrap();
    let release = async move {
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        drop(lock);
    };
    let (server, ()) = tokio::join!(site.start(), release);
    assert_eq!(server.tick("report").await["status"], "succeeded");
}

#[tokio::test]
async fn daemon_runs_the_named_ones_at_once_and_no_others() {
    let (_mock, site) = site().await;
    site.agent("leap", "schedule: {cron: '0 0 29 2 *', prompt: Go.}");
    site.agent("daily", "schedule: {interval: 1d, prompt: Go.}")
        .agent("other", "schedule: {interval: 1d, prompt: Go.}");
    let mut server = site.serve(site.command(&["daemon", "leap", "daily"])).await;
    let both = async || Some(server.list("/sessions?status=succeeded", "sessions").await).filter(|all| all.len() == 2);
    until("both have run", both).await;
    assert_eq!(server.get("/agents/other/daemon").await["nextTickAt"], Value::Null);
    server.signal(Signal::INT);
    assert_eq!(server.exit_code().await, Some(0));
    assert!(
        server
            .stdout()
            .ends_with("Auto-started daemon: daily\nAuto-started daemon: leap\nDaemon stopped gracefully.\n")
    );
    assert_eq!(data(&site, &["sessions", "--all"]).await["sessions"].as_array().unwrap().len(), 2);

    let server = site.serve(site.command(&["daemon", "leap", "-i", "0.2S"])).await;
    let ticks = async || server.list("/sessions?agent=leap&status=succeeded", "sessions").await.get(3).cloned();
    until("the interval has taken the cron's place", ticks).await;
}

#[tokio::test]
async fn a_dry_run_is_one_real_cycle_and_exits_with_its_result() {
    let (mock, site) = site().await;
    site.write("tickd.yaml", format!("ping_url: {}/ping", mock.url));
    site.agent("timed", "schedule: {interval: 1s, prompt: Go.}").agent("helper", "type: interactive");
    assert_eq!(site.ok(&["daemon", "timed", "--dry-run"]).await, "done\nDaemon stopped gracefully.\n");
    assert_eq!((mock.model_requests().len(), mock.requests_to("/ping").len()), (1, 0));
    let session = data(&site, &["daemon", "report", "--dry-run", "--model", "anthropic/other"]).await;
    assert_eq!([&session["status"], &session["model"]], ["succeeded", "anthropic/other"]);
    for (arguments, code, said) in [
        (&["broken", "report"][..], 1, "no such model"),
        (&["helper"], 0, "it is not a daemon"),
        (&["reprot"], 1, "did you mean `report`?"),
        (&["report", "--model", "nobody/m"], 1, "--model: there is no provider"),
        (&["report", "--interval", "5"], 2, "not a duration"),
    ] {
        let ran = site.run(&[&["daemon", "--dry-run"], arguments].concat()).await;
        assert_eq!(ran.code, code, "{arguments:?}: {}", ran.err);
        assert_has(ran.err, said);
    }
}

#[tokio::test]
async fn a_signal_lets_the_running_tick_finish() {
    for signal in [Signal::INT, Signal::TERM] {
        let (mock, site) = site().await;
        let mut server = site.start().await;
        let id = server.trigger("slow").await;
        until("it is at work", async || mock.model_requests().pop()).await;
        server.signal(signal);
        logged(&server, "stopping when").await;
        site.write("go", "");
        assert_eq!(server.exit_code().await, Some(0));
        assert_eq!(data(&site, &["show", &id]).await["status"], "succeeded");
    }
}

#[tokio::test]
async fn a_second_signal_or_shutdown_timeout_stops_at_once() {
    for settings in ["", "shutdown_timeout: 50ms"] {
        let (mock, site) = site().await;
        let mut server = site.serve(site.write("tickd.yaml", settings).command(&["daemon", "stuck"])).await;
        until("it is at work", async || mock.model_requests().pop()).await;
        server.signal(Signal::TERM);
        if settings.is_empty() {
            logged(&server, "stopping when").await;
            server.signal(Signal::INT);
        }
        assert_eq!(server.exit_code().await, Some(0));
        assert_has(server.log(), "stopping at once");
        assert!(!server.stdout().contains("gracefully"));
    }
}

#[tokio::test]
async fn a_ticks_log_lines_name_its_agent_and_session_in_both_formats() {
    let (_mock, site) = site().await;
    site.write("go", "");
    let run = async |more: &[&str]| {
        let ran = site.run(&[&["daemon", "slow", "--dry-run", "--json"], more].concat()).await;
        (serde_json::from_str::<Value>(&ran.out).unwrap()["id"].as_str().unwrap().to_owned(), ran.err)
    };
    assert!(!run(&[]).await.1.contains("bash("));
    let (id, log) = run(&["-v"]).await;
    for what in ["bash(", "succeeded"] {
        let line = log.lines().find(|line| line.contains(what)).unwrap();
        assert!(line.contains("agent=slow") && line.contains(&format!("session={id}")), "{line}");
    }
    let (id, log) = run(&["-v", "--log-format", "json"]).await;
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for what in ["bash(", "succeeded"] {
        let line = lines.iter().find(|line| line["message"].to_string().contains(what)).unwrap();
        assert_eq!([&line["agent"], &line["session"]], ["slow", &id]);
    }
    let fatal = site.run(&["daemon", "nobody", "--log-format", "json"]).await.err;
    assert_eq!(serde_json::from_str::<Value>(&fatal).unwrap()["level"], "ERROR");
}

#[tokio::test]
async fn ping_url_is_fetched_and_a_failure_does_not_log_the_address() {
    let mock = Mock::new(|_| raw(500, json!({}))).await;
    let site = Site::new(&mock);
    let server = site.write("tickd.yaml", format!("ping_url: {}/ping/private-part", mock.url)).start().await;
    logged(&server, "ping_url was not reached").await;
    assert!(!mock.requests_to("/ping/private-part").is_empty());
    assert!(!server.log().contains("private-part"));
}

#[tokio::test]
async fn systemd_hears_of_readiness_liveness_and_the_stop() {
    let (_mock, mut site) = site().await;
    let path = site.outside().join("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    site.set("NOTIFY_SOCKET", path.to_str().unwrap());
    site.set("WATCHDOG_USEC", "300000");
    // The watchdog is addressed to one process id, which only the shell that becomes tickd knows.
    let mut command = tokio::process::Command::new("sh");
    command.args(["-c", "WATCHDOG_PID=$$ exec \"$0\" start --port 0", env!("CARGO_BIN_EXE_tickd")]);
    command.current_dir(&site.root).env_clear().envs(site.env.clone()).kill_on_drop(true);
    let hear = async |wanted: &str| {
        let mut buffer = [0; 64];
        let heard = async {
            while !socket.recv(&mut buffer).await.is_ok_and(|n| buffer[..n].starts_with(wanted.as_bytes())) {}
        };
        tokio::time::timeout(Duration::from_secs(60), heard).await.expect(wanted);
    };
    let (mut server, ()) = tokio::join!(site.serve(command), hear("READY=1"));
    hear("WATCHDOG=1").await;
    hear("WATCHDOG=1").await;
    server.signal(Signal::TERM);
    hear("STOPPING=1").await;
    assert_eq!(server.exit_code().await, Some(0));
}

#[tokio::test]
async fn service_prints_a_unit_for_this_workspace() {
    let (_mock, site) = site().await;
    let unit =
        site.write("my 100%/tickd.yaml", "").ok(&["-C", "my 100%", "--state", "s", "service", "--user", "ops"]).await;
    let root = site.root.display();
    let start = format!(" -C \"{root}/my 100%%\" --state \"{root}/s\" start\n");
    for line in ["Type=notify\n", "User=ops\n", "WatchdogSec=", "WantedBy=multi-user.target", &start] {
        assert_has(&unit, line);
    }
}

#[tokio::test]
async fn every_command_has_an_example_and_a_completion() {
    let (_mock, site) = site().await;
    let help = site.ok(&["--help"]).await;
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().map_while(|line| line.split_whitespace().next());
    let commands: Vec<_> = listed.filter(|name| *name != "help").collect();
    assert!(commands.len() >= 26, "{commands:?}");
    let completions = site.ok(&["completions", "fish"]).await;
    for command in commands {
        assert_has(site.ok(&[command, "--help"]).await, "Example");
        assert_has(&completions, &format!("-a \"{command}\""));
    }
    for shell in ["bash", "zsh"] {
        assert_has(site.ok(&["completions", shell]).await, "--dry-run");
    }
    let ran = site.run(&["stauts"]).await;
    assert_eq!(ran.code, 2);
    assert_has(ran.err, "'status'");
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_cannot_be_written_is_a_failure() {
    let full = std::fs::File::create("/dev/full").unwrap();
    let ran = std::process::Command::new(env!("CARGO_BIN_EXE_tickd")).arg("schema").stdout(full).output().unwrap();
    assert_eq!(ran.status.code(), Some(1));
    assert_has(String::from_utf8_lossy(&ran.stderr), "the output is not whole");
}
