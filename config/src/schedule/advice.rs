//! Schedules that are legal, but will not run as they read.

use jiff::Timestamp;

use super::moment;
use crate::{Problem, Schedule, Timing, Workspace};

impl Workspace {
    pub fn schedule_advice(&self, now: Timestamp) -> Vec<Problem> {
        let advice = self.entries.values().filter_map(|entry| {
            let message = entry.agent.as_ref()?.schedule.warning(now)?;
            Some(Problem { key: Some("schedule".into()), ..Problem::warning(&entry.file, message) })
        });
        advice.collect()
    }
}

impl Schedule {
    pub fn warning(&self, now: Timestamp) -> Option<String> {
        let timing = self.timing.as_ref()?;
        if let Timing::At(times, zone) = timing {
            let shown = |at: &Timestamp| moment::show(*at, zone);
            if let Some(closed) = times.iter().find(|at| **at > now && !self.is_open(**at)) {
                return Some(format!(
                    "{} is outside `hours`, so it will be skipped; change one of them",
                    shown(closed)
                ));
            }
            let past = times.iter().rfind(|at| **at < now)?;
            let fix = "remove it, or run it with `tickd backfill`";
            return Some(format!("{} is in the past, and runs only within `catch_up`, once; {fix}", shown(past)));
        }
        let never_runs = |anchor| self.hours.is_some() && self.slots_after(now, anchor).next().is_none();
        if let Timing::Every(_) = timing {
            let mut anchors = (0..24).map(|hour| now + std::time::Duration::from_secs(hour * 3600));
            let risk = "its slots keep the time of day of the first, which may be outside `hours` for good; use `cron`";
            return anchors.any(never_runs).then(|| risk.into());
        }
        never_runs(now)
            .then(|| "no slot is within `hours`, so all will be skipped; the end of a span is not in it".into())
    }
}
