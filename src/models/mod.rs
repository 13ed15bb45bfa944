//! Models over HTTP, in three wire formats, and the scripted one.

pub mod anthropic;
pub mod chat;
mod errors;
mod exchange;
mod remedies;
pub mod responses;
mod review;
mod script;
mod structured;
mod wire;

use std::{collections::HashMap, sync::Mutex};

use async_trait::async_trait;
use serde_json::{Map, Value};
use tickd_actors::{
    ports::{Model, ModelError, Request},
    records::{Reason, Reply},
};
use tickd_config::{Habit, Habits, ModelRef, Reasoning, Workspace};

use self::wire::{Plan, Wire};
use crate::net;

/// What a habit was learnt of. A model may refuse one level of reasoning and take another.
#[derive(PartialEq, Eq, Hash)]
struct Subject {
    model: ModelRef,
    address: String,
    reasoning: Option<Reasoning>,
}

#[derive(Default)]
pub struct Models {
    learnt: Mutex<HashMap<Subject, Habits>>,
}

/// A request as it goes out.
#[derive(PartialEq)]
struct Post {
    url: String,
    body: Value,
}

#[async_trait]
impl Model for Models {
    async fn complete(&self, workspace: &Workspace, request: Request<'_>) -> Result<Reply, ModelError> {
        let model = request.model;
        if model.is_scripted() {
            return script::play(workspace, &request).await;
        }
        let settings = &workspace.settings;
        let gone = || ModelError::new(Reason::ProviderNotFound, "its provider is no longer in tickd.yaml");
        let provider = settings.providers.get(&model.provider).ok_or_else(gone)?;
        let key = provider.key(&workspace.secrets).map_err(|missing| ModelError::new(Reason::ProviderAuth, missing))?;
        let subject =
            Subject { model: model.clone(), address: provider.base_url.clone(), reasoning: request.options.reasoning };
        let learnt = self.learnt.lock().ok().and_then(|all| all.get(&subject).copied()).unwrap_or_default();
        let habits = model.habits(settings).and(learnt);
        let api = provider.api.port::<dyn Wire>().ok_or_else(gone)?;
        let mut plan =
            Plan { request: &request, provider, api, habits, output_limit: model.listing(settings).output_limit };
        let reply = send_until_taken(&mut plan, key).await?;
        if plan.habits != habits
            && let Ok(mut all) = self.learnt.lock()
        {
            all.insert(subject, plan.habits.without(Habit::CrowdedWindow).without(Habit::RefusesMedia));
        }
        Ok(reply)
    }
}

/// After a refusal that a habit would explain, adds that habit to the plan and sends what it makes of the request.
async fn send_until_taken(plan: &mut Plan<'_>, key: Option<&str>) -> Result<Reply, ModelError> {
    let mut refused = Vec::new();
    let mut first_refusal: Option<ModelError> = None;
    loop {
        let post = prepare(plan);
        let error = match send(plan, key, &post).await {
            Ok(reply) => {
                if let Some(first) = first_refusal {
                    let said = first.failure.error;
                    tracing::warn!("{} is now asked in another way, because it said: {said}", plan.request.model);
                }
                return Ok(reply);
            }
            Err(error) => error,
        };
        refused.push(post);
        let suspects = remedies::suspects(&error);
        let mut remedies = suspects.iter().map(|habit| Plan { habits: plan.habits.with(*habit), ..*plan });
        let Some(remedy) = remedies.find(|remedy| !refused.contains(&prepare(remedy))) else {
            return Err(match first_refusal {
                Some(first) => after_remedies(first, error),
                None => error,
            });
        };
        *plan = remedy;
        first_refusal.get_or_insert(error);
    }
}

/// The error of a call that has been refused in every way in which it was asked.
fn after_remedies(first: ModelError, mut last: ModelError) -> ModelError {
    let is_about_the_request =
        |error: &ModelError| matches!(error.failure.reason, Reason::ProviderRejected | Reason::ProviderNotFound);
    if !is_about_the_request(&last) || first.failure.error == last.failure.error {
        return last;
    }
    // An outage or a refused key stays what it is, whatever came of trying another API.
    if !is_about_the_request(&first) {
        return first;
    }
    last.failure.error = format!("{}; asked in another way, {}", first.failure.error, last.failure.error);
    last
}

fn prepare(plan: &Plan<'_>) -> Post {
    let wire = plan.wire();
    let mut body = wire.body(plan);
    if let (Value::Object(fields), Some(extra)) = (&mut body, plan.request.options.extra(plan.request.model)) {
        lay_over(fields, extra);
    }
    Post { url: wire.url(&plan.provider.base_url), body }
}

/// Objects merge, a null removes, and anything else replaces.
fn lay_over(fields: &mut Map<String, Value>, extra: &Map<String, Value>) {
    for (name, value) in extra {
        match (fields.get_mut(name), value) {
            (Some(Value::Object(inner)), Value::Object(extra)) => lay_over(inner, extra),
            (_, Value::Null) => drop(fields.shift_remove(name)),
            _ => drop(fields.insert(name.clone(), value.clone())),
        }
    }
}

async fn send(plan: &Plan<'_>, key: Option<&str>, post: &Post) -> Result<Reply, ModelError> {
    let wire = plan.wire();
    let model = plan.request.model.to_string();
    let mut request = net::client().post(&post.url).json(&post.body);
    for (name, value) in wire.headers(key) {
        request = request.header(name, value);
    }
    let answer = exchange::exchange(request, wire, plan.request.progress).await;
    let usage = answer.as_ref().ok().map(|body| wire.usage(body)).filter(|usage| usage.tokens() > 0);
    // A reply that is of no use has been paid for all the same.
    let charged = |error| ModelError { usage: usage.map(Box::new), ..error };
    let mut reply = match answer.and_then(|body| wire.reply(model.clone(), body)) {
        Err(error) if error.failure.reason == Reason::MalformedCall => Reply::broken_call(model),
        reply => reply.map_err(charged)?,
    };
    review::check_prompt_was_read(plan, &reply).map_err(charged)?;
    reply.text = review::without_thinking(&reply.text).into();
    Ok(reply)
}
