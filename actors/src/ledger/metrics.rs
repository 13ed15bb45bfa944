//! What this process has counted since it started.

use std::sync::atomic::AtomicU64;

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::{
    records::{Mode, Session, Usage},
    util::time::elapsed,
};

type Labelled<C = Counter> = Family<[(&'static str, &'static str); 1], C>;

pub struct Metrics {
    ticks: Labelled,
    tokens: Labelled,
    restarts: Labelled,
    filtered: Family<[(&'static str, String); 1], Counter>,
    cost: Counter<f64, AtomicU64>,
    duration: Histogram,
    pub(crate) lateness: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            ticks: Family::default(),
            tokens: Family::default(),
            restarts: Family::default(),
            filtered: Family::default(),
            cost: Counter::default(),
            duration: Histogram::new(exponential_buckets(0.01, 4.0, 10)),
            lateness: Histogram::new(exponential_buckets(0.001, 4.0, 12)),
        }
    }
}

impl Metrics {
    pub fn register(&self, registry: &mut Registry) {
        registry.register("ticks", "Slots and triggers, by what became of them", self.ticks.clone());
        registry.register("tokens", "Tokens sent to and received from models", self.tokens.clone());
        registry.register("cost_usd", "Known cost of model calls, in US dollars", self.cost.clone());
        registry.register("restarts", "Crashes of actors, by kind", self.restarts.clone());
        registry.register("hook_events_dropped", "Events that a hook's filters kept out", self.filtered.clone());
        registry.register("tick_duration_seconds", "Time from a tick's start to its end", self.duration.clone());
        registry.register("tick_lateness_seconds", "Time from a slot to its tick's start", self.lateness.clone());
    }

    pub fn drop_event(&self, hook: &str) {
        self.filtered.get_or_create(&[("hook", hook.into())]).inc();
    }

    pub fn dropped_events(&self, hook: &str) -> u64 {
        self.filtered.get(&[("hook", hook.into())]).map_or(0, |count| count.get())
    }

    pub(crate) fn ended(&self, session: &Session) {
        if session.mode == Mode::Daemon {
            self.ticks.get_or_create(&[("status", session.status().word())]).inc_by(session.count);
            if let Some((start, end)) =
                session.started_at.zip(session.finished_at()).filter(|_| !session.status().is_quiet())
            {
                self.duration.observe(elapsed(start, end).as_secs_f64());
            }
        }
    }

    pub(crate) fn spent(&self, usage: &Usage) {
        self.tokens.get_or_create(&[("direction", "input")]).inc_by(usage.input_tokens);
        self.tokens.get_or_create(&[("direction", "output")]).inc_by(usage.output_tokens);
        self.cost.inc_by(usage.cost_usd.unwrap_or_default());
    }

    pub(crate) fn crashed(&self, kind: &'static str) {
        self.restarts.get_or_create(&[("actor", kind)]).inc();
    }
}
