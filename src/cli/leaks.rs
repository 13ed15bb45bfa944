//! The agents that a stranger's text could talk into sending something out.

use std::collections::BTreeSet;

use tickd_actors::ports::sources_of;
use tickd_config::{Agent, Decision, Network, Offer, Problem, Workspace};

pub fn warnings(workspace: &Workspace) -> Vec<Problem> {
    let readers = readers_of_outside_text(workspace);
    let warnings = workspace.entries.values().filter_map(|entry| {
        let agent = entry.agent.as_ref().filter(|agent| readers.contains(agent.name.as_str()))?;
        Some(Problem::warning(&entry.file, leak(workspace, agent)?))
    });
    warnings.collect()
}

fn leak(workspace: &Workspace, agent: &Agent) -> Option<String> {
    let is_unasked = |group: &&str| {
        let mut tools = workspace.tools_of(agent, group);
        tools.any(|(tool, decision)| decision == Decision::Allow && !agent.tick.tools.asks_if_exposed(tool, group))
    };
    let ways_out = Vec::from_iter(["shell", "web"].into_iter().filter(is_unasked));
    if ways_out.is_empty() || agent.sandbox.network != Network::Open {
        return None;
    }
    let has_secret =
        !agent.credentials.is_empty() || agent.custom_tools.values().any(|tool| !tool.credentials.is_empty());
    let holds = match workspace.tools_of(agent, "shell").next() {
        Some(_) => "a shell",
        None if has_secret => "a secret",
        None => return None,
    };
    Some(format!(
        "it reads outside text, holds {holds}, and can reach any host unasked, so that text could have it send things \
         out; add `tools: {{ask_if_exposed: [{}]}}`, or list its hosts with `sandbox: {{network: [HOST]}}`",
        ways_out.join(", ")
    ))
}

/// By themselves, or from another agent that does.
fn readers_of_outside_text(workspace: &Workspace) -> BTreeSet<&str> {
    let settings = &workspace.settings;
    let reads_itself = |agent: &Agent| {
        !sources_of(agent, workspace).is_empty()
            || workspace.tools_of(agent, "web").next().is_some()
            || settings.mcp.keys().any(|server| agent.tick.tools.reaches_server(server))
    };
    let hooked = settings.hooks.values().flat_map(|hook| &hook.agents).filter_map(|name| workspace.find(name).ok());
    let mut ahead = Vec::from_iter(workspace.agents().filter(|agent| reads_itself(agent)).chain(hooked));
    let mut readers = BTreeSet::new();
    while let Some(agent) = ahead.pop() {
        if !readers.insert(agent.name.as_str()) {
            continue;
        }
        if agent.tick.tools.decide("send_event", "agents", Offer::IfNamed) == Decision::Allow {
            return workspace.agents().map(|agent| agent.name.as_str()).collect();
        }
        let told = agent.delegates.iter().chain(&agent.deliver_to).chain(&agent.alerts_to);
        ahead.extend(told.filter_map(|name| workspace.agent(name)));
    }
    readers
}
