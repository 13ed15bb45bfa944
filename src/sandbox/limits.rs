//! `sandbox.limits`: holding a command to them, and saying which one it has passed.

use std::{
    io,
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use tickd_config::{Problem, ResourceLimits, Sandbox, Severity, Workspace};

use super::{
    availability::{Level, level},
    cgroup::{self, Cgroup},
    preparations::Bounds,
    scratch::Scratch,
};

const MEASURE_TEMP_EVERY: Duration = Duration::from_millis(100);
/// In lower case.
const OUT_OF_MEMORY: [&str; 7] = [
    "cannot allocate",
    "memoryerror",
    "out of memory",
    "memory exhausted",
    "bad_alloc",
    "allocation failed",
    "memory allocation of",
];
const OUT_OF_PROCESSES: [&str; 4] =
    ["resource temporarily unavailable", "can't start new thread", "cannot fork", "eagain"];

/// What holds commands to their limits on memory and processes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Limiter {
    Cgroup,
    Rlimits,
}

impl Limiter {
    /// In this process. `None` for a sandbox that has no such limit.
    pub fn of(sandbox: &Sandbox) -> Option<Self> {
        let ResourceLimits { memory, processes, .. } = sandbox.limits;
        let own = if cgroup::is_available() { Self::Cgroup } else { Self::Rlimits };
        (memory.is_some() || processes.is_some()).then_some(own)
    }
}

/// The count of processes is a user's, and so is the command's own only in a user namespace. Root is exempt.
fn can_count_by_rlimit(sandbox: &Sandbox) -> bool {
    level(sandbox) == Level::Full && !rustix::process::getuid().is_root()
}

/// With the cgroup, which must be kept until the command is gone.
pub fn bounds(sandbox: &Sandbox) -> io::Result<(Option<Bounds>, Option<Cgroup>)> {
    if Limiter::of(sandbox).is_none() {
        return Ok((None, None));
    }
    // bubblewrap's first process, or else the guard with its threads.
    let own_processes = if level(sandbox) == Level::Full { 1 } else { 4 };
    if let Some(group) = Cgroup::create(&sandbox.limits, own_processes)? {
        return Ok((Some(Bounds::Cgroup(group.path.clone())), Some(group)));
    }
    let processes = sandbox.limits.processes.filter(|_| can_count_by_rlimit(sandbox));
    let bounds = Bounds::Rlimits {
        data_bytes: sandbox.limits.memory.map(|memory| memory.as_u64()),
        processes: processes.map(|most| (most + own_processes).into()),
    };
    Ok((Some(bounds), None))
}

fn named(key: &str, value: Option<impl std::fmt::Display>) -> Option<String> {
    Some(format!("`sandbox.limits.{key}` ({})", value?))
}

/// The kernel has counted it.
pub fn passed(limits: &ResourceLimits, group: &Cgroup) -> Option<String> {
    let memory = named("memory", limits.memory).filter(|_| group.ran_out_of_memory());
    memory.or_else(|| named("processes", limits.processes).filter(|_| group.ran_out_of_processes()))
}

/// Nothing counts what an rlimit or a full folder in memory has refused, so this goes by what the command printed.
pub fn seems_passed(limits: &ResourceLimits, printed: &str) -> Option<String> {
    let printed = printed.to_lowercase();
    let says = |signs: &[&str]| signs.iter().any(|sign| printed.contains(sign));
    let by_rlimits = !cgroup::is_available();
    let suspects = [
        named("memory", limits.memory).filter(|_| by_rlimits && says(&OUT_OF_MEMORY)),
        named("processes", limits.processes).filter(|_| by_rlimits && says(&OUT_OF_PROCESSES)),
        named("temp", limits.temp).or(named("memory", limits.memory)).filter(|_| says(&["no space left on device"])),
    ];
    suspects.into_iter().flatten().next()
}

async fn is_temp_over(scratch: &Scratch, most: ByteSize) -> bool {
    let scratch = scratch.clone();
    tokio::task::spawn_blocking(move || scratch.bytes()).await.is_ok_and(|bytes| bytes > most.as_u64())
}

/// The folder is on disk and outlasts each command, so it is measured. With no limit this never returns.
pub async fn until_temp_is_over(scratch: &Scratch, most: Option<ByteSize>) {
    let Some(most) = most else { return std::future::pending().await };
    let mut pause = MEASURE_TEMP_EVERY;
    loop {
        tokio::time::sleep(pause).await;
        let began = Instant::now();
        if is_temp_over(scratch, most).await {
            return;
        }
        pause = MEASURE_TEMP_EVERY.max(began.elapsed() * 10);
    }
}

pub fn temp_passed(most: ByteSize) -> String {
    format!("`sandbox.limits.temp` ({most}), so the temp folder has been emptied")
}

/// What is in force for the agents that have limits. `server` is that of a server which runs apart from this process.
pub fn problems(workspace: &Workspace, server: Option<Limiter>) -> Vec<Problem> {
    let limited = workspace.entries.values().filter_map(|entry| {
        let sandbox = &entry.agent.as_ref()?.sandbox;
        let own = Limiter::of(sandbox)?;
        let note = |message| Problem { severity: Severity::Note, ..Problem::warning("sandbox.limits", message) };
        Some(match server.unwrap_or(own) {
            Limiter::Cgroup => note("a cgroup holds each command to them"),
            Limiter::Rlimits if sandbox.limits.processes.is_some() && !can_count_by_rlimit(sandbox) => Problem::warning(
                "sandbox.limits",
                "rlimits are in force, which cannot limit `processes` for root or without bubblewrap; run tickd from \
                 the unit that `tickd service` prints, to get cgroups",
            ),
            Limiter::Rlimits => note(
                "rlimits are in force, so `memory` holds for each process and not for their sum; the unit that \
                 `tickd service` prints gets cgroups",
            ),
        })
    });
    let mut distinct = Vec::new();
    for problem in limited {
        if !distinct.contains(&problem) {
            distinct.push(problem);
        }
    }
    distinct
}
