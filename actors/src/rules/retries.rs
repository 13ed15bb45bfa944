//! When one tick tries a model again, and which model.

use std::time::Duration;

use tickd_config::{ModelOptions, ModelRef};

use super::journal;
use crate::records::Step;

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

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_model_that_hung_is_tried_again_only_if_there_is_no_other() {
        let options = ModelOptions::new(ModelRef { provider: "p".into(), name: "m".into() });
        assert_eq!(Tries::new(&options, true).wait(true, None, options.timeout, 0.0), None);
        let mut alone = Tries::new(&options, false);
        let waits: Vec<_> = std::iter::from_fn(|| alone.wait(true, None, options.timeout, 0.0)).collect();
        assert_eq!(waits, [SECOND, 2 * SECOND, 4 * SECOND]);
    }
}
