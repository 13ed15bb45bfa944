//! When a model is tried again: by one tick, and by all agents together while its provider is down or rate-limiting.

use std::time::Duration;

use tickd_config::{ModelOptions, ModelRef};
use tokio::time::Instant;

use super::journal;
use crate::{
    records::{Failure, Step},
    task::doubled,
};

/// Failures in a row that make an outage, if more than one agent has seen them.
const OUTAGE: u32 = 5;
/// How long the one call that tests the water keeps the others back.
const PROBE: Duration = Duration::from_secs(10);
const LONGEST: Duration = Duration::from_secs(60);
/// The time that a model gets while a fallback stands ready. Retrying one that hangs would use up the tick.
const PATIENCE: Duration = Duration::from_secs(30);

/// The models to try. A turn stays with the one that last answered, so that it sits out an outage only once.
pub fn order<'a>(options: &'a ModelOptions, steps: &[Step]) -> Vec<&'a ModelRef> {
    let (mut models, rounds): (Vec<_>, _) = (options.chain().collect(), journal::rounds(journal::turn(steps)));
    models.sort_by_key(|model| rounds.last().is_none_or(|round| round.reply.model != model.to_string()));
    models
}

/// One tick's attempts to get one reply from one model.
pub struct Tries<'a> {
    options: &'a ModelOptions,
    has_fallback: bool,
    retries: u32,
    paused: bool,
}

impl<'a> Tries<'a> {
    pub fn new(options: &'a ModelOptions, has_fallback: bool) -> Self {
        Self { options, has_fallback, retries: 0, paused: false }
    }

    /// The wait before the next try, if there is to be one. Unless `called`, the shared pause kept this one back.
    pub fn wait(&mut self, called: bool, asked: Option<Duration>, so_far: Duration, random: f64) -> Option<Duration> {
        let own = self.options.retry_delay.as_secs_f64() * self.options.retry_backoff.powi(self.retries as i32);
        let own = Duration::from_secs_f64(own.min(LONGEST.as_secs_f64()) * (1.0 + random / 4.0));
        let wait = own.max(asked.unwrap_or_default());
        let paused_for_others = !called && self.retries == 0;
        // One pause before each call is free, or the pause after a tick's own 429 would use up its retry.
        self.retries += u32::from(called || self.paused);
        self.paused = !called;
        let moves_on = self.has_fallback && (paused_for_others || so_far + wait > PATIENCE);
        (self.retries <= self.options.max_retries && !moves_on).then_some(wait)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Gate {
    Open,
    /// Another call is finding out; ask again shortly.
    Probing,
    Closed(Duration, Failure),
}

/// Exists from a failure until the next success.
#[derive(Debug)]
pub struct Trouble {
    first_agent: String,
    shared: bool,
    failures: u32,
    closings: u32,
    closed: Option<(Instant, Failure)>,
    probed_at: Option<Instant>,
}

impl Trouble {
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
        self.closed
            .as_ref()
            .is_some_and(|(until, failure)| *until > now && failure.reason == crate::records::Reason::RateLimited)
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
    use crate::records::Reason;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_model_that_hung_is_tried_again_only_if_there_is_no_other() {
        let options = ModelOptions::new(ModelRef { provider: "p".into(), name: "m".into() });
        assert_eq!(Tries::new(&options, true).wait(true, None, options.timeout, 0.0), None);
        let mut alone = Tries::new(&options, false);
        let waits: Vec<_> = std::iter::from_fn(|| alone.wait(true, None, options.timeout, 0.0)).collect();
        assert_eq!(waits, [SECOND, 2 * SECOND, 4 * SECOND]);
    }

    #[test]
    fn an_outage_takes_two_agents_and_then_lets_one_call_through_after_each_longer_pause() {
        let (mut now, down) = (Instant::now(), Failure::new(Reason::ProviderUnavailable, "down"));
        let mut trouble = Trouble::new("a");
        (0..20).for_each(|_| trouble.failed("a", &down, false, None, now));
        assert_eq!(trouble.ask(now), Gate::Open);
        for pause in [1, 2, 4, 8, 16, 32, 60, 60].map(Duration::from_secs) {
            trouble.failed("b", &down, false, None, now);
            assert_eq!(trouble.ask(now), Gate::Closed(pause, down.clone()));
            now += pause;
            assert_eq!([trouble.ask(now), trouble.ask(now)], [Gate::Open, Gate::Probing]);
        }
    }
}
