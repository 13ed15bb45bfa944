//! Who gets the next permit to run: first come, first served, within each provider's share.

use std::collections::{BTreeMap, VecDeque};

use tickd_config::Workspace;

struct Waiter<T> {
    /// Across all providers.
    arrival: u64,
    ticket: T,
}

struct ProviderQueue<T> {
    held: usize,
    waiting: VecDeque<Waiter<T>>,
}

pub struct Queues<T> {
    by_provider: BTreeMap<String, ProviderQueue<T>>,
    arrivals: u64,
}

impl<T> Default for Queues<T> {
    fn default() -> Self {
        Self { by_provider: BTreeMap::new(), arrivals: 0 }
    }
}

impl<T> Queues<T> {
    pub fn join(&mut self, provider: String, ticket: T) {
        self.arrivals += 1;
        let queue = self.by_provider.entry(provider).or_insert(ProviderQueue { held: 0, waiting: VecDeque::new() });
        queue.waiting.push_back(Waiter { arrival: self.arrivals, ticket });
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
        let heads = open.filter_map(|(provider, queue)| Some((queue.waiting.front()?.arrival, provider, queue)));
        let (_, provider, queue) = heads.min_by_key(|(arrival, ..)| *arrival)?;
        queue.held += 1;
        Some((provider.clone(), queue.waiting.pop_front()?.ticket))
    }
}

/// A quarter is kept from any one provider, so that one which hangs cannot stop the others.
fn share(provider: &str, workspace: &Workspace) -> usize {
    let all = workspace.settings.max_concurrent_ticks;
    let share = if workspace.providers_in_use > 1 { (all - all.div_ceil(4)).max(1) } else { all };
    workspace.settings.providers.get(provider).and_then(|provider| provider.max_concurrent).unwrap_or(all).min(share)
}
