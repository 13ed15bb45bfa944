//! An agent's `schedule` section.

use std::{collections::BTreeSet, time::Duration};

use jiff::{Timestamp, tz::TimeZone};
use serde_json::Value;

use super::{moment, timing};
use crate::{
    Hours, Section, Timing, nearest,
    read::section::{self, Findings},
};

const MAX_TIMES: usize = 1000;
const MAX_SPANS: usize = 100;
/// Closings of the hours that a search for the next slot goes past, which is years of them.
const MAX_CLOSINGS: usize = 2000;
const DAY: Duration = Duration::from_secs(86_400);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConflictPolicy {
    Skip,
    Queue,
    Restart,
}

impl ConflictPolicy {
    pub fn word(self) -> &'static str {
        match self {
            Self::Skip => "skip",
            Self::Queue => "queue",
            Self::Restart => "restart",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PromptWhen {
    Always,
    Idle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnCrash {
    Resume,
    Fail,
}

#[derive(Clone, Copy, Debug)]
pub struct Retry {
    pub attempts: u32,
    pub delay: Duration,
}

#[derive(Clone, Debug)]
pub struct Heartbeat {
    pub path: String,
    /// VeilCLI falls back on a default instruction. Elsewhere a missing file is a mistake.
    pub optional: bool,
}

#[derive(Clone, Debug)]
pub struct Schedule {
    pub timing: Option<Timing>,
    /// No key set the timing.
    is_default: bool,
    /// Says so, if a key that is not known may have been meant to.
    pub default_warning: Option<String>,
    pub zone: TimeZone,
    pub hours: Option<Box<Hours>>,
    pub conflict_policy: ConflictPolicy,
    pub max_queued: usize,
    pub catch_up: Duration,
    pub jitter: Duration,
    pub prompt: Option<String>,
    pub heartbeat: Option<Heartbeat>,
    pub prompt_when: PromptWhen,
    pub max_events_per_cycle: usize,
    pub wake_on_event: bool,
    pub on_crash: OnCrash,
    pub retry: Retry,
    /// So long without a success raises an alert.
    pub expect_every: Option<Duration>,
}

impl Schedule {
    pub fn is_one_off(&self) -> bool {
        matches!(self.timing, Some(Timing::At(..)))
    }

    pub fn is_open(&self, at: Timestamp) -> bool {
        self.hours.as_ref().is_none_or(|hours| hours.is_open(at))
    }

    /// `at` itself, or the first instant after it that is within the hours.
    pub fn opening(&self, at: Timestamp) -> Timestamp {
        self.hours.as_ref().map_or(at, |hours| hours.opening(at))
    }

    /// Those within the hours. An interval's slots lie on a grid through `anchor`.
    pub fn slots_after(&self, after: Timestamp, anchor: Timestamp) -> impl Iterator<Item = Timestamp> {
        let next = move |mut after: Timestamp| {
            for _ in 0..MAX_CLOSINGS {
                let slot = self.timing.as_ref()?.next_after(after, anchor)?;
                let opening = self.opening(slot);
                if opening == slot {
                    return Some(slot);
                }
                after = opening - Duration::from_millis(1);
            }
            None
        };
        std::iter::successors(next(after), move |slot| next(*slot))
    }

    /// Of those within the hours. Averaged over a year, so that weekday and monthly jobs come out right, but for
    /// one-offs over the coming month.
    pub fn slots_per_day(&self, now: Timestamp) -> f64 {
        let Some(timing) = &self.timing else { return 0.0 };
        let days = if self.is_one_off() { 30 } else { 364 };
        let portions = timing.portions(now, now + DAY * days, now, self.hours.as_deref());
        let slots: u64 = portions.iter().filter(|portion| portion.is_open).map(|portion| portion.slots.count).sum();
        slots as f64 / f64::from(days)
    }

    pub fn in_words(&self) -> String {
        let timing = self.timing.as_ref().map_or("on events and triggers".into(), Timing::in_words);
        match &self.hours {
            Some(hours) => format!("{timing}, within {}", hours.text()),
            None => timing,
        }
    }

    /// Once all the keys of the file have been read.
    pub(crate) fn explain_default(&mut self, findings: &Findings<'_>) {
        let is_about_time =
            |key: &str| key.starts_with("schedule.") || nearest(key, ["schedule", "cron", "interval"]).is_some();
        if self.is_default {
            self.default_warning = findings.explain_unknown_key(is_about_time, "so it runs every 5m, the default");
        }
    }

    pub(crate) fn read(
        mut s: Section<'_>,
        daemon: bool,
        veil: bool,
        has_default_timer: bool,
        default_zone: &TimeZone,
    ) -> Self {
        use ConflictPolicy::{Queue, Restart, Skip};
        let zone = s.parsed("timezone", timing::zone).unwrap_or_else(|| default_zone.clone());
        let one_offs = s.get("at", |value| read_times(value, &zone));
        let lines = s.get("hours", |value| read_list(value, MAX_SPANS)).unwrap_or_default();
        let hours = s.get("hours", |value| Hours::parse(&read_list(value, MAX_SPANS)?, &zone));
        if let Some([days, _]) = lines.array_windows().find(|[one, next]| !one.contains(':') && next.contains(':')) {
            let fix = "if the times after it are meant for it, put them in one pair of quotes; if not, put it last";
            s.warn("hours", format!("`{days}` is an entry of its own, and so is open all day; {fix}"));
        }
        let timing = match (s.parsed("cron", str::parse), s.parsed("interval", Timing::interval)) {
            (cron, interval) if one_offs.is_some() => {
                if cron.is_some() || matches!(interval, Some(Some(_))) {
                    s.warn("at", "takes the place of `cron` and `interval`; keep one of them");
                }
                one_offs
            }
            (Some(_), Some(Some(_))) => {
                s.error("cron", "cannot be set together with `interval`; keep one of them");
                None
            }
            (Some(cron), _) => Some(Timing::Cron(cron, zone.clone())),
            (None, Some(interval)) => interval,
            (None, None) => has_default_timer.then_some(Timing::Every(Duration::from_secs(300))),
        }
        .filter(|_| daemon);
        if s.text("interval").is_some_and(|text| crate::duration::parse(&text) == Ok(Duration::ZERO)) {
            s.warn("interval", "zero means every second; for no timer, write `off`");
        }
        let is_default = timing.is_some() && ["cron", "interval", "at"].iter().all(|key| s.value(key).is_none());
        // After a one-off there is no next slot for an event to wait for.
        let repeats = matches!(timing, Some(Timing::Cron(..) | Timing::Every(_)));
        let mut retry = s.section("retry");
        Self {
            is_default,
            default_warning: None,
            expect_every: s.positive_duration("expect_every").filter(|_| daemon),
            hours: hours.map(Box::new),
            conflict_policy: s
                .choice("conflict_policy", &[Skip, Queue, Restart].map(|policy| (policy.word(), policy)))
                .unwrap_or(Skip),
            max_queued: s.count("max_queued", 0..=1000).unwrap_or(10) as usize,
            catch_up: s.duration("catch_up").unwrap_or(Duration::from_secs(3600)),
            jitter: s.duration("jitter").unwrap_or_default(),
            prompt: s.text("prompt").filter(|_| daemon),
            heartbeat: s.text("heartbeat_file").filter(|_| daemon).map(|path| Heartbeat { path, optional: veil }),
            prompt_when: s
                .choice("prompt_when", &[("always", PromptWhen::Always), ("idle", PromptWhen::Idle)])
                .unwrap_or(PromptWhen::Always),
            max_events_per_cycle: s.count("max_events_per_cycle", 1..=1000).unwrap_or(10) as usize,
            wake_on_event: s.flag("wake_on_event").unwrap_or(!repeats),
            on_crash: s
                .choice("on_crash", &[("resume", OnCrash::Resume), ("fail", OnCrash::Fail)])
                .unwrap_or(OnCrash::Resume),
            retry: Retry {
                attempts: retry.count("attempts", 0..=100).unwrap_or(3),
                delay: retry.positive_duration("delay").unwrap_or(Duration::from_secs(300)),
            },
            timing,
            zone,
        }
    }
}

fn read_list(value: &Value, most: usize) -> Result<Vec<String>, String> {
    let items = section::items(value);
    if items.is_empty() || items.len() > most {
        return Err(format!("takes one value, or a list of 1 to {most}"));
    }
    items.iter().map(section::text).collect()
}

fn read_times(value: &Value, zone: &TimeZone) -> Result<Timing, String> {
    let texts = read_list(value, MAX_TIMES)?;
    let times: BTreeSet<_> = texts.iter().map(|text| moment::parse(text, zone)).collect::<Result<_, _>>()?;
    Ok(Timing::At(times.into_iter().collect(), zone.clone()))
}
