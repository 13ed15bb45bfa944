//! `eval`: an agent's recent ticks and kept cases, against today's file or another model.

mod case;
mod judge;
mod verdict;

use std::io::IsTerminal;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use serde_json::json;
use tickd_actors::AtAGap;
use tickd_actors::records::{Mode, Reason, Status, Usage, short_id};
use tickd_actors::rules::{budget, journal};
use tickd_config::Workspace;

use self::case::Case;
use self::judge::Judge;
use self::verdict::{Finding, Verdict};
use super::args::{Eval, Global};
use super::client::Client;
use super::control::{self, Tick};
use super::invocation::{Invocation, unusable};
use super::output::done;
use super::rehearsal::{self, Stage};
use super::render::{self, counted};
use super::{Exit, backfill};
use crate::api::replies::{Recording, Sessions};
use crate::{logging, net};

const AT_A_TIME: usize = 4;
const ASK_ABOVE_USD: f64 = 1.0;
const BAR_WIDTH: usize = 30;

struct Trial {
    /// A session's short id, or a file's path.
    name: String,
    /// Or why it cannot be read.
    past: Result<Past>,
}

struct Past {
    case: Case,
    recording: Recording,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tried {
    name: String,
    verdict: Verdict,
    why: String,
    model_judged: bool,
    old_result: Option<String>,
    new_result: Option<String>,
    recorded: Spent,
    replayed: Spent,
    judging: Spent,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
struct Spent {
    tokens: u64,
    cost_usd: Option<f64>,
}

impl Spent {
    const NOTHING: Self = Self { tokens: 0, cost_usd: Some(0.0) };

    fn of(case: &Case) -> Self {
        Self { tokens: case.tokens, cost_usd: case.cost_usd }
    }

    fn sum(all: impl Iterator<Item = Self>) -> Self {
        all.fold(Self::NOTHING, |a, b| Self {
            tokens: a.tokens.saturating_add(b.tokens),
            cost_usd: a.cost_usd.zip(b.cost_usd).map(|(a, b)| a + b),
        })
    }

    fn in_words(self) -> String {
        format!("{} tokens, {}", self.tokens, render::dollars(self.cost_usd))
    }
}

pub async fn eval(global: &Global, asked: Eval) -> Exit {
    let invocation = Invocation::new(global, &asked.running)?;
    invocation.require_workspace()?;
    let workspace = invocation.as_written().map_err(unusable)?;
    logging::mask_with(&workspace.mask);
    net::configure(&workspace);
    if let Some(session) = &asked.keep {
        return keep(global, &invocation, &workspace, &asked.agent, session).await;
    }
    let stage = Stage::set(&invocation, workspace, &asked.agent).await?;
    let agent = &stage.agent.name;
    stage.model().with_context(|| format!("`{agent}` has no model, so there is nothing to replay"))?;
    let mut trials = kept(&stage)?;
    if asked.last > 0
        && let Some(client) = Client::if_ever_run(&invocation, &stage.workspace()).await?
    {
        trials.extend(recent(&client, &stage, asked.last as usize, &trials).await?);
        client.close().await;
    }
    if trials.is_empty() {
        bail!("`{agent}` has no tick that did work, and no case under evals/{agent}; run it first");
    }
    let estimate = estimate(&stage, &trials);
    let judging = if asked.judge.is_some() { ", and a short call to judge each result that differs" } else { "" };
    eprintln!(
        "{} on {}: an estimated {}{judging}.",
        counted(trials.len() as u64, "case"),
        stage.model().unwrap_or_default(),
        estimate.in_words()
    );
    let is_dear = estimate.cost_usd.is_some_and(|usd| usd > ASK_ABOVE_USD);
    if is_dear && !asked.yes && std::io::stdin().is_terminal() && !backfill::confirmed()? {
        bail!("nothing was spent; answer y, or add --yes");
    }
    let judge = asked.judge.as_deref().map(|criterion| Judge { stage: &stage, models: Default::default(), criterion });
    let tried = stage.billing(&invocation, try_all(&stage, judge.as_ref(), trials)).await?;
    let spent = stage.spent.get();
    Ok(report(global, &tried, Spent { tokens: spent.tokens(), cost_usd: spent.cost_usd }))
}

async fn keep(global: &Global, invocation: &Invocation, workspace: &Workspace, agent: &str, session: &str) -> Exit {
    let agent = workspace.find(agent).map_err(|why| anyhow!(why))?;
    let client = Client::connect(invocation).await?;
    let Recording { session, steps } =
        rehearsal::recording(&client, &control::session_id(&client, session, Tick::Last).await?).await?;
    client.close().await;
    if session.agent != agent.name {
        bail!("that session is of `{}`; name that agent", session.agent);
    }
    if session.status().is_open() || journal::rounds(&steps).is_empty() {
        bail!("that session has not ended, or had no reply from a model; choose another");
    }
    let file =
        Case::of(&steps, session.outcome()).keep(&workspace.root, agent, &short_id(session.id), &workspace.mask)?;
    let words = format!("Wrote {}. Add to its `expect`, and read it before you share it.", file.display());
    done(global, &json!({"file": file}), &words)
}

fn kept(stage: &Stage) -> Result<Vec<Trial>> {
    let root = &stage.workspace().root;
    let trial = |file: std::path::PathBuf| Trial {
        name: file.strip_prefix(root).unwrap_or(&file).display().to_string(),
        past: Case::read(&file, &stage.agent).map(|case| Past { recording: case.recording(&stage.agent.name), case }),
    };
    Ok(case::kept_files(root, &stage.agent.name)?.into_iter().map(trial).collect())
}

/// One that is kept is tried as that.
async fn recent(client: &Client, stage: &Stage, most: usize, kept: &[Trial]) -> Result<Vec<Trial>> {
    let query = [("agent", Some(stage.agent.name.clone())), ("mode", Some(Mode::Daemon.to_string()))];
    let mut sessions = client.list::<Sessions>(&["sessions"], &query, 5 * most).await?;
    sessions.retain(|session| [Status::Succeeded, Status::Failed].contains(&session.status));
    let mut trials = Vec::new();
    let mut count = 0;
    for session in sessions {
        let recording = rehearsal::recording(client, &session.id.to_string()).await?;
        if journal::rounds(&recording.steps).is_empty() {
            continue;
        }
        let name = short_id(session.id);
        if !kept.iter().any(|trial| trial.name.contains(&name)) {
            stage.borrow_attachments(client, &recording.steps).await?;
            trials.push(Trial {
                name,
                past: Ok(Past { case: Case::of(&recording.steps, recording.session.outcome()), recording }),
            });
        }
        count += 1;
        if count == most {
            break;
        }
    }
    Ok(trials)
}

/// The tokens of then, at the prices of now. A kept case does not say how many were output, so a tenth is taken.
fn estimate(stage: &Stage, trials: &[Trial]) -> Spent {
    let of_past = |Past { case, recording }: &Past| {
        let known = journal::own_usage(&recording.steps);
        let tokens = if case.tokens > 0 { case.tokens } else { case.likely_tokens(&stage.agent) };
        if known.tokens() > 0 {
            known
        } else {
            Usage { input_tokens: tokens - tokens / 10, output_tokens: tokens / 10, ..Usage::default() }
        }
    };
    let price = |usage: Usage| {
        let priced = stage.agent.model().map(|options| {
            budget::priced(Usage { cost_usd: None, ..usage }, &options.primary, &stage.workspace().settings)
        });
        Spent { tokens: usage.tokens(), cost_usd: priced.and_then(|priced| priced.cost_usd) }
    };
    Spent::sum(trials.iter().flat_map(|trial| &trial.past).map(of_past).map(price))
}

async fn try_all(stage: &Stage, judge: Option<&Judge<'_>>, trials: Vec<Trial>) -> Vec<Tried> {
    let total = trials.len();
    let show = |done: usize| {
        if std::io::stderr().is_terminal() {
            let bar = "#".repeat(BAR_WIDTH * done / total);
            eprint!("\r[{bar:BAR_WIDTH$}] {done}/{total}{}", if done == total { "\n" } else { "" });
        }
    };
    let mut running = stream::iter(trials).map(|trial| try_one(stage, judge, trial)).buffer_unordered(AT_A_TIME);
    let mut all = Vec::new();
    show(0);
    while let Some(tried) = running.next().await {
        all.push(tried);
        show(all.len());
    }
    all.sort_by(|a, b| a.name.cmp(&b.name));
    all
}

async fn try_one(stage: &Stage, judge: Option<&Judge<'_>>, Trial { name, past }: Trial) -> Tried {
    let untried = |why: String| Tried {
        name: name.clone(),
        verdict: Verdict::Error,
        why,
        model_judged: false,
        old_result: None,
        new_result: None,
        recorded: Spent::NOTHING,
        replayed: Spent::NOTHING,
        judging: Spent::NOTHING,
    };
    let Past { case: old, recording } = match past {
        Ok(past) => past,
        Err(error) => return untried(format!("{error:#}")),
    };
    let replayed = match stage.replay(&recording, AtAGap::Stop).await {
        Ok(replayed) => replayed,
        Err(why) => return untried(why),
    };
    let is_not_the_agents =
        |reason: Reason| reason.is_transient() || reason.rules_out_the_model() || reason == Reason::ToolsUnavailable;
    if let Some(failure) = replayed.outcome.failure().filter(|failure| is_not_the_agents(failure.reason)) {
        return untried(failure.error.clone());
    }
    let new = Case::of(&replayed.steps, Some(&replayed.outcome));
    let mut finding =
        verdict::compare(&old, &new, replayed.unrecorded.as_ref(), |result| stage.agent.keeps_quiet(result));
    let mut judging = None;
    if let (Some(judge), Verdict::Changed, Some(before), Some(after)) =
        (judge, finding.verdict, &old.result, &new.result)
        && before != after
    {
        let (judged, usage) = judge.compare(before, after).await;
        finding = judged;
        judging = Some(Spent { tokens: usage.tokens(), cost_usd: usage.cost_usd });
    }
    let Finding { verdict, why } = finding;
    Tried {
        verdict,
        why,
        model_judged: judging.is_some(),
        recorded: Spent::of(&old),
        replayed: Spent::of(&new),
        judging: judging.unwrap_or(Spent::NOTHING),
        old_result: old.result,
        new_result: new.result,
        name,
    }
}

/// Returns whether all is well.
fn report(global: &Global, all: &[Tried], spent: Spent) -> bool {
    let count = |verdict| all.iter().filter(|tried| tried.verdict == verdict).count();
    // Half a run would make the new one look cheap.
    let whole = || all.iter().filter(|tried| tried.new_result.is_some() && tried.recorded.tokens > 0);
    let recorded = Spent::sum(whole().map(|tried| tried.recorded));
    let replayed = Spent::sum(whole().map(|tried| tried.replayed));
    let difference = replayed.cost_usd.zip(recorded.cost_usd).map(|(new, old)| new - old);

    let is_well = count(Verdict::Regressed) + count(Verdict::Error) == 0;
    if global.json {
        let counts =
            serde_json::Map::from_iter(Verdict::ALL.map(|verdict| (verdict.word().into(), count(verdict).into())));
        render::json(
            &json!({"cases": all, "counts": counts, "recorded": recorded, "replayed": replayed, "differenceUsd": difference, "spent": spent}),
        );
        return is_well;
    }
    let row = |tried: &Tried| {
        vec![render::text(&tried.name), tried.verdict.word().into(), render::brief(&logging::masked(&tried.why), 200)]
    };
    render::table(&["CASE", "STATUS", "WHY"], all.iter().map(row).collect());
    let counts = Verdict::ALL
        .into_iter()
        .filter(|verdict| count(*verdict) > 0)
        .map(|verdict| format!("{} {}", count(verdict), verdict.word()));
    say!("\n{}.", Vec::from_iter(counts).join(", "));
    let change = difference.map(|usd| {
        format!(" That is {} {}.", render::dollars(Some(usd.abs())), if usd < 0.0 { "less" } else { "more" })
    });
    if whole().next().is_some() {
        say!(
            "Those that gave a result took {} then, and {} now.{}",
            recorded.in_words(),
            replayed.in_words(),
            change.unwrap_or_default()
        );
    }
    say!("This eval spent {}. Nothing was executed, delivered or remembered.", spent.in_words());
    is_well
}
