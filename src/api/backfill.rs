//! Backfills.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use tickd_actors::Handle;
use tickd_actors::ledger::{Paging, SessionFilter};
use tickd_actors::records::{Backfill, Daemon, DaemonRequest, Mode, RequestError, Status, Usage};
use tickd_actors::rules::backfill::Range;
use tickd_config::{Agent, moment};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{self, Body, Path};
use super::views::Time;
use super::{Accepted, Answer, ApiError, Routes, Shared};

/// How many of the latest ticks an estimate goes by.
const SAMPLE: usize = 20;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(start_backfill)).routes(routes!(cancel_backfill))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct NewBackfill {
    /// RFC 3339, or a date with or without a time in the agent's zone.
    from: String,
    /// Likewise. Both ends count, and a date counts whole.
    to: String,
    /// Send the results to `deliver.to`.
    deliver: Option<bool>,
    /// Also run the slots that may have done their work.
    force: Option<bool>,
    /// Only say what would run.
    dry_run: Option<bool>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackfillPlan {
    /// How many slots run.
    pub count: usize,
    pub first: Option<Time>,
    pub last: Option<Time>,
    /// Left out, because they succeeded, had nothing to do, or are under way.
    pub settled: usize,
    /// Left out, because they were cut off or cancelled, or have no record.
    pub need_force: usize,
    pub outside_hours: usize,
    /// From the latest ticks that succeeded; null if there is none.
    pub likely_tokens: Option<u64>,
    pub likely_cost_usd: Option<f64>,
    /// Why it would not begin at once.
    pub waits_for: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackfillView {
    pub count: usize,
    pub begun: usize,
    pub waits_for: Option<String>,
}

async fn waits_for(handle: &Handle, agent: &Agent, record: &Daemon) -> Result<Option<String>, ApiError> {
    if record.stopped {
        return Ok(Some(format!("`tickd unpause {}`", agent.name)));
    }
    let budget = handle.ledger().budget_against_backfill(agent).await?;
    Ok(budget.map(|what| format!("tomorrow's budget; today has used {what}")))
}

pub async fn backfill_view(handle: &Handle, agent: &Agent, record: &Daemon) -> Result<Option<BackfillView>, ApiError> {
    let Some(progress) = record.backfill else { return Ok(None) };
    let waits_for = waits_for(handle, agent, record).await?;
    Ok(Some(BackfillView { count: progress.slots, begun: progress.begun, waits_for }))
}

#[derive(Default)]
struct Estimate {
    tokens: Option<u64>,
    cost_usd: Option<f64>,
}

/// What this many ticks would spend, at the mean of the latest.
async fn estimate(handle: &Handle, agent: &Agent, ticks: usize) -> Result<Estimate, ApiError> {
    if !agent.thinks() {
        return Ok(Estimate { tokens: Some(0), cost_usd: Some(0.0) });
    }
    let filter = SessionFilter {
        agent: Some(agent.name.clone()),
        mode: Some(Mode::Daemon),
        status: Some(Status::Succeeded),
        ..SessionFilter::default()
    };
    let sample = handle.ledger().sessions(&filter, Paging::first(SAMPLE)).await?.records;
    if sample.is_empty() {
        return Ok(Estimate::default());
    }
    let spent: Usage = sample.iter().map(|session| session.usage).sum();
    let scale = ticks as f64 / sample.len() as f64;
    Ok(Estimate {
        tokens: Some((spent.tokens() as f64 * scale).round() as u64),
        cost_usd: spent.cost_usd.map(|cost| cost * scale),
    })
}

/// Run the past slots of a range that did not succeed; their tools really run
#[utoipa::path(
    post,
    path = "/agents/{name}/backfill",
    params(("name" = String, Path)),
    request_body = NewBackfill,
    responses(
        (status = 202, body = BackfillPlan),
        (status = 200, description = "A dry run, or there is nothing to run", body = BackfillPlan),
    ),
)]
async fn start_backfill(
    State(handle): Shared,
    Path(name): Path<String>,
    Body(asked): Body<NewBackfill>,
) -> Accepted<BackfillPlan> {
    let agent = extract::agent(&handle, &name)?;
    extract::require_daemon(&agent)?;
    let zone = &agent.schedule.zone;
    let from = moment::parse(&asked.from, zone).map_err(extract::invalid)?;
    let to = moment::parse_end(&asked.to, zone).map_err(extract::invalid)?;
    let record: Daemon = handle.ledger().get(&agent.name).await?.unwrap_or_default();
    if record.cursor.is_none() && agent.schedule.timing.is_some() {
        return Err(RequestError::Conflict(format!("no server has run `{name}` yet; run `tickd start`")).into());
    }
    let plan = handle.ledger().plan_backfill(&agent, Range { from, to }, asked.force == Some(true)).await?;
    let likely = estimate(&handle, &agent, plan.slots.len()).await?;
    let reply = Json(BackfillPlan {
        count: plan.slots.len(),
        first: plan.slots.first().map(|slot| Time(slot.at)),
        last: plan.slots.last().map(|slot| Time(slot.at)),
        settled: plan.settled,
        need_force: plan.need_force,
        outside_hours: plan.outside_hours,
        likely_tokens: likely.tokens,
        likely_cost_usd: likely.cost_usd,
        waits_for: waits_for(&handle, &agent, &record).await?,
    });
    if asked.dry_run == Some(true) || plan.slots.is_empty() {
        return Ok((StatusCode::OK, reply));
    }
    let backfill = Backfill { agent: agent.name.clone(), slots: plan.slots, deliver: asked.deliver == Some(true) };
    handle.requests().send(&agent.name, DaemonRequest::Backfill(backfill)).await?;
    Ok((StatusCode::ACCEPTED, reply))
}

/// End a backfill and its running tick; gives how far it had got
#[utoipa::path(
    post,
    path = "/agents/{name}/backfill/cancel",
    params(("name" = String, Path)),
    responses((status = 200, body = Option<BackfillView>)),
)]
async fn cancel_backfill(State(handle): Shared, Path(name): Path<String>) -> Answer<Option<BackfillView>> {
    let agent = extract::agent(&handle, &name)?;
    let record: Daemon = handle.ledger().get(&agent.name).await?.unwrap_or_default();
    handle.requests().send(&agent.name, DaemonRequest::CancelBackfill).await?;
    Ok(Json(backfill_view(&handle, &agent, &record).await?))
}
