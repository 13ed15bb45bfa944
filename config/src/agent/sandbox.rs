//! An agent's `sandbox` section, supyagent's spellings included.

use std::collections::BTreeMap;

use crate::read::section::{self, Section};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enforcement {
    Off,
    BestAvailable,
    Required,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sandbox {
    pub enforcement: Enforcement,
    pub network: bool,
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub private_hosts: Vec<String>,
    pub host_processes: bool,
    pub(crate) allow_shell: bool,
    pub(crate) env: BTreeMap<String, String>,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self {
            enforcement: Enforcement::BestAvailable,
            network: true,
            read: Vec::new(),
            write: Vec::new(),
            private_hosts: Vec::new(),
            host_processes: false,
            allow_shell: true,
            env: BTreeMap::new(),
        }
    }
}

impl Sandbox {
    pub(crate) fn read(mut s: Section<'_>) -> Self {
        s.inert(&["image", "runtime", "memory_limit", "setup_commands"], "commands use the host's own programs");
        s.inert(&["extra_mounts"], "list the paths under `sandbox.read` or `sandbox.write`");
        let enforcement = s.parsed("enabled", |text| match section::flag(text) {
            Ok(true) => Ok(Enforcement::BestAvailable),
            Ok(false) => Ok(Enforcement::Off),
            Err(_) if text.eq_ignore_ascii_case("required") => Ok(Enforcement::Required),
            Err(_) => Err(format!("`{text}` is not a choice here; use true, false or required")),
        });
        let network = s.parsed("network", |text| match text.to_lowercase().as_str() {
            "none" => Ok(false),
            "bridge" | "host" => Ok(true),
            _ => section::flag(text),
        });
        if enforcement == Some(Enforcement::Off) && network == Some(false) {
            s.warn("network", "cannot stop commands while `sandbox.enabled` is false; turn the sandbox on");
        }
        Self {
            enforcement: enforcement.unwrap_or(Enforcement::BestAvailable),
            network: network.unwrap_or(true),
            read: s.texts("read"),
            write: s.texts("write"),
            private_hosts: s.texts("private_hosts"),
            host_processes: s.flag("host_processes").unwrap_or(false),
            allow_shell: s.flag("allow_shell").unwrap_or(true),
            env: s.text_map("env"),
        }
    }
}
