//! `check --live`: trying what a workspace depends on, without doing any of its work.

use std::{
    collections::BTreeMap,
    ops::ControlFlow,
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt, future::LocalBoxFuture, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tickd_actors::{
    call_model,
    ports::{
        AgentSource, Batch, CallContext, Definition, Effect, Host, Intake, Message, Occasion, Request, Source,
        sink_named, sources_of,
    },
    records::{Stop, Usage},
};
use tickd_config::{Agent, ModelOptions, ModelRef, Workspace, duration};
use uuid::Uuid;

use crate::{
    models::Models,
    sandbox::{LocalHost, Private},
    tools::mcp,
};

const AT_ONCE: usize = 8;
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const MAX_TOKENS: u32 = 512;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Probe {
    pub kind: &'static str,
    pub name: String,
    pub ok: bool,
    pub detail: String,
    pub duration_ms: u64,
}

type Found = Result<String, String>;

/// Takes nothing, and so leaves a source's items where they are.
struct Glance {
    host: LocalHost,
    context: CallContext,
}

impl Glance {
    async fn at(mut self, source: &dyn Source) -> Found {
        if source.may_consume() {
            return Ok("it was not run, because what it prints would be lost".into());
        }
        let looked = source.look(&mut self).await;
        self.host.release(self.context.scope).await;
        looked.map(|()| "it can be read".into())
    }
}

#[async_trait]
impl Intake for Glance {
    fn host(&self) -> &dyn Host {
        &self.host
    }

    fn context(&self) -> CallContext {
        self.context.clone()
    }

    fn cursor(&self) -> &Value {
        &Value::Null
    }

    async fn knows(&self, _: &str) -> Result<bool, String> {
        Ok(false)
    }

    async fn caught_up(&mut self) -> Result<Option<Duration>, String> {
        Ok(None)
    }

    async fn take(&mut self, _: Batch) -> Result<ControlFlow<()>, String> {
        Ok(ControlFlow::Break(()))
    }
}

#[derive(Deserialize, JsonSchema)]
struct Confirm {}

impl Definition for Confirm {
    const NAME: &str = "confirm";
    const GROUP: &str = "";
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "Confirm that tools work.";
}

pub async fn probe_all(workspace: &Arc<Workspace>, private: Private) -> Vec<Probe> {
    let models = Models::default();
    let host = LocalHost::new(private);
    let servers = mcp::Servers::new(host.clone());
    let mut probes = Vec::new();
    for (agent, options, model) in distinct_calls(workspace) {
        probes.push(timed("model", model.to_string(), try_model(&models, workspace, agent, options, model)));
    }
    for name in workspace.settings.mcp.keys() {
        let listed = servers.tools(workspace, name).map(|tools| Ok(format!("it offers {} tools", tools?.len())));
        probes.push(timed("mcp", name.clone(), listed));
    }
    let mut sources = BTreeMap::new();
    for agent in workspace.agents() {
        for AgentSource { settings, port } in sources_of(agent, workspace) {
            // All agents share the one inbox elsewhere.
            let name =
                if port.is_an_inbox() { settings.name.clone() } else { format!("{}/{}", agent.name, settings.name) };
            sources.insert(name, (agent, port));
        }
    }
    for (name, (agent, source)) in sources {
        let context = CallContext::new(workspace.clone(), agent, Uuid::now_v7(), Occasion::default());
        probes.push(timed("source", name, Glance { host: host.clone(), context }.at(source)));
    }
    for name in workspace.settings.sinks.keys() {
        probes.extend(sink_named(workspace, name).map(|sink| timed("sink", name.clone(), sink.reach())));
    }
    let mut done: Vec<Probe> = stream::iter(probes).buffered(AT_ONCE).collect().await;
    for probe in &mut done {
        workspace.mask.string(&mut probe.detail);
    }
    done
}

fn timed<'a>(kind: &'static str, name: String, probe: impl Future<Output = Found> + 'a) -> LocalBoxFuture<'a, Probe> {
    Box::pin(async move {
        let began = Instant::now();
        let late = |_| Err(format!("no answer in {}", duration::show(LONGEST_WAIT)));
        let found = tokio::time::timeout(LONGEST_WAIT, probe).await.unwrap_or_else(late);
        let duration_ms = began.elapsed().as_millis() as u64;
        Probe { kind, name, ok: found.is_ok(), detail: found.unwrap_or_else(|why| why), duration_ms }
    })
}

/// Each model once, and again for each other set of options that it could refuse.
fn distinct_calls(workspace: &Workspace) -> Vec<(&Agent, &ModelOptions, &ModelRef)> {
    let mut calls: Vec<(&Agent, &ModelOptions, &ModelRef)> = Vec::new();
    for agent in workspace.agents() {
        let Some(options) = agent.model() else { continue };
        for model in options.chain().filter(|model| !model.is_scripted()) {
            let is_tried = calls.iter().any(|(_, tried, other)| {
                *other == model && tried.reasoning == options.reasoning && tried.extra(model) == options.extra(model)
            });
            if !is_tried {
                calls.push((agent, options, model));
            }
        }
    }
    calls
}

async fn try_model(
    models: &Models,
    workspace: &Workspace,
    agent: &Agent,
    options: &ModelOptions,
    model: &ModelRef,
) -> Found {
    let mut options = options.clone();
    options.max_tokens.get_or_insert(MAX_TOKENS);
    let tool = Confirm::spec();
    let messages = [Message::User("Call the tool confirm.".into())];
    let request = Request {
        tools: &[&tool],
        needs_tools: agent.needs_tools(&agent.tick, model, workspace),
        ..Request::plain(model, &options, "This is a test of the connection. Be brief.", &messages)
    };
    let reply = call_model(models, workspace, request, Usage::default()).await;
    let reply = reply.map_err(|error| format!("{} ({})", error.failure.error, error.failure.reason))?;
    match reply.stop {
        Stop::Refused => Err(format!("it refused: {}", reply.text)),
        Stop::BrokenCall => Err("it tried to call the tool, and got the call wrong".into()),
        Stop::Finished if reply.calls.is_empty() && reply.text.trim().is_empty() => Err("its reply was empty".into()),
        _ if reply.calls.is_empty() => Ok("it answered, but did not call the tool".into()),
        _ => Ok("it called the tool".into()),
    }
}
