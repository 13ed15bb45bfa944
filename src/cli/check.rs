//! `check` and `next`, which run nothing.

use anyhow::{Context, Result, anyhow};
use jiff::{Timestamp, tz::TimeZone};
use serde_json::{Value, json};
use tickd_config::{Agent, Problem, Settings, Severity, Timing, Workspace};

use super::{
    Exit, Global, Running, Site,
    client::{Client, route},
    live::{self, Probe},
    render, unusable,
};
use crate::host::sandbox;

const DAYS_A_MONTH: f64 = 30.0;

/// The API, if this workspace has ever run. Looking must not create its state.
async fn history(site: &Site, workspace: &Workspace) -> Result<Option<Client>> {
    let has_run = site.state.database().exists() || workspace.settings.store.is_some() && site.state.dir.exists();
    Ok(if has_run { Some(Client::connect(site).await?) } else { None })
}

pub fn model_advice(workspace: &Workspace) -> Vec<Problem> {
    workspace.model_advice(workspace.settings.zone.to_datetime(Timestamp::now()).date())
}

/// What is legal, but probably not meant.
fn advice(workspace: &Workspace) -> Vec<Problem> {
    let mut found = sandbox::problems(workspace);
    found.extend(model_advice(workspace));
    for (entry, agent) in workspace.entries.values().filter_map(|entry| Some((entry, entry.agent.as_ref()?))) {
        if agent.daemon && !workspace.alerts_reach_a_sink(agent) {
            found.push(Problem::warning(&entry.file, "its alerts reach no sink, so nobody is told when it fails; add one under `sinks` in tickd.yaml and name it in `alerts.to`"));
        }
    }
    if !workspace.settings.server.require_token && workspace.agents().any(|agent| agent.sandbox.network) {
        found.push(Problem::warning("tickd.yaml", "an agent's command can reach the routes that need no token, and so trigger or stop daemons; set `server.require_token: true`"));
    }
    if workspace.entries.is_empty() {
        found.push(Problem::warning("agents", "there are no agents; add agents/NAME.yaml, or run `tickd init`"));
    }
    found
}

/// Tokens and dollars a month, from the latest sessions: by the slot for scheduled ticks, and by the day for the rest.
fn forecast(sessions: &[Value], slots_per_day: f64, now: Timestamp) -> Option<(f64, Option<f64>)> {
    let ended: Vec<_> = sessions.iter().filter(|session| !session["finishedAt"].is_null()).collect();
    let oldest: Timestamp = ended.last()?["createdAt"].as_str()?.parse().ok()?;
    let days = (now.duration_since(oldest).as_secs_f64() / 86_400.0).max(1.0);
    let tried = |session: &&&Value| {
        session["trigger"] == "schedule" && session["status"] != "missed" && session["reason"] != "stopped"
    };
    let slots: f64 = ended.iter().filter(tried).filter_map(|session| session["count"].as_f64()).sum();
    // Before any slot has run, a manual tick is the best guess of what one will cost.
    let stand_in = |session: &Value| {
        slots == 0.0 && slots_per_day > 0.0 && session["mode"] == "daemon" && session["trigger"] == "manual"
    };
    let per_slot = slots_per_day / (slots + ended.iter().filter(|session| stand_in(session)).count() as f64).max(1.0);
    let weight = |session: &Value| {
        DAYS_A_MONTH * if session["trigger"] == "schedule" || stand_in(session) { per_slot } else { 1.0 / days }
    };
    let total = |key: &str| {
        ended.iter().map(|session| Some(session["usage"][key].as_f64()? * weight(session))).sum::<Option<f64>>()
    };
    Some((total("inputTokens")? + total("outputTokens")?, total("costUsd")))
}

async fn outlook(agent: &Agent, settings: &Settings, client: Option<&Client>) -> Result<Value> {
    let (now, timing) = (Timestamp::now(), agent.schedule.timing.as_ref());
    let slots = timing.map_or(0.0, |timing| timing.slots_per_day(now));
    let sessions = match client {
        // A running server may not have this agent yet.
        Some(client) => client
            .list(
                &route(&["sessions"], &[("agent", Some(agent.name.clone())), ("all", Some("true".into()))]),
                "sessions",
                200,
            )
            .await
            .unwrap_or_default(),
        None => Vec::new(),
    };
    let month =
        forecast(&sessions, slots, now).map(|(tokens, usd)| json!({"tokens": tokens.round() as u64, "costUsd": usd}));
    Ok(json!({
        "name": agent.name,
        "schedule": timing.map(Timing::in_words),
        "slotsPerDay": (slots * 100.0).round() / 100.0,
        "model": agent.model().map(|options| options.primary.to_string()),
        "scripted": agent.model().is_some_and(|options| options.primary.is_scripted()),
        "contextWindow": agent.model().map(|options| options.window(&options.primary, settings)),
        "sees": agent.model().map(|options| options.sees(&options.primary, settings).words()),
        "sandbox": sandbox::level(agent),
        "month": month,
    }))
}

pub async fn check(global: &Global, running: &Running, live: bool) -> Exit {
    let site = Site::new(global, running)?;
    site.require_workspace()?;
    let (mut daemons, mut agents) = (Vec::new(), 0);
    let mut masked = Vec::new();
    let mut probes = Vec::new();
    let problems = match Workspace::load(&site.root, site.overrides.clone()) {
        Err(problems) => problems,
        Ok(workspace) => {
            crate::logging::mask_with(&workspace.mask);
            let mut problems: Vec<_> =
                workspace.all_problems().into_iter().cloned().chain(advice(&workspace)).collect();
            let client = history(&site, &workspace)
                .await
                .map_err(|error| problems.push(Problem::error("store", crate::logging::masked(&format!("{error:#}")))))
                .ok()
                .flatten();
            for agent in workspace.agents().filter(|agent| agent.daemon) {
                daemons.push(outlook(agent, &workspace.settings, client.as_ref()).await?);
            }
            agents = workspace.agents().count();
            if let Some(client) = client {
                client.close().await;
            }
            if live {
                probes = live::probe_all(&workspace).await;
            }
            masked = workspace.masked_names;
            problems
        }
    };
    let (notes, problems): (Vec<_>, Vec<_>) = problems.into_iter().partition(|found| found.severity == Severity::Note);
    let warnings = problems.iter().filter(|problem| !problem.is_error()).count();
    let errors = problems.len() - warnings + probes.iter().filter(|probe| !probe.ok).count();
    if global.json {
        render::json(&json!({
            "ok": errors == 0, "problems": problems, "notes": notes, "daemons": daemons, "masked": masked, "live": probes,
        }));
        return Ok(errors == 0);
    }
    let row = |daemon: &Value| {
        let field = |key: &str, otherwise: &str| {
            if daemon[key].is_null() { otherwise.into() } else { render::plain(&daemon[key]) }
        };
        let model = field("model", "(a command)") + if daemon["scripted"] == true { " (scripted)" } else { "" };
        let month = if daemon["month"].is_null() { "no history yet".into() } else { render::spent(&daemon["month"]) };
        vec![
            field("name", ""),
            field("schedule", "on events and triggers"),
            field("slotsPerDay", "").trim_end_matches(".0").into(),
            model,
            field("sandbox", ""),
            month,
        ]
    };
    if !daemons.is_empty() {
        render::table(
            &["DAEMON", "SCHEDULE", "SLOTS A DAY", "MODEL", "SANDBOX", "A MONTH"],
            daemons.iter().map(row).collect(),
        );
        say!();
    }
    for problem in &problems {
        say!(
            "{}: {}",
            render::paint(if problem.is_error() { "error" } else { "warning" }),
            render::text(&problem.to_string())
        );
    }
    for note in &notes {
        say!("note: {}", render::text(&note.to_string()));
    }
    if !masked.is_empty() {
        say!("Masked as secrets: {}.", render::text(&masked.join(", ")));
    }
    for Probe { kind, name, ok, detail, duration_ms } in &probes {
        let took = render::span(*duration_ms as f64 / 1000.0);
        let line = render::text(&format!("{kind} {name} ({took}): {detail}"));
        say!("{}: {line}", render::paint(if *ok { "ok" } else { "error" }));
    }
    say!("{agents} agent(s) loaded, {errors} error(s), {warnings} warning(s).");
    Ok(errors == 0)
}

pub async fn next(global: &Global, what: &str, tz: Option<TimeZone>, after: Option<Timestamp>, count: usize) -> Exit {
    let site = Site::new(global, &Running::default())?;
    let after = after.unwrap_or(Timestamp::now());
    let workspace = Workspace::load(&site.root, site.overrides.clone()).map_err(unusable);
    let is_agent = workspace.as_ref().is_ok_and(|workspace| workspace.entries.contains_key(what));
    let (timing, zone, anchor) = if !is_agent && what.contains([' ', '@', '*', '\t']) {
        let zone = tz.map_or_else(|| workspace.map(|workspace| workspace.settings.zone.clone()), Ok)?;
        (Timing::Cron(what.parse().map_err(|why: String| anyhow!(why))?, zone.clone()), zone, after)
    } else {
        let workspace = workspace?;
        let agent = workspace.find(what).map_err(|why| anyhow!(why))?;
        let zone = tz.unwrap_or(agent.schedule.zone.clone());
        let timing = agent.schedule.timing.clone().with_context(|| format!("`{what}` has no schedule"))?;
        let mut anchor = Timestamp::from_second(after.as_second())?;
        // An interval's grid began with its first tick, which only the store knows.
        if let (Timing::Every(_), Some(client)) = (&timing, history(&site, &workspace).await?) {
            let daemon = client.get(&route(&["agents", &agent.name, "daemon"], &[])).await?;
            anchor = daemon["nextSlotAt"].as_str().and_then(|time| time.parse().ok()).unwrap_or(anchor);
            client.close().await;
        }
        (timing, zone, anchor)
    };
    let slots =
        std::iter::successors(timing.next_after(after, anchor), |slot| timing.next_after(*slot, anchor)).take(count);
    if global.json {
        render::json(&json!({"slots": slots.collect::<Vec<_>>()}));
    } else {
        slots.for_each(|slot| say!("{slot}  {}", slot.to_zoned_datetime(zone.clone()).strftime("%a %F %T %Z")));
    }
    Ok(true)
}
