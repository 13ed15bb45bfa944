//! Keeping all agents away from a provider that is down or has asked for a pause.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    records::{Failure, Reason},
    util::time::doubled,
};

/// Failures in a row that make an outage, if more than one agent has seen them.
const OUTAGE: u32 = 5;
/// How long the one call that tests the water keeps the others back.
const PROBE: Duration = Duration::from_secs(10);
const LONGEST: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq)]
pub enum Gate {
    Open,
    /// Another call is finding out; ask again shortly.
    Probing,
    Closed(Duration, Failure),
}

/// Exists from a failure until the next success.
#[derive(Debug)]
pub struct CircuitBreaker {
    first_agent: String,
    shared: bool,
    failures: u32,
    closings: u32,
    closed: Option<(Instant, Failure)>,
    probed_at: Option<Instant>,
}

impl CircuitBreaker {
    pub fn new(agent: &str) -> Self {
        Self { first_agent: agent.into(), shared: false, failures: 0, closings: 0, closed: None, probed_at: None }
    }

    /// `certain`: the provider itself said to stay away. Otherwise one agent's bad requests must not close it for all.
    pub fn failed(&mut self, agent: &str, failure: &Failure, certain: bool, asked: Option<Duration>, now: Instant) {
        self.failures += 1;
        self.shared |= agent != self.first_agent;
        self.probed_at = None;
        // Calls that were already in flight when it closed say nothing new.
        let still_closed = self.closed.as_ref().map(|(until, _)| *until).filter(|until| *until > now);
        if certain || self.shared && self.failures >= OUTAGE {
            let own = || now + doubled(Duration::from_secs(1), self.closings, LONGEST);
            let until = asked.map(|asked| now + asked).max(still_closed).unwrap_or_else(own);
            self.closings += u32::from(still_closed.is_none());
            self.closed = Some((until, failure.clone()));
        }
    }

    /// A success that set out before the provider asked for a pause does not cancel that pause.
    pub fn outlasts_success(&self, now: Instant) -> bool {
        self.closed.as_ref().is_some_and(|(until, failure)| *until > now && failure.reason == Reason::RateLimited)
    }

    pub fn ask(&mut self, now: Instant) -> Gate {
        match &self.closed {
            None => Gate::Open,
            Some((until, failure)) if *until > now => Gate::Closed(*until - now, failure.clone()),
            Some(_) if self.probed_at.is_some_and(|at| now < at + PROBE) => Gate::Probing,
            Some(_) => {
                self.probed_at = Some(now);
                Gate::Open
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_takes_two_agents_and_then_lets_one_call_through_after_each_longer_pause() {
        let mut now = Instant::now();
        let down = Failure::new(Reason::ProviderUnavailable, "down");
        let mut breaker = CircuitBreaker::new("a");
        (0..20).for_each(|_| breaker.failed("a", &down, false, None, now));
        assert_eq!(breaker.ask(now), Gate::Open);
        for pause in [1, 2, 4, 8, 16, 32, 60, 60].map(Duration::from_secs) {
            breaker.failed("b", &down, false, None, now);
            assert_eq!(breaker.ask(now), Gate::Closed(pause, down.clone()));
            now += pause;
            assert_eq!([breaker.ask(now), breaker.ask(now)], [Gate::Open, Gate::Probing]);
        }
    }
}
