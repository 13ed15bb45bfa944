//! An agent's `schedule` section.

use std::time::Duration;

use jiff::tz::TimeZone;

use super::timing;
use crate::{Section, Timing, nearest, read::section::Findings};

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
}

impl Schedule {
    /// Once all the keys of the file have been read.
    pub(crate) fn explain_default(&mut self, findings: &Findings<'_>) {
        let is_about_time =
            |key: &str| key.starts_with("schedule.") || nearest(key, ["schedule", "cron", "interval"]).is_some();
        if self.is_default {
            self.default_warning = findings.explain_unknown_key(is_about_time, "so it runs every 5m, the default");
        }
    }

    pub(crate) fn read(mut s: Section<'_>, daemon: bool, veil: bool, default_zone: &TimeZone) -> Self {
        use ConflictPolicy::{Queue, Restart, Skip};
        let zone = s.parsed("timezone", timing::zone).unwrap_or_else(|| default_zone.clone());
        let timing = match (s.parsed("cron", str::parse), s.parsed("interval", Timing::interval)) {
            (Some(_), Some(Some(_))) => {
                s.error("cron", "cannot be set together with `interval`; keep one of them");
                None
            }
            (Some(cron), _) => Some(Timing::Cron(cron, zone.clone())),
            (None, Some(interval)) => interval,
            (None, None) => (!veil).then_some(Timing::Every(Duration::from_secs(300))),
        }
        .filter(|_| daemon);
        if s.text("interval").is_some_and(|text| crate::duration::parse(&text) == Ok(Duration::ZERO)) {
            s.warn("interval", "zero means every second; for no timer, write `off`");
        }
        let is_default = timing.is_some() && s.value("cron").is_none() && s.value("interval").is_none();
        let mut retry = s.section("retry");
        Self {
            is_default,
            default_warning: None,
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
            wake_on_event: s.flag("wake_on_event").unwrap_or(timing.is_none()),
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
