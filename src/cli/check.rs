//! `check`, which runs nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use tickd_actors::util::{goals, text};
use tickd_config::{Agent, Network, Problem, Settings, Severity, Supyagent, Workspace, read_text};

use super::client::{Client, route};
use super::forecast::{Month, forecast};
use super::live::{self, Probe};
use super::{Exit, Global, Invocation, Running, leaks, people, render};
use crate::api::replies::{AgentView, Sessions};
use crate::sandbox::limits::{self, Limiter};
use crate::sandbox::{self, Level};
use crate::{logging, net};

pub fn model_advice(workspace: &Workspace) -> Vec<Problem> {
    workspace.model_advice(workspace.settings.zone.to_datetime(Timestamp::now()).date())
}

/// Active goals make every slot cost money, so nobody should be surprised by them.
pub fn goals_in_force(workspace: &Workspace) -> Option<Problem> {
    let followers = workspace.agents().filter(|agent| workspace.settings.supyagent.sets_goals_for(agent));
    let names = Vec::from_iter(followers.map(|agent| agent.name.as_str()));
    let is_in_force = !names.is_empty() && goals::are_active(&read_text(&workspace.root.join(Supyagent::GOALS)).ok()?);
    let message =
        format!("its goals are in force, so every slot calls a model, for {}", text::line(&names.join(", "), 300));
    is_in_force.then(|| Problem { severity: Severity::Note, ..Problem::warning(Supyagent::GOALS, message) })
}

/// What is legal, but probably not meant.
fn advice(workspace: &Workspace) -> Vec<Problem> {
    let mut found = sandbox::problems(workspace);
    found.extend(leaks::warnings(workspace));
    found.extend(people::warnings(workspace));
    found.extend(model_advice(workspace));
    found.extend(workspace.schedule_advice(Timestamp::now()));
    for (entry, agent) in workspace.entries.values().filter_map(|entry| Some((entry, entry.agent.as_ref()?))) {
        if agent.daemon && !workspace.alerts_reach_a_sink(agent) {
            found.push(Problem::warning(
                &entry.file,
                "its alerts reach no sink, so nobody is told when it fails; add \
                one under `sinks` in tickd.yaml and name it in `alerts.to`",
            ));
        }
    }
    if !workspace.settings.server.require_token
        && workspace.agents().any(|agent| agent.sandbox.network == Network::Open)
    {
        found.push(Problem::warning(
            "tickd.yaml",
            "an agent's command can reach the routes that need no token, and so \
            trigger or stop daemons; set `server.require_token: true`",
        ));
    }
    found.extend(goals_in_force(workspace));
    let is_boxed_in = |agent: &Arc<Agent>| {
        let has_shell = workspace.tools_of(agent, "shell").next().is_some();
        agent.veil && has_shell && !agent.sandbox.host_processes && sandbox::level(&agent.sandbox) == Level::Full
    };
    if workspace.agents().any(is_boxed_in) {
        let message = "their commands see a private /tmp and process list; a monitor needs `sandbox.host_processes: true`, \
                   and a cleaner `sandbox.write: [/tmp]`, under \"tickd\" in its agent.json";
        found.push(Problem { severity: Severity::Note, ..Problem::warning(".veil/agents", message) });
    }
    if workspace.entries.is_empty() {
        found.push(Problem::warning("agents", "there are no agents; add agents/NAME.yaml, or run `tickd init`"));
    }
    // What is true of a file is true of each of its rows.
    let mut seen = BTreeSet::new();
    found.retain(|problem| seen.insert(problem.to_string()));
    found
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outlook {
    name: String,
    schedule: Option<String>,
    slots_per_day: f64,
    model: Option<String>,
    scripted: bool,
    context_window: Option<u64>,
    sees: Option<Vec<&'static str>>,
    sandbox: Level,
    month: Option<Month>,
}

impl Outlook {
    async fn of(agent: &Agent, settings: &Settings, client: Option<&Client>) -> Self {
        let now = Timestamp::now();
        let schedule = &agent.schedule;
        let slots = schedule.slots_per_day(now);
        let query = [("agent", Some(agent.name.clone())), ("all", Some("true".into()))];
        let sessions = match client {
            // A running server may not have this agent yet.
            Some(client) => client.list::<Sessions>(&["sessions"], &query, 200).await.unwrap_or_default(),
            None => Vec::new(),
        };
        Self {
            name: agent.name.clone(),
            schedule: (schedule.timing.is_some() || schedule.hours.is_some()).then(|| schedule.in_words()),
            slots_per_day: (slots * 100.0).round() / 100.0,
            model: agent.model().map(|options| options.primary.to_string()),
            scripted: agent.model().is_some_and(|options| options.primary.is_scripted()),
            context_window: agent.model().map(|options| options.window(&options.primary, settings)),
            sees: agent.model().map(|options| options.sees(&options.primary, settings).words()),
            sandbox: sandbox::level(&agent.sandbox),
            month: forecast(&sessions, slots, now),
        }
    }

    fn row(&self) -> Vec<String> {
        let model = render::text(self.model.as_deref().unwrap_or("(a command)"));
        vec![
            render::text(&self.name),
            render::text(self.schedule.as_deref().unwrap_or("on events and triggers")),
            self.slots_per_day.to_string(),
            model + if self.scripted { " (scripted)" } else { "" },
            self.sandbox.to_string(),
            self.month.as_ref().map_or("no history yet".into(), |month| render::spent(month.tokens, month.cost_usd)),
        ]
    }
}

/// A server that systemd runs may have cgroups, which this process has not.
async fn servers_limiter(workspace: &Workspace, client: Option<&Client>) -> Option<Limiter> {
    let limited = workspace.agents().find(|agent| Limiter::of(&agent.sandbox).is_some())?;
    client?.get::<AgentView>(&route(&["agents", &limited.name], &[])).await.ok()?.limits
}

pub async fn check(global: &Global, running: &Running, live: bool) -> Exit {
    let invocation = Invocation::new(global, running)?;
    invocation.require_workspace()?;
    let mut daemons = Vec::new();
    let mut agents = 0;
    let mut masked = Vec::new();
    let mut probes = Vec::new();
    let problems = match invocation.as_written() {
        Err(problems) => problems,
        Ok(workspace) => {
            let workspace = Arc::new(workspace);
            logging::mask_with(&workspace.mask);
            net::configure(&workspace);
            let mut problems: Vec<_> =
                workspace.all_problems().into_iter().cloned().chain(advice(&workspace)).collect();
            let client = Client::if_ever_run(&invocation, &workspace).await.unwrap_or_else(|error| {
                problems.push(Problem::error("store", logging::masked(&format!("{error:#}"))));
                None
            });
            for agent in workspace.agents().filter(|agent| agent.daemon) {
                daemons.push(Outlook::of(agent, &workspace.settings, client.as_ref()).await);
            }
            agents = workspace.agents().count();
            problems.extend(limits::problems(&workspace, servers_limiter(&workspace, client.as_ref()).await));
            if let Some(client) = client {
                client.close().await;
            }
            if live {
                probes = live::probe_all(&workspace, invocation.private.clone()).await;
            }
            masked = workspace.masked_names.clone();
            problems
        }
    };
    let (notes, problems): (Vec<_>, Vec<_>) = problems.into_iter().partition(|found| found.severity == Severity::Note);
    let warnings = problems.iter().filter(|problem| !problem.is_error()).count();
    let errors = problems.len() - warnings + probes.iter().filter(|probe| !probe.ok).count();
    if global.json {
        render::json(&json!({
            "ok": errors == 0, "problems": problems, "notes": notes, "daemons": daemons,
            "masked": masked, "live": probes,
        }));
        return Ok(errors == 0);
    }
    if !daemons.is_empty() {
        render::table(
            &["DAEMON", "SCHEDULE", "SLOTS A DAY", "MODEL", "SANDBOX", "A MONTH"],
            daemons.iter().map(Outlook::row).collect(),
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
