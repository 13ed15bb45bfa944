//! What the agent loop does next. It depends on the journal alone, which is why a tick can resume.

use tickd_config::{Limits, OutputSchema, is_quiet_reply};

use super::{
    grammar::{CallState, Position},
    journal::{self, Round},
    markup, output,
};
use crate::{
    records::{Call, CallEffect, Entry, Outcome, Reason, Reply, Stage, Step, Stop},
    util::text,
};

const MAX_CORRECTIONS: usize = 2;
const MAX_CALLS_IN_A_REPLY: usize = 128;

#[derive(Debug, PartialEq)]
pub enum Next {
    Think,
    Act(Call, CallState),
    Tell(String),
    Postcheck,
    End(Outcome),
}

/// What a session is held to.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub limits: &'a Limits,
    pub tools: &'a [&'a str],
    pub has_postcheck: bool,
    pub schema: Option<&'a OutputSchema>,
    pub may_be_quiet: bool,
}

pub fn next(steps: &[Step], Terms { limits, tools, has_postcheck, schema, may_be_quiet }: Terms<'_>) -> Next {
    let turn = journal::turn(steps);
    let rounds = journal::rounds(turn);
    let end = |reason, error: &str| Next::End(Outcome::ended(reason, error));
    let think = || match rounds.len() {
        count if count < limits.max_iterations => Next::Think,
        count => end(
            Reason::MaxIterations,
            &format!("it was not done after {count} model calls; raise `limits.max_iterations`"),
        ),
    };
    let Some(round) = rounds.last() else { return think() };
    let reply = round.reply;
    match reply.stop {
        Stop::Length => {
            return end(Reason::Truncated, "the reply was cut off at the token limit; raise `model.max_tokens`");
        }
        Stop::Refused => return end(Reason::Refused, &format!("the model refused: {}", text::line(&reply.text, 300))),
        Stop::Finished | Stop::BrokenCall => {}
    }
    if let Some(CallEffect::GaveUp(why)) = round.results.last().and_then(|result| result.effect.as_ref()) {
        return end(Reason::GaveUp, why);
    }
    // A reply whose calls have begun is seen through, since it may be from before there was this limit.
    if reply.calls.len() > MAX_CALLS_IN_A_REPLY && matches!(turn.last().map(|step| &step.entry), Some(Entry::Reply(_)))
    {
        let error =
            format!("one reply holds {} calls, and the most is {MAX_CALLS_IN_A_REPLY}; none ran", reply.calls.len());
        return end(Reason::Loop, &error);
    }
    if let Some(call) = reply.calls.get(round.results.len()) {
        return Next::Act(call.clone(), Position::of(turn).call_state().cloned().unwrap_or(CallState::Fresh));
    }
    if !reply.calls.is_empty() {
        return stuck(&rounds, limits).map_or_else(think, |how| end(Reason::Loop, &how));
    }

    let since_reply = &turn[turn.iter().rposition(|step| matches!(step.entry, Entry::Reply(_))).unwrap_or(0)..];
    if since_reply.iter().any(|step| matches!(step.entry, Entry::Notice { .. })) {
        return think();
    }
    let is_failed_call = |reply: &Reply| {
        let is_result = || schema.is_some_and(|schema| schema.check(&reply.text).is_ok());
        reply.stop == Stop::BrokenCall
            || reply.calls.is_empty() && markup::is_a_call(&reply.text, tools) && !is_result()
    };
    if is_failed_call(reply) {
        if rounds.iter().filter(|round| is_failed_call(round.reply)).count() > MAX_CORRECTIONS {
            let error = "the model keeps writing tool calls wrongly or as text; use one that supports tool calling";
            return end(Reason::MalformedCall, error);
        }
        let how = if reply.stop == Stop::BrokenCall { "malformed" } else { "written as text" };
        return Next::Tell(format!("That tool call was {how}, so it did not run. Make a real call."));
    }
    if reply.text.trim().is_empty() {
        return end(Reason::EmptyReply, "the model answered with neither text nor a tool call");
    }
    let schema = schema.filter(|_| !(may_be_quiet && is_quiet_reply(&reply.text)));
    let result = match schema.map_or(Ok(reply.text.trim()), |schema| schema.check(&reply.text)) {
        Ok(result) => result,
        Err(fault) if turn.iter().any(output::is_correction) => return Next::End(output::misfit(&fault)),
        Err(fault) => return Next::Tell(output::correction(&fault)),
    };
    match journal::checks(since_reply, Stage::Postcheck).last() {
        None if has_postcheck => Next::Postcheck,
        // That says nothing of the work, so it does not use up the model's second go.
        Some(check) if check.unknown => {
            Next::Tell("The check of your work was cut off. Give your result again.".into())
        }
        Some(check) if check.code != Some(0) => {
            match journal::checks(turn, Stage::Postcheck).filter(|check| !check.unknown).count() {
                1 => Next::Tell(format!(
                    "The check of your work failed. Put it right; you have one more go.\n{}",
                    check.output
                )),
                _ => end(Reason::Postcheck, &format!("the postcheck failed: {}", text::line(&check.output, 500))),
            }
        }
        _ => Next::End(Outcome::Succeeded(result.into())),
    }
}

/// How the model is going round in circles, if it is. Calls whose results change are progress.
fn stuck(rounds: &[Round<'_>], limits: &Limits) -> Option<String> {
    let refused = |round: &&Round<'_>| {
        !round.results.is_empty() && round.results.iter().all(|result| result.effect == Some(CallEffect::Refused))
    };
    let refusals = rounds.iter().rev().take_while(refused).count();
    let last = rounds.last()?;
    if refusals >= limits.circuit_breaker_threshold {
        return Some(format!(
            "{refusals} rounds in a row were refused, the last with: {}",
            text::line(&last.results.last()?.output, 300)
        ));
    }
    let same = |a: &Round<'_>, b: &Round<'_>| {
        a.results.len() == b.results.len()
            && a.pairs().zip(b.pairs()).all(|((a, from_a), (b, from_b))| {
                a.name == b.name
                    && from_a.map(|result| &result.output) == from_b.map(|result| &result.output)
                    && a.parsed() == b.parsed()
            })
    };
    let cycles = |period: usize| {
        let span =
            period * if period == 1 { limits.repetition_threshold } else { (limits.repetition_threshold - 1).max(2) };
        rounds.len() >= span
            && (rounds.len() - span + period..rounds.len()).all(|index| same(&rounds[index], &rounds[index - period]))
    };
    let name = &last.reply.calls.first()?.name;
    (1..=3).any(cycles).then(|| format!("the model kept repeating its calls ({name}) with the same results"))
}
