//! `ask_if_exposed`.

use serde_json::{Value, json};

use crate::{
    approvals::{decide, question},
    inbox::reach,
    sandbox::has,
    support::{
        Server, Site, assert_has,
        mock::{Answer, Mock, Request, bash, call, say},
        until,
    },
    tools::write,
};

const MINDS: &str = "tools: {allow: [bash, files, web, send_event, wake_me], ask_if_exposed: [write_file]}";

fn chain(of: &Value) -> Vec<String> {
    let links = of["exposure"].as_array().into_iter().flatten();
    links.map(|link| format!("{} read {}", link["agent"].as_str().unwrap(), link["read"].as_str().unwrap())).collect()
}

fn input(request: &Request) -> &str {
    let rest = request.text.split_once("added:\\n").map_or("", |(_, rest)| rest);
    rest.split(|c: char| !c.is_alphanumeric()).next().unwrap()
}

async fn tick_with(server: &Server, agent: &str, input: &str) -> Value {
    let (_, opened) = server.post(&format!("/agents/{agent}/daemon/trigger"), json!({"input": input})).await;
    server.ended(opened["sessionId"].as_str().unwrap()).await
}

async fn latest(server: &Server, agent: &str) -> Value {
    let listed = until("it has run", async || {
        server.list(&format!("/sessions?agent={agent}"), "sessions").await.first().cloned()
    });
    server.ended(listed.await["id"].as_str().unwrap()).await
}

#[tokio::test]
async fn a_tool_needs_approval_from_the_first_outside_text_on_also_after_a_kill() {
    let web = Mock::new(|_| say("")).await;
    let mock = Mock::script(vec![
        write("before", "1"),
        call("web_fetch", json!({"url": web.url})),
        write("after", "1"),
        write("last", "1"),
    ])
    .await;
    let site = Site::new(&mock);
    site.write("tickd.yaml", format!("sinks: {{pager: {{url: '{}/pager'}}}}", mock.url));
    site.agent("a", &format!("{MINDS}\nsandbox: {{private_hosts: [127.0.0.1]}}\nalerts: {{to: [pager]}}"));
    let server = site.start().await;
    let id = server.trigger("a").await;
    let first = question(&server).await;
    assert_eq!(
        (&first["arguments"]["path"], chain(&first)),
        (&json!("after"), vec!["a read the output of web_fetch".into()])
    );
    assert_has(
        until("it is told", async || mock.requests_to("/pager").pop()).await.text,
        "read the output of web_fetch",
    );
    server.kill().await;
    let server = site.start().await;
    decide(&server, &first, "approve").await;
    let second = question(&server).await;
    assert_eq!(second["arguments"]["path"], "last");
    decide(&server, &second, "deny").await;
    assert_eq!(chain(&server.ended(&id).await), chain(&first));
    assert_has(site.ok(&["show", &id]).await, "exposed: a (");
    assert_eq!(["before", "after", "last"].map(|name| site.read(name)), ["1", "1", ""]);
}

#[tokio::test]
async fn a_command_exposes_only_if_it_had_a_network() {
    let mock =
        Mock::new(|request| if request.is_from("check") || request.turn() > 0 { say("done") } else { bash("echo hi") })
            .await;
    let site = Site::new(&mock);
    site.agent("a", "sandbox: {network: false}\nprecheck: {command: echo go}").agent("open", "");
    site.agent("listed", "sandbox: {network: [a.example]}").agent("off", "sandbox: {enabled: false, network: false}");
    site.agent("check", "precheck: {command: echo go}");
    let server = site.start().await;
    if has(&server, "full").await {
        assert!(chain(&server.tick("a").await).is_empty());
        for (agent, what) in [("open", "bash"), ("listed", "bash"), ("off", "bash"), ("check", "its precheck")] {
            assert_eq!(chain(&server.tick(agent).await), [format!("{agent} read the output of {what}")]);
        }
    }
}

/// `a` passes something on, by the way that its input names. With an input that ends in X it has run a command first.
fn passing_on(request: &Request) -> Answer {
    let way = input(request);
    let pass_on = match way.trim_end_matches('X') {
        "event" => call("send_event", json!({"agent": "b", "summary": "news"})),
        "alert" => call("send_alert", json!({"message": "news"})),
        "task" => call("delegate_to_b", json!({"task": "news"})),
        "note" => call("memory_write", json!({"content": "news", "scope": "global"})),
        _ => say("done"),
    };
    let calls = Vec::from_iter(way.ends_with('X').then(|| bash("true")).into_iter().chain([pass_on]));
    calls.get(request.turn()).cloned().unwrap_or(say("done"))
}

#[tokio::test]
async fn exposure_travels_with_whatever_an_exposed_tick_writes_and_with_nothing_else() {
    let mock = Mock::new(passing_on).await;
    for (way, keys, read) in [
        ("event", "tools: {allow: [bash, send_event]}", "from agent:a: news"),
        ("result", "deliver: {to: [b]}", "from agent:a: a: done"),
        ("alert", "alerts: {to: [b]}", "from agent:a: a: news"),
        ("task", "delegates: [b]", "the task that it was given"),
        ("note", "", "the note "),
    ] {
        for is_exposed in [false, true] {
            let site = Site::new(&mock);
            let server = site.agent("a", keys).agent("b", "schedule: {interval: off}").start().await;
            tick_with(&server, "a", &format!("{way}{}", if is_exposed { "X" } else { "" })).await;
            if way == "note" {
                tick_with(&server, "b", "go").await;
            }
            let links = chain(&latest(&server, "b").await);
            assert_eq!(links.len(), if is_exposed { 2 } else { 0 }, "{way}: {links:?}");
            if is_exposed {
                assert_eq!(links[0], "a read the output of bash");
                assert_has(&links[1], read);
            }
        }
    }
}

#[tokio::test]
async fn a_wake_is_exposed_by_what_its_tick_read_after_setting_it() {
    let mock = Mock::new(|request| match (input(request), request.turn()) {
        ("", _) => say("woken"),
        (_, 0) => call("wake_me", json!({"in": "1h", "note": "Look again."})),
        ("reads", 1) => bash("true"),
        _ => say("done"),
    })
    .await;
    for (input, links) in [("plain", 0), ("reads", 2)] {
        let site = Site::new(&mock);
        let server = site.agent("a", MINDS).start().await;
        tick_with(&server, "a", input).await;
        let wake = reach(&server, "a", "pending", 1).await.remove(0);
        site.ok(&["inbox", "a", "retry", wake["id"].as_str().unwrap()]).await;
        reach(&server, "a", "archived", 1).await;
        assert_eq!(chain(&latest(&server, "a").await).len(), links);
    }
}

#[tokio::test]
async fn one_mail_does_not_expose_an_agent_for_ever_but_asking_for_its_notes_does() {
    let mock = Mock::new(|request| match (input(request), request.turn()) {
        _ if request.text.contains("long-term memory") => say(if request.text.contains("MAIL") {
            r#"{"facts": [{"fact": "MAIL-FACT"}]}"#
        } else {
            r#"{"facts": [{"fact": "OWN-FACT"}]}"#
        }),
        ("", 0) => call("memory_write", json!({"content": "MAIL-NOTE"})),
        ("", _) => say("MAIL-RESULT"),
        ("recall", 0) => call("memory_read", json!({})),
        _ => say("done"),
    })
    .await;
    let site = Site::new(&mock);
    site.agent("a", &format!("{MINDS}\nschedule: {{interval: off}}\nmemory: {{extraction_threshold: 1}}"));
    let server = site.start().await;
    let notes = async |count| {
        until("it has notes", async || {
            Some(server.list("/memory?agent=a", "entries").await).filter(|all| all.len() == count)
        })
        .await
    };
    site.ok(&["send", "a", "MAIL"]).await;
    assert!(notes(2).await.iter().all(|note| chain(note).len() == 1));
    let clean = tick_with(&server, "a", "plain").await;
    assert!(chain(&clean).is_empty() && !clean.to_string().contains("MAIL"), "{clean:#}");
    assert!(chain(&notes(3).await[0]).is_empty());
    let curious = tick_with(&server, "a", "recall").await;
    assert_has(&curious["messages"][1]["content"], "OWN-FACT");
    assert_has(&chain(&curious)[0], "from cli: MAIL");
}

#[tokio::test]
async fn an_event_that_is_only_listed_or_a_delegates_answer_exposes_and_a_callers_list_binds_its_delegate() {
    let mock = Mock::new(|request| match (request.is_from("aide"), request.turn()) {
        (true, 0) => bash("true"),
        (true, 1) | (false, 1) if !request.is_from("lister") => write("file", ""),
        (false, 0) if request.is_from("lister") => call("inbox_list", json!({})),
        (false, 0) => call("delegate_to_aide", json!({"task": "Help."})),
        _ => say("done"),
    })
    .await;
    let site = Site::new(&mock);
    site.agent("a", &format!("{MINDS}\ndelegates: [aide]"))
        .agent("aide", "")
        .agent("lister", "tools: {allow: [inbox]}");
    let server = site.start().await;
    server.trigger("a").await;
    for (agent, links) in [("aide", 1), ("a", 2)] {
        let asked = question(&server).await;
        assert_eq!((&asked["agent"], chain(&asked).len()), (&json!(agent), links));
        decide(&server, &asked, "deny").await;
    }
    site.ok(&["send", "lister", "--in", "1h", "Later"]).await;
    assert_has(&chain(&server.tick("lister").await)[0], "from cli: Later");
}
