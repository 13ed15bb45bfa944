//! The process that stands between the server and each command.
//!
//! It outlives a killed or stopped server, so it is what ends the command and all its descendants: when the
//! command exits, when the server's pipe closes, or when the server's lease runs out.

use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{self, Pid, Signal, WaitOptions};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::gate::Gate;
use super::preparations::Preparations;

/// The first argument that makes the executable a guard.
pub const WORD: &str = "__guard";
pub const KILLED: u8 = 137;
pub const MARK: char = '>';
const NICENESS: i32 = 10;
const OOM_SCORE: &str = "/proc/self/oom_score_adj";

/// The first line on its standard input. Each further line is a new `lease`, unless it is relayed.
#[derive(Default, Serialize, Deserialize)]
pub struct LaunchSpec {
    pub argv: Vec<String>,
    /// For the command alone, so that no variable of an agent's acts on the guard.
    pub env: Vec<(String, String)>,
    pub stdin: Input,
    /// If set, Landlock refuses writes anywhere else.
    pub writable: Option<Vec<PathBuf>>,
    /// By [`monotonic`].
    pub lease: Option<Duration>,
    pub is_bubblewrap: bool,
    pub preparations: Preparations,
}

#[derive(Default, Serialize, Deserialize)]
pub enum Input {
    #[default]
    Empty,
    File(PathBuf),
    /// The rest of the guard's own.
    Relayed,
    /// Those of the guard's own lines that begin with [`MARK`].
    Marked,
}

/// A clock that all processes share, and that nobody sets.
pub fn monotonic() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}

enum News {
    Exited(u8),
    Lease(Duration),
    Hangup,
}

/// On Linux this name keeps working after an upgrade has replaced the file.
pub(super) fn executable() -> PathBuf {
    if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe().unwrap_or_default() }
}

pub fn main() -> ExitCode {
    ExitCode::from(watch().unwrap_or_else(|error| {
        eprintln!("{error}");
        if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    }))
}

fn start(spec: LaunchSpec) -> io::Result<Child> {
    let LaunchSpec { argv, env, stdin, writable, is_bubblewrap, preparations, .. } = spec;
    let (program, arguments) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let input = match stdin {
        Input::Empty => Stdio::null(),
        Input::File(path) => File::open(path)?.into(),
        Input::Relayed | Input::Marked => Stdio::piped(),
    };
    let mut command = Command::new(program);
    let gate = (is_bubblewrap && !preparations.is_empty()).then(|| Gate::before(&mut command)).transpose()?;
    if let Some(bounds) = preparations.bounds.as_ref().filter(|_| gate.is_none()) {
        bounds.put_on(process::getpid())?;
    }
    // The command inherits these, and so gives way to the server for the CPU and for memory.
    let _ = process::nice(NICENESS);
    let _ = std::fs::write(OOM_SCORE, "1000");
    platform::prepare(writable)?;
    let child = command.args(arguments).envs(env).stdin(input).process_group(0).spawn();
    let mut child = child.map_err(|error| io::Error::new(error.kind(), format!("{program}: {error}")))?;
    let _ = std::fs::write(OOM_SCORE, "0");
    if let Some(gate) = gate {
        gate.open(&mut child, &preparations)?;
    }
    Ok(child)
}

fn watch() -> io::Result<u8> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let spec: LaunchSpec = serde_json::from_str(&line)?;
    let mut lease = spec.lease;
    if lease.is_some_and(|end| end <= monotonic()) {
        return Ok(KILLED);
    }
    let relays_all = matches!(spec.stdin, Input::Relayed);
    let mut child = start(spec)?;
    let pid = Pid::from_child(&child);

    let (tell, news) = mpsc::channel();
    let tell_exit = tell.clone();
    std::thread::spawn(move || {
        // Orphans are reaped along the way.
        while let Ok(Some((ended, status))) = process::wait(WaitOptions::empty()) {
            if ended == pid {
                let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                let _ = tell_exit.send(News::Exited(code.unwrap_or(1) as u8));
                return;
            }
        }
    });
    std::thread::spawn(move || {
        let program = child.stdin.take().map(relay);
        for line in io::stdin().lock().split(b'\n').map_while(Result::ok) {
            let for_the_program = if relays_all { Some(&line[..]) } else { line.strip_prefix(&[MARK as u8]) };
            if let Some((line, program)) = for_the_program.zip(program.as_ref()) {
                let _ = program.send([line, b"\n"].concat());
                continue;
            }
            let Ok(end) = serde_json::from_slice(&line) else { break };
            tell.send(News::Lease(end))?;
        }
        tell.send(News::Hangup)
    });
    let code = loop {
        match news.recv_timeout(lease.map_or(Duration::MAX, |end| end.saturating_sub(monotonic()))) {
            Ok(News::Lease(end)) => lease = Some(end),
            Ok(News::Exited(code)) => break code,
            Ok(News::Hangup) | Err(_) => break KILLED,
        }
    };
    let _ = process::kill_process_group(pid, Signal::KILL);
    // Those that left the group become this process's children as their parents die.
    while let children @ [_, ..] = &platform::children()[..] {
        for child in children {
            let _ = process::kill_process(*child, Signal::KILL);
        }
        for child in children {
            let _ = process::waitpid(Some(*child), WaitOptions::empty());
        }
    }
    Ok(code)
}

/// On a thread of its own, so that the end of our input is seen even if the program has stopped reading.
fn relay(mut pipe: ChildStdin) -> mpsc::Sender<Vec<u8>> {
    let (pass, lines) = mpsc::channel::<Vec<u8>>();
    std::thread::spawn(move || lines.iter().try_for_each(|line| pipe.write_all(&line)));
    pass
}

#[cfg(target_os = "linux")]
mod platform {
    use std::{fs, io, path::PathBuf};

    use landlock::{
        ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, RulesetStatus, path_beneath_rules,
    };
    use rustix::process::{self, Pid};

    pub fn prepare(writable: Option<Vec<PathBuf>>) -> io::Result<()> {
        process::set_child_subreaper(Some(process::getpid()))?;
        let Some(writable) = writable else { return Ok(()) };
        let writes = AccessFs::from_write(ABI::V3);
        let restrict = || -> Result<_, RulesetError> {
            Ruleset::default()
                .handle_access(writes)?
                .create()?
                .add_rules(path_beneath_rules(writable, writes))?
                .restrict_self()
        };
        match restrict().map_err(io::Error::other)?.ruleset {
            RulesetStatus::NotEnforced => Err(io::Error::other("this kernel has no Landlock")),
            _ => Ok(()),
        }
    }

    pub fn children() -> Vec<Pid> {
        let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
        let lists: String =
            threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
        lists.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::{io, path::PathBuf};

    pub fn prepare(writable: Option<Vec<PathBuf>>) -> io::Result<()> {
        writable.map_or(Ok(()), |_| Err(io::Error::other("this system has no Landlock")))
    }

    pub fn children() -> Vec<rustix::process::Pid> {
        Vec::new()
    }
}
