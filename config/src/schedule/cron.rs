//! Debian's cron, on top of the `cron` crate. That crate and chrono are used nowhere else.
//!
//! The crate numbers weekdays from 1, ANDs the two day fields and mishandles DST. So it is given
//! plain lists, searches in zone-less time only, and gets a schedule for each choice of days.

use std::{
    collections::{BTreeMap, BTreeSet},
    str::FromStr,
    sync::{Arc, Mutex, PoisonError},
};

use cron::TimeUnitSpec;
use jiff::{
    SignedDuration, Timestamp,
    tz::{AmbiguousOffset, Offset, TimeZone},
};

use super::days::{Days, list};

const SECOND: SignedDuration = SignedDuration::from_secs(1);
const HOUR: SignedDuration = SignedDuration::from_hours(1);
const DAY_SECONDS: i64 = 86_400;
const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

struct Field {
    name: &'static str,
    low: u32,
    high: u32,
    names: &'static [&'static str],
}

const FIELDS: [Field; 6] = [
    Field { name: "second", low: 0, high: 59, names: &[] },
    Field { name: "minute", low: 0, high: 59, names: &[] },
    Field { name: "hour", low: 0, high: 23, names: &[] },
    Field { name: "day of month", low: 1, high: 31, names: &[] },
    Field { name: "month", low: 1, high: 12, names: &MONTHS },
    Field { name: "day of week", low: 0, high: 7, names: &WEEKDAYS },
];

impl Field {
    fn expand(&self, text: &str) -> Result<BTreeSet<u32>, String> {
        let Self { name, low, high, names } = *self;
        let wrong = || format!("`{text}` is not a valid {name}; use {low}-{high}, a rising range, a list, * or */N");
        let value = |word: &str| {
            let named = names.iter().position(|name| *name == word).map(|index| index as u32 + low);
            named.or(word.parse().ok()).filter(|value| (low..=high).contains(value)).ok_or_else(wrong)
        };
        let mut values = BTreeSet::new();
        for item in text.split(',') {
            let (range, step) = item.split_once('/').map_or((item, None), |(range, step)| (range, Some(step)));
            let (first, last) = match range.split_once('-') {
                _ if range == "*" => (low, high),
                Some((first, "sun")) if names == WEEKDAYS && value(first)? > 0 => (value(first)?, 7),
                Some((first, last)) => (value(first)?, value(last)?),
                None if step.is_some() => (value(range)?, high),
                None => (value(range)?, value(range)?),
            };
            let step = step.map_or(Some(1), |step| step.parse().ok()).filter(|step| *step > 0 && first <= last);
            let step: usize = step.ok_or_else(wrong)?;
            if step > (high - low + 1) as usize {
                return Err(format!("`{text}` steps past the end of the {name} field; use an interval instead"));
            }
            values.extend((first..=last).step_by(step));
        }
        Ok(if names == WEEKDAYS { values.iter().map(|day| day % 7 + 1).collect() } else { values })
    }
}

/// As a list, and with `L` for the last.
fn days_of_month(text: &str) -> Result<Vec<Days>, String> {
    let (last, plain): (Vec<_>, Vec<_>) = text.split(',').partition(|item| *item == "l");
    let mut choices = Vec::from_iter(last.first().map(|_| Days::any().among_last(1)));
    if !plain.is_empty() {
        choices.push(Days::of_month(FIELDS[3].expand(&plain.join(",")).map_err(|why| why + ", or L for the last")?));
    }
    Ok(choices)
}

/// As a list, and with `mon#2` for the second Monday and `friL` or `fri#L` for the last Friday.
fn days_of_week(text: &str) -> Result<Vec<Days>, String> {
    let (counted, plain): (Vec<_>, Vec<_>) = text.split(',').partition(|item| item.contains(['#', 'l']));
    let mut choices = Vec::new();
    for item in counted {
        let wrong = || format!("`{item}` is not a valid day of week; write mon#1 to mon#5, or monL for the last");
        let (day, which) = item.split_once('#').or(item.strip_suffix('l').map(|day| (day, "l"))).ok_or_else(wrong)?;
        let days = Days::of_week(FIELDS[5].expand(day).map_err(|_| wrong())?);
        choices.push(match which.parse() {
            Ok(nth @ 1..=5) => days.in_week(nth),
            _ if which == "l" => days.among_last(7),
            _ => return Err(wrong()),
        });
    }
    if !plain.is_empty() {
        choices.push(Days::of_week(FIELDS[5].expand(&plain.join(","))?));
    }
    Ok(choices)
}

/// The expression's times, on one choice of days.
#[derive(Debug)]
struct Branch {
    schedule: cron::Schedule,
    /// The one part of its days that the schedule's lists cannot say.
    among_last: i8,
}

impl Branch {
    /// Both are seconds on a wall clock.
    fn next_after(&self, mut after: i64) -> Option<i64> {
        loop {
            let next = self.schedule.after(&chrono::DateTime::from_timestamp(after, 0)?).next()?.timestamp();
            let date = Offset::UTC.to_datetime(Timestamp::from_second(next).ok()?).date();
            if date.days_in_month() - date.day() < self.among_last {
                return Some(next);
            }
            after = next - next.rem_euclid(DAY_SECONDS) + DAY_SECONDS - 1;
        }
    }
}

#[derive(Clone, Debug)]
pub struct Cron {
    text: String,
    /// Their union is meant.
    branches: Arc<[Branch]>,
    /// A date must match both day fields, and not just one of them.
    pub(super) needs_both_days: bool,
    /// Neither minute nor hour starts with `*`, so the job belongs to a time on the wall clock.
    fixed_time: bool,
}

impl FromStr for Cron {
    type Err = String;

    /// Thousands of agents may have one expression, and then share what it is parsed into.
    fn from_str(text: &str) -> Result<Self, String> {
        const MOST_KEPT: usize = 256;
        static PARSED: Mutex<BTreeMap<String, Cron>> = Mutex::new(BTreeMap::new());
        let mut parsed = PARSED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cron) = parsed.get(text) {
            return Ok(cron.clone());
        }
        let cron = Self::parse(text)?;
        if parsed.len() == MOST_KEPT {
            parsed.clear();
        }
        parsed.insert(text.into(), cron.clone());
        Ok(cron)
    }
}

impl Cron {
    fn parse(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_lowercase();
        let plain = match lower.as_str() {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            other => other,
        };
        let mut words: Vec<_> = plain.split_whitespace().collect();
        if words.len() == 5 {
            words.insert(0, "0");
        }
        if words.len() != 6 {
            return Err(format!(
                "`{text}` is not a cron expression; write five fields (minute hour day month weekday), as in \
                 \"0 9 * * 1-5\", or @hourly, @daily, @weekly, @monthly or @yearly"
            ));
        }
        let plain = |index: usize| match words[index] {
            "*" => Ok("*".into()),
            word => FIELDS[index].expand(word).map(|values| list(&values)),
        };
        let times = [plain(0)?, plain(1)?, plain(2)?].join(" ");
        let of_month = days_of_month(words[3])?;
        let months = plain(4)?;
        let of_week = days_of_week(words[5])?;
        let starred = |index: usize| words[index].starts_with('*');
        let needs_both_days = starred(3) || starred(5);
        let choices = if needs_both_days {
            of_month.iter().flat_map(|one| of_week.iter().map(|other| one.and(other))).collect()
        } else {
            [of_month, of_week].concat()
        };
        let mut branches = Vec::new();
        for days in choices.into_iter().filter(|days| !days.of_month.is_empty()) {
            let schedule = format!("{times} {} {months} {}", days.month_field(), days.week_field()).parse();
            let schedule = schedule.map_err(|error| format!("`{text}` is not a cron expression: {error}"))?;
            branches.push(Branch { schedule, among_last: days.among_last });
        }
        let fixed_time = !starred(1) && !starred(2);
        let cron = Self { text: text.trim().into(), branches: branches.into(), needs_both_days, fixed_time };
        match cron.next_civil(Timestamp::UNIX_EPOCH, Offset::UTC) {
            Some(_) => Ok(cron),
            None => Err(format!("`{text}` can never fire, because no such date exists; check the day and the month")),
        }
    }
}

impl Cron {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The first match on a wall clock that stays at `offset`.
    fn next_civil(&self, after: Timestamp, offset: Offset) -> Option<Timestamp> {
        let shift = i64::from(offset.seconds());
        let next = self.branches.iter().filter_map(|branch| branch.next_after(after.as_second() + shift)).min()?;
        Timestamp::from_second(next - shift).ok()
    }

    pub fn next_after(&self, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        if self.fixed_time { self.next_on_wall_clock(after, zone) } else { self.next_in_real_time(after, zone) }
    }

    fn next_on_wall_clock(&self, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let offset = zone.to_offset(after);
        let mut from = after;
        loop {
            from = self.next_civil(from, offset)?;
            let civil = offset.to_datetime(from);
            let instant = match zone.to_ambiguous_timestamp(civil).offset() {
                AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => {
                    offset.to_timestamp(civil).ok()?
                }
                AmbiguousOffset::Gap { after, .. } => {
                    zone.following(after.to_timestamp(civil).ok()?).next()?.timestamp()
                }
            };
            if instant > after {
                return Some(instant);
            }
        }
    }

    fn next_in_real_time(&self, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let mut next = self.next_civil(after, zone.to_offset(after))?;
        for change in zone.following(after) {
            if next < change.timestamp() {
                break;
            }
            next = self.next_civil(change.timestamp() - SECOND, change.offset())?;
        }
        Some(next)
    }

    /// If `slot` is the first of an hour that no zone change disturbs: how many slots that hour has, and its last.
    /// Counting by hours keeps a year of downtime cheap.
    pub(crate) fn whole_hour(&self, slot: Timestamp, zone: &TimeZone) -> Option<(u64, Timestamp)> {
        let schedule = &self.branches.first()?.schedule;
        let minutes = schedule.minutes();
        let seconds = schedule.seconds();
        let first = minutes.iter().next()? * 60 + seconds.iter().next()?;
        let last = minutes.iter().next_back()? * 60 + seconds.iter().next_back()?;
        let civil = zone.to_datetime(slot);
        let calm = zone.following(slot - HOUR * 3).next().is_none_or(|change| change.timestamp() > slot + HOUR);
        (calm && civil.minute() as u32 * 60 + civil.second() as u32 == first)
            .then(|| (u64::from(minutes.count() * seconds.count()), slot + SECOND * (last - first) as i32))
    }
}
