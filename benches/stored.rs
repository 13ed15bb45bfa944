//! Intake, and reads from a store that holds a long history.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use jiff::Timestamp;
use tickd::stores::Embedded;
use tickd_actors::ledger::{Ledger, Tx};
use tickd_actors::ports::Clock;
use tickd_actors::records::{Mode, Note, Outcome, Session, Trigger, Usage};
use tickd_actors::rules::bill::Line;
use tickd_actors::rules::phase::{self, Move};
use tickd_config::{Overrides, Slots, Workspace};
use uuid::Uuid;

use crate::machine::{self, quantile, timed};
use crate::rig::{Rig, Server, TOKEN};
use crate::row;

struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }
}

async fn quiet() -> Result<Rig> {
    let rig = Rig::new(100, "memory_read", Duration::ZERO).await?;
    rig.configure("interval: off, wake_on_event: false", "")?;
    Ok(rig)
}

/// Writes records straight into the store, since running a million ticks would take too long.
async fn filled(count: usize, mut add: impl FnMut(&mut Tx, usize)) -> Result<Rig> {
    let rig = quiet().await?;
    rig.start().await?.kill().await?;
    let store = Arc::new(Embedded::open(&rig.folder.path().join(".tickd/tickd.redb"))?);
    let workspace = Workspace::load(rig.folder.path(), tickd::catalog().into(), Overrides::default());
    let ledger = Ledger::new(store, Arc::new(SystemClock), workspace.map_err(|problems| anyhow!("{problems:?}"))?);
    for batch in 0..count / 5000 {
        let mut tx = Tx::default();
        (0..5000).for_each(|index| add(&mut tx, batch * 5000 + index));
        ledger.commit(tx).await?;
    }
    Ok(rig)
}

async fn send_events(server: &Server, count: usize, body: &'static str) -> Result<()> {
    let connections = (0..64).map(async |first| {
        for _ in (first..count).step_by(64) {
            let post = server.http.post(format!("{}/agents/d0/inbox", server.url)).bearer_auth(TOKEN);
            post.body(body).send().await?.error_for_status()?.bytes().await?;
        }
        anyhow::Ok(())
    });
    futures_util::future::try_join_all(connections).await.map(drop)
}

/// All in one inbox, each with a time that is far off.
pub async fn waiting(count: usize) -> Result<()> {
    let rig = quiet().await?;
    let server = rig.start().await?;
    send_events(&server, count, r#"{"summary":"Look again","notBefore":"2999-01-01"}"#).await?;
    tokio::time::sleep(Duration::from_secs(3)).await;
    let window = Duration::from_secs(60);
    let before = machine::cpu(server.pid)?;
    tokio::time::sleep(window).await;
    let used = machine::cpu(server.pid)? - before;
    row(format!("idle CPU in {window:?}, with {count} events that wait for their time"), format!("{used:.0?}"));
    Ok(())
}

pub async fn events(count: usize) -> Result<()> {
    let rig = quiet().await?;
    let server = rig.start().await?;
    let began = Instant::now();
    send_events(&server, count, r#"{"type":"order","summary":"A new order","payload":{"id":1234,"items":3}}"#).await?;
    row(
        format!("durable events a second, {count} over 64 connections"),
        format!("{:.0}", count as f64 / began.elapsed().as_secs_f64()),
    );
    Ok(())
}

pub async fn sessions(count: usize) -> Result<()> {
    let now = Timestamp::now();
    let rig = filled(count, |tx, index| {
        let at = now - Duration::from_secs((count - index) as u64);
        let session = Session::new(Uuid::now_v7(), &format!("d{}", index % 100), Mode::Daemon, Trigger::Schedule, at);
        let end = Move::End(Outcome::Succeeded("All is well.".into()));
        tx.put(&phase::after(session.for_slots(Slots::one(at), None), end, at));
    });
    let rig = rig.await?;
    let server = rig.start().await?;
    let pages = timed(200, async |index| {
        let page = server
            .get(&if index % 2 == 0 { "/sessions".into() } else { format!("/sessions?agent=d{}", index / 2) })
            .await?;
        ensure!(page.matches("All is well.").count() == 100, "a page was short");
        Ok(())
    });
    let page = quantile(pages.await?, 0.95);
    server.kill().await?;
    row(
        format!("{count} stored sessions: a page of 100, p95; start after kill -9"),
        format!("{page:.1?}; {:.0?}", rig.start().await?.ready_after),
    );
    Ok(())
}

pub async fn memory(count: usize) -> Result<()> {
    // As in real text, a few words are very common and most are rare.
    let mut random = fastrand::Rng::with_seed(1);
    let mut words = move |count| {
        (0..count).map(|_| format!("w{}", 20_000f64.powf(random.f64()) as u32)).collect::<Vec<_>>().join(" ")
    };
    let rig = filled(count, |tx, _| {
        let note = Note {
            exposure: None,
            id: Uuid::now_v7(),
            agent: None,
            author: "d0".into(),
            subject: None,
            content: words(20),
            created_at: Timestamp::now(),
        };
        tx.add_note(&note);
    });
    let rig = rig.await?;
    let server = rig.start().await?;
    let mut times = timed(301, async |_| server.get(&format!("/memory?q={}", words(3))).await.map(drop)).await?;
    let first = times.remove(0);
    row(
        format!("memory search in {count} notes: p95; the first, which builds the index"),
        format!("{:.1?}; {first:.1?}", quantile(times, 0.95)),
    );
    Ok(())
}

/// Each agent has spent on each day of a year that begins and ends in the middle of a month.
pub async fn bill(agents: usize) -> Result<()> {
    let days = Vec::from_iter(jiff::civil::date(2025, 1, 2).series(jiff::Span::new().days(1)).take(365 + 29));
    let usage = Usage { input_tokens: 300, cost_usd: Some(0.01), ..Usage::default() };
    let rig = filled((agents * days.len()).next_multiple_of(5000), |tx, index| {
        if let Some(day) = days.get(index / agents) {
            tx.bill(
                *day,
                Line { agent: &format!("d{}", index % agents), model: "mock/instant", is_rehearsal: false },
                usage,
            );
        }
    });
    let rig = rig.await?;
    let server = rig.start().await?;
    for by in ["agent", "model", "day"] {
        let began = Instant::now();
        let bill = server.get(&format!("/costs?from=2025-01-16&to=2026-01-15&by={by}")).await?;
        ensure!(bill.contains(&format!("\"tokens\":{}", agents * 365 * 300)), "the total is wrong");
        row(format!("a year's bill for {agents} agents, by {by}"), format!("{:.0?}", began.elapsed()));
    }
    Ok(())
}
