//! supyagent 0.5.12 on the same mock, if it is on `PATH`.

use std::{fs, io::ErrorKind, process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::{process::Command, time::sleep};

use crate::{
    machine,
    rig::{Mock, scratch},
    row,
};

pub async fn supyagent() -> Result<()> {
    // Its cheapest tool, which also runs in its own process.
    let folder = scratch()?;
    let mock = Mock::start("list_processes", Duration::ZERO).await?;
    fs::create_dir(folder.path().join("agents"))?;
    let agent = "name: d\ntype: daemon\nmodel: {provider: openai/mock}\nsystem_prompt: You are a monitor.\nmemory: \
                 {auto_extract: false}\nschedule: {interval: 0.2s, prompt: Check.}\n";
    fs::write(folder.path().join("agents/d.yaml"), agent)?;
    let mut command = Command::new("supyagent");
    command
        .args(["daemon", "d"])
        .current_dir(folder.path())
        .kill_on_drop(true)
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
        .env_clear()
        .env("PATH", std::env::var("PATH")?)
        .env("HOME", folder.path())
        .env("LITELLM_LOCAL_MODEL_COST_MAP", "True");
    command.env("OPENAI_API_BASE", format!("{}/v1", mock.url)).env("OPENAI_API_KEY", "mock");
    let child = match command.env("SUPYAGENT_SERVICE_URL", &mock.url).env("SUPYAGENT_SERVICE_API_KEY", "mock").spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            row("supyagent", "not installed");
            return Ok(());
        }
        spawned => spawned?,
    };
    let pid = child.id().context("supyagent has exited")?;
    for waited in 0.. {
        ensure!(waited < 120, "supyagent did not tick");
        sleep(Duration::from_secs(1)).await;
        if mock.firsts().len() >= 3 {
            break;
        }
    }
    let before = (machine::cpu(pid)?, mock.firsts().len());
    sleep(Duration::from_secs(8)).await;
    let each = (machine::cpu(pid)? - before.0) / (mock.firsts().len() - before.1).max(1) as u32;
    row(
        "supyagent: CPU per tick, one at a time; RSS",
        format!("{each:.1?}; {:.0} MiB", machine::mebibytes(pid, "VmRSS")?),
    );
    Ok(())
}
