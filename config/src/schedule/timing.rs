//! When a schedule is due. Time is always an argument here.

use std::{sync::Arc, time::Duration};

use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Serialize};

use super::moment;
use crate::{Cron, Hours, duration};

const INSTANT: Duration = Duration::from_millis(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "Stored", try_from = "Stored")]
pub enum Timing {
    Cron(Cron, TimeZone),
    Every(Duration),
    /// In order, and at least one.
    At(Arc<[Timestamp]>, TimeZone),
}

/// A run of consecutive slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slots {
    pub first: Timestamp,
    pub last: Timestamp,
    pub count: u64,
}

/// Consecutive slots that are all within a schedule's hours, or all outside them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Portion {
    pub slots: Slots,
    pub is_open: bool,
}

impl Slots {
    pub fn one(at: Timestamp) -> Self {
        Self { first: at, last: at, count: 1 }
    }
}

pub fn zone(name: &str) -> Result<TimeZone, String> {
    TimeZone::get(name.trim())
        .map_err(|_| format!("`{name}` is not a time zone; use an IANA name such as Europe/Berlin"))
}

impl Timing {
    /// Reads an interval; `off` gives none. supyagent's `0s`, which means "as often as can be", becomes 1s.
    pub fn interval(text: &str) -> Result<Option<Self>, String> {
        if crate::read::section::flag(text) == Ok(false) {
            return Ok(None);
        }
        Ok(Some(Self::Every(match duration::parse(text)? {
            Duration::ZERO => Duration::from_secs(1),
            length => length,
        })))
    }

    /// The first slot later than `after`. An interval's slots lie on a grid through `anchor`.
    pub fn next_after(&self, after: Timestamp, anchor: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Cron(cron, zone) => cron.next_after(after, zone),
            Self::At(times, _) => times.get(times.partition_point(|at| *at <= after)).copied(),
            Self::Every(length) => {
                let step = length.as_millis() as i64;
                let steps = (after.as_millisecond() - anchor.as_millisecond()).div_euclid(step) + 1;
                Timestamp::from_millisecond(anchor.as_millisecond() + steps * step).ok()
            }
        }
    }

    /// The slots later than `after` and no later than `until`.
    pub fn between(&self, after: Timestamp, until: Timestamp, anchor: Timestamp) -> Option<Slots> {
        let first = self.next_after(after, anchor).filter(|first| *first <= until)?;
        let mut slots = Slots { first, last: first, count: 0 };
        match self {
            Self::Every(length) => {
                let step = length.as_millis() as i64;
                let steps = (until.as_millisecond() - first.as_millisecond()) / step;
                slots.last = Timestamp::from_millisecond(first.as_millisecond() + steps * step).ok()?;
                slots.count = steps as u64 + 1;
            }
            Self::At(times, _) => {
                let within = &times[times.partition_point(|at| *at < first)..times.partition_point(|at| *at <= until)];
                slots.last = *within.last()?;
                slots.count = within.len() as u64;
            }
            Self::Cron(cron, zone) => {
                let mut next = Some(first);
                while let Some(slot) = next.filter(|slot| *slot <= until) {
                    let hour = cron.whole_hour(slot, zone).filter(|(_, last)| *last <= until);
                    let (count, last) = hour.unwrap_or((1, slot));
                    slots.count += count;
                    slots.last = last;
                    next = cron.next_after(last, zone);
                }
            }
        }
        Some(slots)
    }

    /// The slots later than `after` and no later than `until`, parted where `hours` open and close.
    pub fn portions(
        &self,
        mut after: Timestamp,
        until: Timestamp,
        anchor: Timestamp,
        hours: Option<&Hours>,
    ) -> Vec<Portion> {
        let mut portions: Vec<Portion> = Vec::new();
        while let Some(first) = self.next_after(after, anchor).filter(|first| *first <= until) {
            let stretch = hours.map(|hours| hours.stretch_from(first));
            let is_open = stretch.is_none_or(|stretch| stretch.is_open);
            let end = stretch.map_or(until, |stretch| until.min(stretch.end - INSTANT));
            let Some(slots) = self.between(after, end, anchor) else { break };
            match portions.last_mut().filter(|earlier| earlier.is_open == is_open) {
                Some(earlier) => {
                    earlier.slots.last = slots.last;
                    earlier.slots.count += slots.count;
                }
                None => portions.push(Portion { slots, is_open }),
            }
            after = slots.last;
        }
        portions
    }

    /// As it is written in a file.
    pub fn text(&self) -> String {
        match self {
            Self::Cron(cron, _) => cron.text().into(),
            Self::Every(length) => duration::show(*length),
            Self::At(times, zone) => {
                let first = times.first().map(|at| moment::show(*at, zone)).unwrap_or_default();
                if times.len() > 1 { format!("{first} and {} more", times.len() - 1) } else { first }
            }
        }
    }

    pub fn in_words(&self) -> String {
        let (cron, zone) = match self {
            Self::Cron(cron, zone) => (cron, zone),
            Self::Every(_) => return format!("every {}", self.text()),
            Self::At(..) => return format!("at {}", self.text()),
        };
        let parser =
            croner::parser::CronParser::builder().sloppy_ranges(true).dom_and_dow(cron.needs_both_days).build();
        let words = parser.parse(cron.text()).map_or_else(|_| self.text(), |cron| cron.describe());
        let words =
            words.replace("At every", "Every").replace("Monday, Tuesday, Wednesday, Thursday, and Friday", "weekdays");
        format!("{} ({})", words.trim_end_matches('.'), zone.iana_name().unwrap_or("local time"))
    }
}

impl PartialEq for Timing {
    fn eq(&self, other: &Self) -> bool {
        Stored::from(self) == Stored::from(other)
    }
}

/// A daemon's record keeps the timing that its cursor belongs to.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Cron { cron: String, timezone: Option<String> },
    Every { interval: String },
    At { at: Vec<Timestamp>, timezone: Option<String> },
}

impl From<&Timing> for Stored {
    fn from(timing: &Timing) -> Self {
        match timing {
            Timing::Cron(_, zone) => Self::Cron { cron: timing.text(), timezone: zone.iana_name().map(Into::into) },
            Timing::Every(_) => Self::Every { interval: timing.text() },
            Timing::At(times, zone) => Self::At { at: times.to_vec(), timezone: zone.iana_name().map(Into::into) },
        }
    }
}

impl From<Timing> for Stored {
    fn from(timing: Timing) -> Self {
        Self::from(&timing)
    }
}

impl TryFrom<Stored> for Timing {
    type Error = String;

    fn try_from(stored: Stored) -> Result<Self, String> {
        // A zone that this host does not know must not make the record unreadable.
        let known = |name: Option<String>| name.and_then(|name| zone(&name).ok()).unwrap_or_else(TimeZone::system);
        Ok(match stored {
            Stored::Cron { cron, timezone } => Self::Cron(cron.parse()?, known(timezone)),
            Stored::At { at, timezone } => Self::At(at.into(), known(timezone)),
            Stored::Every { interval } => Self::Every(duration::parse(&interval)?.max(Duration::from_millis(1))),
        })
    }
}

#[cfg(test)]
mod tests {
    use croner::parser::{CronParser, FixedTimeRule};

    use super::*;

    const PATTERNS: [&str; 16] = [
        "30 2 L * *",
        "0 9 1,L feb,mar *",
        "0 9 * * mon#2",
        "0 */6 * * 5L",
        "0 9 * * 1#1,0#5",
        "0 9 L * 3#3",
        "*/15 * * * *",
        "30 2 * * *",
        "30 1,13 * * *",
        "0 */2 * * *",
        "0 9 * * 1-5",
        "0 0 * * 5-7",
        "0 9 15 * 1",
        "15 4 * jan,Jul FRI-SUN",
        "0,20,40 0-3 * * *",
        "@weekly",
    ];
    const ZONES: [&str; 4] = ["UTC", "America/New_York", "Europe/Berlin", "Australia/Melbourne"];

    fn at(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    fn cron(pattern: &str, name: &str) -> Timing {
        Timing::Cron(pattern.parse().unwrap(), zone(name).unwrap())
    }

    /// Mostly within hours of a zone change, where the mistakes are.
    fn instant(random: &mut fastrand::Rng, name: &str) -> Timestamp {
        let any = at("2025-01-01T00:00:00Z") + Duration::from_secs(random.u64(..60_000_000));
        let change = zone(name).unwrap().following(any).next().map(|change| change.timestamp());
        change.filter(|_| random.u8(..4) > 0).map_or(any, |change| change - Duration::from_secs(random.u64(..20_000)))
    }

    #[test]
    fn agrees_with_croner() {
        let mut random = fastrand::Rng::with_seed(7);
        let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
        for (pattern, name) in PATTERNS.iter().flat_map(|pattern| ZONES.map(|name| (pattern, name))) {
            let ours = cron(pattern, name);
            let theirs = parser.parse(pattern).unwrap();
            for _ in 0..6 {
                let mut now = instant(&mut random, name);
                for _ in 0..25 {
                    let zoned = now.to_zoned_datetime(zone(name).unwrap());
                    let expected = theirs.find_next_occurrence(&zoned, false).unwrap().timestamp();
                    assert_eq!(ours.next_after(now, now), Some(expected), "{pattern} in {name} after {now}");
                    now = expected;
                }
            }
        }
    }

    #[test]
    fn counting_by_hours_equals_counting_by_slots() {
        let mut random = fastrand::Rng::with_seed(8);
        for (pattern, name) in PATTERNS.iter().flat_map(|pattern| ZONES.map(|name| (pattern, name))) {
            let timing = cron(pattern, name);
            let from = instant(&mut random, name);
            let until = from + Duration::from_secs(random.u64(..200_000));
            let all = std::iter::successors(timing.next_after(from, from), |slot| timing.next_after(*slot, from));
            let all: Vec<_> = all.take_while(|slot| *slot <= until).collect();
            let expected = all.last().map(|last| Slots { first: all[0], last: *last, count: all.len() as u64 });
            assert_eq!(timing.between(from, until, from), expected, "{pattern} in {name} from {from}");
        }
    }

    #[test]
    fn portions_hold_the_same_slots_as_a_walk_through_them() {
        let mut random = fastrand::Rng::with_seed(9);
        for (line, name) in
            ["mon-fri 09:00-18:00", "sat 22:00-02:30"].iter().flat_map(|line| ZONES.map(|name| (line, name)))
        {
            let hours = Hours::parse(&[line.to_string()], &zone(name).unwrap()).unwrap();
            for timing in [cron("*/15 * * * *", name), Timing::Every(Duration::from_secs(1001))] {
                let from = instant(&mut random, name) - Duration::from_secs(200_000);
                let until = from + Duration::from_secs(700_000);
                let all = std::iter::successors(timing.next_after(from, from), |slot| timing.next_after(*slot, from));
                let all: Vec<_> = all.take_while(|slot| *slot <= until).collect();
                let expected = all.chunk_by(|a, b| hours.is_open(*a) == hours.is_open(*b)).map(|run| Portion {
                    slots: Slots { first: run[0], last: run[run.len() - 1], count: run.len() as u64 },
                    is_open: hours.is_open(run[0]),
                });
                assert_eq!(
                    timing.portions(from, until, from, Some(&hours)),
                    Vec::from_iter(expected),
                    "{line} in {name}"
                );
            }
        }
    }

    #[test]
    fn a_starred_day_field_ands_the_other() {
        let from = at("2025-06-01T00:00:00Z");
        assert_eq!(cron("0 9 */2 * MON", "UTC").next_after(from, from), Some(at("2025-06-09T09:00:00Z")));
    }

    #[test]
    fn a_sixth_field_gives_seconds() {
        let from = at("2025-06-01T00:00:01.5Z");
        assert_eq!(cron("*/2 * * * * *", "UTC").next_after(from, from), Some(at("2025-06-01T00:00:02Z")));
    }

    #[test]
    fn bad_expressions_name_their_fault() {
        for (pattern, fault) in [
            ("0 0 30 2 *", "never fire"),
            ("61 * * * *", "minute"),
            ("* * * *", "five fields"),
            ("*/0 * * * *", "minute"),
            ("*/90 * * * *", "interval"),
            ("0 0 * * 8", "day of week"),
            ("0 5-1 * * *", "hour"),
            ("0 9 * * mon#6", "mon#1 to mon#5"),
            ("0 9 * * L", "monL"),
            ("0 9 LW * *", "L for the last"),
            ("0 9 */31 * mon#2", "never fire"),
        ] {
            assert!(pattern.parse::<Cron>().unwrap_err().contains(fault), "{pattern}");
        }
    }

    #[test]
    fn an_interval_keeps_its_grid() {
        let timing = Timing::Every(Duration::from_secs(7200));
        let anchor = at("2025-06-01T00:07:00Z");
        let slots = timing.between(anchor, at("2025-06-01T09:00:00Z"), anchor).unwrap();
        assert_eq!(slots, Slots { first: at("2025-06-01T02:07:00Z"), last: at("2025-06-01T08:07:00Z"), count: 4 });
    }
}
