//! Carrying out one call for real.

use async_trait::async_trait;
use serde_json::Value;
use tickd_config::Mask;

use super::Supervisor;
use super::converse::Hands;
use super::offer::{Admitted, Implementation, Offered, admit, refused_call};
use super::printing::Finished;
use super::run::Run;
use super::tools::Listed;
use crate::ledger::Tx;
use crate::ports::{Effect, Interrupt, Tool, ToolOutput};
use crate::records::{Call, CallEffect, Entry, Holder, Mode, Stage, ToolResult};
use crate::rules::grammar::CallState;
use crate::rules::{checks, exposure, journal};
use crate::util::text;

const OUTPUT_BYTES: usize = 16_000;

pub(super) const UNKNOWN: &str = "The server was interrupted while this ran, so its effect is unknown. It was not run \
                                  again: check before you repeat it.";

pub(super) struct Live<'a> {
    pub supervisor: &'a dyn Supervisor,
}

#[async_trait]
impl Hands for Live<'_> {
    /// Takes the call one state further. The loop comes back until it has a result.
    async fn act(
        &mut self,
        run: &mut Run<'_>,
        call: &Call,
        state: CallState,
        tools: &[Offered],
    ) -> Result<(), Interrupt> {
        // These come before any look at the tools, because the agent's file may have changed across a crash.
        match &state {
            CallState::Begun => return run.answer(ToolOutput::error(UNKNOWN).into()).await,
            CallState::Asked { approval } => return run.await_decision(*approval, self.supervisor).await,
            CallState::Denied { why } => {
                let denial = format!("{} was not approved", text::line(&call.name, 100));
                return run.answer(refused_call(why, Some(denial))).await;
            }
            CallState::Fresh | CallState::Approved | CallState::Delegated { .. } => {}
        }
        let edited = journal::ruling(&run.steps).and_then(|ruling| ruling.arguments.as_ref());
        let call = &edited.map_or(call.clone(), |edited| Call { arguments: edited.to_string(), ..call.clone() });
        let Admitted { tool, arguments } = match admit(call, tools, &run.steps) {
            Ok(admitted) => admitted,
            Err(refused) if matches!(state, CallState::Delegated { .. }) => {
                return run.dismiss_delegate(*refused).await;
            }
            Err(refused) => return run.answer(*refused).await,
        };
        if tool.needs_approval(&run.steps) && state == CallState::Fresh {
            return match tool.vet(run, &arguments).await {
                Ok(preview) => {
                    run.ask_for_approval(&tool.spec().name, Some(tool.spec().parameters.clone()), arguments, preview)
                        .await
                }
                Err(objection) => run.answer(refused_call(objection.text, objection.denial)).await,
            };
        }
        tracing::debug!(
            "{}({})",
            call.name,
            text::line(&call.clone().masked(&run.ledger().workspace().mask).arguments, 200)
        );
        match (&tool.implementation, state) {
            (Implementation::Delegate(other, _), CallState::Delegated { session, at }) => {
                run.await_delegate(other, session, at, self.supervisor).await
            }
            (Implementation::Delegate(other, _), _) => run.open_delegation(other, &arguments).await,
            (Implementation::Outside(tool), _) => run.call_outside(&**tool, &arguments).await,
            (Implementation::Store(tool), _) => run.call_in_store(tool, &arguments).await,
        }
    }

    fn has_postcheck(&self, run: &Run<'_>) -> bool {
        run.agent.postcheck.is_some() && run.assignment.session.mode == Mode::Daemon
    }

    async fn postcheck(&mut self, run: &mut Run<'_>) -> Result<(), Interrupt> {
        let command = run.agent.postcheck.as_ref().map(|check| check.command.clone()).unwrap_or_default();
        run.check(Stage::Postcheck, &command, String::new()).await.map(drop)
    }
}

impl Run<'_> {
    async fn call_outside(&mut self, tool: &dyn Tool, arguments: &Value) -> Result<(), Interrupt> {
        self.take_any_permit().await?;
        let is_marked = tool.spec().effect == Effect::External;
        if is_marked {
            self.append(Entry::Began(Stage::Tool)).await?;
        } else {
            self.keep().await?;
        }
        self.assignment.context.time_for_a_call = checks::time_for_a_call(self.time_left());
        let call = tool.call(&self.assignment.context, arguments);
        let Finished { result: mut output, mut with } = if is_marked {
            self.showing_output(None, call).await?
        } else {
            Finished { result: call.await, with: Tx::default() }
        };
        let own_marker = output.text.contains(Mask::MARKER);
        let files = std::mem::take(&mut output.attachments);
        let attachments = self.ledger().attach(&mut with, files, Holder::Session(self.assignment.session.id));
        let exposure =
            tool.exposes(&self.agent).then(|| exposure::by_output(&self.assignment.session, &tool.spec().name));
        self.try_answer(ToolResult { own_marker, attachments, exposure, ..output.into() }, with).await.map(drop)
    }

    async fn call_in_store(&mut self, tool: &Listed, arguments: &Value) -> Result<(), Interrupt> {
        if tool.acts_at_once {
            self.keep().await?;
        }
        let mut tx = Tx::default();
        let result = tool.call(self, arguments, &mut tx).await?;
        self.try_answer(result, tx).await.map(drop)
    }

    pub(super) async fn answer(&mut self, result: ToolResult) -> Result<(), Interrupt> {
        self.try_answer(result, Tx::default()).await.map(drop)
    }

    /// False if a record in `with` has changed meanwhile. The call then still has no result.
    pub(super) async fn try_answer(&mut self, mut result: ToolResult, with: Tx) -> Result<bool, Interrupt> {
        let workspace = self.ledger().workspace();
        if let Some(edited) = journal::ruling(&self.steps).and_then(|ruling| ruling.arguments.as_ref()) {
            result.output = format!("A person changed the arguments to {edited}\n\n{}", result.output);
        }
        // Masked before it is cut, so that a cut cannot leave half a secret.
        let masked = workspace.mask.text(&result.output);
        result.own_marker &= masked == result.output;
        result.output = if masked.is_empty() { "(no output)".into() } else { text::cut(&masked, OUTPUT_BYTES) };
        if let Some(CallEffect::GaveUp(reason) | CallEffect::Deferred { reason, .. }) = &mut result.effect {
            workspace.mask.string(reason);
        }
        if let Some(denial) = &mut result.denial {
            *denial = Vec::from_iter(workspace.mask.text(denial).lines().map(|line| text::line(line, 400))).join("\n");
            tracing::warn!("denied: {}", text::line(denial, 2000));
        }
        self.expose(result.exposure.take())?;
        if with.is_blank() {
            return self.hold(Entry::Result(result), with).map(|()| true);
        }
        self.try_append(Entry::Result(result), with).await
    }
}

impl From<ToolOutput> for ToolResult {
    fn from(output: ToolOutput) -> Self {
        Self { output: output.text, error: output.error, denial: output.denial, ..Self::default() }
    }
}
