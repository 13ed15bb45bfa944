//! The variables that a command gets.

use std::collections::BTreeMap;

use tickd_config::Workspace;

use crate::net::{self, Proxies};

const PASSED_ON: [&str; 10] =
    ["PATH", "HOME", "TZ", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_COLLATE", "LC_MESSAGES", "LC_TIME"];

/// `PATH`, `HOME`, the locale, the zone and the way to the network, then `env`, then the secrets named. Never a key of
/// the server's own.
pub fn environment<'a>(
    workspace: &'a Workspace,
    env: &BTreeMap<String, String>,
    secrets: impl Iterator<Item = &'a str>,
) -> Vec<(String, String)> {
    let reserved = |name: &&str| workspace.settings.reserved_variables().any(|own| own == *name);
    let lookup = |name: &str| Some((name.to_owned(), workspace.secrets.get(name)?.to_owned()));
    let mut variables = Vec::from_iter(PASSED_ON.into_iter().filter_map(lookup));
    for (name, path) in net::AUTHORITY_VARIABLES.into_iter().filter_map(lookup) {
        variables.push((name, workspace.root.join(path).to_string_lossy().into()));
    }
    // Programs prefer one spelling or the other, so an agent's own setting must displace both.
    let is_free = |(name, _): &(String, String)| !env.keys().any(|own| own.eq_ignore_ascii_case(name));
    variables.extend(Proxies::read(&workspace.secrets).for_commands().into_iter().filter(is_free));
    variables.extend(env.clone());
    variables.extend(secrets.filter(|name| !reserved(name)).filter_map(lookup));
    variables
}
