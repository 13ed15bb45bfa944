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
    if agent.sandbox.network != Network::Open {
        return None;
    }
    if ways_out.is_empty() {
        return leak_through_a_check(workspace, agent);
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

/// A check such as `make test` runs whatever the agent has written, and nobody is asked.
fn leak_through_a_check(workspace: &Workspace, agent: &Agent) -> Option<String> {
    let writes_unasked = |(tool, group): &(&str, &str)| {
        let is_allowed = workspace.tools_of(agent, group).any(|found| found == (*tool, Decision::Allow));
        is_allowed && !agent.tick.tools.asks_if_exposed(tool, group)
    };
    let has_check = agent.precheck.is_some() || agent.postcheck.is_some();
    (has_check && [("write_file", "files"), ("edit_file", "edit")].iter().any(writes_unasked)).then(|| {
        "it reads outside text, and writes files that its check may run with any host in reach; list its hosts with \
         `sandbox: {network: [HOST]}`"
            .into()
    })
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
