//! `cost` and `versions`.

use anyhow::{Context, Result};
use jiff::civil::Date;

use super::args::{Cost, Global};
use super::client::{Client, route};
use super::output::{done, list};
use super::{Exit, render};
use crate::api::replies::{CostRow, Costs, Versions};

pub async fn cost(global: &Global, client: &Client, asked: Cost) -> Exit {
    let first_day = |month: &String| {
        format!("{}-01", month.trim())
            .parse::<Date>()
            .ok()
            .with_context(|| format!("`{month}` is not a month; write it as in 2027-01"))
    };
    let month = asked.month.as_ref().map(first_day).transpose()?;
    let query = [
        ("from", month.map(|first| first.to_string()).or(asked.from)),
        ("to", month.map(|first| first.last_of_month().to_string()).or(asked.to)),
        ("by", Some(asked.by)),
        ("agent", asked.agent),
    ];
    let costs: Costs = client.get(&route(&["costs"], &query)).await?;
    if global.json {
        return done(global, &costs, "");
    }
    if asked.csv {
        write_csv(&costs)?;
        return Ok(true);
    }
    say!("From {} to {}\n", costs.from, costs.to);
    let row = |row: &CostRow| {
        vec![
            render::text(&row.key),
            row.tokens.to_string(),
            render::dollars(Some(row.known_cost_usd)),
            apart(row).join("; "),
        ]
    };
    let by = costs.by.word().to_uppercase();
    render::table(
        &[&by, "TOKENS", "COST", "APART FROM THAT"],
        costs.rows.iter().chain([&costs.total]).map(row).collect(),
    );
    if costs.total.rehearsal_tokens > 0 {
        let CostRow { rehearsal_tokens, rehearsal_cost_usd, .. } = costs.total;
        say!(
            "\nOf that, evals and replays took {rehearsal_tokens} tokens, {}.",
            render::dollars(Some(rehearsal_cost_usd))
        );
    }
    Ok(true)
}

/// What is not in a row's figures.
pub fn apart(row: &CostRow) -> Vec<String> {
    let unknown = (row.calls_of_unknown_cost > 0)
        .then(|| format!("{} of unknown cost", render::counted(row.calls_of_unknown_cost.unsigned_abs(), "call")));
    let estimated = (row.estimated_tokens > 0).then(|| {
        format!("an estimated {} tokens, {}", row.estimated_tokens, render::dollars(Some(row.estimated_cost_usd)))
    });
    unknown.into_iter().chain(estimated).collect()
}

/// A spreadsheet would take text that starts with one of these for a formula.
fn as_text(cell: &str) -> String {
    if cell.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell.into() }
}

fn write_csv(costs: &Costs) -> Result<()> {
    let mut sheet = csv::Writer::from_writer(std::io::stdout());
    let figures =
        "tokens,cost_usd,calls_of_unknown_cost,estimated_tokens,estimated_cost_usd,rehearsal_tokens,rehearsal_cost_usd";
    sheet.write_record([costs.by.word()].into_iter().chain(figures.split(',')))?;
    let dollars = |usd: f64| format!("{usd:.6}");
    for row in &costs.rows {
        sheet.write_record([
            as_text(&row.key),
            row.tokens.to_string(),
            dollars(row.known_cost_usd),
            row.calls_of_unknown_cost.to_string(),
            row.estimated_tokens.to_string(),
            dollars(row.estimated_cost_usd),
            row.rehearsal_tokens.to_string(),
            dollars(row.rehearsal_cost_usd),
        ])?;
    }
    Ok(sheet.flush()?)
}

pub async fn versions(global: &Global, client: &Client, agent: &str) -> Exit {
    let Versions { versions } = client.get(&route(&["agents", agent, "versions"], &[])).await?;
    let header = ["VERSION", "MODEL", "FIRST", "LAST", "SESSIONS", "FAILED", "EACH"];
    list(global, "versions", &versions, &header, |version| {
        let count = version.sessions.max(1);
        vec![
            version.version.clone().unwrap_or("earlier".into()) + if version.current { " (now)" } else { "" },
            render::text(version.model.as_deref().unwrap_or("-")),
            render::relative(version.first_at),
            render::relative(version.last_at),
            version.sessions.to_string(),
            version.failed.to_string(),
            render::spent(version.usage.tokens() / count, version.usage.cost_usd.map(|usd| usd / count as f64)),
        ]
    })
}
