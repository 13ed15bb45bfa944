//! Against Dovecot, nginx and Alertmanager, each of which a test starts for itself.

mod mail;

use std::fs;

use super::{web::rss, *};
use crate::{
    alerts::letters,
    hooks::SECRET,
    support::{
        mock::say,
        program::{self, Running},
    },
};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs nginx"]
async fn nginx_is_asked_for_a_feed_and_a_page_only_if_they_have_changed() {
    let folder = program::folder();
    let port = program::free_port();
    let root = folder.path().display();
    let temps =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path temp;")).concat();
    let settings = format!(
        "daemon off; pid pid; events {{}} http {{ {temps} access_log access; gzip on; gzip_types *; gzip_min_length 1; \
         types {{ text/html html; }} server {{ listen 127.0.0.1:{port}; root {root}; }} }}"
    );
    let publish = |name: &str, text: &str| {
        fs::write(folder.path().join("draft"), text).unwrap();
        fs::rename(folder.path().join("draft"), folder.path().join(name)).unwrap();
    };
    publish("nginx.conf", &settings);
    publish("feed.xml", &rss(0..2));
    publish("index.html", "<h1>Open</h1>");
    let arguments = ["-p", &root.to_string(), "-c", "nginx.conf", "-e", "stderr"];
    let _nginx = Running::start(program::command("nginx", folder.path()).args(arguments), port);

    let (_mock, site) = watching("").await;
    let url = format!("http://127.0.0.1:{port}");
    site.agent(
        "a",
        &format!("{MANUAL}\nsources: {{s: {{feed: '{url}/feed.xml', every: 1s}}, t: {{page: '{url}', every: 1s}}}}"),
    );
    let answers = |status: u16| {
        fs::read_to_string(folder.path().join("access")).unwrap().matches(&format!("HTTP/1.1\" {status} ")).count()
    };
    let server = site.start().await;
    until("both are unchanged", async || (answers(304) >= 4).then_some(())).await;
    server.kill().await;
    let server = site.start().await;
    until("they still are", async || (answers(304) >= 8).then_some(())).await;
    assert_eq!(answers(200), 2);
    publish("feed.xml", &rss(0..3));
    up_to(&server, "2").await;
    publish("index.html", "<h1>Closed</h1>");
    assert_eq!(up_to(&server, "Closed").await.len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Alertmanager"]
async fn sixty_alarms_from_alertmanager_are_one_report_though_the_hook_is_down_at_first() {
    let mock = Mock::new(|_| say("Sixty disks are full.")).await;
    let mut site = Site::of_example(&mock, "on-call");
    site.set("ALERTMANAGER_TOKEN", SECRET);
    site.write("tickd.yaml", site.read("tickd.yaml").replace("wait: 30s", "wait: 1h"));
    let agent = site.read("agents/on-call.yaml");
    let server = site.write("agents/on-call.yaml", "schedule: {interval: soon}").agent("other", "").start().await;

    let folder = program::folder();
    let port = program::free_port();
    let receiver = json!({"url": format!("{}/hooks/alertmanager", server.url), "http_config": {"authorization": {"credentials": SECRET}}});
    let settings = json!({
        "route": {"receiver": "tickd", "group_by": ["..."], "group_wait": "0s"},
        "receivers": [{"name": "tickd", "webhook_configs": [receiver]}],
    });
    fs::write(folder.path().join("settings.yml"), settings.to_string()).unwrap();
    let listen = format!("--web.listen-address=127.0.0.1:{port}");
    let arguments = ["--config.file=settings.yml", "--storage.path=data", "--cluster.listen-address=", &listen];
    let _manager = Running::start(program::command("prometheus-alertmanager", folder.path()).args(arguments), port);
    let alarm = |n| json!({"labels": {"alertname": "DiskFull", "instance": format!("db{n}")}, "annotations": {"summary": "A disk is full"}});
    let alarms =
        server.http.post(format!("http://127.0.0.1:{port}/api/v2/alerts")).json(&Value::from_iter((0..60).map(alarm)));
    assert_eq!(Server::send(alarms).await.0, 200);

    let has_met_503 = || fs::read_to_string(folder.path().join("stderr")).unwrap().contains("503");
    until("it has been turned away", async || has_met_503().then_some(())).await;
    site.write("agents/on-call.yaml", agent);
    until("the agent is back", async || server.get("/agents/on-call").await["errors"][0].is_null().then_some(())).await;
    reach(&server, "on-call", "archived", 59).await;
    let head = events(&server, "on-call", "status=pending").await.remove(0);
    assert_eq!(
        head["summary"],
        "firing: DiskFull on ".to_owned() + head["payload"]["alerts"][0]["labels"]["instance"].as_str().unwrap()
    );
    site.ok(&["inbox", "on-call", "retry", head["id"].as_str().unwrap()]).await;
    assert_has(letters(&mock, "/slack", 1).await.pop().unwrap(), "Sixty disks are full.");
    assert_has(&mock.model_requests()[0].text, r#"count\":60"#);
}
