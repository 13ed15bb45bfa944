//! Which tools a session has, and which calls are refused.

use std::{collections::HashSet, sync::Arc};

use serde_json::Value;
use tickd_config::{Agent, Decision, Mask, Offer, nearest};

use super::{
    approve::Preview,
    run::Run,
    tools::{self, Listed, delegate},
};
use crate::{
    ports::{Definition, Effect, Tool, ToolOutput, ToolSpec},
    records::{Call, CallEffect, Failure, Reason, Step, ToolResult},
    rules::journal,
    util::text,
};

const WRITES_THE_MARKER: &str = "Refused: this call holds [secret], which only stands in for a secret that was hidden \
from you, so it would destroy or misuse the real value. Nothing ran. Leave that text alone: edit around it, or use the \
variable that holds it.";

pub(super) enum Implementation {
    Outside(Arc<dyn Tool>),
    Store(&'static Listed),
    Delegate(Arc<Agent>, ToolSpec),
}

pub(super) struct Offered {
    pub implementation: Implementation,
    needs_approval: bool,
    asks_if_exposed: bool,
}

impl Offered {
    pub fn spec(&self) -> &ToolSpec {
        match &self.implementation {
            Implementation::Outside(tool) => tool.spec(),
            Implementation::Store(tool) => &tool.spec,
            Implementation::Delegate(_, spec) => spec,
        }
    }

    pub fn needs_approval(&self, steps: &[Step]) -> bool {
        self.needs_approval || self.asks_if_exposed && journal::exposure(steps).is_some()
    }

    /// So that no person is asked about a call that cannot run.
    pub async fn vet(&self, run: &Run<'_>, arguments: &Value) -> Result<Preview, ToolOutput> {
        match &self.implementation {
            Implementation::Outside(tool) => tool.vet(&run.assignment.context, arguments).await?,
            Implementation::Store(tool) => return tool.vet(run, arguments).await,
            Implementation::Delegate(..) => drop(delegate::Delegate::parse(arguments)?),
        }
        Ok(Preview::default())
    }
}

/// The only tools that can be called: a name that is not among them is refused, whatever the model was shown.
pub(super) async fn offered(run: &mut Run<'_>) -> Result<Vec<Offered>, Failure> {
    let toolbox = run.needs().toolbox.clone();
    let context = run.assignment.context.clone();
    let profile = run.profile.clone();
    let permissions = &profile.tools;
    let has_events = !journal::leased(&run.steps).events.is_empty();
    let outside = run.without_permit(toolbox.tools(&context, permissions)).await;
    let outside =
        outside.map_err(|error| Failure::new(Reason::ToolsUnavailable, context.workspace.mask.text(&error)))?;
    let mut candidates =
        Vec::from_iter(outside.into_iter().map(|tool| (tool.spec().offer, Implementation::Outside(tool))));
    candidates
        .extend(tools::ALL.iter().map(|tool| ((tool.offer)(&run.agent, has_events), Implementation::Store(tool))));
    let delegates = run.agent.delegates.iter().filter_map(|name| context.workspace.agent(name));
    for other in delegates.filter(|other| other.subagent.is_some()) {
        candidates.push((Offer::Always, Implementation::Delegate(other.clone(), delegate::spec(other))));
    }
    let mut permitted = Vec::new();
    // Providers refuse a request in which two tools share a name, as MCP tools can once their names are made safe.
    let mut names = HashSet::new();
    for (offer, implementation) in candidates {
        let mut tool = Offered { implementation, needs_approval: false, asks_if_exposed: false };
        let spec = tool.spec();
        let decision =
            if tools::is_fail(spec) { Decision::Allow } else { permissions.decide(&spec.name, &spec.group, offer) };
        if decision != Decision::Deny && names.insert(spec.name.clone()) {
            let is_listed = run.exposure_rules().any(|rules| rules.asks_if_exposed(&spec.name, &spec.group));
            tool.asks_if_exposed = is_listed && !tools::is_fail(spec);
            let is_question = matches!(tool.implementation, Implementation::Store(listed) if listed.is_question());
            tool.needs_approval = decision == Decision::Ask || is_question;
            permitted.push(tool);
        }
    }
    Ok(permitted)
}

/// The result of a call that was not run. `denial` tells the operator what would allow it.
pub(super) fn refused_call(output: impl Into<String>, denial: Option<String>) -> ToolResult {
    ToolResult {
        output: output.into(),
        error: true,
        denial,
        effect: Some(CallEffect::Refused),
        ..ToolResult::default()
    }
}

pub(super) struct Admitted<'a> {
    pub tool: &'a Offered,
    pub arguments: Value,
}

/// The call's tool and arguments, if it can run at all.
pub(super) fn admit<'a>(call: &Call, tools: &'a [Offered], steps: &[Step]) -> Result<Admitted<'a>, Box<ToolResult>> {
    let name = text::line(&call.name, 100);
    let Some(tool) = tools.iter().find(|tool| tool.spec().name == call.name) else {
        let near = nearest(&name, tools.iter().map(|tool| tool.spec().name.as_str()));
        let hint = near.map(|near| format!(" Did you mean {near}?")).unwrap_or_default();
        let denial = format!("the tool {name} was refused; see `tools.allow` and `tools.deny`");
        return Err(refused_call(
            format!("Denied: {name} is not a tool that this agent is allowed.{hint}"),
            Some(denial),
        )
        .into());
    };
    let Some(arguments) = call.parsed() else {
        return Err(
            refused_call("The arguments were not a valid JSON object, so nothing ran. Call it again.", None).into()
        );
    };
    let acts_outside =
        matches!(tool.implementation, Implementation::Outside(_)) && tool.spec().effect == Effect::External;
    if acts_outside && arguments.to_string().contains(Mask::MARKER) && journal::has_hidden_a_secret(steps) {
        let denial = format!("{name} was refused, because it would have written {} where a secret was", Mask::MARKER);
        return Err(refused_call(WRITES_THE_MARKER, Some(denial)).into());
    }
    Ok(Admitted { tool, arguments })
}
