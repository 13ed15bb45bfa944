//! `schedule.hours`: when in the week a daemon works, by the wall clock of its zone.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp, tz::TimeZone};

use super::moment::time_of_day;

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// In seconds, as all times of the week here.
const DAY: i64 = 86_400;
const WEEK: i64 = 7 * DAY;

#[derive(Clone, Debug)]
pub struct Hours {
    text: String,
    /// From Monday's midnight. They may overlap.
    windows: Vec<Range<i64>>,
    zone: TimeZone,
}

/// A length of time in which nothing opens or closes. The next one may be just as open.
#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    pub is_open: bool,
    /// The first instant that is not in it.
    pub end: Timestamp,
}

impl Hours {
    /// `lines` is not empty.
    pub(super) fn parse(lines: &[String], zone: &TimeZone) -> Result<Self, String> {
        let mut windows = Vec::new();
        for line in lines {
            windows.extend(windows_of(line).ok_or_else(|| {
                format!(
                    "`{line}` is not a span of hours; write days, times or both, as in \"mon-fri 09:00-18:00\", \
                     \"sat,sun\" or \"22:00-06:00\", and make a list of several"
                )
            })?);
        }
        Ok(Self { text: lines.join(" and "), windows, zone: zone.clone() })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_open(&self, at: Timestamp) -> bool {
        self.stretch_from(at).is_open
    }

    pub fn stretch_from(&self, at: Timestamp) -> Stretch {
        let clock = self.zone.to_datetime(at);
        let of_day = i64::from(clock.hour()) * 3600 + i64::from(clock.minute()) * 60 + i64::from(clock.second());
        let now = i64::from(clock.weekday().to_monday_zero_offset()) * DAY + of_day;
        let edges = self.windows.iter().flat_map(|window| [window.start, window.end]);
        let next_edge = edges.filter(|edge| *edge > now).min().unwrap_or(WEEK);
        let end = at - SignedDuration::from_nanos(clock.subsec_nanosecond().into())
            + SignedDuration::from_secs(next_edge - now);
        let clocks_change = self.zone.following(at).next().map(|change| change.timestamp());
        Stretch {
            is_open: self.windows.iter().any(|window| window.contains(&now)),
            end: clocks_change.map_or(end, |change| change.min(end)),
        }
    }

    /// `at` itself, if that is within the hours.
    pub fn opening(&self, mut at: Timestamp) -> Timestamp {
        while let Stretch { is_open: false, end } = self.stretch_from(at) {
            at = end;
        }
        at
    }
}

/// A span that crosses midnight belongs to the day on which it starts.
fn windows_of(line: &str) -> Option<Vec<Range<i64>>> {
    let line = line.to_lowercase().replace(['–', '—'], "-");
    let line = Vec::from_iter(line.split('-').map(str::trim)).join("-");
    let words = line.split([',', ' ', '\t']).filter(|word| !word.is_empty());
    let words = Vec::from_iter(words);
    let (days, spans) = words.split_at(words.iter().position(|word| word.contains(':')).unwrap_or(words.len()));
    let days: Vec<_> = days.iter().map(|word| days_of(word)).collect::<Option<_>>()?;
    let mut days = days.concat();
    let mut spans: Vec<_> = spans.iter().map(|word| span_of(word)).collect::<Option<_>>()?;
    match (days.is_empty(), spans.is_empty()) {
        (true, true) => return None,
        (true, false) => days.extend(0..7),
        (false, true) => spans.push(0..DAY),
        (false, false) => {}
    }
    let mut windows = Vec::new();
    for day in days {
        for span in &spans {
            let end = day * DAY + span.end;
            windows.push(day * DAY + span.start..end.min(WEEK));
            if end > WEEK {
                windows.push(0..end - WEEK);
            }
        }
    }
    Some(windows)
}

/// `sat`, `mon-fri` or `fri-mon`.
fn days_of(word: &str) -> Option<Vec<i64>> {
    let number = |name: &str| Some(DAYS.iter().position(|day| name.len() >= 3 && day.starts_with(name))? as i64);
    let (first, last) = word.split_once('-').unwrap_or((word, word));
    let first = number(first)?;
    let length = (number(last)? - first).rem_euclid(7);
    Some((first..=first + length).map(|day| day % 7).collect())
}

fn span_of(word: &str) -> Option<Range<i64>> {
    let seconds = |text| time_of_day(text).map(|time| i64::from(time.hour()) * 3600 + i64::from(time.minute()) * 60);
    let (start, end) = word.split_once('-')?;
    let start = seconds(start)?;
    let end = if end == "24:00" { DAY } else { seconds(end)? };
    (start != end).then_some(start..if end < start { end + DAY } else { end })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hours(line: &str) -> Result<Hours, String> {
        Hours::parse(&[line.into()], &TimeZone::get("Europe/Berlin").unwrap())
    }

    /// 2 January 2026 is a Friday. Berlin skips 02:00-03:00 on 29 March, and repeats it on 25 October.
    #[test]
    fn the_opening_is_right_across_midnight_the_weekend_and_changes_of_the_clocks() {
        for (line, from, opening) in [
            ("mon-fri 09:00-18:00", "01-02T16:59:59", "01-02T16:59:59"),
            ("mon-fri 09:00-18:00", "01-02T17:00:00", "01-05T08:00:00"),
            ("Monday – FRI 9:00 - 18:00", "03-27T17:00:00", "03-30T07:00:00"),
            ("fri 22:00-06:00", "01-03T04:59:00", "01-03T04:59:00"),
            ("fri 22:00-06:00", "01-02T04:00:00", "01-02T21:00:00"),
            ("sun 22:00-06:00", "01-05T04:00:00", "01-05T04:00:00"),
            ("sat, sun", "01-02T12:00:00", "01-02T23:00:00"),
            ("sat-mon 00:00-24:00", "01-05T22:30:00", "01-05T22:30:00"),
            ("09:00-12:00,13:00-17:00", "01-03T11:00:00", "01-03T12:00:00"),
            ("02:30-04:00", "03-29T00:00:00", "03-29T01:00:00"),
            ("02:15-02:45", "03-29T00:00:00", "03-30T00:15:00"),
            ("02:15-02:45", "10-25T00:50:00", "10-25T01:15:00"),
            ("03:00-04:00", "10-24T23:00:00", "10-25T02:00:00"),
        ] {
            let found = hours(line).unwrap().opening(format!("2026-{from}Z").parse().unwrap());
            assert_eq!(found.to_string(), format!("2026-{opening}Z"), "{line} from {from}");
        }
    }

    #[test]
    fn bad_hours_show_good_ones() {
        for line in
            ["", "9-17", "mon-fri 09:00", "mo-fr", "09:00-09:00", "08:00-25:00", "mon 09:00-12:00, sat 10:00-11:00"]
        {
            assert!(hours(line).unwrap_err().contains("mon-fri 09:00-18:00"), "{line}");
        }
    }
}
