//! `delegate_to_NAME`, as a model sees it.

use schemars::JsonSchema;
use serde::Deserialize;
use tickd_config::{Agent, Offer};

use crate::{
    ports::{Definition, Effect, ToolSpec},
    util::text,
};

#[derive(Deserialize, JsonSchema)]
pub struct Delegate {
    pub task: String,
}

impl Definition for Delegate {
    const NAME: &str = "delegate_to_";
    const GROUP: &str = "agents";
    const EFFECT: Effect = Effect::External;
    const DESCRIPTION: &str = "Give a task to the agent";
}

pub fn spec(agent: &Agent) -> ToolSpec {
    let plain = Delegate::spec();
    let safe_name = agent.name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let description =
        format!("{} {} and get its answer. {}", plain.description, agent.name, text::line(&agent.description, 200));
    ToolSpec {
        name: format!("{}{safe_name}", plain.name),
        description: description.trim().into(),
        offer: Offer::Always,
        ..plain
    }
}
