//! Ceilings on spending, and what tokens cost.

use crate::read::section::{self, Section};

/// `None` is no ceiling.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Budget {
    pub tokens_per_tick: Option<f64>,
    pub tokens_per_day: Option<f64>,
    pub usd_per_tick: Option<f64>,
    pub usd_per_day: Option<f64>,
    pub usd_per_month: Option<f64>,
}

fn ceiling<'a>(s: &mut Section<'a>, key: &'a str, default: Option<f64>) -> Option<f64> {
    let read = |text: &str| match section::flag(text) {
        Ok(false) => Ok(None),
        _ => section::number(text, 0.0..=1e15)
            .map(Some)
            .map_err(|_| format!("`{text}` will not do; use a number, or off")),
    };
    s.parsed(key, read).unwrap_or(default)
}

impl Budget {
    pub(crate) fn read_agent(mut s: Section<'_>) -> Self {
        Self {
            tokens_per_tick: ceiling(&mut s, "tokens_per_tick", None),
            usd_per_tick: ceiling(&mut s, "usd_per_tick", None),
            ..Self::read_daily(s, Some(1e7))
        }
    }

    pub(crate) fn read_daily(mut s: Section<'_>, default_tokens: Option<f64>) -> Self {
        Self {
            tokens_per_day: ceiling(&mut s, "tokens_per_day", default_tokens),
            usd_per_day: ceiling(&mut s, "usd_per_day", None),
            usd_per_month: ceiling(&mut s, "usd_per_month", None),
            ..Self::default()
        }
    }
}

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

impl Price {
    pub(crate) fn read(s: &mut Section<'_>) -> Self {
        let mut required = |key| {
            if s.value(key).is_none() {
                s.error(key, "is missing; give the price in US dollars per million tokens");
            }
            s.number(key, 0.0..=1e6).unwrap_or_default()
        };
        Self {
            input: required("input"),
            output: required("output"),
            cache_read: s.number("cache_read", 0.0..=1e6),
            cache_write: s.number("cache_write", 0.0..=1e6),
        }
    }
}
