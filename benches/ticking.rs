//! Daemons at rest and at work. A tick is two model calls and one tool.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use tickd_actors::util::time::elapsed;
use tokio::time::sleep;

use crate::machine::{self, mebibytes, quantile, timed};
use crate::rig::{IN_PROCESS, Rig, SECOND, Server};
use crate::row;

pub async fn idle(daemons: usize) -> Result<()> {
    let rig = Rig::new(daemons, IN_PROCESS, Duration::ZERO).await?;
    rig.configure("cron: '0 3 29 2 *'", "")?;
    let server = rig.start().await?;
    sleep(SECOND * (3 + daemons as u32 / 5000)).await;
    let before = machine::cpu(server.pid)?;
    let window = SECOND * if daemons > 1000 { 20 } else { 2 };
    sleep(window).await;
    let load = (machine::cpu(server.pid)? - before).as_secs_f64() / window.as_secs_f64() * 100.0;
    let rss = mebibytes(server.pid, "VmRSS")?;
    let first = server.ready_after;
    let own = mebibytes(server.pid, "RssAnon")?;
    server.kill().await?;
    row(
        format!("start to ready, {daemons} daemon(s): first start; later"),
        format!("{first:.1?}; {:.1?}", rig.start().await?.ready_after),
    );
    row(
        format!("idle, {daemons} daemon(s): RSS; what is not mapped files; CPU"),
        format!("{rss:.1} MiB; {own:.1} MiB; {load:.2}% of a core"),
    );
    Ok(())
}

pub async fn cpu() -> Result<()> {
    for (daemons, interval, tool, what) in [
        (1, "50ms", IN_PROCESS, "one at a time"),
        (20, "1s", IN_PROCESS, "20 due together"),
        (200, "1s", IN_PROCESS, "200 due together"),
        (1, "100ms", "bash", "with a sandboxed shell call"),
    ] {
        let rig = Rig::new(daemons, tool, Duration::ZERO).await?;
        rig.configure(&format!("interval: {interval}"), "")?;
        let server = rig.start().await?;
        sleep(SECOND * 3 / 2).await;
        let before = (machine::cpu(server.pid)?, server.ticks("succeeded").await?);
        sleep(SECOND * 8).await;
        let used = machine::cpu(server.pid)? - before.0;
        let ticks = server.ticks("succeeded").await? - before.1;
        row(format!("CPU per tick, {what}"), format!("{:.2?}", used / ticks as u32));
    }
    Ok(())
}

/// Needs strace.
pub async fn syncs() -> Result<()> {
    for (tool, what) in [(IN_PROCESS, "one at a time"), ("bash", "with a sandboxed shell call")] {
        let rig = Rig::new(1, tool, Duration::ZERO).await?;
        rig.configure("interval: off", "")?;
        let server = rig.start().await?;
        let file = rig.folder.path().join("syncs");
        let mut strace = tokio::process::Command::new("strace");
        strace.args(["-fqq", "-e", "trace=fsync,fdatasync", "-p", &server.pid.to_string(), "-o"]).arg(&file);
        let mut strace = strace.spawn().context("strace cannot be run")?;
        sleep(SECOND).await;
        let ticks = 500;
        for tick in 1..=ticks {
            let trigger = server.http.post(format!("{}/agents/d0/daemon/trigger", server.url));
            trigger.bearer_auth(crate::rig::TOKEN).send().await?.error_for_status()?;
            server.until_succeeded(tick).await?;
        }
        server.kill().await?;
        strace.wait().await?;
        let syncs = std::fs::read_to_string(file)?.matches("sync(").count();
        row(format!("syncs per tick, {what}"), format!("{:.2}", syncs as f64 / ticks as f64));
    }
    Ok(())
}

/// From the request to its answer, so that what its command waits for counts too.
pub async fn shell() -> Result<()> {
    let hosts = "workdir: own\nsandbox: {network: [api.example.com, '*.example.org', '127.0.0.1:5432']}";
    for (keys, what) in
        [("", "in the workspace"), ("workdir: own", "in a `workdir`"), (hosts, "there, with a list of hosts")]
    {
        let rig = Rig::new(1, "bash", Duration::ZERO).await?;
        let file = rig.folder.path().join("agents/d0.yaml");
        std::fs::write(&file, std::fs::read_to_string(&file)? + keys)?;
        rig.configure("interval: off", "")?;
        let server = rig.start().await?;
        let chat = crate::rig::client()?.post(format!("{}/agents/d0/chat", server.url)).bearer_auth(crate::rig::TOKEN);
        let chat = chat.body(r#"{"message": "Check."}"#);
        let once = async |_| {
            let reply = chat.try_clone().context("the request cannot be repeated")?.send().await?;
            Ok(reply.error_for_status()?.bytes().await.map(drop)?)
        };
        row(
            format!("a run with one shell call, median, {what}"),
            format!("{:.1?}", quantile(timed(200, once).await?, 0.5)),
        );
    }
    Ok(())
}

pub async fn latency() -> Result<()> {
    let rig = Rig::new(1, IN_PROCESS, Duration::ZERO).await?;
    rig.configure("cron: '* * * * * *'", "")?;
    let _server = rig.start().await?;
    sleep(SECOND * 15).await;
    let late = rig.mock.firsts().iter().map(|at| Duration::from_nanos(at.subsec_nanosecond() as u64)).collect();
    row("due time to first model request, median", format!("{:.1?}", quantile(late, 0.5)));
    Ok(())
}

/// Starts a server whose daemons are all due in one second, and returns at that second.
async fn all_due(rig: &Rig, daemons: usize, settings: &str) -> Result<(Server, Timestamp)> {
    let due = Timestamp::from_second(Timestamp::now().as_second() + 3 + daemons as i64 / 3000)?;
    rig.configure(&format!("cron: '{}'", due.strftime("%S %M %H * * *")), settings)?;
    let server = rig.start().await?;
    sleep(elapsed(Timestamp::now(), due)).await;
    Ok((server, due))
}

pub async fn burst(daemons: usize) -> Result<()> {
    let rig = Rig::new(daemons, IN_PROCESS, Duration::ZERO).await?;
    let (server, due) = all_due(&rig, daemons, "max_concurrent_ticks: 256").await?;
    server.until_succeeded(daemons).await?;
    let figure = format!("{:.2?}; peak RSS {:.0} MiB", elapsed(due, Timestamp::now()), mebibytes(server.pid, "VmHWM")?);
    row(format!("{daemons} due in one second, all succeeded"), figure);
    Ok(())
}

pub async fn in_flight(ticks: usize) -> Result<()> {
    let rig = Rig::new(ticks, IN_PROCESS, SECOND * 5).await?;
    let (server, _) = all_due(&rig, ticks, &format!("max_concurrent_ticks: {ticks}")).await?;
    let url = format!("{}/health", server.url);
    let http = crate::rig::client()?;
    let began = Instant::now();
    let probe = async move || {
        let mut times = Vec::new();
        while began.elapsed() < SECOND * 10 {
            let once = async |_| Ok(http.get(&url).send().await?.error_for_status()?.bytes().await.map(drop)?);
            times.extend(timed(1, once).await?);
            sleep(Duration::from_millis(10)).await;
        }
        anyhow::Ok(times)
    };
    // On a thread of its own, so that it does not time its wait behind the mock's work.
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    let times = tokio::task::spawn_blocking(move || runtime()?.block_on(probe())).await??;
    server.until_succeeded(ticks).await?;
    row(
        format!("{ticks} ticks in flight on a 5 s model: peak RSS; /health p99"),
        format!("{:.0} MiB; {:.1?}", mebibytes(server.pid, "VmHWM")?, quantile(times, 0.99)),
    );
    Ok(())
}

pub async fn steady() -> Result<()> {
    let rig = Rig::new(50, IN_PROCESS, Duration::ZERO).await?;
    rig.configure("interval: 1s", "retention: {days: 0.001, min_sessions_per_agent: 10}")?;
    let server = rig.start().await?;
    for minutes in [4, 8, 12, 16, 20] {
        sleep(SECOND * 240).await;
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", server.pid))?.count();
        let file = rig.folder.path().join(".tickd/tickd.redb").metadata()?.len() >> 20;
        let figure = format!(
            "{} ticks; RSS {:.0} MiB; {descriptors} descriptors; file {file} MiB",
            server.ticks("succeeded").await?,
            mebibytes(server.pid, "VmRSS")?
        );
        row(format!("steady ticking, minute {minutes}"), figure);
    }
    Ok(())
}

/// The same daemons from a file each, and from one file with rows.
pub async fn family(daemons: usize) -> Result<()> {
    for has_rows in [false, true] {
        let rig = Rig::new(if has_rows { 1 } else { daemons }, IN_PROCESS, Duration::ZERO).await?;
        rig.configure("cron: '0 3 29 2 *'", "")?;
        if has_rows {
            let file = rig.folder.path().join("agents/d0.yaml");
            std::fs::write(
                &file,
                std::fs::read_to_string(&file)?.replace("monitor", "{{job}}") + "for_each: rows.csv",
            )?;
            let rows = String::from_iter((0..daemons).map(|n| format!("{n},monitor\n")));
            std::fs::write(rig.folder.path().join("rows.csv"), format!("name,job\n{rows}"))?;
        }
        let mut starts = Vec::new();
        for _ in 0..4 {
            let server = rig.start().await?;
            starts.push(server.ready_after);
            server.kill().await?;
        }
        let server = rig.start().await?;
        sleep(SECOND * 5).await;
        let figure = format!("{:.0?}; {:.0} MiB", quantile(starts, 0.5), mebibytes(server.pid, "VmRSS")?);
        row(format!("{daemons} {}: start to ready; idle RSS", if has_rows { "rows" } else { "files" }), figure);
    }
    Ok(())
}

/// All that a browser fetches for the overview, one after the other, after each daemon has ticked.
pub async fn dashboard(daemons: usize) -> Result<()> {
    let rig = Rig::new(daemons, IN_PROCESS, Duration::ZERO).await?;
    let (server, _) = all_due(&rig, daemons, "max_concurrent_ticks: 256").await?;
    server.until_succeeded(daemons).await?;
    let scripts = ["", "pages/"].into_iter().flat_map(|folder| {
        let files = std::fs::read_dir(format!("{}/src/dashboard/{folder}", env!("CARGO_MANIFEST_DIR")))
            .into_iter()
            .flatten()
            .flatten();
        files
            .map(move |file| format!("/assets/{folder}{}", file.file_name().display()))
            .filter(|route| route.ends_with(".js"))
    });
    let routes =
        Vec::from_iter(scripts.chain(["/", "/assets/style.css", "/digest", "/roster", "/status"].map(String::from)));
    let began = Instant::now();
    for route in routes {
        server.get(&route).await?;
    }
    row(format!("the dashboard's first view of {daemons} daemons, all requests"), format!("{:.0?}", began.elapsed()));
    Ok(())
}
