//! Who gets the next permit to run: work that is under way, and then each agent in turn, within each provider's share.

use std::collections::BTreeMap;

use tickd_config::Workspace;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// It has had a permit, and gave it back while it waited for something else.
    UnderWay,
    New,
}

#[derive(Clone)]
pub struct Claim {
    pub provider: String,
    pub agent: String,
    pub urgency: Urgency,
}

/// The lowest goes first, across all providers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    urgency: Urgency,
    /// An agent has one claim in each round.
    round: u64,
    arrival: u64,
}

struct Waiter<T> {
    agent: String,
    ticket: T,
}

struct ProviderQueue<T> {
    held: usize,
    waiting: BTreeMap<Rank, Waiter<T>>,
}

pub struct Queues<T> {
    by_provider: BTreeMap<String, ProviderQueue<T>>,
    arrivals: u64,
    /// The latest that has been served.
    round: u64,
    /// Of each agent that waits, the round of its last claim.
    booked: BTreeMap<String, u64>,
}

impl<T> Default for Queues<T> {
    fn default() -> Self {
        Self { by_provider: BTreeMap::new(), arrivals: 0, round: 0, booked: BTreeMap::new() }
    }
}

impl<T> Queues<T> {
    pub fn join(&mut self, Claim { provider, agent, urgency }: Claim, ticket: T) {
        let mut round = self.round;
        if urgency == Urgency::New {
            let booked = self.booked.entry(agent.clone()).or_default();
            *booked = self.round.max(*booked) + 1;
            round = *booked;
        }
        self.arrivals += 1;
        let queue = self.by_provider.entry(provider).or_insert(ProviderQueue { held: 0, waiting: BTreeMap::new() });
        queue.waiting.insert(Rank { urgency, round, arrival: self.arrivals }, Waiter { agent, ticket });
    }

    pub fn release(&mut self, provider: &str) {
        if let Some(queue) = self.by_provider.get_mut(provider) {
            queue.held -= 1;
        }
    }

    /// The next to get a permit, with its provider, if there is one to give.
    pub fn grant(&mut self, workspace: &Workspace) -> Option<(String, T)> {
        if self.by_provider.values().map(|queue| queue.held).sum::<usize>() >= workspace.settings.max_concurrent_ticks {
            return None;
        }
        let open = self.by_provider.iter_mut().filter(|(provider, queue)| queue.held < share(provider, workspace));
        let heads = open.filter_map(|(provider, queue)| Some((*queue.waiting.keys().next()?, provider, queue)));
        let (rank, provider, queue) = heads.min_by_key(|(rank, ..)| *rank)?;
        let waiter = queue.waiting.remove(&rank)?;
        queue.held += 1;
        self.round = self.round.max(rank.round);
        if self.booked.get(&waiter.agent) == Some(&rank.round) {
            self.booked.remove(&waiter.agent);
        }
        Some((provider.clone(), waiter.ticket))
    }
}

/// A quarter is kept from any one provider, so that one which hangs cannot stop the others.
fn share(provider: &str, workspace: &Workspace) -> usize {
    let all = workspace.settings.max_concurrent_ticks;
    let share = if workspace.providers_in_use > 1 { (all - all.div_ceil(4)).max(1) } else { all };
    workspace.settings.providers.get(provider).and_then(|provider| provider.max_concurrent).unwrap_or(all).min(share)
}
