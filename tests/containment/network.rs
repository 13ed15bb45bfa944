//! `sandbox.network` as a list of hosts.

use std::process::Command;

use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use crate::{
    sandbox::{has, without_bubblewrap},
    support::{
        Site, assert_has,
        mock::{Answer, Mock, bash, call, say},
        program::{self, output_of},
        until,
    },
    tools::{FAILS, WORKS, assert_cases, outputs, playing},
};

/// Loopback goes by the proxy too after this.
const BY_PROXY: &str = "export no_proxy= NO_PROXY=;";

fn address(mock: &Mock) -> &str {
    mock.url.trim_start_matches("http://")
}

#[tokio::test]
async fn commands_and_the_web_tools_reach_the_listed_hosts_and_no_other() {
    let other = Mock::new(|_| say("")).await;
    let elsewhere = other.url.clone();
    let listed = Mock::new(move |request| match request.path.as_str() {
        "/away" => Answer::Raw(302, vec![("location", elsewhere.clone())], String::new()),
        _ => Answer::Raw(200, Vec::new(), format!("got {}", request.text)),
    })
    .await;
    let (good, bad) = (&listed.url, &other.url);
    let by_name = good.replace("127.0.0.1", "localhost");
    let cases = [
        (bash(&format!("curl -sS -d plain {good}")), WORKS, "got plain"),
        (bash(&format!("{BY_PROXY} curl -sS -H 'Host: other.example' -d passed {good}/passed")), WORKS, "got passed"),
        (bash(&format!("{BY_PROXY} curl -sS --proxytunnel -d tunnel {good}")), WORKS, "got tunnel"),
        (
            bash(&format!("printf 'GET /last HTTP/1.0\\r\\n\\r\\n' > /dev/tcp/{}", address(&listed).replace(':', "/"))),
            WORKS,
            "",
        ),
        (call("http_request", json!({"url": good, "method": "POST", "body": "tool"})), WORKS, "got tool"),
        (bash(&format!("curl -sS {bad}")), FAILS, "connect"),
        (bash(&format!("{BY_PROXY} curl -sS --proxytunnel {bad}; curl -sS {by_name}")), WORKS, "not a listed host"),
        (bash(&format!("{BY_PROXY} curl -sSfL {good}/away")), FAILS, "403"),
        (bash(&format!("{BY_PROXY} curl -sS http://127.0.0.2/")), WORKS, "`sandbox.private_hosts`"),
        (call("web_fetch", json!({"url": bad})), FAILS, "`sandbox.network`"),
        (call("web_fetch", json!({"url": format!("{good}/away")})), FAILS, "`sandbox.network`"),
        (bash("grep -c : /proc/net/dev"), WORKS, "1"),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.agent("a", &format!("sandbox: {{network: ['{}', 127.0.0.2]}}", address(&listed)));
    let server = site.start().await;
    if has(&server, "full").await {
        let session = server.tick("a").await;
        assert_cases(&session, &cases);
        assert!(other.requests_to("/").is_empty());
        assert_eq!(listed.requests_to("/passed")[0].headers["host"], address(&listed));
        assert_eq!(session["denials"].as_array().unwrap().len(), 7, "{:#}", session["denials"]);
        assert_has(&session["denials"][1], &format!("{} is not a listed host; `sandbox.network`", address(&other)));
    }
}

#[tokio::test]
async fn a_listed_port_is_never_the_servers_own() {
    let port = program::free_port();
    let url = format!("http://127.0.0.1:{port}/health");
    let cases = [
        (bash(&format!("curl -sS {url}")), FAILS, ""),
        (call("web_fetch", json!({"url": url})), FAILS, "tickd itself"),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.agent("a", &format!("sandbox: {{network: ['127.0.0.1:{port}']}}"));
    let server = site.serve(site.command(&["start", "--port", &port.to_string()])).await;
    if has(&server, "full").await {
        let session = server.tick("a").await;
        assert_cases(&session, &cases);
        assert_has(&session["denials"][0], "is tickd itself");
    }
}

/// The addresses are those for documentation, and the host's proxy, which stands in for all of them, is on loopback.
#[tokio::test]
async fn a_program_that_knows_no_proxy_reaches_a_listed_address_by_way_of_the_hosts_own_proxy() {
    let upstream = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let greet = |place| bash(&format!("exec 3<>/dev/tcp/{place}; echo hello >&3; head -1 <&3 || true"));
    let cases = [
        (greet("203.0.113.7/22"), WORKS, "CONNECT 203.0.113.7:22 "),
        (greet("203.0.113.8/443"), WORKS, "CONNECT 203.0.113.8:443 "),
        (greet("203.0.113.8/22"), WORKS, ""),
        (bash("getent hosts db.example"), WORKS, "127.77.0.1"),
    ];
    let mock = playing(&cases).await;
    let mut site = Site::new(&mock);
    site.set("HTTPS_PROXY", &format!("http://{}", upstream.local_addr().unwrap()));
    tokio::spawn(async move {
        while let Ok((mut client, _)) = upstream.accept().await {
            let mut first = String::new();
            BufReader::new(&mut client).read_line(&mut first).await.unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            BufReader::new(&mut client).read_line(&mut String::new()).await.unwrap();
            client.write_all(first.as_bytes()).await.unwrap();
        }
    });
    site.agent("a", "sandbox: {network: ['203.0.113.7:22', 203.0.113.8, 'db.example:5432']}");
    let server = site.start().await;
    if has(&server, "full").await {
        let session = server.tick("a").await;
        assert_cases(&session, &cases);
        assert_has(&session["denials"], "203.0.113.8:22 is not a listed host");
    }
}

#[tokio::test]
async fn where_a_list_cannot_be_enforced_no_command_runs() {
    let mock = Mock::script(vec![bash("touch ran")]).await;
    let mut site = Site::new(&mock);
    without_bubblewrap(&mut site);
    site.agent("a", "sandbox: {network: [a.example]}").agent("off", "sandbox: {enabled: false, network: [a.example]}");
    site.agent("web", "sandbox: {network: [a.example]}\ntools: {allow: [web]}");
    let said = site.run(&["check"]).await.out;
    assert_eq!(said.matches("so no command runs").count(), 2, "{said}");
    let server = site.start().await;
    for agent in ["a", "off"] {
        assert_has(outputs(&server.tick(agent).await)[0], "`sandbox.network` lists hosts");
    }
    assert!(!site.root.join("ran").exists());
}

#[tokio::test]
async fn an_mcp_server_keeps_to_its_own_list() {
    let mock = Mock::script(Vec::new()).await;
    let other = Mock::new(|_| say("")).await;
    let site = Site::new(&mock);
    site.write("serve", format!("{BY_PROXY} curl -s {}/listed {}", mock.url, other.url));
    site.write(
        "tickd.yaml",
        format!("mcp: {{s: {{command: [sh, serve], sandbox: {{network: ['{}']}}}}}}", address(&mock)),
    );
    let server = site.agent("a", "tools: {allow: [s]}").start().await;
    if has(&server, "full").await {
        server.trigger("a").await;
        until("it is refused", async || server.log().contains("is not a listed host").then_some(())).await;
        assert!(!mock.requests_to("/listed").is_empty() && other.requests_to("/").is_empty());
    }
}

#[tokio::test]
#[ignore = "needs git, npm and pip"]
async fn real_servers_give_git_pip_and_npm_their_packages_through_the_proxy() {
    let shelf = tempfile::tempdir().unwrap();
    let stock = r#"set -e
        git init -q source; cd source; echo cloned > file; git add file
        git -c user.name=A -c user.email=a@example.invalid commit -qm One; git clone -q --bare . ../app.git; cd ..
        git -C app.git update-server-info
        mkdir package; echo '{"name": "own", "version": "1.0.0"}' > package/package.json; tar czf own.tgz package
        mkdir own-1.0.dist-info; touch own.py own-1.0.dist-info/RECORD
        printf 'Metadata-Version: 2.1\nName: own\nVersion: 1.0\n' > own-1.0.dist-info/METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > own-1.0.dist-info/WHEEL
        python3 -m zipfile -c own-1.0-py3-none-any.whl own.py own-1.0.dist-info"#;
    output_of(Command::new("bash").args(["-c", stock]).current_dir(&shelf));
    let top = shelf.path().to_owned();
    let registry = Mock::new(move |request| {
        let file = std::fs::read(top.join(&request.path.split('?').next().unwrap()[1..]));
        file.map_or(Answer::Raw(404, Vec::new(), String::new()), |bytes| {
            Answer::File("application/octet-stream", bytes)
        })
    })
    .await;
    let url = &registry.url;
    let python = std::env::var("TICKD_TEST_PYTHON").unwrap();
    let pip = format!("{python} -m pip install --no-index --disable-pip-version-check");
    let npm = format!("npm install --no-audit --no-update-notifier --registry {url}");
    let cases = [
        (bash(&format!("{BY_PROXY} git clone -q {url}/app.git && cat app/file")), WORKS, "cloned"),
        (bash(&format!("{BY_PROXY} {pip} --target lib {url}/own-1.0-py3-none-any.whl")), WORKS, "installed own-1.0"),
        (bash(&format!("{BY_PROXY} echo {{}} > package.json; {npm} {url}/own.tgz")), WORKS, "added 1 package"),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    // The checkout may be under /tmp, which commands do not see.
    let venv = python.trim_end_matches("bin/python");
    site.agent("a", &format!("workdir: own\nsandbox: {{network: ['{}'], read: ['~', '{venv}']}}", address(&registry)));
    assert_cases(&site.start().await.tick("a").await, &cases);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL's programs"]
async fn psql_reaches_a_postgres_whose_port_is_listed() {
    let database = crate::support::postgres::Postgres::start();
    let url = reqwest::Url::parse(&database.url()).unwrap();
    let psql = format!("{}/psql", std::env::var("TICKD_TEST_POSTGRES_BIN").unwrap());
    let cases = [(bash(&format!("{psql} -Atc 'select 6 * 7' '{url}'")), WORKS, "42")];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.agent("a", &format!("sandbox: {{network: ['{}:{}']}}", url.host_str().unwrap(), url.port().unwrap()));
    assert_cases(&site.start().await.tick("a").await, &cases);
}
