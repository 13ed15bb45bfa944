//! Sources: how soon an item reaches the model, and what many of them take.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use tickd_actors::util::time::elapsed;
use tokio::time::sleep;

use crate::{
    dovecot::{Dovecot, PASSWORD, plain},
    machine::{mebibytes, quantile},
    rig::{Rig, Server},
    row,
};

/// One daemon with these sources, whose events each get a tick.
async fn start(rig: &Rig, sources: &str) -> Result<Server> {
    rig.configure("interval: off", "")?;
    let agent = rig.folder.path().join("agents/d0.yaml");
    fs::write(&agent, fs::read_to_string(&agent)? + &format!("sources: {{{sources}}}\n"))?;
    fs::write(rig.folder.path().join(".env"), format!("MAIL_PASSWORD={PASSWORD}"))?;
    fs::create_dir(rig.folder.path().join("drop"))?;
    rig.start().await
}

async fn rig() -> Result<Rig> {
    Rig::new(1, "memory_read", Duration::ZERO).await
}

async fn until_all_have_looked(server: &Server) -> Result<()> {
    let began = Instant::now();
    while server.get("/agents/d0/sources").await?.contains(r#""lastLookAt":null"#) {
        ensure!(began.elapsed() < Duration::from_secs(120), "a source does not work");
        sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}

async fn latency(what: &str, source: &str, add: impl Fn(&Rig, usize) -> Result<()>) -> Result<()> {
    let rig = rig().await?;
    let server = start(&rig, &format!("s: {{{source}}}")).await?;
    until_all_have_looked(&server).await?;
    let mut times = Vec::new();
    for number in 0..20 {
        sleep(Duration::from_millis(200)).await;
        let added = Timestamp::now();
        add(&rig, number)?;
        server.until_succeeded(number + 1).await?;
        times.push(elapsed(added, rig.mock.firsts()[number]));
    }
    let figure = format!("{:.0?}; {:.0?}", quantile(times.clone(), 0.5), quantile(times, 0.99));
    row(format!("{what} to first model request: median; longest of 20"), figure);
    Ok(())
}

pub async fn files() -> Result<()> {
    let add = |rig: &Rig, number| Ok(fs::write(rig.folder.path().join(format!("drop/{number}")), "a scan")?);
    latency("a settled file", "files: drop/, settle: 0s", add).await
}

pub async fn idle_feeds() -> Result<()> {
    let mut used = Vec::new();
    for count in [0, 1000] {
        let rig = rig().await?;
        let sources = String::from_iter((0..count).map(|n| format!("s{n}: {{feed: '{}/feed?{n}'}},", rig.mock.url)));
        let server = start(&rig, &sources).await?;
        until_all_have_looked(&server).await?;
        sleep(Duration::from_secs(15)).await;
        used.push(mebibytes(server.pid, "VmRSS")?);
    }
    row("RSS that 1,000 idle feeds of 20 entries add", format!("{:.1} MiB", used[1] - used[0]));
    Ok(())
}

pub async fn mail() -> Result<()> {
    let mailbox = |dovecot: &Dovecot| format!("imap: '{}', password_env: MAIL_PASSWORD, backlog: all", dovecot.url());
    let dovecot = Dovecot::start("");
    latency("a new mail", &mailbox(&dovecot), |_, number| {
        dovecot.deliver(plain(number));
        Ok(())
    })
    .await?;

    for mails in [1000, 10_000] {
        let dovecot = Dovecot::start("");
        (0..mails).for_each(|number| dovecot.deliver(plain(number) + &"Some more words.\r\n".repeat(250)));
        let rig = rig().await?;
        let began = Instant::now();
        let server = start(&rig, &format!("s: {{{}}}", mailbox(&dovecot))).await?;
        until_all_have_looked(&server).await?;
        while !server.get("/agents/d0/daemon").await?.contains(r#""pendingEvents":0"#) {
            sleep(Duration::from_millis(200)).await;
        }
        let figure = format!("{:.1?}; {:.0} MiB", began.elapsed(), mebibytes(server.pid, "VmHWM")?);
        row(format!("a backlog of {mails} mails of 4 kB, until all are handled; peak RSS"), figure);
    }
    Ok(())
}
