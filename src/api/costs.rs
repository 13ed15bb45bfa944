//! The bill, and what each version of an agent has cost.

use axum::Json;
use axum::extract::State;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use tickd_actors::ledger::{BillQuery, Paging, SessionFilter, Total, Tx};
use tickd_actors::records::{Spend, Status, Usage};
use tickd_actors::rules::bill::{Days, Grouping, Line};
use tickd_config::Glob;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{self, Body, Path, Query};
use super::views::{Time, version};
use super::{Answer, Routes, Shared};

const SESSIONS_COMPARED: usize = 1000;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_costs)).routes(routes!(add_rehearsal)).routes(routes!(list_versions))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Range {
    /// The first day, in the workspace's zone. Without it, the first of the month of `to`.
    from: Option<String>,
    /// The last day. Without it, today.
    to: Option<String>,
    #[param(inline)]
    by: Option<Grouping>,
    /// A name, or a glob.
    agent: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CostRow {
    pub key: String,
    /// As providers have reported them.
    pub tokens: i64,
    /// Null if any call's cost is unknown.
    pub cost_usd: Option<f64>,
    pub known_cost_usd: f64,
    pub calls_of_unknown_cost: i64,
    /// Of calls that were cut off, are in flight, or came without a count. These are in none of the above.
    pub estimated_tokens: i64,
    pub estimated_cost_usd: f64,
    /// How much of `tokens` went to evals and replays.
    pub rehearsal_tokens: i64,
    pub rehearsal_cost_usd: f64,
}

impl CostRow {
    pub(super) fn sum<'a>(key: String, totals: impl IntoIterator<Item = &'a Total>) -> Self {
        let mut sum = Total::default();
        totals.into_iter().for_each(|total| sum.add(*total));
        let [reported, estimated, rehearsed] = [sum.reported, sum.estimated, sum.rehearsed].map(Spend::from);
        Self {
            key,
            tokens: reported.tokens,
            cost_usd: (reported.calls_of_unknown_cost <= 0).then(|| reported.known_dollars()),
            known_cost_usd: reported.known_dollars(),
            calls_of_unknown_cost: reported.calls_of_unknown_cost.max(0),
            estimated_tokens: estimated.tokens,
            estimated_cost_usd: estimated.known_dollars(),
            rehearsal_tokens: rehearsed.tokens,
            rehearsal_cost_usd: rehearsed.known_dollars(),
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Costs {
    pub from: String,
    pub to: String,
    pub by: Grouping,
    /// Days in order, and others with the dearest first.
    pub rows: Vec<CostRow>,
    pub total: CostRow,
}

fn day(text: Option<String>, otherwise: Date) -> Result<Date, super::ApiError> {
    let Some(text) = text else { return Ok(otherwise) };
    let day = text.trim().parse().ok().filter(|day: &Date| day.year() >= 1970);
    day.ok_or_else(|| extract::invalid(format!("`{text}` is not a day; write it as in 2027-01-15")))
}

/// The bill
#[utoipa::path(get, path = "/costs", params(Range), responses((status = 200, body = Costs)))]
async fn get_costs(State(handle): Shared, Query(range): Query<Range>) -> Answer<Costs> {
    let to = day(range.to, handle.ledger().today())?;
    let from = day(range.from, to.first_of_month())?;
    if from > to {
        return Err(extract::invalid(format!("{from} is after {to}; give the first day as `from`")));
    }
    let by = range.by.unwrap_or(Grouping::Agent);
    let agents = range.agent.map(|name| Glob::or_name(&name));
    let bill = handle.ledger().bill(&BillQuery { days: Days { from, to }, by, agents }).await?;
    let mut rows = Vec::from_iter(bill.iter().map(|(key, total)| CostRow::sum(key.clone(), [total])));
    if by != Grouping::Day {
        rows.sort_by(|a, b| b.known_cost_usd.total_cmp(&a.known_cost_usd).then(b.tokens.cmp(&a.tokens)));
    }
    Ok(Json(Costs {
        from: from.to_string(),
        to: to.to_string(),
        by,
        rows,
        total: CostRow::sum("total".into(), bill.values()),
    }))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Rehearsal {
    pub agent: String,
    pub model: String,
    pub usage: Usage,
}

/// Add what an eval or a replay has spent to the bill, and to no budget
#[utoipa::path(post, path = "/costs/rehearsals", request_body = Rehearsal, responses((status = 200, body = Rehearsal)))]
async fn add_rehearsal(State(handle): Shared, Body(rehearsal): Body<Rehearsal>) -> Answer<Rehearsal> {
    let Rehearsal { agent, model, usage } = &rehearsal;
    let is_a_name = |name: &str| (1..=300).contains(&name.len()) && !name.contains(char::is_control);
    let is_an_amount = usage.input_tokens.max(usage.output_tokens) < 1 << 40
        && usage.cost_usd.is_none_or(|usd| (0.0..1e6).contains(&usd));
    if !is_a_name(agent) || agent.contains('/') || !is_a_name(model) || !is_an_amount {
        return Err(extract::invalid("give an agent's name, a model's, and what its calls have used"));
    }
    let mut tx = Tx::default();
    tx.bill(handle.ledger().today(), Line { agent, model, is_rehearsal: true }, *usage);
    handle.ledger().commit(tx).await?;
    Ok(Json(rehearsal))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Version {
    /// Null for sessions from before versions were recorded.
    pub version: Option<String>,
    /// It is the one in force.
    pub current: bool,
    pub model: Option<String>,
    pub first_at: Time,
    pub last_at: Time,
    pub sessions: u64,
    pub failed: u64,
    pub usage: Usage,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Versions {
    pub versions: Vec<Version>,
}

/// The agent's latest 1,000 sessions that did work, by the version of its definition, newest first
#[utoipa::path(get, path = "/agents/{name}/versions", params(("name" = String, Path)), responses((status = 200, body = Versions)))]
async fn list_versions(State(handle): Shared, Path(name): Path<String>) -> Answer<Versions> {
    let name = extract::known_name(&handle, &name).await?;
    let in_force = handle.workspace().agent(&name).map(|agent| agent.version);
    let filter = SessionFilter { agent: Some(name), ..SessionFilter::default() };
    let sessions = handle.ledger().sessions(&filter, Paging::first(SESSIONS_COMPARED)).await?.records;
    let mut versions: Vec<Version> = Vec::new();
    for session in sessions.iter().filter(|session| !session.status().is_open() && session.started_at.is_some()) {
        let version = session.definition.map(version);
        let at = Time(session.created_at);
        let place = versions.iter().position(|known| known.version == version).unwrap_or_else(|| {
            let current = in_force.is_some() && session.definition == in_force;
            let model = session.model.clone();
            versions.push(Version {
                version,
                current,
                model,
                first_at: at,
                last_at: at,
                sessions: 0,
                failed: 0,
                usage: Usage::default(),
            });
            versions.len() - 1
        });
        let own = &mut versions[place];
        own.first_at = at;
        own.sessions += 1;
        own.failed += u64::from(![Status::Succeeded, Status::Cancelled].contains(&session.status()));
        own.usage = own.usage + session.usage;
    }
    Ok(Json(Versions { versions }))
}
