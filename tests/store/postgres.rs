//! Several real servers on a real PostgreSQL.

use std::{collections::BTreeSet, sync::Arc, time::Instant};

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::embedded::{backup, noting, used};
use crate::support::{
    Server, Site, assert_has,
    load::Load,
    mock::{Answer, Mock, bash, call, raw, say},
    postgres::Postgres,
    until,
};

fn is(owner: &Value, server: &Server) -> bool {
    owner.as_str().is_some_and(|name| name.ends_with(&format!(":{}", server.pid())))
}

/// Keeps the load on until exactly these servers own the daemons, and each daemon has begun a new tick.
async fn settled(load: &mut Load, servers: &[&Server]) {
    let (mut random, since) = (fastrand::Rng::new(), jiff::Timestamp::now());
    until("the daemons are spread over the servers, and ticking", async || {
        load.poke(servers[random.usize(..servers.len())], &mut random).await;
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        let (_, body) = Server::send(servers[0].request(Method::GET, "/daemons")).await;
        let daemons =
            Vec::from_iter(body["daemons"].as_array()?.iter().filter(|daemon| daemon["schedule"].is_string()));
        let owners: BTreeSet<_> =
            daemons.iter().map(|daemon| servers.iter().position(|server| is(&daemon["owner"], server))).collect();
        let ticked = |daemon: &&Value| {
            daemon["lastSession"]["startedAt"].as_str().is_some_and(|at| at.parse::<jiff::Timestamp>().unwrap() > since)
        };
        (!owners.contains(&None) && owners.len() >= servers.len().min(2) && daemons.iter().all(ticked)).then_some(())
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL's programs"]
async fn three_servers_come_through_kills_pauses_and_restarts() {
    let (database, mut load) = (Postgres::start(), Load::new(18).await);
    for agent in &load.agents {
        let file = format!("agents/{agent}.yaml");
        load.site.write(&file, load.site.read(&file).replace("interval: 1s", "interval: 4s"));
    }
    load.site.set("TICKD_STORE", &database.url());
    let (a, b, c) = (load.site.start().await, load.site.start().await, load.site.start().await);
    settled(&mut load, &[&a, &b, &c]).await;

    load.site.write("hold", "");
    until("a command of the server to be killed is held", async || {
        let effects = load.site.read("effects");
        let daemons = a.list("/daemons", "daemons").await;
        let owned = daemons.iter().filter(|daemon| daemon["schedule"].is_string() && is(&daemon["owner"], &a));
        let mut ticks = owned.filter_map(|daemon| daemon["currentSession"]["id"].as_str());
        ticks.any(|id| effects.contains(&id.replace('-', ""))).then_some(())
    })
    .await;
    a.kill().await;
    std::fs::remove_file(load.site.root.join("hold")).unwrap();
    settled(&mut load, &[&b, &c]).await;
    let a = load.site.start().await;

    b.signal(Signal::STOP);
    settled(&mut load, &[&a, &c]).await;
    b.signal(Signal::CONT);
    settled(&mut load, &[&b, &a, &c]).await;

    let mut servers = vec![a, b, c];
    for _ in 0..3 {
        servers.remove(0).stop().await;
        servers.push(load.site.start().await);
        settled(&mut load, &servers.iter().collect::<Vec<_>>()).await;
    }

    database.control("stop");
    for server in &servers {
        assert_eq!(server.post("/agents/d0/inbox", json!({})).await.0, 503);
        until("health is 503", async || {
            (Server::send(server.request(Method::GET, "/health")).await.0 == 503).then_some(())
        })
        .await;
    }
    database.control("start");
    settled(&mut load, &servers.iter().collect::<Vec<_>>()).await;
    load.wait_for_the_sources(&servers[0]).await;
    futures_util::future::join_all(servers.into_iter().map(Server::stop)).await;
    println!("{}", load.audit(Arc::new(tickd::stores::Postgres::open(&database.url()).await.unwrap())).await);
}

/// Two servers, the owner of the agent `a` first.
async fn pair(site: &mut Site, database: &Postgres) -> (Server, Server) {
    site.set("TICKD_STORE", &database.url());
    let (first, second) = (site.start().await, site.start().await);
    let seen = |status: Value| status["servers"].as_array().unwrap().len() == 2;
    until("they see each other", async || seen(first.get("/status").await).then_some(())).await;
    // An order goes to the owner, so once one has been obeyed, any hand-over is done.
    assert_eq!(first.post("/agents/a/daemon/start", json!({})).await.0, 200);
    if is(&first.get("/agents/a/daemon").await["owner"], &first) { (first, second) } else { (second, first) }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL's programs"]
async fn the_command_of_a_paused_server_is_dead_before_another_resumes_its_tick() {
    let (database, mock) = (
        Postgres::start(),
        Mock::script(vec![bash("while :; do echo old >> log; sleep 0.05; done"), bash("echo new >> log; sleep 0.5")])
            .await,
    );
    let mut site = Site::new(&mock);
    site.agent("a", "");
    let (owner, other) = pair(&mut site, &database).await;
    let id = other.trigger("a").await;
    until("the command runs", async || site.read("log").contains("old").then_some(())).await;
    owner.signal(Signal::STOP);
    let paused = Instant::now();
    until("the other goes on", async || site.read("log").contains("new").then_some(())).await;
    println!("failover took {:.1?}", paused.elapsed());
    owner.signal(Signal::CONT);
    assert_eq!(other.ended(&id).await["status"], "succeeded");
    until("the old owner is back", async || (other.list("/status", "servers").await.len() == 2).then_some(())).await;
    assert!(site.read("log").ends_with("old\nnew\n"));
    assert_eq!((mock.model_requests().len(), owner.ended(&id).await["crashes"].as_u64()), (3, Some(1)));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL's programs"]
async fn any_server_answers_any_route() {
    let mock = Mock::new(|request| match request.turn() {
        _ if !request.is_model() => raw(200, json!({})),
        0 => call("memory_write", json!({"content": "a shared fact"})),
        _ => say("done"),
    })
    .await;
    let (database, mut site) = (Postgres::start(), Site::new(&mock));
    site.agent("a", "tools: {ask: [memory_write]}\nbudget: {tokens_per_day: 220}\nalerts: {to: hook}");
    site.write("tickd.yaml", format!("sinks: {{hook: {{url: '{}/sink'}}}}", mock.url));
    let (owner, other) = pair(&mut site, &database).await;
    assert_eq!(other.list("/memory?agent=a&q=fact", "entries").await.len(), 0);
    let mut stream = other.request(Method::GET, "/stream").send().await.unwrap();

    assert_eq!(other.post("/agents/a/inbox", json!({"summary": "wake up"})).await.0, 202);
    let approval = until("it asks", async || other.list("/approvals", "approvals").await.pop()).await;
    other.post(&format!("/approvals/{}", approval["id"].as_str().unwrap()), json!({"decision": "approve"})).await;
    while !String::from_utf8_lossy(&stream.chunk().await.unwrap().unwrap()).contains("succeeded") {}
    until("the note is found", async || other.list("/memory?agent=a&q=fact", "entries").await.pop()).await;
    assert_eq!(other.tick("a").await["reason"], "budget");
    let budget_alerts = || mock.requests_to("/sink").iter().filter(|request| request.body["key"] == "budget").count();
    until("the alert arrives", async || (budget_alerts() > 0).then_some(())).await;

    let mut stranger = Site::new(&mock);
    stranger.agent("a", "description: another definition");
    stranger.set("TICKD_STORE", &database.url());
    let third = stranger.start().await;
    until("they say that they differ", async || {
        (owner.get("/status").await["definedDifferently"] == json!(["a"])).then_some(())
    })
    .await;
    assert_has(stranger.ok(&["status"]).await, "the servers define a differently");
    futures_util::future::join_all([owner, other, third].map(Server::stop)).await;
    assert_eq!(budget_alerts(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL's programs"]
async fn a_daemon_with_a_task_open_ticks_on_until_it_can_be_handed_over() {
    let mock = Mock::new(|request| if request.text.contains("Linger") { Answer::Hang } else { say("done") }).await;
    let (database, mut site) = (Postgres::start(), Site::new(&mock));
    site.set("TICKD_STORE", &database.url());
    let names: Vec<_> = (0..16).map(|n| format!("d{n}")).collect();
    names.iter().for_each(|name| _ = site.agent(name, "schedule: {interval: 2s, prompt: Go., catch_up: 0s}"));
    let (first, mut tasks) = (site.start().await, Vec::new());
    for name in &names {
        tasks.push(first.post(&format!("/agents/{name}/tasks"), json!({"input": "Linger."})).await.1["taskId"].take());
    }
    let (second, later) = (site.start().await, jiff::Timestamp::now() + std::time::Duration::from_secs(3));
    until("each ticks again", async || {
        let slot = |daemon: &Value| daemon["lastSession"]["scheduledFor"].as_str()?.parse::<jiff::Timestamp>().ok();
        first.list("/daemons", "daemons").await.iter().all(|daemon| slot(daemon) > Some(later)).then_some(())
    })
    .await;
    for task in tasks {
        first.post(&format!("/sessions/{}/cancel", task.as_str().unwrap()), json!({})).await;
    }
    until("some are handed over", async || {
        first.list("/daemons", "daemons").await.iter().any(|daemon| is(&daemon["owner"], &second)).then_some(())
    })
    .await;
    assert_eq!(first.list("/sessions?status=missed", "sessions").await, [Value::Null; 0]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL's programs"]
async fn deliveries_and_retention_outlast_a_server_that_lacks_the_sinks() {
    let (database, mock) = (Postgres::start(), Mock::script(Vec::new()).await);
    let (mut site, mut outdated) = (Site::new(&mock), Site::new(&mock));
    let names: Vec<_> = (0..16).map(|n| format!("s{n}")).collect();
    let sinks = Value::from_iter(names.iter().map(|name| (name, json!({"url": format!("{}/sink", mock.url)}))));
    site.write("tickd.yaml", format!("sinks: {sinks}\nretention: {{days: 0.00002, min_sessions_per_agent: 1}}"));
    site.agent("a", &format!("deliver: {{to: {names:?}}}"));
    [&mut site, &mut outdated].into_iter().for_each(|site| site.set("TICKD_STORE", &database.url()));
    let (old, new) = (outdated.start().await, site.start().await);
    until("they see each other", async || (old.list("/status", "servers").await.len() == 2).then_some(())).await;
    new.tick("a").await;
    new.tick("a").await;
    until("the old one has tried", async || old.log().contains("there is no sink").then_some(())).await;
    old.kill().await;
    until("all have arrived", async || (mock.requests_to("/sink").len() >= 32).then_some(())).await;
    until("one session is left", async || (new.list("/sessions", "sessions").await.len() == 1).then_some(())).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs"]
async fn a_backup_moves_between_the_two_stores_whole() {
    let (database, mock) = (Postgres::start(), noting().await);
    let (mut site, server) = used(&mock).await;
    server.stop().await;
    let lines = backup(&site, "embedded.jsonl").await;
    site.set("TICKD_STORE", &database.url());
    site.ok(&["restore", "embedded.jsonl"]).await;
    assert_eq!(backup(&site, "postgres.jsonl").await, lines);
    site.env.pop();
    site.ok(&["--state", "../other", "restore", "postgres.jsonl"]).await;
    site.ok(&["--state", "../other", "backup", "back.jsonl"]).await;
    assert_eq!(site.read("back.jsonl"), site.read("embedded.jsonl"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs"]
async fn tls_to_the_database_is_verified() {
    let (database, mock) = (Postgres::start(), noting().await);
    let authority = database.require_tls();
    database.control("restart");
    let site = Site::new(&mock);
    site.agent("a", "").write("tickd.yaml", format!("store: {}?sslmode=require", database.url()));
    assert_has(site.run(&["status"]).await.err, "certificate");
    // The certificate is for 127.0.0.1 alone.
    let by_name = database.url().replace("127.0.0.1", "localhost");
    let own = authority.with_file_name("data/server.crt");
    let stranger = authority.with_file_name("stranger.crt");
    for (url, mode, root, works) in [
        (&database.url(), "verify-full", &authority, true),
        (&by_name, "verify-full", &authority, false),
        (&by_name, "verify-ca", &authority, true),
        (&by_name, "require", &own, true),
        (&by_name, "verify-ca", &stranger, false),
    ] {
        let store = format!("{url}?sslmode={mode}&application_name=x&sslrootcert={}", root.display());
        let ran = site.command(&["status"]).env("TICKD_STORE", &store).output().await.unwrap();
        assert_eq!(ran.status.success(), works, "{store}: {}", String::from_utf8_lossy(&ran.stderr));
    }
    let as_client = format!(
        "{}?sslrootcert={}",
        database.url().trim_end_matches("postgres").to_owned() + "template1",
        authority.display()
    );
    let key = format!("&sslcert={}&sslkey={}", own.display(), own.with_extension("key").display());
    for (store, works) in [(as_client.clone(), false), (as_client + &key, true)] {
        assert_eq!(site.command(&["status"]).env("TICKD_STORE", store).output().await.unwrap().status.success(), works);
    }
    site.write(".env", format!("SSL_CERT_FILE={}", authority.display()));
    assert_eq!(site.start().await.tick("a").await["status"], "succeeded");
    for (days, code) in [(1, 0), (-1, 1)] {
        site.write(".env", format!("SSL_CERT_FILE={}", database.sign_own_certificate(days).display()));
        assert_eq!(site.run(&["status"]).await.code, code, "{days}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL's programs"]
async fn ten_thousand_slots_at_once_cost_no_lease() {
    let database = Postgres::start();
    let mock = Mock::script(Vec::new()).await;
    let mut site = Site::new(&mock);
    site.set("TICKD_STORE", &database.url());
    for n in 0..10_000 {
        site.agent(&format!("idle{n}"), "schedule: {interval: 1d}");
    }
    site.write(
        "agents/a.yaml",
        "type: daemon\nschedule: {interval: 1d}\ncommand: touch began; until [ -e end ]; do sleep 0.1; done",
    );
    let server = site.start().await;
    for reached in [1000, 2500, 4000, 5500, 7000, 8500, 10_000] {
        let ticks = async || {
            let metrics = server.request(Method::GET, "/metrics").send().await.ok()?.text().await.ok()?;
            metrics
                .lines()
                .find_map(|line| line.strip_prefix(r#"tickd_ticks_total{status="idle"} "#))?
                .parse::<u32>()
                .ok()
        };
        until("more have ticked", async || ticks().await.filter(|count| *count >= reached)).await;
    }
    assert!(site.root.join("began").exists());
    site.write("end", "");
    let job = server.list("/sessions?agent=a", "sessions").await.remove(0);
    assert_eq!(server.ended(job["id"].as_str().unwrap()).await["status"], "succeeded");
}
