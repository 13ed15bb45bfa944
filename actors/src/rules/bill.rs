//! The lines of the bill, and which totals a range of days is read from.

use jiff::civil::Date;

use crate::records::words;

words!(Grouping { Agent "agent", Model "model", Day "day" });

/// Who spent on what.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Line<'a> {
    pub agent: &'a str,
    pub model: &'a str,
    /// It was an eval or a replay.
    pub is_rehearsal: bool,
}

impl<'a> Line<'a> {
    /// The model comes last, since it alone may hold a slash.
    pub fn key(self) -> String {
        let purpose = if self.is_rehearsal { "rehearsal" } else { "work" };
        format!("{}/{purpose}/{}", self.agent, self.model.replace(|c: char| c.is_control() || c == '#', "_"))
    }

    /// A call's id may follow the key, after a `#`.
    pub fn from_key(key: &'a str) -> Option<Self> {
        let (agent, rest) = key.split_once('/')?;
        let (purpose, model) = rest.split_once('/')?;
        Some(Self { agent, model: model.split('#').next()?, is_rehearsal: purpose == "rehearsal" })
    }
}

/// Both ends count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Days {
    pub from: Date,
    pub to: Date,
}

/// A range as whole months, whose totals are few, and the days at either end.
#[derive(Debug, PartialEq)]
pub struct Portions {
    pub months: Option<Days>,
    pub days: Vec<Days>,
}

impl Days {
    pub fn portions(self) -> Portions {
        let Self { from, to } = self;
        let first = if from.day() == 1 { Ok(from) } else { from.last_of_month().tomorrow() };
        let last = if to == to.last_of_month() { Ok(to) } else { to.first_of_month().yesterday() };
        let Some((first, last)) = first.ok().zip(last.ok()).filter(|(first, last)| first < last) else {
            return Portions { months: None, days: vec![self] };
        };
        let before = (from < first).then(|| Self { from, to: from.last_of_month() });
        let after = (last < to).then(|| Self { from: to.first_of_month(), to });
        Portions { months: Some(Self { from: first, to: last }), days: before.into_iter().chain(after).collect() }
    }
}

pub fn month(day: Date) -> String {
    day.strftime("%Y-%m").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_day_of_a_range_is_in_one_portion() {
        let start = jiff::civil::date(2027, 12, 1);
        let all = Vec::from_iter(start.series(jiff::Span::new().days(1)).take(100));
        for (at, from) in all.iter().enumerate() {
            for to in &all[at..] {
                let Portions { months, days } = Days { from: *from, to: *to }.portions();
                assert!(months.is_none_or(|months| months.from.day() == 1 && months.to == months.to.last_of_month()));
                for day in &all {
                    let holding = days.iter().chain(&months).filter(|part| (part.from..=part.to).contains(day));
                    assert_eq!(holding.count(), usize::from((from..=to).contains(&day)));
                }
            }
        }
    }
}
