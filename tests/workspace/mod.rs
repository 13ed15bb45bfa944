//! Reading a workspace: both agent formats, the settings, and secrets.

mod reload;
mod schedules;

use std::{fs, path::Path, time::Duration};

use serde_json::{Value, json};
use tickd_config::{ConflictPolicy, Decision, Offer, Overrides, Workspace};

use crate::support::{Site, assert_has, mock::Mock};

async fn site() -> (Mock, Site) {
    let mock = Mock::script(Vec::new()).await;
    let site = Site::new(&mock);
    (mock, site)
}

fn try_load(site: &Site) -> Result<Workspace, String> {
    Workspace::load(
        &site.root,
        tickd::catalog().into(),
        Overrides { environment: site.env.clone(), ..Overrides::default() },
    )
    .map_err(|problems| problems.iter().map(|problem| format!("{problem}\n")).collect())
}

fn load(site: &Site) -> Workspace {
    try_load(site).unwrap()
}

fn problems(workspace: &Workspace) -> String {
    workspace.all_problems().iter().map(|problem| format!("{problem}\n")).collect()
}

#[test]
fn every_example_workspace_loads_and_lacks_only_its_keys() {
    let folders = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("config/examples")).unwrap();
    let folders: Vec<_> = folders.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(folders.len() >= 4);
    for folder in folders {
        let workspace = Workspace::load(&folder, tickd::catalog().into(), Overrides::default()).unwrap();
        assert!(workspace.agents().count() > 0, "{folder:?}");
        for problem in workspace.all_problems() {
            assert!(!problem.is_error() && problem.message.contains("is not set"), "{folder:?}: {problem}");
        }
    }
}

#[tokio::test]
async fn a_veil_agent_runs_with_its_prompt_heartbeat_and_permissions() {
    let (mock, site) = site().await;
    let daemon = json!({
        "enabled": true, "cron": "0 4 29 2 *", "maxIterations": 7, "maxDurationSeconds": 120, "conflictPolicy": "Queue",
        "alertRouting": "night-shift", "permissions": {"allow": ["list_dir", "memory_read"]},
    });
    let file = json!({"name": "tidy", "model": "maker/small", "modes": {"daemon": daemon}, "tickd": {"schedule": {"max_queued": 2}}});
    site.write(".veil/agents/tidy/agent.json", format!("{file:#}"))
        .write(".veil/agents/tidy/AGENT.md", "Keep $PROJECT_ROOT tidy.")
        .write(".veil/heartbeats/tidy.md", "Count the files.");
    let workspace = load(&site);
    let agent = workspace.agent("tidy").unwrap();
    assert_eq!((agent.tick.limits.max_iterations, agent.tick.limits.max_duration.as_secs()), (7, 120));
    assert_eq!((agent.schedule.conflict_policy, agent.schedule.max_queued), (ConflictPolicy::Queue, 2));

    let server = site.start().await;
    let shown = server.get("/agents/tidy").await;
    assert_eq!((&shown["errors"], &shown["model"]), (&json!([]), &json!("openrouter/maker/small")));
    assert_has(&shown["warnings"], "modes.daemon.alertRouting: there is no working agent or sink named `night-shift`");
    assert_eq!(server.tick("tidy").await["status"], "succeeded");
    let request = &mock.model_requests()[0];
    assert_eq!(request.body["model"], "maker/small");
    assert_has(&request.text, &format!("Keep {} tidy.", site.root.display()));
    assert_has(&request.text, "Count the files.");
    let offered = |tool: &str| request.body["tools"].as_array().unwrap().iter().any(|t| t["function"]["name"] == tool);
    assert_eq!(["list_dir", "memory_read", "bash", "memory_write"].map(offered), [true, true, false, false]);
}

#[tokio::test]
async fn a_veil_agent_is_a_daemon_only_if_enabled_and_has_a_timer_only_with_cron() {
    let (_mock, site) = site().await;
    site.write("tickd.yaml", "default_provider: openai\ndefaults: {schedule: {interval: 1m}}");
    for (mode, is_daemon, timed) in [
        (json!({"enabled": true, "cron": "@daily"}), true, true),
        (json!({"enabled": true}), true, false),
        (json!({"enabled": false, "cron": "@daily"}), false, false),
        (json!({"cron": "@daily"}), false, false),
    ] {
        site.write(".veil/agents/v/agent.json", json!({"model": "m", "modes": {"daemon": mode}}).to_string());
        let workspace = load(&site);
        let agent = workspace.agent("v").unwrap();
        assert_eq!((agent.daemon, agent.schedule.timing.is_some()), (is_daemon, timed), "{mode}");
        assert_eq!(agent.model().unwrap().primary.to_string(), "openai/m");
    }
}

#[tokio::test]
async fn a_supyagent_file_loads_however_it_was_saved() {
    let (_mock, site) = site().await;
    let text = "name: post\nversion: 1.0\ntype: Daemon\nmodel:\n  provider: anthropic/claude-x\n  temperature: 0.50\n\
                system_prompt: |\n  Sort mail.\n  Be quick.\nschedule:\n  interval: 1.5H\n  conflict_policy: RESTART\n  prompt: null\n\
                service:\n  enabled: yes\nlimits:\n  max_tool_calls_per_turn: 12\ntools:\n  allow: [\"shell:*\", files__read_file]\n";
    for saved in [text.into(), format!("\u{feff}{text}"), text.replace('\n', "\r\n"), format!("---\n{text}")] {
        let workspace = load(site.write("agents/mail.yml", saved));
        assert_eq!(problems(&workspace), "");
        let agent = workspace.find("mail").unwrap();
        assert_eq!((agent.name.as_str(), agent.system_prompt.as_str()), ("post", "Sort mail.\nBe quick.\n"));
        assert_eq!(agent.schedule.timing.as_ref().unwrap().text(), "1h30m");
        assert_eq!((agent.schedule.conflict_policy, agent.tick.limits.max_iterations), (ConflictPolicy::Restart, 12));
        assert_eq!(agent.model().unwrap().temperature, Some(0.5));
    }
}

#[tokio::test]
async fn values_that_look_like_numbers_stay_as_written() {
    let (_mock, site) = site().await;
    let values = ["1.10", "0755", "1e3", "0x1F", "+4930123", "42"];
    let env: String = values.iter().enumerate().map(|(n, value)| format!("  V{n}: {value}\n")).collect();
    let tool = "custom_tools: {t: {description: d, run: [chmod, 0644, 2.50]}}";
    let workspace = load(site.agent("a", &format!("env:\n{env}{tool}\nbudget: {{tokens_per_day: 2e6}}")));
    let agent = workspace.find("a").unwrap();
    assert_eq!(agent.env.values().collect::<Vec<_>>(), values);
    assert_eq!(agent.custom_tools["t"].argv(&json!({})).unwrap(), ["chmod", "0644", "2.50"]);
    assert_eq!(agent.budget.tokens_per_day, Some(2e6));
}

#[tokio::test]
async fn a_bad_file_is_named_with_its_line_key_and_fix_and_stops_no_other() {
    let (_mock, site) = site().await;
    site.agent("good", "");
    let head = "type: daemon\ncommand: date\n";
    for (text, said) in [
        (format!("{head}schedule:\n  interval: 300"), ":4: schedule.interval: `300` is not a duration; write a number"),
        (format!("{head}schedule:\n  cron: 0 0 31 4 *"), ":4: schedule.cron: `0 0 31 4 *` can never fire"),
        (format!("{head}schedule:\n  cron: */5 * * * *"), "values that start with *"),
        (format!("{head}schedule: {{cron: '@daily', interval: 1h}}"), ":3: schedule.cron: cannot be set together"),
        (format!("{head}schedule:\n  timezone: Mars/Base"), ":4: schedule.timezone: `Mars/Base` is not a time zone"),
        (
            format!("{head}env: {{A: b}}\nschedule:\n  conflict_policy: wait"),
            ":5: schedule.conflict_policy: `wait` is not",
        ),
        (format!("{head}limits: 5"), ":3: limits: expected keys"),
        (format!("{head}tools: [bash]"), ":3: tools: expected keys with values under it, such as `allow`"),
        (format!("{head}name: a/b"), ":3: name: `a/b` cannot name an agent"),
        (format!("{head}command: uptime"), ":3: not valid YAML: this key is there twice"),
        (format!("name:\u{a0}bad\n{head}"), "no-break space"),
        ("system_prompt: x\nmodel: opnai/m".into(), ":2: model: there is no provider `opnai`; did you mean `openai`?"),
        ("model: openai/m".into(), ": system_prompt: is missing"),
        ("- a list".into(), ":1: expected keys with values"),
        (String::new(), "the file is empty"),
        (format!("{head}#{}", "x".repeat(1 << 20)), "over the limit of 1 MiB"),
    ] {
        let workspace = load(site.write("agents/bad.yaml", text));
        assert_has(workspace.find("bad").unwrap_err(), "agents/bad.yaml");
        assert_has(workspace.find("bad").unwrap_err(), said);
        assert!(workspace.agent("good").is_some());
    }
    site.write(
        ".veil/agents/v/agent.json",
        "{\"model\": \"m\",\n\"modes\": {\"daemon\": {\"enabled\": true,\n\"cron\": \"61 * * * *\"}}}",
    );
    assert_has(problems(&load(&site)), "v/agent.json:3: modes.daemon.cron: `61` is not a valid minute");

    let checked = site.run(&["check", "--json"]).await;
    let report: Value = serde_json::from_str(&checked.out).unwrap();
    assert_eq!((checked.code, &report["ok"], &report["daemons"][0]["name"]), (1, &json!(false), &json!("good")));
    let server = site.start().await;
    assert_has(server.log(), "agents/bad.yaml");
    assert_eq!(server.tick("good").await["status"], "succeeded");
    assert_eq!(server.get("/agents/bad").await["loaded"], false);
}

#[tokio::test]
async fn nothing_is_ignored_in_silence() {
    for (file, text, said) in [
        ("agents/b.yaml", "command: date\nshedule: {}", ":2: shedule: unknown key, ignored; did you mean `schedule`?"),
        ("agents/b.yaml", "command: date\nwill_create_tools: true", "will_create_tools: has no effect in tickd"),
        ("agents/b.yaml", "command: date\nschedule: {interval: 1h}", "add `type: daemon`"),
        ("agents/b.yaml", "command: date\nmodel: openai/m", "model: has no effect, because `command`"),
        ("agents/b.yaml", "command: date\nprecheck: {wake_on: change}", "precheck.wake_on: has no effect"),
        ("agents/b.yaml", "system_prompt: x\nmodel: groq/m", "GROQ_API_KEY is not set"),
        ("agents/b.yaml", "system_prompt: x\nmodel: script/agents/a.yaml", "its script is unusable"),
        ("agents/b.yaml", "system_prompt: x\nmodel: openai/m\ntools: {deny: [bsh]}", "did you mean `bash`?"),
        ("agents/b.yaml", "command: date\ncron: '@daily'", ":2: cron: unknown key, ignored; move it under `schedule`"),
        ("agents/b.yaml", "type: daemon\ncommand: date\nschedule: {interval: 0s}", "zero means every second"),
        ("tickd.yaml", "server:\n  prot: 1", "tickd.yaml:2: server.prot: unknown key, ignored; did you mean `port`?"),
        ("tickd.yaml", "defaults:\n  limts: {}", "tickd.yaml:2: defaults.limts: unknown key"),
        ("tickd.yaml", "server: {allowed_hosts: ['https://a.test']}", "write a bare name"),
        ("tickd.yml", "timezone: UTC", "rename it to tickd.yaml"),
        (".veil/agents/v/AGENT.md", "Hello.", "v/agent.json: is missing"),
        (".veil/auth.json", "{}", "put keys in .env"),
        ("GOALS.md", "Win.", "schedule.heartbeat_file"),
    ] {
        let (_mock, site) = site().await;
        let workspace = load(site.agent("a", "").write(file, text));
        assert_has(problems(&workspace), said);
        assert!(workspace.all_problems().iter().all(|problem| !problem.is_error()), "{text}");
    }
}

#[tokio::test]
async fn a_name_belongs_to_one_agent_or_sink() {
    let (mock, site) = site().await;
    site.agent("a", "").agent("pager", "").write("agents/copy.yaml", "name: a\ncommand: date");
    let workspace = load(site.write("tickd.yaml", format!("sinks: {{pager: {{url: '{}'}}}}", mock.url)));
    assert_has(problems(&workspace), "agents/copy.yaml: the name `a` is taken by agents/a.yaml");
    assert_has(workspace.find("pager").unwrap_err(), "also a sink");
}

#[tokio::test]
async fn unusable_settings_are_refused_with_their_place() {
    for (file, text, said) in [
        ("tickd.yaml", "server:\n  port: 70000", "tickd.yaml:2: server.port"),
        ("tickd.yaml", "store: sqlite://x", "tickd.yaml:1: store"),
        ("tickd.yaml", "ping_url: example.test", "start it with http://"),
        ("tickd.yaml", "mcp: {git: {command: [x]}}", "no tool group's name"),
        (".env", "A=1\ntwo words", ".env:2: expected KEY=VALUE"),
    ] {
        let (_mock, site) = site().await;
        assert_has(try_load(site.write(file, text)).err().unwrap(), said);
        let ran = site.run(&["start", "--port", "0"]).await;
        assert_eq!((ran.code, ran.out.as_str()), (1, ""));
        assert_has(ran.err, said);
    }
}

#[tokio::test]
async fn defaults_lie_under_each_agents_own_keys() {
    let (_mock, site) = site().await;
    let defaults = "defaults:\n  model: {provider: openai/usual, temperature: 1}\n  schedule: {interval: 1h, jitter: 5s}\n  \
                    tools: {allow: [web, shell], deny: [git]}";
    let own = "model: openai/own\nschedule: {cron: '@daily'}\ntools: {allow: [git, files], deny: [write_file]}";
    let workspace = load(site.write("tickd.yaml", defaults).agent("a", own));
    let agent = workspace.find("a").unwrap();
    let model = agent.model().unwrap();
    assert_eq!((model.primary.name.as_str(), model.temperature), ("own", Some(1.0)));
    assert_eq!(agent.schedule.timing.as_ref().unwrap().text(), "@daily");
    assert_eq!(agent.schedule.jitter, Duration::from_secs(5));
    let allowed = |(tool, group)| agent.tick.tools.decide(tool, group, Offer::ByDefault) == Decision::Allow;
    let tools = [("read_file", "files"), ("write_file", "files"), ("git_log", "git"), ("bash", "shell")];
    assert_eq!(tools.map(allowed), [true, false, false, false]);
}

#[tokio::test]
async fn the_environment_beats_dot_env_and_secrets_beat_both() {
    let (mock, mut site) = site().await;
    site.env.retain(|(name, _)| name != "OPENAI_API_KEY");
    site.agent("a", "").write(".env", "\u{feff}# keys\r\nOPENAI_API_KEY=from-dot-env\r\n");
    site.write("keys.txt", "# keys\n\nexport OPENAI_API_KEY = \"from-file\"\n");
    let sent = async |site: &Site, more: &[&str]| {
        site.ok(&[&["daemon", "a", "--dry-run"], more].concat()).await;
        mock.model_requests().pop().unwrap().headers["authorization"].to_str().unwrap().to_owned()
    };
    assert_eq!(sent(&site, &[]).await, "Bearer from-dot-env");
    site.set("OPENAI_API_KEY", "from-environment");
    assert_eq!(sent(&site, &[]).await, "Bearer from-environment");
    assert_eq!(sent(&site, &["--secrets", "keys.txt"]).await, "Bearer from-file");
    assert_eq!(sent(&site, &["-s", "keys.txt", "-s", "OPENAI_API_KEY=pair=="]).await, "Bearer pair==");

    let ran = site.run(&["daemon", "a", "--dry-run", "-s", "key-with-no-name"]).await;
    assert_has(&ran.err, "--secrets: takes KEY=VALUE or a file");
    assert!(ran.code == 1 && !ran.err.contains("key-with-no-name"));
}

#[tokio::test]
async fn a_dollar_in_dot_env_is_kept_unless_it_names_a_variable_in_braces() {
    let (_mock, site) = site().await;
    let workspace = load(site.write(".env", "A=pa$word\nB=\"x$y$\"\nC='${A}'\nD=${A}-2\nE=a\\$b\n"));
    let values = ["A", "B", "C", "D", "E"].map(|name| workspace.secrets.get(name).unwrap());
    assert_eq!(values, ["pa$word", "x$y$", "${A}", "pa$word-2", "a$b"]);
}
