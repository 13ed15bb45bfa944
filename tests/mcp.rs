//! MCP servers, on standard input and output and over HTTP.

use serde_json::{Value, json};

use crate::{
    approvals::{decide, question},
    support::{
        Site, assert_has,
        mock::{Answer, Mock, call},
    },
    tools::{FAILS, WORKS, assert_cases, offered, outputs, playing, write},
};

fn with_kit(mock: &Mock) -> Site {
    let site = Site::new(mock);
    site.write("kit.sh", include_str!("mcp/server.sh")).write(".env", "KIT_KEY=kit-key-value");
    site.write("tickd.yaml", "mcp: {kit: {command: [bash, kit.sh], env: {COLOUR: green}, credentials: [KIT_KEY]}}");
    site
}

/// A server whose one tool gives this result, or with `None` never answers.
async fn over_http(greet: impl Fn(&Value) -> Option<Value> + Send + Sync + 'static) -> Mock {
    Mock::new(move |request| {
        let result = match request.body["method"].as_str() {
            None => return Answer::Raw(405, Vec::new(), String::new()),
            Some("initialize") => json!({
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "kit", "version": "1"},
            }),
            Some("tools/list") => json!({"tools": [{"name": "greet", "inputSchema": {"type": "object"}}]}),
            Some("tools/call") => match greet(&request.body["params"]["arguments"]) {
                Some(result) => result,
                None => return Answer::Hang,
            },
            Some(_) => return Answer::Raw(202, Vec::new(), String::new()),
        };
        let message = json!({"jsonrpc": "2.0", "id": request.body["id"], "result": result});
        Answer::Raw(200, vec![("content-type", "text/event-stream".into())], format!("data: {message}\n\n"))
    })
    .await
}

fn greet() -> Answer {
    call("kit__greet", json!({"who": "ada"}))
}

#[tokio::test]
async fn a_server_starts_when_first_needed_and_again_after_it_dies() {
    let cases = [
        (greet(), WORKS, "hello ada"),
        (call("kit__see_env", json!({})), WORKS, "green [secret] withheld"),
        (call("kit__refuse", json!({})), FAILS, "not today"),
        (call("kit__bare", json!({})), FAILS, "no such method"),
        (write("kit.sh", "changed"), FAILS, "Denied"),
        (call("kit__die", json!({})), FAILS, "its effect is unknown"),
        (greet(), WORKS, "hello ada"),
    ];
    let mock = playing(&cases).await;
    let site = with_kit(&mock);
    site.agent("a", "tools: {allow: [kit, files]}").agent("unnamed", "tools: {allow: ['*']}");
    let server = site.start().await;
    assert_has(outputs(&server.tick("unnamed").await)[0], "Denied");
    assert_eq!(site.read("starts"), "");
    assert_cases(&server.tick("a").await, &cases);
    assert_eq!(site.read("starts").lines().count(), 2);
}

#[tokio::test]
async fn its_tools_are_under_deny_and_ask() {
    let cases = [(call("kit__die", json!({})), FAILS, "Denied"), (greet(), WORKS, "hello ada")];
    let mock = playing(&cases).await;
    let site = with_kit(&mock);
    site.agent("a", "tools: {allow: ['kit:*'], deny: [kit__die, memory], ask: [kit__greet]}");
    let server = site.start().await;
    let id = server.trigger("a").await;
    decide(&server, &question(&server).await, "approve").await;
    assert_cases(&server.ended(&id).await, &cases);
    assert_eq!(offered(&mock.model_requests()[0]), ["kit__greet", "kit__see_env", "kit__refuse", "kit__bare", "fail"]);
}

#[tokio::test]
async fn a_server_over_http_gets_its_token() {
    let remote = over_http(|arguments| Some(json!({"content": [], "structuredContent": arguments}))).await;
    let cases = [(greet(), WORKS, r#"{"who":"ada"}"#)];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.write("tickd.yaml", format!("mcp: {{kit: {{url: '{}/mcp', token_env: KIT_KEY}}}}", remote.url));
    site.write(".env", "KIT_KEY=kit-key-value").agent("a", "tools: {allow: [kit]}");
    assert_cases(&site.start().await.tick("a").await, &cases);
    assert!(remote.requests_to("/mcp").iter().all(|sent| sent.headers["authorization"] == "Bearer kit-key-value"));
}

#[tokio::test]
async fn a_server_that_cannot_start_fails_the_tick_and_says_why() {
    // It takes each connection and closes it at once.
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp?key=in-the-url", listener.local_addr().unwrap());
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    let mock = Mock::script(Vec::new()).await;
    let site = Site::new(&mock);
    let servers = json!({
        "absent": {"command": ["no-such-program"]},
        "crashing": {"command": ["bash", "-c", "echo no module named kit >&2"]},
        "remote": {"url": url},
        "vast": {"command": "bash", "args": ["kit.sh"], "env": {"MORE_TOOLS": "995"}},
    });
    site.write("tickd.yaml", format!("mcp: {servers}")).write("kit.sh", include_str!("mcp/server.sh"));
    let agents = [
        ("absent", "no-such-program"),
        ("crashing", "no module named kit"),
        ("remote", "cannot be reached"),
        ("vast", "1001 tools"),
    ];
    for (name, _) in agents {
        site.agent(name, &format!("tools: {{allow: [{name}]}}"));
    }
    let server = site.start().await;
    for (name, why) in agents {
        let session = server.tick(name).await;
        assert_eq!(session["reason"], "tools_unavailable");
        assert_has(&session["error"], why);
        assert!(!format!("{session}{}", server.log()).contains("in-the-url"), "{session}");
    }
    assert!(mock.model_requests().is_empty());
}

#[tokio::test]
async fn a_call_that_gets_no_answer_ends_and_the_next_connects_anew() {
    let link = json!({"content": [{"type": "resource_link", "name": "a", "uri": "file:///ada"}]});
    let remote = over_http(move |arguments| arguments.get("who").map(|_| link.clone())).await;
    let cases = [(call("kit__greet", json!({})), FAILS, "did not answer in time"), (greet(), WORKS, "file:///ada")];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.write("tickd.yaml", format!("mcp: {{kit: {{url: '{}/mcp', timeout: 3s}}}}", remote.url));
    assert_cases(&site.agent("a", "tools: {allow: [kit]}").start().await.tick("a").await, &cases);
    assert_eq!(remote.requests_to("/mcp").iter().filter(|sent| sent.body["method"] == "initialize").count(), 2);
}
