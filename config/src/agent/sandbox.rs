//! An agent's `sandbox` section, supyagent's spellings included.

use std::collections::BTreeMap;

use bytesize::ByteSize;

use crate::{
    Network,
    read::section::{self, Section},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enforcement {
    Off,
    BestAvailable,
    Required,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sandbox {
    pub enforcement: Enforcement,
    pub network: Network,
    pub limits: ResourceLimits,
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub private_hosts: Vec<String>,
    pub host_processes: bool,
    pub(crate) allow_shell: bool,
    pub(crate) env: BTreeMap<String, String>,
}

/// Of each command, with all its descendants.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ResourceLimits {
    pub memory: Option<ByteSize>,
    pub processes: Option<u32>,
    pub temp: Option<ByteSize>,
}

impl ResourceLimits {
    fn read(mut s: Section<'_>) -> Self {
        let mut size = |key, least: ByteSize| {
            s.parsed(key, |text| {
                let size = text.trim().parse().ok().filter(|size| (least..=ByteSize::pib(1)).contains(size));
                size.ok_or(format!("`{text}` will not do; write a size of at least {least}, as in 512MiB or 2GiB"))
            })
        };
        Self {
            memory: size("memory", ByteSize::mib(16)),
            temp: size("temp", ByteSize::kib(64)),
            processes: s.count("processes", 1..=1_000_000),
        }
    }
}

impl Default for Sandbox {
    fn default() -> Self {
        Self {
            enforcement: Enforcement::BestAvailable,
            network: Network::Open,
            limits: ResourceLimits::default(),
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
        s.inert(&["image", "runtime", "setup_commands"], "commands use the host's own programs");
        s.inert(&["memory_limit"], "use `sandbox.limits.memory`");
        s.inert(&["extra_mounts"], "list the paths under `sandbox.read` or `sandbox.write`");
        let enforcement = s.parsed("enabled", |text| match section::flag(text) {
            Ok(true) => Ok(Enforcement::BestAvailable),
            Ok(false) => Ok(Enforcement::Off),
            Err(_) if text.eq_ignore_ascii_case("required") => Ok(Enforcement::Required),
            Err(_) => Err(format!("`{text}` is not a choice here; use true, false or required")),
        });
        let network = s.get("network", Network::parse);
        if enforcement == Some(Enforcement::Off) && network == Some(Network::Closed) {
            s.warn("network", "cannot stop commands while `sandbox.enabled` is false; turn the sandbox on");
        }
        Self {
            enforcement: enforcement.unwrap_or(Enforcement::BestAvailable),
            network: network.unwrap_or(Network::Open),
            limits: ResourceLimits::read(s.section("limits")),
            read: s.texts("read"),
            write: s.texts("write"),
            private_hosts: s.texts("private_hosts"),
            host_processes: s.flag("host_processes").unwrap_or(false),
            allow_shell: s.flag("allow_shell").unwrap_or(true),
            env: s.text_map("env"),
        }
    }
}
