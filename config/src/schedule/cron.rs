//! Debian's cron, on top of the `cron` crate. That crate and chrono are used nowhere else.
//!
//! The crate numbers weekdays from 1, ANDs the two day fields and mishandles DST. So it is given
//! plain lists, searches in zone-less time only, and gets two schedules when the day fields are ORed.

use std::{collections::BTreeSet, str::FromStr, sync::Arc};

use cron::TimeUnitSpec;
use jiff::{
    SignedDuration, Timestamp,
    tz::{AmbiguousOffset, Offset, TimeZone},
};

const SECOND: SignedDuration = SignedDuration::from_secs(1);
const HOUR: SignedDuration = SignedDuration::from_hours(1);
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

#[derive(Clone, Debug)]
pub struct Cron {
    text: String,
    /// One schedule, or two whose union is meant. They differ only in their days.
    schedules: Arc<[cron::Schedule]>,
    /// Neither minute nor hour starts with `*`, so the job belongs to a time on the wall clock.
    fixed_time: bool,
}

impl FromStr for Cron {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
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
        let mut lists = Vec::new();
        for (field, word) in FIELDS.iter().zip(&words) {
            let values: Vec<_> = field.expand(word)?.iter().map(u32::to_string).collect();
            lists.push(if *word == "*" { "*".into() } else { values.join(",") });
        }
        let starred = |index: usize| words[index].starts_with('*');
        let day = lists[3].as_str();
        let weekday = lists[5].as_str();
        let days = if starred(3) || starred(5) { vec![(day, weekday)] } else { vec![(day, "*"), ("*", weekday)] };
        let schedules = days
            .into_iter()
            .map(|(day, weekday)| format!("{} {day} {} {weekday}", lists[..3].join(" "), lists[4]).parse())
            .collect::<Result<_, _>>()
            .map_err(|error| format!("`{text}` is not a cron expression: {error}"))?;
        let cron = Self { text: text.trim().into(), schedules, fixed_time: !starred(1) && !starred(2) };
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

    /// Whether a date must match both day fields, and not just one of them.
    pub(crate) fn needs_both_days(&self) -> bool {
        self.schedules.len() == 1
    }

    /// The first match on a wall clock that stays at `offset`.
    fn next_civil(&self, after: Timestamp, offset: Offset) -> Option<Timestamp> {
        let shift = i64::from(offset.seconds());
        let civil = chrono::DateTime::from_timestamp(after.as_second() + shift, 0)?;
        let next = self.schedules.iter().filter_map(|schedule| schedule.after(&civil).next()).min()?;
        Timestamp::from_second(next.timestamp() - shift).ok()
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
        let schedule = self.schedules.first()?;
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
