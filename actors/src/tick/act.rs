//! Which tools a session has, and carrying out one call.

use std::{collections::HashSet, sync::Arc};

use serde_json::Value;
use tickd_config::{Agent, Decision, Mask, Offer, Profile, nearest};

use super::{Halt, Run, provider_of};
use crate::{
    World,
    ports::{CallContext, Effect, Tool, ToolOutput, ToolSpec},
    records::{Call, Entry, Failure, Mark, Reason, Stage, ToolResult},
    rules::journal,
    store::Tx,
    text,
    tools::{self, StoreTool},
};

const OUTPUT_BYTES: usize = 16_000;

pub(super) const UNKNOWN: &str = "The server was interrupted while this ran, so its effect is unknown. It was not run again: check before you repeat it.";

const WRITES_THE_MARKER: &str = "Refused: this call holds [secret], which only stands in for a secret that was hidden \
from you, so it would destroy or misuse the real value. Nothing ran. Leave that text alone: edit around it, or use the \
variable that holds it.";

enum Kind {
    Outside(Arc<dyn Tool>),
    Store(StoreTool),
    Delegate(Arc<Agent>, ToolSpec),
}

pub(crate) struct Offered {
    kind: Kind,
    asks: bool,
}

impl Offered {
    pub fn spec(&self) -> &ToolSpec {
        match &self.kind {
            Kind::Outside(tool) => tool.spec(),
            Kind::Store(tool) => tool.spec(),
            Kind::Delegate(_, spec) => spec,
        }
    }
}

/// The only tools that can be called: a name that is not among them is refused, whatever the model was shown.
pub(crate) async fn offered(
    world: &World,
    context: &CallContext,
    profile: &Profile,
    has_events: bool,
) -> Result<Vec<Offered>, Failure> {
    let (agent, workspace) = (&context.agent, &context.workspace);
    let outside = world.ports.toolbox.tools(context, &profile.tools).await;
    let outside = outside.map_err(|error| Failure::new(Reason::ToolsUnavailable, workspace.mask.text(&error)))?;
    let delegates =
        agent.delegates.iter().filter_map(|name| workspace.agent(name)).filter(|other| other.subagent.is_some());
    let candidates = outside
        .into_iter()
        .map(|tool| (tool.spec().offer, Kind::Outside(tool)))
        .chain(StoreTool::ALL.iter().map(|tool| (tool.offer(agent, has_events), Kind::Store(*tool))))
        .chain(delegates.map(|other| (Offer::Always, Kind::Delegate(other.clone(), super::delegate::spec(other)))));
    let permitted = candidates.filter_map(|(offer, kind)| {
        let mut tool = Offered { kind, asks: false };
        let decision = match tool.kind {
            Kind::Store(StoreTool::Fail) => Decision::Allow,
            _ => profile.tools.decide(&tool.spec().name, &tool.spec().group, offer),
        };
        tool.asks = decision == Decision::Ask;
        (decision != Decision::Deny).then_some(tool)
    });
    // Providers refuse a request in which two tools share a name, as MCP tools can once their names are made safe.
    let mut names = HashSet::new();
    Ok(permitted.filter(|tool| names.insert(tool.spec().name.clone())).collect())
}

pub(crate) fn refusal(output: String, denial: Option<String>) -> ToolResult {
    ToolResult { output, error: true, denial, mark: Some(Mark::Refused), own_marker: false }
}

impl Run {
    pub(super) async fn act(&mut self, call: &Call, tools: &[Offered]) -> Result<(), Halt> {
        // First, because the definition may have changed across the crash.
        if matches!(self.last(), Some(Entry::Began(_))) {
            return self.answer(ToolOutput::error(UNKNOWN).into(), Tx::default()).await.map(drop);
        }
        let (tool, arguments) = match self.admit(call, tools).await? {
            Ok(admitted) => admitted,
            Err(refused) => return self.refuse(refused).await,
        };
        tracing::debug!("{}({})", call.name, text::line(&self.job.world.workspace().mask.text(&call.arguments), 200));
        match &tool.kind {
            Kind::Delegate(other, _) => self.delegate(other, &arguments).await,
            Kind::Outside(tool) => {
                self.take_own_place().await;
                if tool.spec().effect == Effect::World {
                    self.append(Entry::Began(Stage::Tool)).await?;
                }
                let output = tool.call(&self.job.context, &arguments).await;
                let own_marker = output.text.contains(Mask::MARKER);
                self.answer(ToolResult { own_marker, ..output.into() }, Tx::default()).await.map(drop)
            }
            Kind::Store(tool) => loop {
                let mut tx = Tx::default();
                let result = tools::call(*tool, self, &arguments, &mut tx).await?;
                if self.answer(result, tx).await? {
                    return Ok(());
                }
            },
        }
    }

    async fn take_own_place(&mut self) {
        if self.place.is_none() {
            self.take_place(&provider_of(&self.agent)).await;
        }
    }

    /// The tool and its arguments, if the call may run.
    async fn admit<'a>(
        &mut self,
        call: &Call,
        tools: &'a [Offered],
    ) -> Result<Result<(&'a Offered, Value), ToolResult>, Halt> {
        let name = text::line(&call.name, 100);
        let tool = tools.iter().find(|tool| tool.spec().name == call.name);
        // An open question is seen through even if the agent's file has since stopped asking it.
        let asked = matches!(self.last(), Some(Entry::Asked { .. }));
        let acts_outside =
            tool.is_some_and(|tool| matches!(&tool.kind, Kind::Outside(own) if own.spec().effect == Effect::World));
        let holds_marker = call.parsed().is_some_and(|arguments| arguments.to_string().contains(Mask::MARKER));
        if acts_outside && holds_marker && !asked && journal::has_hidden_a_secret(&self.steps) {
            let denial =
                format!("{name} was refused, because it would have written {} where a secret was", Mask::MARKER);
            return Ok(Err(refusal(WRITES_THE_MARKER.into(), Some(denial))));
        }
        let asks = tool.is_some_and(|tool| tool.asks)
            && !matches!(self.last(), Some(Entry::Answered { .. } | Entry::Delegated { .. }));
        if let Some(arguments) = call.parsed().filter(|_| asked || asks) {
            self.ask(call, arguments).await?;
        }
        if let Some(Entry::Answered { refusal: Some(why) }) = self.last() {
            return Ok(Err(refusal(why.clone(), Some(format!("{name} was not approved")))));
        }
        let Some(tool) = tool else {
            let near = nearest(&name, tools.iter().map(|tool| tool.spec().name.as_str()));
            let hint = near.map(|near| format!(" Did you mean {near}?")).unwrap_or_default();
            let denial = format!("the tool {name} was refused; see `tools.allow` and `tools.deny`");
            return Ok(Err(refusal(
                format!("Denied: {name} is not a tool that this agent is allowed.{hint}"),
                Some(denial),
            )));
        };
        let broken =
            || refusal("The arguments were not a valid JSON object, so nothing ran. Call it again.".into(), None);
        Ok(call.parsed().map(|arguments| (tool, arguments)).ok_or_else(broken))
    }

    pub(super) async fn answer(&mut self, mut result: ToolResult, with: Tx) -> Result<bool, Halt> {
        let workspace = self.job.world.workspace();
        // Masked before it is cut, so that a cut cannot leave half a secret.
        let masked = workspace.mask.text(&result.output);
        result.own_marker &= masked == result.output;
        result.output = text::cut(&masked, OUTPUT_BYTES);
        if let Some(Mark::GaveUp(reason) | Mark::Deferred { reason, .. }) = &mut result.mark {
            workspace.mask.string(reason);
        }
        if result.output.is_empty() {
            result.output = "(no output)".into();
        }
        if let Some(denial) = &mut result.denial {
            *denial = text::line(&workspace.mask.text(denial), 400);
            tracing::warn!("denied: {denial}");
        }
        self.try_append(Entry::Result(result), with).await
    }
}

impl From<ToolOutput> for ToolResult {
    fn from(output: ToolOutput) -> Self {
        Self { output: output.text, error: output.error, denial: output.denial, ..Self::default() }
    }
}
