//! MCP servers, on standard input and output and over HTTP.

use serde_json::{Value, json};

use crate::{
    approvals::{decide, question},
    models::assert_ended,
    sandbox::has,
    support::{
        Site, assert_has,
        mock::{Answer, Mock, call},
        until,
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
pub async fn over_http(greet: impl Fn(&Value) -> Option<Value> + Send + Sync + 'static) -> Mock {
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

#[tokio::test]
async fn a_start_that_hangs_holds_no_place_and_its_failure_reaches_all_who_wait() {
    let mock = Mock::script(Vec::new()).await;
    let site = Site::new(&mock);
    let script = "echo >> starts; [ -e mended ] && exec bash kit.sh; until [ -e end ]; do sleep 0.05; done; rm end; echo broken >&2";
    site.write("kit.sh", include_str!("mcp/server.sh")).agent("healthy", "");
    site.write(
        "tickd.yaml",
        json!({"max_concurrent_ticks": 1, "mcp": {"kit": {"command": ["bash", "-c", script]}}}).to_string(),
    );
    let names = ["a", "b", "c", "d"];
    names.iter().for_each(|name| _ = site.agent(name, "tools: {allow: [kit]}"));
    let server = site.start().await;
    let mut waiting = Vec::new();
    for name in names {
        waiting.push(server.trigger(name).await);
    }
    assert_ended(&server.tick("healthy").await, "succeeded");
    site.write("end", "");
    for id in waiting {
        assert_has(&server.ended(&id).await["error"], "broken");
    }
    assert_eq!(server.get("/health").await["mcpDown"], json!(["kit"]));
    assert_has(site.ok(&["status"]).await, "the MCP server `kit` is down: it ended with: broken");
    site.write("mended", "").write("end", "");
    until("it is back, with no tick", async || server.get("/health").await["mcpDown"].is_null().then_some(())).await;
}

#[tokio::test]
async fn a_changed_list_is_followed_within_the_tick_and_a_sandbox_holds_the_server() {
    let cases = [
        (call("kit__more0", json!({})), WORKS, "there is more"),
        (greet(), WORKS, "hello"),
        (call("kit__more1", json!({})), WORKS, " wrote"),
    ];
    let mock = playing(&cases).await;
    let site = with_kit(&mock);
    site.write("tickd.yaml", "mcp: {kit: {command: [bash, kit.sh], env: {MORE_TOOLS: 1}, sandbox: {network: false}}}");
    let server = site.agent("a", "tools: {allow: [kit]}").start().await;
    let session = server.tick("a").await;
    assert_cases(&session, &cases);
    if has(&server, "full").await {
        assert_eq!(outputs(&session)[2], " wrote");
        assert!(!site.outside().join("outside").exists());
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_server_that_ignores_the_end_of_its_input_dies_with_tickd() {
    let seconds = format!("600.{}", fastrand::u32(..));
    let mock = Mock::script(Vec::new()).await;
    let site = with_kit(&mock);
    site.write(
        "tickd.yaml",
        format!(
            "mcp: {{kit: {{command: [bash, -c, 'setsid sleep {seconds} >/dev/null & bash kit.sh; sleep {seconds}']}}}}"
        ),
    );
    let server = site.agent("a", "tools: {allow: [kit]}").start().await;
    server.tick("a").await;
    let sleepers = || crate::sandbox::processes::sleepers(&seconds);
    until("it has a child", async || (sleepers() == 1).then_some(())).await;
    server.kill().await;
    until("it is gone", async || (sleepers() == 0).then_some(())).await;
}

#[tokio::test]
#[ignore = "needs TICKD_TEST_PYTHON, with the packages in tests/makers/requirements.txt"]
async fn the_makers_http_server_can_restart_between_two_calls() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let start = async || {
        let mut python = tokio::process::Command::new(std::env::var("TICKD_TEST_PYTHON").unwrap());
        python.args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/makers/kit.py"), &port.to_string()]);
        let child = python.stdout(std::process::Stdio::null()).kill_on_drop(true).spawn().unwrap();
        until("it listens", async || std::net::TcpStream::connect(("127.0.0.1", port)).ok()).await;
        child
    };
    let cases = [(greet(), WORKS, "hello ada")];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.write("tickd.yaml", format!("mcp: {{kit: {{url: 'http://127.0.0.1:{port}/mcp', timeout: 20s}}}}"));
    let server = site.agent("a", "tools: {allow: [kit]}").start().await;
    for _ in 0..3 {
        let mut remote = start().await;
        assert_cases(&server.tick("a").await, &cases);
        remote.kill().await.unwrap();
    }
}

#[tokio::test]
async fn a_server_is_replaced_after_a_call_that_outlived_its_tick_and_after_a_new_secret() {
    let mock = Mock::new(|request| match request.turn() {
        0 if request.is_from("stuck") => call("kit__more2", json!({})),
        0 => greet(),
        _ => Answer::Say("done".into()),
    })
    .await;
    let site = with_kit(&mock);
    site.write("tickd.yaml", "mcp: {kit: {command: [bash, kit.sh], env: {MORE_TOOLS: '3'}, credentials: [KIT_KEY]}}");
    let server = site.agent("stuck", "tools: {allow: [kit]}").agent("a", "tools: {allow: [kit]}").start().await;
    server.trigger("stuck").await;
    until("it hangs", async || site.root.join("hung").exists().then_some(())).await;
    site.ok(&["cancel", "stuck"]).await;
    assert_eq!(outputs(&server.tick("a").await), ["hello ada"]);
    assert_eq!(site.read("starts").lines().count(), 2);

    site.write(".env", "KIT_KEY=another-key-value");
    server.signal(rustix::process::Signal::HUP);
    until("it has the new secret", async || {
        server.tick("a").await;
        (site.read("starts").lines().count() == 3).then_some(())
    })
    .await;
}
