//! Random triggers, events, groups, sources, delays, backfills, approvals, crashes, store faults, reloads and restarts, and then the promises.
//!
//! An odd seed has two servers on a shared store. `TICKD_SEEDS=500..501` runs other seeds.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tickd_actors::rules::approvals::Choice;
use tickd_actors::{
    ledger::Paging,
    ports::Clock,
    records::{DaemonRequest, Entry, Event, EventStatus, Note, Reason, Row, Session, Status, Step, Trigger, Verdict},
    rules::backfill::Range,
};
use uuid::Uuid;

use crate::support::{
    audit,
    sim::{Sim, pass},
};

const DAEMONS: [(&str, &str); 10] = [
    ("skip", "model: openai/work-25\nschedule: {cron: '*/20 * * * * *'}"),
    ("queue", "model: openai/work-8\nschedule: {interval: 15s, conflict_policy: queue, max_queued: 2, catch_up: 0s}"),
    ("restart", "model: openai/work-12\nschedule: {cron: '* * * * *', conflict_policy: restart, jitter: 20s}"),
    ("idle", "model: openai/work-0\nschedule: {interval: 7s, prompt: ''}"),
    ("job", "command: '3'\nschedule: {interval: 30s}"),
    ("careful", "model: openai/work-2\nschedule: {interval: 25s}\ntools: {ask: [bash]}"),
    ("boss", "model: openai/boss\nschedule: {interval: 35s}\ndelegates: [aide]"),
    ("waker", "model: openai/waker\nschedule: {interval: 50s}\ntools: {allow: [wake_me]}"),
    ("wide", "model: openai/work-9\nschedule: {interval: 40s}\ninbox: {parallel: 3}\nsources: {s: {counter: true}}"),
    ("office", "model: openai/work-1\nschedule: {interval: 20s}"),
];
const AIDE: (&str, &str) = ("aide", "type: execution\nmodel: openai/work-6");

/// Gives `office` hours that are open for six minutes in every ten, through all the time that a run can take.
fn with_hours(name: &str, keys: &str) -> String {
    let of_hour = |hour| (0..6).map(move |tens| format!("{hour}:{tens}0-{hour}:{tens}6"));
    let spans = Vec::from_iter((0..24).flat_map(of_hour)).join(",");
    if name == "office" { keys.replace('}', &format!(", hours: '{spans}'}}")) } else { keys.into() }
}

fn is_office_open(at: jiff::Timestamp) -> bool {
    at.as_second() % 600 < 360
}

struct Trial {
    sim: Sim,
    random: fastrand::Rng,
    servers: usize,
    accepted: Vec<Uuid>,
    /// The sessions for which an approval was sent, whether or not it was acknowledged.
    approved: BTreeSet<Uuid>,
}

/// What a run did, to show that the mix reaches what it is meant to.
#[derive(Debug, Default, PartialEq)]
struct Seen {
    approved_commands: usize,
    delegations: usize,
    delays: usize,
    backfills: usize,
    outside_hours: usize,
    rows: Vec<Row>,
}

impl Trial {
    async fn disturb(&mut self) {
        let Self { sim, random, .. } = self;
        sim.seat = random.usize(..self.servers);
        let (name, keys) = DAEMONS[random.usize(..DAEMONS.len())];
        let handle = sim.handle().clone();
        // Any request may be refused. What matters is that no acknowledged one is lost.
        let ask = async |request| drop(handle.requests().send(name, request).await);
        let start = DaemonRequest::Start { reset_cursor: false };
        match random.u32(..32) {
            0..=3 => ask(DaemonRequest::Trigger).await,
            4..=7 => self.accepted.extend(sim.send(name).await),
            8 => ask(if random.bool() { DaemonRequest::Stop } else { start }).await,
            9 => match sim.sessions(name).await.iter().find(|session| session.status().is_open()) {
                Some(open) => ask(DaemonRequest::Cancel(open.id)).await,
                None => ask(start).await,
            },
            10 => handle.daemon_actor(name).unwrap().cell.kill(),
            11 => {
                let mut ticks = handle.daemon_actor(name).unwrap().cell.get_children();
                ticks.sort_by_key(|tick| tick.get_id());
                ticks.iter().for_each(|tick| tick.kill());
            }
            12 => {
                if let Some(actor) = random.choice(handle.shared_actors()).filter(|actor| actor.restarts < 3) {
                    actor.cell.kill();
                }
            }
            13 => sim.outside.facts().model_panics = random.u32(1..4),
            14 => sim.outside.facts().command_panics = 1,
            15 => sim.outside.facts().provider_down = random.u8(..3) == 0,
            16 => sim.disk.0.lock().unwrap().full = random.u8(..3) == 0,
            17 => {
                sim.define(name, Some(&format!("{}\ndescription: edit {}", with_hours(name, keys), random.u32(..))));
                sim.reload().await;
            }
            18 => {
                sim.disk.0.lock().unwrap().full = false;
                sim.stop().await;
                self.boot().await;
            }
            19 => {
                sim.kill().await;
                // A server that is left alone for hours would only make the run slow.
                let outages: &[_] = if self.servers == 1 { &["1s", "2m", "2h"] } else { &["1s", "30s"] };
                pass(outages[random.usize(..outages.len())]).await;
                self.boot().await;
            }
            20..=22 => {
                let time = sim.outside.now() + Duration::from_secs(random.u64(..120));
                self.accepted.extend(sim.send_for(name, time).await);
            }
            23 | 24 => {
                let to = sim.outside.now() - Duration::from_secs(random.u64(..300));
                let _ = sim.backfill(name, Range { from: to - Duration::from_secs(120), to }, random.bool()).await;
            }
            25 => ask(DaemonRequest::CancelBackfill).await,
            26..=28 => {
                let agent = if random.bool() { "wide" } else { name };
                self.accepted.extend(sim.send_in_group(agent, "storm", Duration::from_secs(random.u64(..60))).await);
            }
            _ => {
                for approval in handle.ledger().waiting_approvals(Paging::first(10)).await.unwrap().records {
                    let verdict = if random.u8(..3) == 0 { Verdict::Deny } else { Verdict::Approve };
                    if verdict == Verdict::Approve {
                        self.approved.insert(approval.session_id);
                    }
                    let _ = handle
                        .ledger()
                        .decide(approval, Choice::from_word(verdict.word()).unwrap(), Default::default())
                        .await;
                }
            }
        }
    }

    /// On a shared store, a server starts only if it can write its lease.
    async fn boot(&mut self) {
        if self.servers == 1 {
            return self.sim.boot().await;
        }
        self.sim.disk.0.lock().unwrap().full = false;
        let flaky = self.sim.disk.0.lock().unwrap().flaky.take();
        self.sim.boot().await;
        self.sim.disk.0.lock().unwrap().flaky = flaky;
    }

    async fn boot_all(&mut self) {
        for seat in 0..self.servers {
            self.sim.seat = seat;
            self.sim.boot().await;
        }
    }

    /// Ends every fault, and shows that work goes on.
    async fn recover(&mut self) {
        self.sim.disk.0.lock().unwrap().full = false;
        self.sim.disk.0.lock().unwrap().flaky = None;
        self.sim.outside.facts().provider_down = false;
        self.boot_all().await;
        pass("30s").await;
        for (name, _) in DAEMONS {
            self.sim.order(name, DaemonRequest::Start { reset_cursor: false }).await;
        }
        let last = self.sim.send("idle").await.unwrap();
        pass("8m").await;
        let overdue = self.sim.outside.now() - Duration::from_secs(300);
        for seat in 0..self.servers {
            self.sim.seat = seat;
            self.sim.stop().await;
        }
        let events = self.sim.all::<Event>().await;
        assert!(events.iter().any(|event| event.id == last && event.status() == EventStatus::Archived));
        // The others may be busy for good, or waiting for a person.
        for event in events.iter().filter(|event| ["idle", "job", "waker", "office"].contains(&event.agent.as_str())) {
            assert!(event.due_at().is_none_or(|due| due > overdue), "{event:?} never fired");
        }
    }

    async fn audit(&self) -> Seen {
        let audit = self.sim.audit().await;
        audit.everything(&DAEMONS.map(|(name, _)| name), &self.accepted).await;
        let steps = audit.all::<Step>().await;
        let saved =
            steps.iter().filter(|step| matches!(&step.entry, Entry::Result(result) if result.output == "Saved."));
        assert_eq!(audit.all::<Note>().await.len(), saved.count());
        let delays = audit.delays().await;
        assert!(audit.counted_items("wide").await > 40);
        let facts = self.sim.outside.facts();
        assert!(
            facts.overlapped.iter().all(|agent| agent == "wide"),
            "{:?} had two commands at once",
            facts.overlapped
        );
        assert!(audit::no_effect_twice(&facts.effects) > 0);
        let mut seen = Seen { rows: self.sim.disk.dump(), delays, backfills: audit.backfills(), ..Seen::default() };
        for session in &audit.sessions {
            if session.agent == "office" {
                seen.outside_hours += check_hours(session);
            }
            if session.agent == "careful" && facts.effects.contains(&session.id) {
                assert!(self.approved.contains(&session.id), "{} ran a command that nobody approved", session.id);
                seen.approved_commands += 1;
            }
            if let Some(parent) = audit.sessions.iter().find(|parent| Some(parent.id) == session.parent) {
                assert!(parent.status().is_open() || !session.status().is_open(), "{} outlived its caller", session.id);
                seen.delegations += usize::from(session.status() == Status::Succeeded);
            }
        }
        seen
    }
}

/// Returns how many slots it accounts for as outside the hours.
fn check_hours(session: &Session) -> usize {
    let reason = session.outcome().and_then(|outcome| Some(outcome.failure()?.reason));
    match (session.trigger, session.slots) {
        (_, Some((first, last))) if reason == Some(Reason::OutsideHours) => {
            assert!(!is_office_open(first) && !is_office_open(last) && session.count <= 12, "{session:?}");
            return session.count as usize;
        }
        (_, Some((slot, _))) if session.started_at.is_some() => assert!(is_office_open(slot), "{session:?}"),
        (Trigger::Event, _) => assert!(is_office_open(session.created_at), "{session:?}"),
        _ => {}
    }
    0
}

async fn run(seed: u64) -> Seen {
    let sim = Sim::new("max_concurrent_ticks: 4", &[AIDE]);
    for (name, keys) in DAEMONS {
        sim.define(name, Some(&with_hours(name, keys)));
    }
    let servers = if seed % 2 == 1 { 2 } else { 1 };
    if servers > 1 {
        sim.disk.0.lock().unwrap().clock = Some(Arc::new(sim.outside.clone()));
    }
    let random = fastrand::Rng::with_seed(seed);
    let mut trial = Trial { sim, random, servers, accepted: Vec::new(), approved: BTreeSet::new() };
    trial.boot_all().await;
    trial.sim.disk.0.lock().unwrap().flaky = Some((25, trial.random.fork()));
    for _ in 0..100 {
        trial.disturb().await;
        // Half the time, so soon that it lands among the commits of what came before.
        let longest = if trial.random.bool() { 12 } else { 15_000 };
        tokio::time::sleep(Duration::from_millis(trial.random.u64(..longest))).await;
    }
    trial.recover().await;
    trial.audit().await
}

fn run_alone(seed: u64) -> Seen {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let outcome = std::panic::catch_unwind(|| runtime().block_on(run(seed)));
    outcome.unwrap_or_else(|_| panic!("seed {seed} failed; run it alone with TICKD_SEEDS={seed}..{}", seed + 1))
}

fn seeds(by_default: &str) -> std::ops::Range<u64> {
    let seeds = std::env::var("TICKD_SEEDS").unwrap_or(by_default.into());
    let (first, end) = seeds.split_once("..").expect("TICKD_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn no_mix_of_faults_breaks_a_promise() {
    let runs: Vec<_> = seeds("0..24").map(run_alone).map(|seen| Seen { rows: Vec::new(), ..seen }).collect();
    if runs.len() >= 10 {
        assert!(runs.iter().any(|seen| seen.approved_commands > 0));
        assert!(runs.iter().any(|seen| seen.delegations > 0));
        assert!(runs.iter().any(|seen| seen.delays > 0 && seen.backfills > 0 && seen.outside_hours > 0));
    }
}

#[test]
fn a_seed_gives_the_same_store_every_time() {
    for seed in seeds("0..4") {
        let first = run_alone(seed).rows;
        let second = run_alone(seed).rows;
        assert_eq!(first.iter().zip(&second).find(|(one, other)| one != other), None, "seed {seed}");
        assert_eq!(first.len(), second.len(), "seed {seed}");
    }
}
