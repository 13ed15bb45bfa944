//! `init`, `open` and `service`.

use std::{fs, io::Write, path::Path};

use anyhow::{Context, Result, bail};
use tickd_config::Secrets;

use super::{Exit, Global, Invocation, Running, output::done};
use crate::{net, server::state_dir::Claim};

macro_rules! example {
    ($name:literal: $($file:literal),+) => {
        &[$(($file, include_str!(concat!("../../config/examples/", $name, "/", $file)))),+]
    };
}

type Files = &'static [(&'static str, &'static str)];

pub const DEMO: Files = example!(
    "demo": "tickd.yaml", "agents/monitor.yaml", "agents/disk-watch.yaml", "agents/uptime.yaml",
    "scripts/monitor.yaml", "scripts/disk-watch.yaml"
);
const STARTER: Files = example!("starter": "tickd.yaml", "agents/monitor.yaml");

/// Never over a file that is there. Returns the names that it wrote.
pub fn write(root: &Path, files: Files) -> Result<Vec<&'static str>> {
    let mut written = Vec::new();
    for (name, content) in files.iter().filter(|(name, _)| !root.join(name).exists()) {
        let path = root.join(name);
        let create = || {
            fs::create_dir_all(path.parent().unwrap_or(root))
                .and_then(|()| fs::File::create_new(&path)?.write_all(content.as_bytes()))
        };
        create().with_context(|| format!("cannot write {}", path.display()))?;
        written.push(*name);
    }
    Ok(written)
}

pub fn init(global: &Global) -> Exit {
    // A workspace that has agents does not want one more that spends money.
    let has_agents = ["agents", ".veil/agents"]
        .iter()
        .any(|name| fs::read_dir(global.dir.join(name)).is_ok_and(|mut entries| entries.next().is_some()));
    let mut written = write(&global.dir, if has_agents { &STARTER[..1] } else { STARTER })?;
    written.extend(write(&global.dir, &[(".gitignore", ".env\n")])?);
    let words = match written.is_empty() {
        true => "This is a workspace already, so nothing was written.".into(),
        false => format!(
            "Wrote {}.\nNext: put your provider's key in .env (ANTHROPIC_API_KEY=...), then run `tickd check --live` \
             and `tickd start`.",
            written.join(", ")
        ),
    };
    let ignored = fs::read_to_string(global.dir.join(".gitignore")).is_ok_and(|patterns| patterns.contains(".env"));
    let words = if ignored { words } else { format!("{words}\nAdd .env to .gitignore, so that no key is committed.") };
    done(global, &serde_json::json!({"written": written}), &words)
}

/// The token is in the fragment, which a browser sends to no server, so it reaches no log.
pub fn sign_in_link(url: &str, token: &str) -> String {
    format!("{url}/#token={}", form_urlencoded::byte_serialize(token.as_bytes()).collect::<String>())
}

pub async fn open(global: &Global) -> Exit {
    let invocation = Invocation::new(global, &Running::default())?;
    let token = invocation.token()?;
    let Claim::Server(running) = invocation.state.claim().await? else {
        bail!("no server is running here; run `tickd start`")
    };
    let link = sign_in_link(&running.url, &token);
    // The link is not handed to a browser, because other users can read a process's arguments.
    done(global, &serde_json::json!({"url": link}), &link)
}

/// What of this shell's environment the server needs, as `NAME=VALUE`. Everybody can read a unit, so it gets no secret.
fn inherited(invocation: &Invocation) -> Vec<String> {
    let shell = Secrets::of_environment(&invocation.overrides.environment);
    let proxies = net::Proxies::read(&shell);
    if proxies.has_password() {
        eprintln!("The proxy's address holds a password, so it is not in the unit; put it in .env.");
    }
    let path = shell.get("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin");
    let authorities = net::AUTHORITY_VARIABLES.iter().filter_map(|name| Some(format!("{name}={}", shell.get(name)?)));
    let proxies = proxies.for_commands().into_iter().map(|(name, value)| format!("{name}={value}"));
    [format!("PATH={path}")].into_iter().chain(proxies).chain(authorities).collect()
}

pub fn service(global: &Global, user: Option<String>) -> Exit {
    let invocation = Invocation::new(global, &Running::default())?;
    invocation.require_workspace()?;
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%").replace('\n', "\\n"))
    };
    let argument =
        |path: &Path| std::path::absolute(path).map(|path| quoted(&path.to_string_lossy()).replace('$', "$$"));
    let state =
        global.state.as_deref().map(argument).transpose()?.map(|dir| format!(" --state {dir}")).unwrap_or_default();
    let (account, target) = user.map_or((String::new(), "default"), |user| (format!("User={user}\n"), "multi-user"));
    let environment =
        Vec::from_iter(inherited(&invocation).iter().map(|pair| format!("Environment={}\n", quoted(pair)))).concat();
    say!(
        "[Unit]
Description=tickd
Wants=network-online.target
After=network-online.target

[Service]
Type=notify
{account}ExecStart={} -C {}{state} start
ExecReload=/bin/kill -HUP $MAINPID
{environment}\
Restart=on-failure
RestartSec=5
WatchdogSec=60
# Only the server gets SIGTERM, so that running ticks finish. One that takes longer resumes at the next start.
KillMode=mixed
TimeoutStopSec=15min
# Each command gets a cgroup for its `sandbox.limits`, and one that runs out of memory does not stop the server.
Delegate=yes
OOMPolicy=continue

[Install]
WantedBy={target}.target",
        argument(&std::env::current_exe()?)?,
        argument(&invocation.root.canonicalize()?)?,
    );
    Ok(true)
}
