//! The time that a model asks to be woken at.

use std::time::Duration;

use jiff::{Timestamp, tz::TimeZone};
use tickd_config::{duration, moment};

/// So that a model which always asks for "at once" cannot spin.
const SHORTEST: Duration = Duration::from_secs(60);
const LONGEST: Duration = Duration::from_secs(366 * 86_400);

/// From a call's `in` and `at`; `None` if it has neither. The error is for the model.
pub fn asked(
    after: Option<&str>,
    at: Option<&str>,
    zone: &TimeZone,
    now: Timestamp,
) -> Result<Option<Timestamp>, String> {
    let given = |text: &&str| !text.trim().is_empty();
    let time = match (after.filter(given), at.filter(given)) {
        (None, None) => return Ok(None),
        (Some(_), Some(_)) => return Err("give `in` or `at`, and not both".into()),
        (Some(length), None) => now + duration::parse(length)?,
        (None, Some(time)) => moment::parse_coming(time, zone, now)?,
    };
    if time + SHORTEST < now {
        return Err(format!("{} has passed; it is now {}", moment::show(time, zone), moment::show(now, zone)));
    }
    if time > now + LONGEST {
        return Err("that is over a year away; give an earlier time".into());
    }
    Ok(Some(time.max(now + SHORTEST)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wake_is_from_a_minute_to_a_year_away() {
        let now = "2026-01-01T12:00:00Z".parse().unwrap();
        let ask = |after, at| asked(after, at, &TimeZone::UTC, now).map(|time| time.map(|time| time.to_string()));
        assert_eq!(ask(Some("20m"), Some("")), Ok(Some("2026-01-01T12:20:00Z".into())));
        assert_eq!(ask(Some("1s"), None), Ok(Some("2026-01-01T12:01:00Z".into())));
        assert_eq!(ask(None, Some("09:00")), Ok(Some("2026-01-02T09:00:00Z".into())));
        assert_eq!(ask(None, None), Ok(None));
        for (after, at, fault) in [
            (Some("soon"), None, "as in 30s"),
            (Some("400d"), None, "over a year"),
            (None, Some("2025-01-02 09:00"), "it is now Thu 2026-01-01 12:00:00"),
            (Some("1h"), Some("13:00"), "not both"),
        ] {
            assert!(ask(after, at).unwrap_err().contains(fault), "{fault}");
        }
    }
}
