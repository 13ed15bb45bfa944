//! Running a past session's input against today's files. Tools are answered from the recording, and nothing is stored.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tickd_config::Agent;

use super::converse::Hands;
use super::journal::{InMemory, OnStep};
use super::offer::{Admitted, Implementation, Offered, admit};
use super::run::Run;
use super::{Assignment, Needs, begin, tools};
use crate::ledger::Tx;
use crate::ports::{Effect, Interrupt, TickExit};
use crate::records::{
    Call, CallEffect, Check, Daemon, Entry, Failure, Mode, Outcome, Reason, Session, Stage, Step, ToolResult,
};
use crate::rules::grammar::CallState;
use crate::rules::{journal, prompt};

const NOT_RECORDED: &str =
    "This is a rehearsal, and the recording has no result for this call. Go on as if it had worked.";

pub struct Replayed {
    /// Masked.
    pub steps: Vec<Step>,
    pub outcome: Outcome,
    /// The first call for which the recording had no result.
    pub unrecorded: Option<Call>,
}

/// What a replay does about a call that has no recorded result.
#[derive(Clone, Copy, PartialEq)]
pub enum AtAGap {
    GoOn,
    Stop,
}

/// `recorded` is masked, as the API gives it.
pub async fn replay(
    needs: &Arc<Needs>,
    agent: &Arc<Agent>,
    session: &Session,
    recorded: &[Step],
    at_a_gap: AtAGap,
    on_step: OnStep<'_>,
) -> Result<Replayed, String> {
    let workspace = needs.ledger.workspace();
    let options = agent.model().ok_or("that agent has no model, so there is nothing to replay")?;
    let start = recorded.iter().position(|step| matches!(step.entry, Entry::Prompt { .. }));
    let mut steps =
        recorded[..=start.ok_or("that session never reached a model, so there is nothing to replay")?].to_vec();
    if let Some(Entry::Prompt { system, instruction, .. }) = steps.last_mut().map(|step| &mut step.entry) {
        *system = prompt::system(&workspace, agent, session.mode);
        if session.mode == Mode::Daemon {
            let has_events = !journal::leased(recorded).events.is_empty();
            let today = begin::instruction(&*needs.host, &workspace, agent, has_events).await;
            *instruction = today.map_err(|failure| failure.error)?;
        }
    }
    let journal = InMemory(on_step);
    let mut run = Run::new(*Assignment::new(needs, agent, session, &Daemon::default()), &journal, steps);
    let mut recording = Recording::of(recorded, at_a_gap);
    let outcome = match run.converse(options, &mut recording).await {
        Ok(outcome) | Err(Interrupt::Exit(TickExit::Ended(outcome))) => outcome,
        Err(Interrupt::Exit(TickExit::ProviderLost { failure, .. })) => Outcome::NotSucceeded(failure),
        Err(other) => return Err(format!("the replay stopped: {other:?}")),
    };
    run.keep().await.map_err(|other| format!("the replay stopped: {other:?}"))?;
    Ok(Replayed {
        steps: run.steps.into_iter().map(|step| step.masked(&workspace.mask)).collect(),
        outcome,
        unrecorded: recording.unrecorded,
    })
}

struct Recording<'a> {
    steps: &'a [Step],
    unused: Vec<(&'a Call, &'a ToolResult)>,
    at_a_gap: AtAGap,
    unrecorded: Option<Call>,
}

impl<'a> Recording<'a> {
    fn of(steps: &'a [Step], at_a_gap: AtAGap) -> Self {
        let rounds = journal::rounds(steps);
        let answered = rounds.iter().flat_map(journal::Round::pairs).filter_map(|(call, result)| Some((call, result?)));
        // A call that was refused never ran, so it has no result to give.
        Self {
            steps,
            at_a_gap,
            unrecorded: None,
            unused: answered.filter(|(_, result)| result.effect != Some(CallEffect::Refused)).collect(),
        }
    }

    /// Only the same call gets a recorded result. Another command's output would mislead the model.
    fn result_of(&mut self, call: &Call) -> Option<ToolResult> {
        let index = self.unused.iter().position(|(old, _)| old.does_the_same_as(call))?;
        Some(ToolResult { effect: None, ..self.unused.remove(index).1.clone() })
    }

    /// A tool that only writes to the store has nothing to tell, so the lack of its result is no gap.
    fn answer(&mut self, call: Call, tool: &Offered) -> Result<ToolResult, Interrupt> {
        if let Some(result) = self.result_of(&call) {
            return Ok(result);
        }
        let only_writes = matches!(tool.implementation, Implementation::Store(listed) if listed.spec.effect == Effect::Store && !listed.is_question());
        if !only_writes {
            self.unrecorded.get_or_insert(call);
            if self.at_a_gap == AtAGap::Stop {
                return Err(Failure::new(Reason::Cancelled, "it needs a result that was not recorded").into());
            }
        }
        Ok(ToolResult { output: NOT_RECORDED.into(), ..ToolResult::default() })
    }

    /// The recorded verdict that is due next. It holds only for the very calls that it judged.
    fn verdict(&self, run: &Run<'_>) -> Option<&'a Check> {
        let workspace = run.ledger().workspace();
        let calls = |steps: &[Step]| -> Vec<(String, Option<Value>)> {
            let all = journal::rounds(steps).into_iter().flat_map(|round| &round.reply.calls);
            all.map(|call| (call.name.clone(), call.clone().masked(&workspace.mask).parsed())).collect()
        };
        let mut verdicts = self.steps.iter().enumerate().filter_map(|(index, step)| match &step.entry {
            Entry::Checked(check) if check.stage == Stage::Postcheck => Some((index, check)),
            _ => None,
        });
        let (index, check) = verdicts.nth(journal::checks(&run.steps, Stage::Postcheck).count())?;
        (calls(&self.steps[..index]) == calls(&run.steps)).then_some(check)
    }
}

#[async_trait]
impl Hands for Recording<'_> {
    async fn act(&mut self, run: &mut Run<'_>, call: &Call, _: CallState, tools: &[Offered]) -> Result<(), Interrupt> {
        let result = match admit(call, tools, &run.steps) {
            Err(refused) => ToolResult { denial: None, ..*refused },
            Ok(Admitted { tool: Offered { implementation: Implementation::Store(tool), .. }, arguments })
                if tools::is_fail(&tool.spec) =>
            {
                tool.call(run, &arguments, &mut Tx::default()).await?
            }
            Ok(Admitted { tool, .. }) => self.answer(call.clone().masked(&run.ledger().workspace().mask), tool)?,
        };
        run.push(Entry::Result(result))
    }

    fn has_postcheck(&self, run: &Run<'_>) -> bool {
        run.agent.postcheck.is_some() && self.verdict(run).is_some()
    }

    async fn postcheck(&mut self, run: &mut Run<'_>) -> Result<(), Interrupt> {
        let verdict = self.verdict(run).ok_or(Interrupt::Crash("the recording has no verdict".into()))?;
        run.push(Entry::Began(Stage::Postcheck))?;
        run.push(Entry::Checked(verdict.clone()))
    }
}
