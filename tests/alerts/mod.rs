//! Incidents: what opens and ends them, and who hears of it.

mod examples;
mod sinks;

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use serde_json::{Value, json};

use crate::{
    inbox::{WOKEN, column, given, reach},
    support::{
        Server, Site, assert_has,
        mock::{Answer, Mock, Request, call, raw, say},
        until,
    },
};

const PAGED: &str = "alerts: {to: [pager]}";

/// With the JSON sinks `pager` and `team`, on the mock.
fn site(mock: &Mock) -> Site {
    let site = Site::new(mock);
    site.write("tickd.yaml", format!("sinks:\n  pager: {{url: '{0}/pager'}}\n  team: {{url: '{0}/team'}}", mock.url));
    site
}

/// Waits for at least `count` requests.
async fn posted(mock: &Mock, path: &str, count: usize) -> Vec<Request> {
    until(&format!("{path} has had {count}"), async || Some(mock.requests_to(path)).filter(|all| all.len() >= count))
        .await
}

pub async fn letters(mock: &Mock, path: &str, count: usize) -> Vec<Value> {
    posted(mock, path, count).await.into_iter().map(|request| request.body).collect()
}

async fn open_keys(server: &Server) -> String {
    column(&server.list("/alerts?open=true", "alerts").await, "key").join(" ")
}

#[tokio::test]
async fn two_hundred_like_failures_and_a_restart_are_one_alert_and_one_recovery() {
    let calls = AtomicUsize::new(0);
    let mock = Mock::new(move |request| match request.is_model().then(|| calls.fetch_add(1, SeqCst)) {
        Some(n @ 0..200) => raw(400, json!({"error": {"message": format!("bad request req_{n}")}})),
        _ => say("done"),
    })
    .await;
    let site = site(&mock);
    site.agent("job", PAGED);
    let server = site.start().await;
    for _ in 0..200 {
        server.tick("job").await;
    }
    server.stop().await;
    let server = site.start().await;
    let alerts = server.list("/alerts", "alerts").await;
    assert_eq!(json!([alerts.len(), alerts[0]["count"], alerts[0]["open"]]), json!([1, 200, true]));
    assert_eq!(alerts[0]["deliveries"][0]["status"], "delivered");
    server.tick("job").await;
    server.tick("job").await;
    let told = letters(&mock, "/pager", 2).await;
    assert_eq!(column(&told, "type"), ["alert", "recovery"]);
    assert_has(&told[1]["text"], "200 times");
    assert_eq!(open_keys(&server).await, "");
}

#[tokio::test]
async fn an_alert_wakes_each_agent_that_it_is_routed_to_daemon_or_not() {
    let mock = Mock::new(|request| if request.is_from("slow") { Answer::Hang } else { say("noted") }).await;
    let site = site(&mock);
    site.agent("slow", "limits: {max_duration: 0.2s}\nalerts: {to: [helper, nightly, pager]}");
    site.agent("helper", "type: interactive\nschedule: {}").agent("nightly", "schedule: {cron: '0 0 29 2 *'}");
    let server = site.start().await;
    let session = server.tick("slow").await;
    for agent in ["helper", "nightly"] {
        let event = reach(&server, agent, "archived", 1).await.remove(0);
        assert_eq!(json!([event["type"], event["source"], event["hops"]]), json!(["alert", "agent:slow", 1]));
        assert_eq!(event["payload"]["sessionId"], session["id"]);
        assert_eq!(column(&server.list(&format!("/sessions?agent={agent}"), "sessions").await, "trigger"), ["alert"]);
    }
    assert_has(&letters(&mock, "/pager", 1).await[0]["text"], "timed out");
}

#[tokio::test]
async fn alert_routing_takes_one_name_or_several() {
    let mock = Mock::new(|_| call("fail", json!({"reason": "no disk"}))).await;
    let site = site(&mock);
    for (name, routing) in [("one", json!("pager")), ("two", json!(["pager", "team"]))] {
        let file =
            json!({"name": name, "model": "mock", "modes": {"daemon": {"enabled": true, "alertRouting": routing}}});
        site.write(&format!(".veil/agents/{name}/agent.json"), file.to_string());
    }
    let server = site.start().await;
    server.tick("one").await;
    server.tick("two").await;
    assert_eq!(column(&letters(&mock, "/pager", 2).await, "agent"), ["one", "two"]);
    assert_eq!(column(&letters(&mock, "/team", 1).await, "agent"), ["two"]);
}

#[tokio::test]
async fn send_alert_opens_an_incident_for_each_key_until_a_tick_no_longer_raises_it() {
    let problems = Arc::new(AtomicUsize::new(2));
    let left = problems.clone();
    let mock = Mock::new(move |request| match ["disk", "load"][..left.load(SeqCst)].get(request.turn()) {
        Some(key) => call("send_alert", json!({"message": "too high", "key": key})),
        None => say("done"),
    })
    .await;
    let site = site(&mock);
    site.agent("watch", PAGED);
    let server = site.start().await;
    for (count, open) in [(2, "disk load"), (2, "disk load"), (1, "disk"), (0, "")] {
        problems.store(count, SeqCst);
        server.tick("watch").await;
        assert_eq!(open_keys(&server).await, open);
    }
    let told = letters(&mock, "/pager", 4).await;
    assert_eq!(column(&told, "type"), ["alert", "alert", "recovery", "recovery"]);
    assert_eq!(column(&told, "key"), ["disk", "load", "load", "disk"]);
}

#[tokio::test]
async fn a_precheck_that_finds_no_trouble_ends_the_models_alert_but_one_that_finds_no_change_does_not() {
    let mock = Mock::script(vec![call("send_alert", json!({"message": "it is down", "key": "site"}))]).await;
    let site = site(&mock);
    for (name, wake_on) in [("trouble", "output"), ("change", "change")] {
        let precheck = format!("precheck: {{command: 'cat {name}', wake_on: {wake_on}}}\nsandbox: {{enabled: false}}");
        site.write(name, "down")
            .agent(name, &format!("schedule: {{interval: 1s, prompt: Look.}}\n{precheck}\n{PAGED}"));
    }
    let server = site.start().await;
    posted(&mock, "/pager", 2).await;
    site.write("trouble", "");
    until("both are idle", async || {
        let idle = server.list("/sessions?status=idle", "sessions").await;
        ["trouble", "change"].iter().all(|name| column(&idle, "agent").contains(name)).then_some(())
    })
    .await;
    assert_eq!(column(&server.list("/alerts?open=true", "alerts").await, "agent"), ["change"]);
}

#[tokio::test]
async fn a_later_task_ends_the_alert_of_an_agent_that_has_no_ticks() {
    let mock = Mock::new(|request| match request.turn() {
        0 if request.text.contains("smoke") => call("send_alert", json!({"message": "fire", "key": "fire"})),
        _ => say("done"),
    })
    .await;
    let site = site(&mock);
    site.agent("helper", &format!("type: execution\nschedule: {{}}\n{PAGED}"));
    let server = site.start().await;
    for (input, open) in [("I see smoke", "fire"), ("All is well", "")] {
        let (_, task) = server.post("/agents/helper/tasks", json!({"input": input})).await;
        server.ended(task["taskId"].as_str().unwrap()).await;
        assert_eq!(open_keys(&server).await, open);
    }
}

#[tokio::test]
async fn a_later_delegation_ends_the_alert_of_a_delegate() {
    let raised = AtomicUsize::new(0);
    let mock = Mock::new(move |request| match request.turn() {
        0 if request.is_from("boss") => call("delegate_to_aide", json!({"task": "Look."})),
        0 if request.is_from("aide") && raised.fetch_add(1, SeqCst) == 0 => {
            call("send_alert", json!({"message": "fire", "key": "fire"}))
        }
        _ => say("done"),
    })
    .await;
    let site = site(&mock);
    site.agent("boss", "delegates: [aide]").agent("aide", &format!("type: execution\nschedule: {{}}\n{PAGED}"));
    let server = site.start().await;
    for open in ["fire", ""] {
        server.tick("boss").await;
        assert_eq!(open_keys(&server).await, open);
    }
}

#[tokio::test]
async fn a_daemon_that_no_longer_loads_at_a_start_is_an_alert_until_it_does() {
    let mock = Mock::script(Vec::new()).await;
    let site = site(&mock);
    let server = site.agent("job", "").start().await;
    server.tick("job").await;
    server.stop().await;
    let _server = site.agent("job", "limits: 3").agent("never-ran", "limits: 3").start().await;
    assert_has(&letters(&mock, "/pager", 1).await[0]["text"], "agents/job.yaml");
    assert_has(site.ok(&["show", "job"]).await, "succeeded");
    site.agent("job", "");
    let told = letters(&mock, "/pager", 2).await;
    assert_eq!([column(&told, "key"), column(&told, "type")], [["not_loaded"; 2], ["alert", "recovery"]]);
}

#[tokio::test]
async fn an_alert_with_no_route_is_logged_and_listed_and_check_warns_of_it() {
    let mock = Mock::script(vec![call("fail", json!({"reason": "no disk"}))]).await;
    let site = site(&mock);
    site.agent("lonely", "").agent("paged", PAGED);
    let checked = site.run(&["check"]).await;
    let said = checked.out + &checked.err;
    let warnings: Vec<_> = said.lines().filter(|line| line.contains("reach no sink")).collect();
    assert_eq!(warnings.len(), 1, "{said}");
    assert_has(warnings[0], "lonely");
    let server = site.start().await;
    server.tick("lonely").await;
    until("it is logged", async || server.log().contains("alert [gave_up]").then_some(())).await;
    server.stop().await;
    let listed = site.ok(&["alerts", "--open", "--agent", "lonely"]).await;
    ["no disk", "not routed"].iter().for_each(|words| assert_has(&listed, words));
    assert_eq!(site.ok(&["alerts", "--agent", "paged"]).await, "");
}

#[tokio::test]
async fn a_result_is_passed_to_another_agent_and_a_failure_is_not() {
    let ticks = AtomicUsize::new(0);
    let mock = Mock::new(move |request| match request.is_from("writer") && ticks.fetch_add(1, SeqCst) == 0 {
        true => call("fail", json!({"reason": "no ink"})),
        false => say("the draft"),
    })
    .await;
    let site = site(&mock);
    site.agent("writer", "deliver: {to: [editor]}").agent("editor", WOKEN);
    let server = site.start().await;
    server.tick("writer").await;
    server.tick("writer").await;
    reach(&server, "editor", "archived", 1).await;
    let shown = given(&mock.model_requests().pop().unwrap());
    assert_eq!(json!([shown.len(), shown[0]["type"], shown[0]["payload"]["text"]]), json!([1, "result", "the draft"]));
}
