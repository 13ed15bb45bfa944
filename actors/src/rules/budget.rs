//! What calls cost, and whether another may be made.

use tickd_config::{Budget, ModelRef, Settings};

use crate::ports::ModelError;
use crate::records::{Reply, Spend, Usage};

const WARN_AT: f64 = 0.8;

/// Fills in the cost from `prices` or the model table, unless the provider has reported it.
pub fn priced(usage: Usage, model: &ModelRef, settings: &Settings) -> Usage {
    let listed = || {
        let price = model.price(settings, usage.input_tokens)?;
        let fresh = usage.input_tokens.saturating_sub(usage.cache_read_tokens + usage.cache_write_tokens);
        // Where no cache rate is known, the full one is the safe guess.
        let parts = [
            (fresh, price.input),
            (usage.cache_read_tokens, price.cache_read.unwrap_or(price.input)),
            (usage.cache_write_tokens, price.cache_write.unwrap_or(price.input)),
            (usage.output_tokens, price.output),
        ];
        Some(parts.iter().map(|(tokens, rate)| *tokens as f64 * rate).sum::<f64>() / 1e6)
    };
    Usage { cost_usd: usage.cost_usd.or_else(listed).or(model.is_scripted().then_some(0.0)), ..usage }
}

/// What a call is taken to cost until the provider says.
pub fn estimate(input_tokens: u64, model: &ModelRef, settings: &Settings) -> Usage {
    priced(
        Usage { input_tokens, output_tokens: 100, cost_usd: None, estimated: true, ..Usage::default() },
        model,
        settings,
    )
}

/// What a call is charged at once it is over.
pub fn spent(answer: &Result<Reply, ModelError>, estimate: Usage) -> Usage {
    match answer {
        Ok(reply) => reply.usage,
        Err(ModelError { usage: Some(reported), .. }) => **reported,
        Err(error) if error.maybe_billed => estimate,
        Err(_) => Usage::default(),
    }
}

#[derive(Debug, PartialEq)]
pub enum BudgetLevel {
    Fine,
    Near(String),
    Spent(String),
}

impl BudgetLevel {
    pub fn worse(self, other: Self) -> Self {
        match (&self, &other) {
            (Self::Fine, _) | (Self::Near(_), Self::Spent(_)) => other,
            _ => self,
        }
    }
}

pub fn daily(spent: Spend, budget: &Budget) -> BudgetLevel {
    level(spent, budget.tokens_per_day, budget.usd_per_day, "day")
}

pub fn monthly(spent: Spend, budget: &Budget) -> BudgetLevel {
    level(spent, None, budget.usd_per_month, "month")
}

/// The budget that a level's words are about.
pub fn named(what: &str) -> &'static str {
    if what.contains("_per_month") { "this month's budget" } else { "today's budget" }
}

pub fn per_tick(spent: Spend, budget: &Budget) -> BudgetLevel {
    level(spent, budget.tokens_per_tick, budget.usd_per_tick, "tick")
}

fn level(spent: Spend, most_tokens: Option<f64>, most_usd: Option<f64>, per: &str) -> BudgetLevel {
    let tokens = spent.tokens;
    let usd = spent.known_dollars();
    let reached = |share: f64| {
        let of_tokens = most_tokens.filter(|most| tokens as f64 >= most * share);
        let of_tokens = of_tokens.map(|most| format!("{tokens} of {most} tokens (`budget.tokens_per_{per}`)"));
        of_tokens.or(most_usd
            .filter(|most| usd >= most * share)
            .map(|most| format!("${usd:.4} of ${most} (`budget.usd_per_{per}`)")))
    };
    reached(1.0)
        .map(BudgetLevel::Spent)
        .or_else(|| reached(WARN_AT).map(BudgetLevel::Near))
        .unwrap_or(BudgetLevel::Fine)
}
