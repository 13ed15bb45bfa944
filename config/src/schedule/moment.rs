//! Times as people write them: `2027-01-15 09:00` on a zone's clock, or RFC 3339.

use jiff::{
    RoundMode, Timestamp, TimestampRound, Unit, ZonedDateTime,
    civil::{Date, DateTime, Time},
    tz::TimeZone,
};

const MILLISECOND: std::time::Duration = std::time::Duration::from_millis(1);
/// 1970 to 2999, so that no sum of a time and a duration overflows.
const SECONDS: std::ops::Range<i64> = 0..32_503_680_000;

/// A date alone is the start of that day. A time that a change of the clocks repeats is its first pass.
pub fn parse(text: &str, zone: &TimeZone) -> Result<Timestamp, String> {
    let text = text.trim();
    let with_a_short_hour = || {
        let (date, time) = text.split_once(' ')?;
        Some(date.parse::<Date>().ok()?.to_datetime(time_of_day(time.trim())?))
    };
    let on_the_clock = || match text.contains('[') {
        true => Some(text.parse::<ZonedDateTime>().ok()?.timestamp()),
        false => zone.to_timestamp(text.parse::<DateTime>().ok().or_else(with_a_short_hour)?).ok(),
    };
    let instant = text.parse().ok().or_else(on_the_clock).filter(|at: &Timestamp| SECONDS.contains(&at.as_second()));
    let rounding = TimestampRound::new().smallest(Unit::Millisecond).mode(RoundMode::Ceil);
    instant.and_then(|at| at.round(rounding).ok()).ok_or_else(|| {
        format!("`{text}` is not a time; write it as in \"2027-01-15 09:00\" or 2027-01-15T09:00:00+01:00")
    })
}

/// For the end of a range, where a date alone takes in all of that day.
pub fn parse_end(text: &str, zone: &TimeZone) -> Result<Timestamp, String> {
    let start = parse(text, zone)?;
    let day = text.trim().parse::<Date>().ok().filter(|_| !text.trim().contains([' ', 'T', 't']));
    let next_day = day.and_then(|day| zone.to_timestamp(day.tomorrow().ok()?.into()).ok());
    Ok(next_day.map_or(start, |midnight| midnight - MILLISECOND))
}

/// For a time to wait for, where `09:00` alone is the next time that the clock shows that.
pub fn parse_coming(text: &str, zone: &TimeZone, now: Timestamp) -> Result<Timestamp, String> {
    let Some(time) = time_of_day(text.trim()) else { return parse(text, zone) };
    let today = zone.to_datetime(now).date();
    let days = [Some(today), today.tomorrow().ok()].into_iter().flatten();
    let mut instants = days.filter_map(|day| zone.to_timestamp(day.to_datetime(time)).ok());
    instants.find(|at| *at > now).ok_or_else(|| format!("`{text}` does not come again; give a date too"))
}

/// `9:00` or `09:00`.
pub(super) fn time_of_day(text: &str) -> Option<Time> {
    let (hour, minute) = text.split_once(':').filter(|(_, minute)| minute.len() == 2)?;
    Time::new(hour.parse().ok()?, minute.parse().ok()?, 0, 0).ok()
}

/// On the zone's clock, with the day of the week.
pub fn show(at: Timestamp, zone: &TimeZone) -> String {
    at.to_zoned_datetime(zone.clone()).strftime("%a %F %T %Z").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn berlin() -> TimeZone {
        TimeZone::get("Europe/Berlin").unwrap()
    }

    #[test]
    fn a_time_is_on_the_zones_clock_unless_it_has_an_offset() {
        for (text, instant) in [
            ("2027-01-15 09:00", "2027-01-15T08:00:00Z"),
            (" 2027-07-15T09:00:30 ", "2027-07-15T07:00:30Z"),
            ("2027-01-15", "2027-01-14T23:00:00Z"),
            ("2027-01-15 9:00", "2027-01-15T08:00:00Z"),
            ("2027-01-15T09:00[America/New_York]", "2027-01-15T14:00:00Z"),
            ("2027-01-15 09:00-05:00", "2027-01-15T14:00:00Z"),
            ("2027-01-15t09:00:00.0001z", "2027-01-15T09:00:00.001Z"),
            ("2026-03-29 02:30", "2026-03-29T01:30:00Z"),
            ("2026-10-25 02:30", "2026-10-25T00:30:00Z"),
        ] {
            assert_eq!(parse(text, &berlin()).unwrap().to_string(), instant, "{text}");
        }
        for text in ["", "tomorrow", "2027-02-30 09:00", "15.01.2027", "09:00", "9999-01-01", "1969-01-01"] {
            assert!(parse(text, &berlin()).unwrap_err().contains("\"2027-01-15 09:00\""), "{text}");
        }
    }

    #[test]
    fn a_date_ends_a_range_at_its_last_instant() {
        assert_eq!(parse_end("2026-10-25", &berlin()).unwrap().to_string(), "2026-10-25T22:59:59.999Z");
        assert_eq!(parse_end("2026-10-25 00:00", &berlin()).unwrap().to_string(), "2026-10-24T22:00:00Z");
    }

    #[test]
    fn a_time_of_day_is_the_next_such() {
        let now = "2026-03-28T09:00:00Z".parse().unwrap();
        assert_eq!(parse_coming("17:30", &berlin(), now).unwrap().to_string(), "2026-03-28T16:30:00Z");
        assert_eq!(parse_coming("9:00", &berlin(), now).unwrap().to_string(), "2026-03-29T07:00:00Z");
    }
}
