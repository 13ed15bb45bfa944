//! Checks of what an agent refers to: keys, prices, tools, sinks and other agents.

use std::collections::BTreeSet;
use std::path::Path;

use crate::Severity::{self, Error, Warning};
use crate::problem::suggest;
use crate::read::section::Findings;
use crate::{Agent, Habit, Problem, Script, Settings, Supyagent, Worker, Workspace};

/// What can be checked from the agent and the settings alone.
pub(crate) fn check_agent(agent: &Agent, settings: &Settings, findings: &Findings<'_>) {
    let secrets = findings.secrets;
    if settings.sinks.contains_key(&agent.name) {
        findings.add(Error, "name", format!("`{}` is also a sink in tickd.yaml; rename one of them", agent.name));
    }
    let dollars = [
        ("budget.usd_per_tick", agent.budget.usd_per_tick),
        ("budget.usd_per_day", agent.budget.usd_per_day),
        ("model", settings.budget.usd_per_day),
        ("budget.usd_per_month", agent.budget.usd_per_month),
        ("model", settings.budget.usd_per_month),
    ];
    for model in agent.model().into_iter().flat_map(|options| options.chain()) {
        if let Some(Err(missing)) = settings.providers.get(&model.provider).map(|provider| provider.key(secrets)) {
            findings.add(Warning, "model", missing);
        }
        let habits = model.habits(settings);
        if habits.has(Habit::NoTools) && agent.names_tools(&agent.tick) {
            let fix = "choose another model, or take the tools out of this file";
            findings.add(Warning, "model", format!("{model} takes no tools, so it will refuse this agent; {fix}"));
        }
        let priced = model.is_scripted() || habits.has(Habit::ReportsCost) || model.price(settings, 0).is_some();
        if let Some((key, _)) = dollars.iter().find(|(_, ceiling)| ceiling.is_some() && !priced) {
            let fix = format!("add `prices: {{\"{model}\": {{input: ..., output: ...}}}}` to tickd.yaml");
            findings.add(
                Error,
                key,
                format!("a dollar budget cannot be enforced, because {model} has no price; {fix}"),
            );
        }
    }
    let own =
        agent.custom_tools.iter().map(|(name, tool)| (format!("custom_tools.{name}.credentials"), &tool.credentials));
    for (key, names) in own.chain([("credentials".into(), &agent.credentials)]) {
        for name in names {
            let is_for_its_guest = matches!(agent.worker, Worker::Guest(_)) && settings.is_a_providers_key(name);
            if !is_for_its_guest && settings.reserved_variables().any(|reserved| reserved == name) {
                findings.add(
                    Warning,
                    &key,
                    format!("{name} is the server's own key, and no command receives it; use another variable"),
                );
            } else if secrets.get(name).is_none() {
                findings.add(
                    Warning,
                    &key,
                    format!("{name} is not set; put it in the environment, in .env or in --secrets"),
                );
            }
        }
    }
    check_tools(agent, settings, findings);
}

fn check_tools(agent: &Agent, settings: &Settings, findings: &Findings<'_>) {
    let delegates: Vec<_> = agent.delegates.iter().map(|name| format!("delegate_to_{name}")).collect();
    let known = || {
        let built_in = findings.catalog.tools.iter().map(|tool| (tool.name, tool.group));
        let custom = agent.custom_tools.keys().map(|name| (name.as_str(), "custom"));
        let of_guests = matches!(agent.worker, Worker::Guest(_)).then_some(("other", "other"));
        built_in.chain(of_guests).chain(custom).chain(delegates.iter().map(|name| (name.as_str(), "agents")))
    };
    let tools = &agent.tick.tools;
    let supyagent = &settings.supyagent;
    let lists = [
        ("tools.allow", &tools.allow),
        ("tools.deny", &tools.deny),
        ("tools.ask", &tools.ask),
        ("tools.ask_if_exposed", &tools.ask_if_exposed),
    ];
    for (key, patterns) in lists {
        for pattern in patterns {
            let is_known = known().any(|(tool, group)| pattern.matches(tool, group));
            let may_be_discovered = settings.mcp.keys().chain(&supyagent.scripts).any(|name| pattern.reaches(name))
                || (supyagent.cloud_tools && pattern.is_for_the_service());
            if !is_known && !may_be_discovered {
                let fix = suggest(
                    &pattern.written,
                    known().map(|(tool, _)| tool),
                    "remove it, or declare it under `custom_tools`",
                );
                findings.add(Warning, key, format!("`{}` matches no tool; {fix}", pattern.written));
            }
        }
    }
}

/// What depends on the other agents and on files that are read later.
pub(crate) fn check_neighbours(agent: &Agent, workspace: &Workspace, findings: &Findings<'_>) {
    let sinks = &workspace.settings.sinks;
    let lists = [
        ("alerts.to", &agent.alerts_to[..]),
        ("deliver.to", &agent.deliver_to),
        ("approvals.to", agent.approvals_to.as_deref().unwrap_or_default()),
        ("delegates", &agent.delegates),
    ];
    for (key, names) in lists {
        let (sinks_too, what) = if key == "delegates" { (false, "agent") } else { (true, "agent or sink") };
        for name in
            names.iter().filter(|name| workspace.agent(name).is_none() && !(sinks_too && sinks.contains_key(*name)))
        {
            let known = workspace.entries.keys().chain(sinks.keys()).take(1000).map(String::as_str);
            let fix = suggest(name, known.filter(|known| known != name), "create it, or remove the name");
            findings.add(Warning, key, format!("there is no working {what} named `{name}`; {fix}"));
        }
    }
    for name in
        agent.delegates.iter().filter(|name| workspace.agent(name).is_some_and(|other| other.subagent.is_none()))
    {
        findings.add(
            Warning,
            "delegates",
            format!("`{name}` takes no delegated work; give it a model, or enable its subagent mode"),
        );
    }
    let mut names = BTreeSet::new();
    for skill in workspace.skills_of(agent) {
        match skill {
            Err(why) => findings.add(Error, "skills", why),
            Ok(skill) if !names.insert(&skill.name) => {
                findings.add(Error, "skills", format!("two are named `{}`; remove one", skill.name))
            }
            Ok(skill) => skill.flaws.iter().for_each(|flaw| findings.add(Warning, "skills", flaw)),
        }
    }
    if let Some(heartbeat) =
        agent.schedule.heartbeat.as_ref().filter(|h| !h.optional && !workspace.root.join(&h.path).exists())
    {
        findings.add(
            Warning,
            "schedule.heartbeat_file",
            format!("{} does not exist, so ticks will fail; create it", heartbeat.path),
        );
    }
    for model in agent.model().into_iter().flat_map(|options| options.chain()) {
        if model.is_scripted()
            && let Err(problem) = Script::read(&workspace.root, &model.name)
        {
            findings.add(Warning, "model", format!("its script is unusable, so ticks will fail: {problem}"));
        }
    }
}

/// Files, most of them VeilCLI's or supyagent's, that tickd does not read.
pub(crate) fn not_carried_over(workspace: &Workspace) -> Vec<Problem> {
    let supyagent = &workspace.settings.supyagent;
    let is_imported = supyagent.powers || supyagent.cloud_tools || supyagent.goals || !supyagent.keys.is_empty();
    let import = "run `tickd import supyagent`";
    let mut unread = vec![
        ("tickd.yml", "rename it to tickd.yaml"),
        (".veil/settings.json", "put settings in tickd.yaml"),
        (".veil/auth.json", "put keys in .env, as in OPENROUTER_API_KEY=..."),
        ("supypowers", "rename it to powers, which supyagent reads too"),
    ];
    if !supyagent.goals {
        unread.push((Supyagent::GOALS, "run `tickd import supyagent`, or name it in `schedule.heartbeat_file`"));
    }
    if !supyagent.powers {
        unread.push((Supyagent::POWERS, import));
    }
    if !is_imported {
        unread.push((".supyagent/credentials", import));
    }
    let warning = |(path, instead)| Problem::warning(path, format!("tickd does not read this by itself; {instead}"));
    let mut found =
        Vec::from_iter(unread.into_iter().filter(|(path, _)| workspace.root.join(path).exists()).map(warning));
    let home = workspace.secrets.get("HOME").map(|home| Path::new(home).join(".supyagent"));
    if !is_imported && home.is_some_and(|home| ["config/keys.enc", "memory"].iter().any(|own| home.join(own).exists()))
    {
        found.push(Problem { severity: Severity::Note, ..warning(("~/.supyagent", import)) });
    }
    found
}
