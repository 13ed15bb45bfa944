//! How long a command may take, and what a precheck's or a plain job's exit means.

use std::time::Duration;

use tickd_config::WakeOn;

use crate::{
    records::{Check, Failure, Outcome, Reason, Stage},
    util::text,
};

/// A tenth of what is left is kept for the model, but no more than a minute. Under two seconds would be of no use to it.
pub fn time_for_a_call(left: Duration) -> Option<Duration> {
    let kept = (left / 10).min(Duration::from_secs(60));
    (kept >= Duration::from_secs(2)).then(|| left - kept)
}

/// Whether the model is called. A precheck that is itself broken must never pass for a quiet one.
pub fn precheck_wakes(check: &Check, wake_on: WakeOn, last_digest: Option<&str>) -> Result<bool, Failure> {
    let broken = || {
        Err(Failure::new(Reason::Precheck, format!("the precheck did not work: {}", text::line(&check.output, 500))))
    };
    match (wake_on, check.code) {
        // 126 and 127 are the shell's "cannot run it".
        (_, None | Some(126 | 127)) => broken(),
        (WakeOn::Failure, Some(code)) => Ok(code != 0),
        // A silent exit 1 is how grep and test say "nothing".
        (_, Some(code)) if !check.printed && (code > 1 || code == 1 && check.complained) => broken(),
        (WakeOn::Output, _) => Ok(check.printed),
        (WakeOn::Change, _) => Ok(last_digest != Some(&check.digest)),
    }
}

pub fn command_outcome(check: &Check, reason: Reason) -> Outcome {
    match check.code {
        Some(0) if check.overflowed && check.stage == Stage::Command => {
            Outcome::ended(reason, "the command printed over 1 MiB, the most for a result; send the rest to a file")
        }
        Some(0) => Outcome::Succeeded(check.output.clone()),
        _ if check.unknown => {
            Outcome::ended(Reason::Crash, format!("the {} was cut off, and is not run again", check.stage))
        }
        _ => Outcome::ended(reason, format!("the {} failed: {}", check.stage, text::cut(&check.output, 1000))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::Stage;

    #[test]
    fn a_call_ends_a_little_before_its_tick() {
        let seconds = |left| time_for_a_call(Duration::from_secs(left)).map(|time| time.as_secs());
        assert_eq!([5, 20, 300, 3600].map(seconds), [None, Some(18), Some(270), Some(3540)]);
    }

    #[test]
    fn a_precheck_that_timed_out_is_a_failure_whatever_it_printed() {
        for wake_on in [WakeOn::Output, WakeOn::Change, WakeOn::Failure] {
            for printed in [false, true] {
                let stage = Stage::Precheck;
                let digest = "same".into();
                let output = "[timed out]".into();
                let check = Check {
                    stdout_bytes: None,
                    stage,
                    code: None,
                    overflowed: false,
                    unknown: false,
                    printed,
                    complained: false,
                    digest,
                    output,
                    denial: None,
                };
                assert_eq!(precheck_wakes(&check, wake_on, Some("same")).unwrap_err().reason, Reason::Precheck);
            }
        }
    }
}
