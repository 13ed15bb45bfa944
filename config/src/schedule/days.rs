//! The days on which a cron expression fires.

use std::collections::BTreeSet;

/// The dates that fit all three parts. A field of a cron expression is a choice of these.
#[derive(Clone, Debug)]
pub(super) struct Days {
    pub of_month: BTreeSet<u32>,
    /// Sunday is 1, as in the `cron` crate.
    of_week: BTreeSet<u32>,
    /// Among this many last days of its month.
    pub among_last: i8,
}

impl Days {
    pub fn any() -> Self {
        Self { of_month: (1..=31).collect(), of_week: (1..=7).collect(), among_last: 31 }
    }

    pub fn of_month(of_month: BTreeSet<u32>) -> Self {
        Self { of_month, ..Self::any() }
    }

    pub fn of_week(of_week: BTreeSet<u32>) -> Self {
        Self { of_week, ..Self::any() }
    }

    /// Those of them that are among a month's last `count` days.
    pub fn among_last(self, count: i8) -> Self {
        self.and(&Self { among_last: count, ..Self::of_month((29 - count as u32..=31).collect()) })
    }

    /// Those of them that are in a month's `nth` seven days.
    pub fn in_week(self, nth: u32) -> Self {
        self.and(&Self::of_month((7 * nth - 6..=7 * nth).collect()))
    }

    pub fn and(&self, other: &Self) -> Self {
        Self {
            of_month: &self.of_month & &other.of_month,
            of_week: &self.of_week & &other.of_week,
            among_last: self.among_last.min(other.among_last),
        }
    }

    pub fn month_field(&self) -> String {
        if self.of_month.len() == 31 { "*".into() } else { list(&self.of_month) }
    }

    pub fn week_field(&self) -> String {
        if self.of_week.len() == 7 { "*".into() } else { list(&self.of_week) }
    }
}

pub(super) fn list(values: &BTreeSet<u32>) -> String {
    Vec::from_iter(values.iter().map(u32::to_string)).join(",")
}
