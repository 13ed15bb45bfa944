//! Running a past session's input against today's files. Tools are answered from the recording, and nothing is stored.

use std::sync::Arc;

use tickd_config::{Agent, ModelOptions};

use crate::{
    World,
    ports::{CallContext, Request, ToolSpec},
    records::{Call, Check, Entry, Failure, Mark, Mode, Outcome, Reason, Session, Stage, Step, ToolResult, Usage},
    rules::{
        budget::{self, Standing},
        context::{self, Compaction, View},
        journal,
        next::{Next, next},
        prompt,
    },
    tick::{self, Offered},
};

const NOT_RECORDED: &str =
    "This is a rehearsal, and the recording has no result for this call. Go on as if it had worked.";

/// The new run's journal, and how it ended.
pub async fn replay(
    world: &World,
    agent: &Arc<Agent>,
    session: &Session,
    recorded: &[Step],
) -> Result<(Vec<Step>, Outcome), String> {
    let workspace = world.workspace();
    let options = agent.model().ok_or("that agent has no model, so there is nothing to replay")?;
    let start = recorded.iter().position(|step| matches!(step.entry, Entry::Prompt { .. }));
    let mut steps =
        recorded[..=start.ok_or("that session never reached a model, so there is nothing to replay")?].to_vec();
    let has_events = !journal::leased(recorded).0.is_empty();
    if let Some(Entry::Prompt { system, instruction, .. }) = steps.last_mut().map(|step| &mut step.entry) {
        *system = prompt::system(agent, session.mode);
        if session.mode == Mode::Daemon {
            *instruction = tick::instruction(&*world.ports.host, &workspace, agent, has_events)
                .await
                .map_err(|failure| failure.error)?;
        }
    }
    let profile = tick::profile(agent, session.mode).unwrap_or(&agent.tick);
    let call_context = CallContext {
        workspace: workspace.clone(),
        agent: agent.clone(),
        scope: session.id,
        inherited: Vec::new(),
        receives_given_secrets: false,
    };
    let tools = tick::offered(world, &call_context, profile, has_events).await.map_err(|failure| failure.error)?;
    let specs: Vec<_> = tools.iter().map(Offered::spec).collect();
    let names: Vec<_> = specs.iter().map(|spec| spec.name.as_str()).collect();
    let rounds = journal::rounds(recorded);
    // A call that was refused never ran, so it has no result to give.
    let results = rounds.iter().flat_map(journal::Round::pairs).filter_map(|(call, result)| Some((call, result?)));
    let mut unused: Vec<_> = results.filter(|(_, result)| result.mark != Some(Mark::Refused)).collect();
    loop {
        let check = recorded_postcheck(recorded, &steps).filter(|_| agent.postcheck.is_some());
        let entry = match (next(&steps, &profile.limits, &names, check.is_some()), check) {
            (Next::End(outcome), _) => return Ok((steps, outcome)),
            (Next::Tell(text), _) => Entry::Notice { text },
            (Next::Act(call), _) => {
                Entry::Result(answer(&call, specs.iter().any(|spec| spec.name == call.name), &mut unused))
            }
            (Next::Postcheck, Some(check)) => Entry::Checked(check.clone()),
            (Next::Think | Next::Postcheck, _) => match think(world, agent, options, &specs, &steps).await {
                Ok(entry) => entry,
                Err(failure) => return Ok((steps, Outcome::Otherwise(failure))),
            },
        };
        steps.push(
            Step { session: session.id, index: steps.len(), at: world.now(), elapsed_ms: 0, entry }
                .masked(&workspace.mask),
        );
    }
}

/// The model's next reply, or the compaction that must come before it.
async fn think(
    world: &World,
    agent: &Agent,
    options: &ModelOptions,
    tools: &[&ToolSpec],
    steps: &[Step],
) -> Result<Entry, Failure> {
    if let Standing::Spent(what) = budget::per_tick(journal::usage(steps).tally(), &agent.budget) {
        return Err(Failure::new(Reason::Budget, what));
    }
    let (workspace, model) = (world.workspace(), &options.primary);
    let window = options.window(model, &workspace.settings);
    let ask = async |view: View<'_>, tools: &[&ToolSpec]| {
        let estimate = budget::estimate(view.tokens(tools), model, &workspace.settings);
        let request = Request { tools, needs_tools: agent.names_tools(&agent.tick), ..view.request(model, options) };
        tick::call_model(&*world.ports.model, &workspace, request, estimate).await.map_err(|error| error.failure)
    };
    let view = context::view(steps);
    Ok(match context::compact(steps).filter(|_| context::is_full(view.tokens(tools), window)) {
        Some(Compaction::DropOutput { before }) => Entry::Compacted { before, summary: None, usage: Usage::default() },
        Some(Compaction::Summarise { before }) => {
            context::summarised(&steps[..before], ask(context::summary_request(&steps[..before], window), &[]).await?)
        }
        None => Entry::Reply(ask(view, tools).await?),
    })
}

/// The recorded verdict that is due next. It holds only for the very calls that it judged.
fn recorded_postcheck<'a>(recorded: &'a [Step], steps: &[Step]) -> Option<&'a Check> {
    let calls = |steps| -> Vec<_> {
        journal::rounds(steps)
            .iter()
            .flat_map(|round| &round.reply.calls)
            .map(|call| (call.name.clone(), call.parsed()))
            .collect()
    };
    let mut verdicts = recorded.iter().enumerate().filter_map(|(index, step)| match &step.entry {
        Entry::Checked(check) if check.stage == Stage::Postcheck => Some((index, check)),
        _ => None,
    });
    let (index, check) = verdicts.nth(journal::checks(steps, Stage::Postcheck).count())?;
    (calls(&recorded[..index]) == calls(steps)).then_some(check)
}

/// Only the very same call gets a recorded result. Another command's output would mislead the model.
fn answer(call: &Call, allowed: bool, unused: &mut Vec<(&Call, &ToolResult)>) -> ToolResult {
    let same = unused.iter().position(|(old, _)| old.name == call.name && old.parsed() == call.parsed());
    match same {
        _ if call.name == "fail" => {
            let reason = call.parsed().and_then(|arguments| Some(arguments["reason"].as_str()?.to_owned()));
            ToolResult {
                output: "Noted.".into(),
                mark: Some(Mark::GaveUp(reason.unwrap_or_default())),
                ..ToolResult::default()
            }
        }
        _ if !allowed => {
            tick::refusal(format!("Denied: {} is not a tool that this agent is allowed.", call.name), None)
        }
        _ if call.parsed().is_none() => tick::refusal("The arguments were not a valid JSON object.".into(), None),
        Some(index) => ToolResult { mark: None, ..unused.remove(index).1.clone() },
        None => ToolResult { output: NOT_RECORDED.into(), ..ToolResult::default() },
    }
}
