//! Keeping within a service's rate limits, whichever sinks share them.

use std::{collections::HashMap, sync::LazyLock, time::Duration};

use tickd_actors::util::watched::Watched;
use tokio::time::Instant;

static FREE_FROM: LazyLock<Watched<HashMap<String, Instant>>> = LazyLock::new(Watched::default);

/// Returns when `limit` has had no request for `gap`.
pub async fn keep(limit: String, gap: Duration) {
    let now = Instant::now();
    let turn = FREE_FROM.update(|all| {
        all.retain(|_, free| *free > now);
        let free = all.entry(limit).or_insert(now);
        std::mem::replace(free, *free + gap)
    });
    tokio::time::sleep_until(turn).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn requests_under_one_limit_are_spread_out_and_others_do_not_wait() {
        let began = Instant::now();
        let second = Duration::from_secs(1);
        tokio::join!(keep("a".into(), second), keep("a".into(), second), keep("a".into(), second));
        keep("b".into(), second).await;
        assert_eq!(began.elapsed().as_secs(), 2);
    }
}
