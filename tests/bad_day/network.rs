//! Proxies, and clients that do nothing.

use std::time::Duration;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;
use tokio::{io::AsyncReadExt, net::TcpStream, process::Command};

use crate::{
    models::assert_ended,
    support::{
        Server, Site, assert_has,
        mock::{Mock, bash, call},
        until,
    },
    tools::{WORKS, assert_cases, playing},
};

/// With a hard limit, which the server cannot raise.
pub async fn start_with_1024_descriptors(site: &Site) -> Server {
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -n 1024 && exec \"$0\" start --port 0", env!("CARGO_BIN_EXE_tickd")]);
    command.current_dir(&site.root).env_clear().envs(site.env.clone()).kill_on_drop(true);
    site.serve(command).await
}

pub async fn idle_clients(server: &Server, count: usize) -> Vec<TcpStream> {
    let mut limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    limit.current = limit.maximum.map(|most| most.min(65_536));
    let _ = rustix::process::setrlimit(rustix::process::Resource::Nofile, limit);
    let mut clients = Vec::new();
    for _ in 0..count {
        let mut client = TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap();
        // Most stall in their first line.
        if !clients.len().is_multiple_of(10) {
            tokio::io::AsyncWriteExt::write_all(&mut client, b"G").await.unwrap();
        }
        clients.push(client);
    }
    clients
}

#[tokio::test]
async fn idle_clients_make_way_for_requests_and_ticks() {
    let mock = Mock::script(vec![bash("true")]).await;
    let site = Site::new(&mock);
    let server = start_with_1024_descriptors(site.agent("a", "")).await;
    let mut clients = idle_clients(&server, 1050).await;
    assert_cases(&server.tick("a").await, &[(bash("true"), WORKS, "(no output)")]);
    let closed = tokio::time::timeout(Duration::from_secs(30), clients[0].read(&mut [0])).await;
    assert_eq!(closed.unwrap().unwrap(), 0);
}

#[tokio::test]
async fn streams_are_capped_and_a_trigger_still_waits_without_one() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    let server = site.agent("a", "").start().await;
    let open = async || server.request(Method::GET, "/stream").send().await.unwrap();
    let mut streams = Vec::new();
    for _ in 0..128 {
        streams.push(open().await.error_for_status().unwrap());
    }
    assert_eq!(open().await.status(), 429);
    assert_eq!(site.ok(&["trigger", "a", "--wait"]).await, "done\n");
    streams.pop();
    until("its place is free", async || open().await.error_for_status().ok()).await;
}

/// Only the proxy, which is the mock, knows the names that end in .invalid.
#[tokio::test]
async fn a_proxy_in_dot_env_takes_outside_calls_and_reaches_commands_but_never_takes_loopback() {
    let proxy = Mock::script(vec![]).await;
    let cases = [
        (bash("echo $HTTP_PROXY $no_proxy"), WORKS, "intranet,localhost,127.0.0.1"),
        (bash("test $http_proxy = $HTTP_PROXY && echo ${https_proxy-withheld}"), WORKS, "withheld"),
        (call("web_fetch", json!({"url": "http://page.invalid/"})), WORKS, "ok"),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    let with_password = proxy.url.replace("//", "//ada:made-up-password@");
    site.write(".env", format!("HTTP_PROXY={}\nhttps_proxy={with_password}\nNO_PROXY=intranet", proxy.url));
    site.write("tickd.yaml", "providers: {far: {base_url: 'http://model.invalid/v1'}}");
    site.agent("a", "sandbox: {private_hosts: [page.invalid]}").agent("far", "model: far/mock");
    let server = site.start().await;
    assert_cases(&server.tick("a").await, &cases);
    assert!(proxy.model_requests().is_empty());
    assert_ended(&server.tick("far").await, "succeeded");
    assert_eq!(proxy.model_requests()[0].headers["host"], "model.invalid");

    site.write(".env", format!("http_proxy={with_password}"));
    server.signal(Signal::HUP);
    until("it has reloaded", async || server.log().contains("reloaded the settings").then_some(())).await;
    server.tick("far").await;
    assert!(proxy.model_requests()[1].headers.contains_key("proxy-authorization"));
}

#[tokio::test]
async fn the_unit_has_the_shells_proxy_and_authority_but_no_password() {
    let mock = Mock::script(vec![]).await;
    let mut site = Site::new(&mock);
    site.set("HTTP_PROXY", &mock.url);
    site.set("HTTPS_PROXY", &mock.url.replace("//", "//ada:made-up-password@"));
    site.set("SSL_CERT_FILE", "/etc/own.pem");
    let ran = site.run(&["service"]).await;
    assert_has(&ran.out, &format!("Environment=\"HTTP_PROXY={}\"\n", mock.url));
    assert_has(&ran.out, "Environment=\"SSL_CERT_FILE=/etc/own.pem\"\nRestart=");
    assert!(!ran.out.contains("made-up") && ran.err.contains("put it in .env"));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_abstract_socket_hears_of_readiness() {
    use std::os::{linux::net::SocketAddrExt, unix::net};
    let mock = Mock::script(vec![]).await;
    let mut site = Site::new(&mock);
    let name = format!("tickd-test-{}", fastrand::u64(..));
    let socket = net::UnixDatagram::bind_addr(&net::SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    site.set("NOTIFY_SOCKET", &format!("@{name}"));
    site.start().await;
    let mut heard = [0; 7];
    socket.set_nonblocking(true).unwrap();
    socket.recv(&mut heard).unwrap();
    assert_eq!(&heard, b"READY=1");
}
