//! Retries, fallbacks, and what all agents share: the backoff and a provider's places.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use super::*;
use crate::support::{
    assert_has,
    mock::{bash, say},
};

fn slow_down(header: &'static str, value: &str) -> Answer {
    Answer::Raw(429, vec![(header, value.into())], json!({"error": {"message": "slow down"}}).to_string())
}

fn models_called(mock: &Mock) -> Vec<String> {
    mock.model_requests().iter().map(|request| request.body["model"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn a_failure_that_may_pass_is_retried_up_to_max_retries() {
    let cases = [
        ("openai", error(500, "oops"), "", 4),
        ("anthropic", error(529, "Overloaded"), "max_retries: 1", 2),
        ("openai", error(408, "late"), "max_retries: 0", 1),
        ("openai", raw(200, json!({"error": {"code": 502, "message": "upstream"}})), "max_retries: 1", 2),
        ("openai", openai(json!({"content": "So f"}), "abort"), "max_retries: 1", 2),
        ("anthropic", Answer::Hang, "max_retries: 1, timeout: 0.1s", 2),
    ];
    for (api, answer, keys, tries) in cases {
        let mock = in_order(vec![answer]).await;
        let (_site, server) = solo(&mock, &model(api, keys)).await;
        let session = server.tick("a").await;
        assert_ended(&session, "provider_unavailable");
        assert_eq!(said(&session, "note").len(), tries, "{keys}");
    }
}

#[tokio::test]
async fn the_wait_grows_by_retry_backoff_and_is_not_begun_if_the_tick_would_end_first() {
    let mock = in_order(vec![error(500, "oops")]).await;
    let keys = "model: {provider: openai/mock, retry_delay: 0.6, retry_backoff: 100}\nlimits: {max_duration: 55s}";
    let (_site, server) = solo(&mock, keys).await;
    assert_ended(&server.tick("a").await, "provider_unavailable");
    assert_eq!(mock.model_requests().len(), 2);
}

#[tokio::test]
async fn no_retry_comes_before_the_time_that_the_provider_named() {
    for (api, form) in [("openai", "seconds"), ("anthropic", "date"), ("openai", "milliseconds")] {
        let earliest = Arc::new(Mutex::new(None));
        let mock = Mock::new(move |_| {
            let (now, mut earliest) = (SystemTime::now(), earliest.lock().unwrap());
            let date = httpdate::fmt_http_date(now + Duration::from_millis(1500));
            let (answer, at) = match (*earliest, form) {
                (Some(at), _) => return say(if now < at { "early" } else { "in time" }),
                (_, "seconds") => (slow_down("retry-after", "1"), now + Duration::from_secs(1)),
                (_, "date") => (slow_down("retry-after", &date), httpdate::parse_http_date(&date).unwrap()),
                _ => (slow_down("retry-after-ms", "1200"), now + Duration::from_millis(1200)),
            };
            *earliest = Some(at);
            answer
        })
        .await;
        let (_site, server) = solo(&mock, &model(api, "")).await;
        assert_eq!(server.tick("a").await["result"], "in time", "{form}");
    }
}

#[tokio::test]
async fn the_pause_after_a_ticks_own_429_does_not_use_up_its_retry() {
    let mock = in_order(vec![error(429, "slow down"), say("done")]).await;
    let (_site, server) = solo(&mock, &model("openai", "max_retries: 1")).await;
    assert_ended(&server.tick("a").await, "succeeded");
}

#[tokio::test]
async fn a_pause_longer_than_the_tick_fails_it_at_once_keeps_its_events_and_binds_other_agents() {
    for api in APIS {
        let mock = in_order(vec![slow_down("retry-after", "7200"), say("done")]).await;
        let site = Site::new(&mock);
        site.agent("a", &(model(api, "") + "schedule: {interval: off, wake_on_event: false}"))
            .agent("b", &model(api, ""));
        let server = site.agent("c", &format!("model: {api}/other")).start().await;
        server.post("/agents/a/inbox", json!({"summary": "a letter"})).await;
        for agent in ["a", "b"] {
            assert_ended(&server.tick(agent).await, "rate_limited");
        }
        let event = server.list("/agents/a/inbox", "events").await.remove(0);
        assert_eq!((&event["status"], &event["attempts"]), (&json!("pending"), &json!(0)));
        assert_ended(&server.tick("c").await, "succeeded");
        assert_eq!(models_called(&mock), ["mock", "other"]);
    }
}

#[tokio::test]
async fn a_tick_falls_back_in_order_and_stays_with_the_model_that_answered() {
    let mock = Mock::new(|request| match (request.body["model"] == "last", request.turn()) {
        (false, _) => error(503, "down"),
        (true, 0) => bash("true"),
        (true, _) => say("done"),
    })
    .await;
    let (_site, server) =
        solo(&mock, &model("openai", "max_retries: 1, fallback: [openai/next, anthropic/last]")).await;
    for _ in 0..2 {
        assert_ended(&server.tick("a").await, "succeeded");
    }
    assert_eq!(models_called(&mock), ["mock", "mock", "next", "next", "last", "last"].repeat(2));
}

#[tokio::test]
async fn a_long_pause_is_not_sat_out_while_a_fallback_stands_ready() {
    let mock = in_order(vec![slow_down("retry-after", "600"), say("done")]).await;
    let (_site, server) = solo(&mock, &model("openai", "fallback: [anthropic/spare]")).await;
    for _ in 0..2 {
        assert_ended(&server.tick("a").await, "succeeded");
    }
    assert_eq!(models_called(&mock), ["mock", "spare", "spare"]);
}

#[tokio::test]
async fn a_model_that_is_ruled_out_falls_back_with_one_alert_until_it_works_again() {
    for (status, reason) in [(401, "provider_auth"), (402, "provider_credit"), (404, "provider_not_found")] {
        let refusal = error(status, "not for you");
        let mock = in_order(vec![refusal.clone(), say("spare"), refusal, say("spare"), say("own")]).await;
        let (_site, server) = solo(&mock, &model("openai", "fallback: [anthropic/spare]")).await;
        for _ in 0..2 {
            assert_eq!(server.tick("a").await["result"], "spare");
        }
        assert_eq!(alerts(&server).await, [format!("a {reason} opened")]);
        assert_has(
            server.get("/alerts").await,
            &format!("anthropic/spare, because of openai/mock: HTTP {status}: not for"),
        );
        assert_eq!(server.tick("a").await["result"], "own");
        assert_eq!(alerts(&server).await[1], format!("a {reason} recovered"));
    }
}

#[tokio::test]
async fn a_refused_request_is_not_hidden_by_a_fallback() {
    let mock = in_order(vec![error(400, "odd parameter"), say("done")]).await;
    let (_site, server) = solo(&mock, &model("openai", "fallback: [anthropic/spare]")).await;
    assert_ended(&server.tick("a").await, "provider_rejected");
}

#[tokio::test]
async fn one_provider_that_fails_thirty_agents_is_one_message_for_each_sink() {
    let mock = Mock::new(|request| if request.is_model() { error(401, "bad key") } else { say("") }).await;
    let site = Site::new(&mock);
    let sinks = format!("sinks: {{one: {{url: '{0}/sink/1'}}, two: {{url: '{0}/sink/2', format: slack}}}}", mock.url);
    site.write("tickd.yaml", sinks + "\ndefaults: {alerts: {to: [one, two]}}");
    let names: Vec<_> = (10..40).map(|number| format!("a{number}")).collect();
    for name in &names {
        site.agent(name, "");
    }
    let server = site.start().await;
    futures_util::future::join_all(names.iter().map(|name| server.tick(name))).await;
    until("every agent's alert shows as delivered", async || {
        let open = server.get("/alerts?open=true").await.to_string();
        (open.matches("\"delivered\"").count() == 60).then_some(())
    })
    .await;
    let sent = mock.requests_to("/sink");
    assert_eq!(sent.len(), 2);
    for message in sent {
        assert_has(&message.text, &format!("30 agents: {}", names.join(", ")));
        assert_has(&message.text, "bad key");
    }
}

#[tokio::test]
async fn a_provider_that_is_down_for_several_agents_is_left_alone_for_a_while() {
    let times = Arc::new(Mutex::new(Vec::new()));
    let seen = times.clone();
    let mock = Mock::new(move |_| {
        let mut times = seen.lock().unwrap();
        times.push(std::time::Instant::now());
        if times.len() <= 5 { error(503, "down") } else { say("done") }
    })
    .await;
    let site = Site::new(&mock);
    site.agent("a", "").agent("b", &model("openai", "max_retries: 0"));
    let server = site.agent("c", "model: {provider: openai/other, retry_delay: 0.01}").start().await;
    for (agent, how) in [("a", "provider_unavailable"), ("b", "provider_unavailable"), ("c", "succeeded")] {
        assert_ended(&server.tick(agent).await, how);
    }
    let times = times.lock().unwrap();
    assert!(times[5] - times[4] >= Duration::from_secs(1), "the third agent did not wait");
}

#[tokio::test]
async fn max_concurrent_holds_back_one_providers_ticks_and_no_others() {
    let mock =
        Mock::new(|request| if request.is_from("a") || request.is_from("b") { Answer::Hang } else { say("done") })
            .await;
    let site = Site::new(&mock);
    site.write("tickd.yaml", "providers: {openai: {max_concurrent: 2}}").agent("a", "").agent("b", "").agent("c", "");
    let server = site.agent("d", &model("anthropic", "")).start().await;
    let first = server.trigger("a").await;
    server.trigger("b").await;
    request(&mock, 1).await;
    let third = server.trigger("c").await;
    let queued = async || (server.get(&format!("/sessions/{third}")).await["status"] == "queued").then_some(());
    until("the third tick stands in line", queued).await;
    assert_ended(&server.tick("d").await, "succeeded");
    assert!(!mock.model_requests().iter().any(|request| request.is_from("c")));
    server.post(&format!("/sessions/{first}/cancel"), json!({})).await;
    assert_ended(&server.ended(&third).await, "succeeded");
}

#[tokio::test]
async fn a_tick_that_is_backing_off_holds_no_place() {
    let mock = in_order(vec![error(500, "oops"), say("done")]).await;
    let site = Site::new(&mock);
    site.write("tickd.yaml", "max_concurrent_ticks: 1").agent("a", "model: {provider: openai/mock, retry_delay: 60}");
    let server = site.agent("b", "").start().await;
    let waiting = server.trigger("a").await;
    request(&mock, 0).await;
    assert_ended(&server.tick("b").await, "succeeded");
    assert_has(&server.get(&format!("/sessions/{waiting}")).await["status"], "running");
}
