//! OpenTelemetry traces.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::mock::{Answer, Mock, bash, call, say};
use crate::support::{Server, Site, assert_has, until};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";

/// `a` gets an event, delegates to `b`, which runs a command, and sends an event to `c`. That is 12 spans.
async fn traced(variables: &[(&str, &str)]) -> (Mock, Site, Server) {
    let mock = Mock::new(|request| match request.turn() {
        0 if request.is_from("a") => call("delegate_to_b", json!({"task": "Private words"})),
        1 if request.is_from("a") => call("send_event", json!({"agent": "c", "summary": "Private words"})),
        0 if request.is_from("b") => bash("echo $KEY; false"),
        _ => say("done"),
    })
    .await;
    let mut site = Site::new(&mock);
    site.set("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("{}/", mock.url));
    variables.iter().for_each(|(name, value)| site.set(name, value));
    site.agent("a", "delegates: [b]\ntools: {allow: [send_event]}").agent("b", "credentials: [KEY]").agent("c", "");
    let server = site.write(".env", "KEY=made-up-secret-value").start().await;
    let send = server.request(Method::POST, "/agents/a/inbox").header("traceparent", format!("00-{TRACE}-{CALLER}-01"));
    assert_eq!(Server::send(send.json(&json!({"summary": "Private words"}))).await.0, 202);
    let has_all = || {
        ["invoke_agent a", "invoke_agent c"]
            .iter()
            .all(|name| mock.requests_to("/v1/traces").iter().any(|request| request.text.contains(name)))
    };
    until("both traces are out", async || has_all().then_some(())).await;
    (mock, site, server)
}

fn spans_in(requests: impl Iterator<Item = Value>) -> Vec<Value> {
    requests
        .flat_map(|request| request["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap().clone())
        .collect()
}

fn assert_tree(spans: &[Value]) {
    let named = |name: &str| spans.iter().find(|span| span["name"] == name).unwrap_or_else(|| panic!("no {name}"));
    assert_eq!(spans.len(), 12);
    assert_eq!([&named("invoke_agent a")["traceId"], &named("invoke_agent a")["parentSpanId"]], [TRACE, CALLER]);
    let chain = ["invoke_agent a", "execute_tool delegate_to_b", "invoke_agent b", "execute_tool bash"].map(named);
    assert!(chain.windows(2).all(|pair| pair[1]["parentSpanId"] == pair[0]["spanId"] && pair[1]["traceId"] == TRACE));
    assert_eq!(named("invoke_agent c")["links"], json!([{"traceId": TRACE, "spanId": chain[0]["spanId"]}]));
    assert_eq!(chain[3]["status"]["code"], 2);
    assert_has(named("chat mock"), r#"{"key":"gen_ai.usage.input_tokens","value":{"intValue":"100"}}"#);
}

#[tokio::test]
async fn a_tick_its_delegate_and_its_events_are_linked_and_text_goes_only_if_asked_for() {
    for content in ["false", "true"] {
        let (mock, ..) = traced(&[
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
            ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b, x-key=k"),
            ("OTEL_SERVICE_NAME", "night-shift"),
            ("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=staging"),
            ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", content),
        ])
        .await;
        let sent = mock.requests_to("/v1/traces");
        assert_eq!(sent[0].headers["x-team"], "a b");
        assert_tree(&spans_in(sent.iter().map(|request| request.body.clone())));
        let all = String::from_iter(sent.iter().map(|request| request.text.clone()));
        assert!(all.contains("night-shift") && all.contains("staging") && !all.contains("made-up-secret"));
        assert_eq!([all.contains("Private words"), all.contains("[secret]")], [content == "true"; 2]);
    }
}

#[tokio::test]
async fn a_collector_that_hangs_holds_up_no_tick_and_a_dry_run_is_traced_unless_that_is_off() {
    let mock = Mock::new(|request| if request.is_model() { say("done") } else { Answer::Hang }).await;
    let mut site = Site::new(&mock);
    site.set("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &format!("{}/own", mock.url));
    site.set("OTEL_EXPORTER_OTLP_TIMEOUT", "600000");
    let server = site.agent("a", "").start().await;
    for _ in 0..3 {
        assert_eq!(server.tick("a").await["status"], "succeeded");
    }
    server.stop().await;
    for (is_off, expected) in [("false", 2), ("true", 2)] {
        site.set("OTEL_SDK_DISABLED", is_off);
        site.ok(&["daemon", "a", "--dry-run"]).await;
        assert_eq!(mock.requests_to("/own").len(), expected);
    }
}

#[tokio::test]
#[ignore = "needs TICKD_TEST_PYTHON, with the packages in tests/makers/requirements.txt"]
async fn the_makers_packages_read_our_protobuf_and_know_our_attributes() {
    let (mock, site, _server) = traced(&[("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")]).await;
    let read = |request: crate::support::mock::Request| {
        site.write("request", &request.bytes);
        let mut python = std::process::Command::new(std::env::var("TICKD_TEST_PYTHON").unwrap());
        python
            .arg("-B")
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/makers/traces.py"))
            .arg(site.root.join("request"));
        serde_json::from_str(&crate::support::program::output_of(&mut python)).unwrap()
    };
    assert_tree(&spans_in(mock.requests_to("/v1/traces").into_iter().map(read)));
}
