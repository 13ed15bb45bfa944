//! Which of several servers runs what. Each reaches the same answer from the same leases.

use std::{collections::BTreeSet, sync::Arc};

use tickd_config::StableHash;
use uuid::Uuid;

use crate::records::{Definitions, Lease};

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub lease: Lease,
    pub definitions: Arc<Definitions>,
}

impl Member {
    fn defines(&self, agent: &str) -> bool {
        self.definitions.agents.contains_key(agent)
    }
}

/// The servers as this one last saw them.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    /// `None` on a store that is not shared.
    pub me: Option<Uuid>,
    /// In the order of their ids.
    pub members: Vec<Member>,
}

impl Cluster {
    pub fn is_shared(&self) -> bool {
        self.me.is_some()
    }

    pub fn member(&self, id: Uuid) -> Option<&Member> {
        self.members.iter().find(|member| member.lease.id == id)
    }

    /// Rendezvous hashing, under which few answers change when a server comes or goes.
    fn falls_to_me(&self, name: &str, able: impl Fn(&Member) -> bool) -> bool {
        let weight =
            |lease: &&Lease| (!lease.leaving, StableHash::default().bytes(lease.id.into_bytes()).text(name).finish());
        let candidates = self.members.iter().filter(|member| able(member)).map(|member| &member.lease);
        !self.is_shared() || candidates.max_by_key(weight).map(|lease| lease.id) == self.me
    }

    /// Whether a chore that one server should do falls to this one.
    pub fn owns_chore(&self, chore: &str) -> bool {
        self.falls_to_me(chore, |_| true)
    }

    pub fn defines(&self, agent: &str) -> bool {
        self.members.iter().any(|member| member.defines(agent))
    }

    pub fn should_run(&self, agent: &str) -> bool {
        if self.defines(agent) {
            self.falls_to_me(agent, |member| member.defines(agent))
        } else {
            self.owns_chore(agent)
        }
    }

    /// The agents that the servers do not all define alike.
    pub fn disagreements(&self) -> BTreeSet<&str> {
        let names = self.members.iter().flat_map(|member| member.definitions.agents.keys());
        let differs = |name: &&String| {
            let digests = self.members.iter().map(|member| member.definitions.agents.get(*name));
            BTreeSet::from_iter(digests).len() > 1
        };
        names.filter(differs).map(String::as_str).collect()
    }

    /// Whether everything falls to the same server in both.
    pub fn places_alike(&self, other: &Self) -> bool {
        let decisive = |member: &Member| (member.lease.id, member.lease.definitions_version, member.lease.leaving);
        self.members.iter().map(decisive).eq(other.members.iter().map(decisive))
    }
}
