//! A model's name, and what follows from it.

use std::fmt;

use super::{Habit, Habits, Listing, provider::ANTHROPIC};
use crate::{Price, Settings, problem::suggest};

/// The model that hints, the starter workspace and the help name.
pub const SUGGESTED_MODEL: &str = "anthropic/claude-sonnet-5-5";
/// Before a model's own name, this asks for the Responses API.
const RESPONSES: &str = "responses/";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ModelRef {
    pub provider: String,
    pub name: String,
}

impl ModelRef {
    /// Reads `PROVIDER/MODEL`.
    pub fn parse(text: &str, settings: &Settings) -> Result<Self, String> {
        let text = text.trim();
        let (provider, name) = match text.split_once('/') {
            Some((provider, name)) if !name.is_empty() => (provider.to_lowercase(), name),
            None if let Some(maker) = maker_of(text) => (maker.into(), text),
            _ => return Err(format!("`{text}` names no provider; write PROVIDER/MODEL, as in {SUGGESTED_MODEL}")),
        };
        let model = Self { provider, name: name.into() };
        match settings.providers.get(&model.provider) {
            _ if model.is_scripted() => Ok(model),
            Some(provider) if provider.base_url.is_empty() => {
                Err(format!("`{}` has no address; set {}_API_BASE", model.provider, model.provider.to_uppercase()))
            }
            Some(_) => Ok(model),
            None => {
                let known = settings.providers.keys().map(String::as_str);
                let fix = suggest(&model.provider, known, "add it under `providers` in tickd.yaml");
                Err(format!("there is no provider `{}`; {fix}", model.provider))
            }
        }
    }

    pub fn is_scripted(&self) -> bool {
        self.provider == "script"
    }

    pub fn asks_for_responses(&self) -> bool {
        self.name.starts_with(RESPONSES)
    }

    /// As its provider knows it.
    pub fn own_name(&self) -> &str {
        self.name.strip_prefix(RESPONSES).unwrap_or(&self.name)
    }

    /// Its row of the model table. Through a gateway it has its maker's limits and habits, but nothing is known of
    /// its price or of how long it will be served.
    pub fn listing(&self, settings: &Settings) -> Listing {
        let Some(provider) = settings.providers.get(&self.provider) else { return Listing::default() };
        let name = self.own_name();
        if let Some(own) = provider.listed_as.and_then(|listed_as| Listing::find(&format!("{listed_as}/{name}"))) {
            return own;
        }
        let at_its_maker = match name.split_once('/') {
            // A gateway that names the maker also translates, so the maker's choice of API does not apply.
            Some((maker, name)) => {
                let maker = if maker == "google" { "gemini" } else { maker };
                let spellings = [name.to_owned(), name.replace('.', "-")];
                let found = spellings.iter().find_map(|name| Listing::find(&format!("{maker}/{name}")));
                found.map(|listing| Listing { habits: listing.habits.without(Habit::NeedsResponses), ..listing })
            }
            None => maker_of(name).and_then(|maker| Listing::find(&format!("{maker}/{name}"))),
        };
        Listing { price: None, long_price: None, retires: None, successor: None, ..at_its_maker.unwrap_or_default() }
    }

    /// Its provider's and its own.
    pub fn habits(&self, settings: &Settings) -> Habits {
        let of_provider = settings.providers.get(&self.provider).map(|provider| provider.habits);
        let listing = self.listing(settings);
        let habits = of_provider.unwrap_or_default().and(listing.habits);
        let is_openais = maker_of(self.own_name().trim_start_matches("openai/")) == Some("openai");
        let is_hosted = listing.window.is_some() && !self.name.contains("gpt-oss");
        if is_openais && is_hosted { habits.with(Habit::SchemaBesideTools) } else { habits }
    }

    /// For a call with this much input: from `prices`, or else from the table.
    pub fn price(&self, settings: &Settings, input_tokens: u64) -> Option<Price> {
        let listing = self.listing(settings);
        let long = listing.long_price.filter(|long| input_tokens > long.from);
        let listed = long.map(|long| long.price).or(listing.price);
        let plain_name = format!("{}/{}", self.provider, self.own_name());
        let Some(own) = settings.prices.get(&self.to_string()).or(settings.prices.get(&plain_name)) else {
            return listed;
        };
        // A cache rate that is left out keeps the proportion that the table has, or else the one usual for the API.
        let is_anthropic =
            settings.providers.get(&self.provider).is_some_and(|provider| provider.api.kind == ANTHROPIC);
        let usual =
            is_anthropic.then_some(Price { input: 1.0, output: 1.0, cache_read: Some(0.1), cache_write: Some(1.25) });
        let scale = |rate: fn(&Price) -> Option<f64>| {
            let pattern = listed.filter(|listed| listed.input > 0.0).or(usual)?;
            Some(own.input * rate(&pattern)? / pattern.input)
        };
        Some(Price {
            cache_read: own.cache_read.or(scale(|price| price.cache_read)),
            cache_write: own.cache_write.or(scale(|price| price.cache_write)),
            ..*own
        })
    }
}

fn maker_of(name: &str) -> Option<&'static str> {
    if name.starts_with("claude-") {
        return Some("anthropic");
    }
    ["gpt-", "o1", "o3", "o4"].iter().any(|start| name.starts_with(start)).then_some("openai")
}

impl fmt::Display for ModelRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.provider, self.name)
    }
}
