//! What this machine can do at best, and what a process uses of it.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use crate::{rig::Mock, row};

pub fn quantile(mut times: Vec<Duration>, share: f64) -> Duration {
    times.sort();
    times.get((times.len() as f64 * share) as usize).copied().unwrap_or_default()
}

pub async fn timed(count: usize, mut work: impl AsyncFnMut(usize) -> Result<()>) -> Result<Vec<Duration>> {
    let mut times = Vec::new();
    for index in 0..count {
        let began = Instant::now();
        work(index).await?;
        times.push(began.elapsed());
    }
    Ok(times)
}

/// User and system time, with that of its children that have ended.
pub fn cpu(pid: u32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let fields = stat.rsplit_once(") ").context("an odd stat file")?.1.split(' ').skip(11).take(4);
    Ok(Duration::from_millis(10 * fields.map(str::parse::<u64>).sum::<Result<u64, _>>()?))
}

/// `VmRSS`, `RssAnon`, or `VmHWM` for the peak.
pub fn mebibytes(pid: u32, key: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find(|line| line.starts_with(key)).context("no such figure")?;
    Ok(line.split_whitespace().nth(1).context("no figure")?.parse::<f64>()? / 1024.0)
}

pub async fn floor() -> Result<()> {
    let folder = crate::rig::scratch()?;
    let database = redb::Database::create(folder.path().join("floor"))?;
    let count = 3000;
    let before = cpu(std::process::id())?;
    let commits = timed(count, async |index| {
        let mut write = database.begin_write()?;
        write.set_quick_repair(true);
        write.open_table(redb::TableDefinition::<u64, &[u8]>::new("floor"))?.insert(index as u64, &[0; 256][..])?;
        Ok(write.commit()?)
    });
    let median = quantile(commits.await?, 0.5);
    let each = (cpu(std::process::id())? - before) / count as u32;
    row("floor: one durable commit, median; CPU", format!("{median:.0?}; {each:.0?}"));
    let mock = Mock::start("memory_read", Duration::ZERO).await?;
    let http = crate::rig::client()?;
    let trips = timed(1000, async |_| Ok(http.get(&mock.url).send().await?.bytes().await.map(drop)?));
    row("floor: one loopback round trip, median", format!("{:.0?}", quantile(trips.await?, 0.5)));
    Ok(())
}
