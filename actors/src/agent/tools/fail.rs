//! `fail`, by which a model says that the job could not be done.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tickd_config::{Agent, Offer};

use super::{Answered, StoreTool, done_with};
use crate::{
    agent::run::Run,
    ledger::Tx,
    ports::{Definition, Effect, Expected},
    records::CallEffect,
};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Fail {
    reason: Expected<String>,
}

impl Definition for Fail {
    const NAME: &str = "fail";
    const GROUP: &str = "fail";
    const EFFECT: Effect = Effect::Store;
    const DESCRIPTION: &str = "End the run: the job could not be done.";
}

#[async_trait]
impl StoreTool for Fail {
    fn offer(_: &Agent, _: bool) -> Offer {
        Offer::Always
    }

    async fn call(self, _: &Run<'_>, _: &mut Tx) -> Answered {
        done_with("Noted.", CallEffect::GaveUp(self.reason.0.unwrap_or("the model gave no reason".into())))
    }
}
