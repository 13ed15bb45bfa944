//! What is known of each model. The table is sorted and searched where it lies, so it takes no memory of its own.

use std::cmp::Ordering;

use jiff::civil::Date;

use super::{Habit, Habits, Sees};
use crate::Price;

const TABLE: &str = include_str!("table.tsv");
const HABITS: [(char, Habit); 4] =
    [('r', Habit::NeedsResponses), ('t', Habit::NoTemperature), ('s', Habit::NoStream), ('b', Habit::ThinkingBudget)];

/// One row. The default is that of a model which is not listed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Listing {
    pub window: Option<u64>,
    pub output_limit: Option<u32>,
    pub sees: Sees,
    pub habits: Habits,
    pub retires: Option<Date>,
    pub successor: Option<&'static str>,
    pub price: Option<Price>,
    pub long_price: Option<LongPrice>,
}

/// What a whole call costs when its input is longer than `from` tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LongPrice {
    pub from: u64,
    pub price: Price,
}

impl Listing {
    /// `name` is `PROVIDER/MODEL`.
    pub fn find(name: &str) -> Option<Self> {
        let mut rest = TABLE;
        while !rest.is_empty() {
            let middle = rest.floor_char_boundary(rest.len() / 2);
            let (before, from_line) = rest.split_at(rest[..middle].rfind('\n').map_or(0, |end| end + 1));
            let (line, after) = from_line.split_once('\n')?;
            let mut fields = line.split('\t');
            match fields.next()?.cmp(name) {
                Ordering::Less => rest = after,
                Ordering::Greater => rest = before,
                Ordering::Equal => return Some(Self::read(fields)),
            }
        }
        None
    }

    fn read(mut fields: impl Iterator<Item = &'static str>) -> Self {
        let mut next = || fields.next().unwrap_or_default();
        let window = next().parse().ok();
        let output_limit = next().parse().ok();
        let sees = next();
        let habits = next();
        Self {
            window,
            output_limit,
            sees: Sees { image: sees.contains('i'), pdf: sees.contains('p') },
            habits: HABITS.iter().filter(|(letter, _)| habits.contains(*letter)).map(|(_, habit)| *habit).collect(),
            retires: next().parse().ok(),
            successor: Some(next()).filter(|name| !name.is_empty()),
            price: read_price(next()),
            long_price: next().parse().ok().zip(read_price(next())).map(|(from, price)| LongPrice { from, price }),
        }
    }
}

fn read_price(field: &str) -> Option<Price> {
    let mut rates = field.split(',');
    let mut next = || rates.next()?.parse().ok();
    Some(Price { input: next()?, output: next()?, cache_read: next(), cache_write: next() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_found_and_nothing_else() {
        let names = TABLE.lines().filter(|line| !line.starts_with('#')).map(|line| line.split('\t').next().unwrap());
        assert!(names.clone().count() > 500 && TABLE.len() < 400_000);
        for name in names {
            assert!(Listing::find(name).is_some(), "{name}");
            assert_eq!(Listing::find(&format!("{name}~")), None);
        }
    }

    #[test]
    fn a_row_is_read_whole() {
        let sonnet = Listing::find("anthropic/claude-sonnet-4-5").unwrap();
        assert_eq!((sonnet.window, sonnet.output_limit), (Some(200_000), Some(64_000)));
        assert_eq!((sonnet.retires, sonnet.successor), ("2026-11-30".parse().ok(), Some("claude-sonnet-5-5")));
        assert_eq!(
            sonnet.price,
            Some(Price { input: 3.0, output: 15.0, cache_read: Some(0.3), cache_write: Some(3.75) })
        );
        assert!(sonnet.sees.pdf && sonnet.habits.has(Habit::ThinkingBudget));
        let sol = Listing::find("openai/gpt-6.2-sol").unwrap();
        assert!(sol.habits.has(Habit::NeedsResponses) && sol.habits.has(Habit::NoTemperature));
        assert_eq!(sol.long_price.map(|long| (long.from, long.price.input)), Some((272_000, 4.0)));
    }
}
