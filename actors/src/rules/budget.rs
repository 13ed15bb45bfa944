//! What calls cost, and whether another may be made.

use jiff::Timestamp;
use tickd_config::{Api, Budget, ModelRef, Settings};

use crate::{records::Usage, store::Tally};

const WARN_AT: f64 = 0.8;

/// The tally of what an agent, or the workspace, spends on the day that `now` falls in.
pub fn tally_of(payer: &str, settings: &Settings, now: Timestamp) -> String {
    format!("spend/{}/{payer}", settings.zone.to_datetime(now).date())
}

/// Fills in the cost from `prices` or the model table, unless the provider has reported it.
pub fn priced(usage: Usage, model: &ModelRef, settings: &Settings) -> Usage {
    let listed = || {
        let price = model.price(settings, usage.input_tokens)?;
        // These are Anthropic's usual cache rates. Elsewhere the full rate is the safe guess.
        let anthropic = settings.providers.get(&model.provider).is_some_and(|provider| provider.api == Api::Anthropic);
        let (read, write) = if anthropic { (0.1, 1.25) } else { (1.0, 1.0) };
        let fresh = usage.input_tokens.saturating_sub(usage.cache_read_tokens + usage.cache_write_tokens);
        let parts = [
            (fresh, price.input),
            (usage.cache_read_tokens, price.cache_read.unwrap_or(price.input * read)),
            (usage.cache_write_tokens, price.cache_write.unwrap_or(price.input * write)),
            (usage.output_tokens, price.output),
        ];
        Some(parts.iter().map(|(tokens, rate)| *tokens as f64 * rate).sum::<f64>() / 1e6)
    };
    Usage { cost_usd: usage.cost_usd.or_else(listed).or(model.is_scripted().then_some(0.0)), ..usage }
}

/// What a call is taken to cost until the provider says.
pub fn estimate(input_tokens: u64, model: &ModelRef, settings: &Settings) -> Usage {
    priced(Usage { input_tokens, output_tokens: 100, cost_usd: None, ..Usage::default() }, model, settings)
}

#[derive(Debug, PartialEq)]
pub enum Standing {
    Fine,
    Near(String),
    Spent(String),
}

pub fn daily(spent: Tally, budget: &Budget) -> Standing {
    standing(spent, budget.tokens_per_day, budget.usd_per_day, "day")
}

pub fn per_tick(spent: Tally, budget: &Budget) -> Standing {
    standing(spent, budget.tokens_per_tick, budget.usd_per_tick, "tick")
}

fn standing(Tally([tokens, nanos, _]): Tally, most_tokens: Option<f64>, most_usd: Option<f64>, per: &str) -> Standing {
    let usd = nanos as f64 / 1e9;
    let reached = |share: f64| {
        let of_tokens = most_tokens.filter(|most| tokens as f64 >= most * share);
        let of_tokens = of_tokens.map(|most| format!("{tokens} of {most} tokens (`budget.tokens_per_{per}`)"));
        of_tokens.or(most_usd
            .filter(|most| usd >= most * share)
            .map(|most| format!("${usd:.4} of ${most} (`budget.usd_per_{per}`)")))
    };
    reached(1.0).map(Standing::Spent).or_else(|| reached(WARN_AT).map(Standing::Near)).unwrap_or(Standing::Fine)
}
