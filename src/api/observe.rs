//! The server as a whole: health, status, the live stream, metrics and backups.

use std::{collections::BTreeMap, convert::Infallible, sync::atomic::AtomicU64};

use axum::{
    Json,
    body::Body,
    extract::State,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Sse, sse},
};
use futures_util::{
    StreamExt,
    stream::{self, PollNext},
};
use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};
use serde::{Deserialize, Serialize};
use tickd_actors::{
    Role, TextInFlight,
    ports::Outage,
    records::{Hint, RequestError, WORKSPACE},
};
use tickd_config::Problem;
use tokio::sync::{Semaphore, SemaphorePermit, broadcast::error::RecvError};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Answer, ApiError, Routes, Shared,
    views::{Spend, Time},
};

/// Of the lists in `/status`, which is no place to page.
const SHOWN: usize = 100;

/// Replies that hold a connection for long. A backup also holds a snapshot of the store.
static STREAMS: Places = Places::new("streams", 128);
static BACKUPS: Places = Places::new("backups", 2);

struct Places {
    what: &'static str,
    most: usize,
    free: Semaphore,
}

impl Places {
    const fn new(what: &'static str, most: usize) -> Self {
        Self { what, most, free: Semaphore::const_new(most) }
    }

    fn take(&self) -> Result<SemaphorePermit<'_>, RequestError> {
        let full =
            |_| RequestError::Full(format!("{} {} are open already; end one, or try later", self.most, self.what));
        self.free.try_acquire().map_err(full)
    }
}

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(health))
        .routes(routes!(status))
        .routes(routes!(live))
        .routes(routes!(metrics))
        .routes(routes!(backup))
}

#[derive(Serialize, ToSchema)]
struct Health {
    status: &'static str,
    version: &'static str,
    /// The MCP servers that are down, which fails only the agents that use them.
    #[serde(rename = "mcpDown", skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    mcp_down: Vec<String>,
    /// Likewise this server's sources, as AGENT/SOURCE; at most 100.
    #[serde(rename = "sourcesDown", skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    sources_down: Vec<String>,
}

/// 200, or 503 when the store cannot write or a shared actor is down
#[utoipa::path(get, path = "/health", responses((status = 200, body = Health)))]
async fn health(State(handle): Shared) -> Answer<Health> {
    handle.health().await.map_err(RequestError::Unavailable)?;
    let mcp_down = handle.outages().into_iter().map(|outage| outage.server).collect();
    Ok(Json(Health {
        status: "ok",
        version: env!("CARGO_PKG_VERSION"),
        mcp_down,
        sources_down: handle.sources_down(SHOWN),
    }))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Actor {
    pub name: String,
    pub up: bool,
    pub restarts: u32,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Server {
    pub name: String,
    /// It is the one that answered.
    pub this: bool,
    pub leaving: bool,
    pub renewed_at: Time,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub version: String,
    pub workspace: String,
    /// False when a command answers from the store, with no server.
    pub serving: bool,
    pub daemons: usize,
    pub today: Spend,
    pub errors: Vec<String>,
    /// The root's children other than daemons.
    pub actors: Vec<Actor>,
    /// Empty on the embedded store.
    pub servers: Vec<Server>,
    /// Agents that the servers do not all define alike.
    pub defined_differently: Vec<String>,
    /// For each hook that has any, the events that its filters have kept out since this server started.
    #[serde(default)]
    pub dropped_events: BTreeMap<String, u64>,
}

/// The workspace at a glance
#[utoipa::path(get, path = "/status", responses((status = 200, body = Overview)))]
async fn status(State(handle): Shared) -> Answer<Overview> {
    let workspace = handle.workspace();
    let cluster = handle.ownership().cluster();
    let servers = cluster.members.iter().map(|member| &member.lease);
    let dropped = workspace.settings.hooks.keys().map(|hook| (hook.clone(), handle.metrics().dropped_events(hook)));
    let outages = handle
        .outages()
        .into_iter()
        .map(|Outage { server, error }| format!("the MCP server `{server}` is down: {}", workspace.mask.text(&error)));
    Ok(Json(Overview {
        dropped_events: dropped.filter(|(_, count)| *count > 0).collect(),
        version: env!("CARGO_PKG_VERSION").into(),
        workspace: workspace.root.display().to_string(),
        serving: handle.ownership().role != Role::Offline || !cluster.members.is_empty(),
        daemons: workspace.agents().filter(|agent| agent.daemon).count(),
        today: handle.ledger().spent_today(WORKSPACE).await?.into(),
        errors: workspace
            .all_problems()
            .into_iter()
            .filter(|problem| problem.is_error())
            .take(SHOWN)
            .map(Problem::to_string)
            .chain(outages)
            .collect(),
        actors: handle
            .shared_actors()
            .into_iter()
            .map(|actor| Actor { up: actor.is_up(), name: actor.name, restarts: actor.restarts })
            .collect(),
        servers: servers
            .map(|server| Server {
                name: server.name.clone(),
                this: server.id == handle.ownership().server,
                leaving: server.leaving,
                renewed_at: Time(server.renewed_at),
            })
            .collect(),
        defined_differently: cluster.disagreements().into_iter().take(SHOWN).map(String::from).collect(),
    }))
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum StreamEvent {
    Changed(Hint),
    Text(TextInFlight),
}

/// Server-sent events that name what has changed: session, step, event, alert, approval, note, or resync after a gap;
/// and text, a piece of a reply in flight
#[utoipa::path(get, path = "/stream", responses((status = 200, content_type = "text/event-stream", body = String)))]
async fn live(State(handle): Shared) -> Result<impl IntoResponse, ApiError> {
    let place = STREAMS.take()?;
    let hints = stream::unfold(handle.ledger().subscribe(), async |mut hints| match hints.recv().await {
        Ok(hint) => Some((hint, hints)),
        Err(RecvError::Lagged(_)) => Some((Hint::Resync, hints)),
        Err(RecvError::Closed) => None,
    });
    let public = hints.filter(|hint| std::future::ready(hint.is_public()));
    let texts = stream::unfold(handle.texts(), async |mut texts| match texts.recv().await {
        Ok(text) => Some((Some(StreamEvent::Text(text)), texts)),
        Err(RecvError::Lagged(_)) => Some((None, texts)),
        Err(RecvError::Closed) => None,
    });
    // Text first, so that a reply's last words come before the word that it is stored.
    let all =
        stream::select_with_strategy(texts.filter_map(std::future::ready), public.map(StreamEvent::Changed), |()| {
            PollNext::Left
        });
    let events = all.map(move |event| {
        let _held = &place;
        let data = serde_json::json!(event);
        sse::Event::default().event(data["type"].as_str().unwrap_or_default()).json_data(&data)
    });
    Ok(Sse::new(stream::iter([Ok(sse::Event::default().comment("open"))]).chain(events))
        .keep_alive(sse::KeepAlive::default()))
}

type ByAgent = Family<[(&'static str, String); 1], Gauge<f64, AtomicU64>>;

/// Prometheus metrics
#[utoipa::path(get, path = "/metrics", responses((status = 200, content_type = "text/plain", body = String)))]
async fn metrics(State(handle): Shared) -> Result<impl IntoResponse, ApiError> {
    let mut registry = Registry::with_prefix("tickd");
    let mut text = String::new();
    handle.metrics().register(&mut registry);
    let depth = ByAgent::default();
    let dead = ByAgent::default();
    let age = ByAgent::default();
    // Only inboxes that hold something get a series, so that ten thousand daemons are not ten thousand series.
    for inbox in handle.ledger().inbox_gauges().await? {
        let label = [("agent", inbox.agent)];
        depth.get_or_create(&label).set(inbox.load.alive() as f64);
        dead.get_or_create(&label).set(inbox.load.dead as f64);
        age.get_or_create(&label).set(inbox.longest_wait.as_secs_f64());
    }
    registry.register("inbox_depth", "Events that are pending or leased", depth);
    registry.register("inbox_dead", "Dead events", dead);
    registry.register("inbox_age_seconds", "Age of the oldest pending event", age);
    prometheus_client::encoding::prometheus_text::encode(&mut text, &registry)
        .map_err(|error| RequestError::Unavailable(error.to_string()))?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

/// A backup of the whole store, as JSON lines
#[utoipa::path(get, path = "/backup", responses((status = 200, content_type = "application/x-ndjson", body = String)))]
async fn backup(State(handle): Shared) -> Result<impl IntoResponse, ApiError> {
    let mut lines = crate::stores::backup::write(handle.ledger().store().clone(), BACKUPS.take()?);
    let body = stream::poll_fn(move |context| lines.poll_recv(context))
        .ready_chunks(64)
        .map(|lines| Ok::<_, Infallible>(lines.concat()));
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(body)))
}
