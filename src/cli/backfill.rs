//! `backfill`: says what would run, asks, and starts it.

use anyhow::{Result, bail};
use serde_json::json;

use super::args::Backfill;
use super::client::{Client, route};
use super::output::done;
use super::{Exit, Global, render};
use crate::api::replies::{BackfillPlan, BackfillView};

pub async fn backfill(global: &Global, client: &Client, asked: Backfill) -> Exit {
    let agent = &asked.agent;
    if asked.cancel {
        let reached: Option<BackfillView> =
            client.post(&route(&["agents", agent, "backfill", "cancel"], &[]), None).await?;
        let left = reached.as_ref().map_or(0, |reached| reached.count - reached.begun);
        return done(global, &reached, &format!("Cancelled, with {left} slot(s) not begun."));
    }
    let post = async |dry_run: bool| {
        let body = json!({"from": asked.from, "to": asked.to, "deliver": asked.deliver, "force": asked.force, "dryRun": dry_run});
        client.post::<BackfillPlan>(&route(&["agents", agent, "backfill"], &[]), Some(body)).await
    };
    let plan = post(true).await?;
    for line in describe(&plan, asked.deliver) {
        eprintln!("{}", render::text(&line));
    }
    if plan.count == 0 {
        done(global, &plan, "Nothing to run.")?;
        return Ok(plan.need_force == 0);
    }
    if !asked.yes && !confirmed()? {
        bail!("nothing was started; answer y, or add --yes");
    }
    let started = post(false).await?;
    done(global, &started, &format!("Started {} slot(s); `tickd logs -f {agent}` follows them.", started.count))
}

fn describe(plan: &BackfillPlan, deliver: bool) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some((first, last)) = plan.first.zip(plan.last) {
        lines.push(format!("{} slot(s) would run, from {} to {}.", plan.count, first.0, last.0));
        lines.push(match plan.likely_tokens {
            None => "The cost is unknown, because no tick has succeeded yet.".into(),
            Some(0) => "It is likely to spend no tokens.".into(),
            Some(tokens) => format!("It is likely to spend {}.", render::spent(tokens, plan.likely_cost_usd)),
        });
        let results = if deliver { "are delivered" } else { "are not delivered without --deliver" };
        lines.push(format!("Tools and commands really run. Results {results}."));
        lines.extend(plan.waits_for.as_ref().map(|what| format!("It waits for {what}.")));
    }
    let left_out = [
        (plan.settled, "succeeded, had nothing to do, or are under way"),
        (plan.outside_hours, "are outside `schedule.hours`"),
        (plan.need_force, "were cut off or cancelled, or have no record, and so may have run; --force runs them"),
    ];
    for (count, why) in left_out.into_iter().filter(|(count, _)| *count > 0) {
        lines.push(format!("{count} left out: they {why}."));
    }
    lines
}

pub fn confirmed() -> Result<bool> {
    eprint!("Go on? [y/N] ");
    let mut answer = String::new();
    if std::io::stdin().read_line(&mut answer)? == 0 {
        eprintln!();
    }
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
