//! Starting one program under a guard, within a sandbox. It all blocks.

use std::{io, path::Path, process::Stdio};

use tickd_config::{Network, Sandbox};
use tokio::process::{Child, Command};

use super::{
    availability::{self, Level},
    cgroup::Cgroup,
    confinement,
    covers::Covers,
    guard::{self, LaunchSpec},
    limits,
    paths::{Access, Paths},
    placeholders::Placeholders,
    proxy::Proxy,
    relays,
    scratch::Scratch,
};

/// A guard that waits for its orders, which are the first line to write to it.
pub struct Started {
    pub child: Child,
    pub orders: String,
    pub fittings: Fittings,
}

/// What a sandbox needs until its guard has ended. Dropping it blocks.
#[derive(Default)]
pub struct Fittings {
    pub proxy: Option<Proxy>,
    pub cgroup: Option<Cgroup>,
    placeholders: Option<Placeholders>,
    covers: Option<Covers>,
}

/// `placeholders` are there if the sandbox is a full one, and the paths need them.
pub fn confined(
    mut spec: LaunchSpec,
    sandbox: &Sandbox,
    paths: &Paths,
    scratch: &Scratch,
    placeholders: Option<Placeholders>,
) -> io::Result<Started> {
    let mut fittings = Fittings { placeholders, ..Fittings::default() };
    if let Some(refusal) = availability::refusal(sandbox) {
        return Err(io::Error::other(refusal));
    }
    spec.env.push(("TMPDIR".into(), scratch.path.to_string_lossy().into()));
    (spec.preparations.bounds, fittings.cgroup) = limits::bounds(sandbox)?;
    match availability::level(sandbox) {
        Level::Full => {
            let covers = fittings.covers.insert(Covers::new(scratch.covers()));
            let options =
                confinement::bubblewrap(sandbox, paths, &scratch.path, fittings.placeholders.as_mut(), covers)?;
            spec.argv.splice(..0, options);
            spec.is_bubblewrap = true;
            if let Network::Hosts(rules) = &sandbox.network {
                let (proxy, listening) = Proxy::open(sandbox, rules, covers.folder()?)?;
                fittings.proxy = Some(proxy);
                spec.preparations.listening = Some(listening);
                spec.env.insert(0, relays::npm_cache(&scratch.path));
                spec.env.extend(relays::variables());
            }
        }
        Level::Partial => {
            let rules = paths.rules.iter().filter(|(_, rule)| rule.access == Access::Write);
            spec.writable = Some(rules.map(|(path, _)| path.clone()).chain(["/dev/null".into()]).collect());
        }
        Level::None => {}
    }
    Ok(Started { fittings, ..unconfined(&spec, &paths.root)? })
}

pub fn unconfined(spec: &LaunchSpec, folder: &Path) -> io::Result<Started> {
    let orders = serde_json::to_string(spec)? + "\n";
    let mut guard = Command::new(guard::executable());
    // In a group of its own, so that Ctrl+C at the server's terminal does not reach it.
    guard.arg(guard::WORD).env_clear().current_dir(folder).process_group(0);
    let child = guard.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    Ok(Started { child, orders, fittings: Fittings::default() })
}
