//! The server as a whole: health, status, the live stream, metrics and backups.

use std::{convert::Infallible, sync::atomic::AtomicU64};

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
use serde::Serialize;
use tickd_actors::{
    Refusal, Role, World,
    records::{Event, WORKSPACE},
    rules::{budget, slots::since},
    store::{Hint, Kind, Scan, Tally},
};
use tickd_config::Problem;
use tokio::sync::broadcast::error::RecvError;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Answer, ApiError, Routes, Shared,
    views::{Spend, Time},
};

/// Of the lists in `/status`, which is no place to page.
const SHOWN: usize = 100;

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
}

/// 200, or 503 when the store cannot write or a shared actor is down
#[utoipa::path(get, path = "/health", responses((status = 200, body = Health)))]
async fn health(State(world): Shared) -> Answer<Health> {
    world.health().await.map_err(Refusal::Unavailable)?;
    Ok(Json(Health { status: "ok", version: env!("CARGO_PKG_VERSION") }))
}

#[derive(Serialize, ToSchema)]
struct Actor {
    name: String,
    up: bool,
    restarts: u32,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Server {
    name: String,
    /// It is the one that answered.
    this: bool,
    leaving: bool,
    renewed_at: Time,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Overview {
    version: &'static str,
    workspace: String,
    /// False when a command answers from the store, with no server.
    serving: bool,
    daemons: usize,
    today: Spend,
    errors: Vec<String>,
    /// The root's children other than daemons.
    actors: Vec<Actor>,
    /// Empty on the embedded store.
    servers: Vec<Server>,
    /// Agents that the servers do not all define alike.
    defined_differently: Vec<String>,
}

/// The workspace at a glance
#[utoipa::path(get, path = "/status", responses((status = 200, body = Overview)))]
async fn status(State(world): Shared) -> Answer<Overview> {
    let (workspace, cluster) = (world.workspace(), world.cluster());
    let servers = cluster.members.iter().map(|member| &member.server);
    Ok(Json(Overview {
        version: env!("CARGO_PKG_VERSION"),
        workspace: workspace.root.display().to_string(),
        serving: world.role != Role::Offline || !cluster.members.is_empty(),
        daemons: workspace.agents().filter(|agent| agent.daemon).count(),
        today: world.db.tally(&budget::tally_of(WORKSPACE, &workspace.settings, world.now())).await?.into(),
        errors: workspace
            .all_problems()
            .into_iter()
            .filter(|problem| problem.is_error())
            .take(SHOWN)
            .map(Problem::to_string)
            .collect(),
        actors: world
            .registry
            .shared()
            .into_iter()
            .map(|node| Actor { up: node.is_up(), name: node.name, restarts: node.restarts })
            .collect(),
        servers: servers
            .map(|server| Server {
                name: server.name.clone(),
                this: server.id == world.id,
                leaving: server.leaving,
                renewed_at: Time(server.renewed_at),
            })
            .collect(),
        defined_differently: cluster.disagreements().into_iter().take(SHOWN).map(String::from).collect(),
    }))
}

/// Server-sent events that name what has changed: session, step, event, alert, approval, note, or resync after a gap; and text, a piece of a reply in flight
#[utoipa::path(get, path = "/stream", responses((status = 200, content_type = "text/event-stream", body = String)))]
async fn live(State(world): Shared) -> impl IntoResponse {
    let hints = stream::unfold(world.subscribe(), async |mut hints| match hints.recv().await {
        Ok(hint) => Some((hint, hints)),
        Err(RecvError::Lagged(_)) => Some((Hint::Resync, hints)),
        Err(RecvError::Closed) => None,
    });
    let public = hints.filter(|hint| {
        std::future::ready(!matches!(hint, Hint::Outbox { .. } | Hint::Extraction { .. } | Hint::Errand { .. }))
    });
    let texts = stream::unfold(world.texts(), async |mut texts| match texts.recv().await {
        Ok(text) => Some((Some(serde_json::json!(text)), texts)),
        Err(RecvError::Lagged(_)) => Some((None, texts)),
        Err(RecvError::Closed) => None,
    });
    // Text first, so that a reply's last words come before the word that it is stored.
    let all = stream::select_with_strategy(
        texts.filter_map(std::future::ready),
        public.map(|hint| serde_json::json!(hint)),
        |()| PollNext::Left,
    );
    let events =
        all.map(|data| sse::Event::default().event(data["type"].as_str().unwrap_or_default()).json_data(&data));
    Sse::new(stream::iter([Ok(sse::Event::default().comment("open"))]).chain(events))
        .keep_alive(sse::KeepAlive::default())
}

type ByAgent = Family<[(&'static str, String); 1], Gauge<f64, AtomicU64>>;

/// Only inboxes that hold something get a series, so that ten thousand daemons are not ten thousand series.
async fn inbox_gauges(world: &World) -> Result<[ByAgent; 3], ApiError> {
    let ([depth, dead, age], prefix): ([ByAgent; 3], _) = (Default::default(), Event::tally_of(""));
    let (mut scan, db) = (Scan::ids(&prefix, 1000), &world.db);
    loop {
        let tallies = db.store().scan(Kind::Tally, &scan).await?;
        for (key, value) in &tallies {
            let (agent, Tally([held, _, buried])) =
                (&key[prefix.len()..], serde_json::from_str(value).unwrap_or_default());
            if held > 0 {
                let mut oldest = db.list::<Event>(Scan::listing(Event::shelf(agent, "pending"), 1)).await?;
                oldest.extend(db.list(Scan::listing(Event::shelf(agent, "returned"), 1)).await?);
                let waited = oldest.iter().map(|event| since(event.received_at, world.now())).max().unwrap_or_default();
                let label = [("agent", agent.to_owned())];
                for (gauge, value) in
                    [(&depth, (held - buried) as f64), (&dead, buried as f64), (&age, waited.as_secs_f64())]
                {
                    gauge.get_or_create(&label).set(value);
                }
            }
        }
        match tallies.last() {
            Some((key, _)) => scan.after = Some(key.clone()),
            None => return Ok([depth, dead, age]),
        }
    }
}

/// Prometheus metrics
#[utoipa::path(get, path = "/metrics", responses((status = 200, content_type = "text/plain", body = String)))]
async fn metrics(State(world): Shared) -> Result<impl IntoResponse, ApiError> {
    let (mut registry, mut text) = (Registry::with_prefix("tickd"), String::new());
    world.metrics.register(&mut registry);
    let [depth, dead, age] = inbox_gauges(&world).await?;
    registry.register("inbox_depth", "Events that are pending or leased", depth);
    registry.register("inbox_dead", "Dead events", dead);
    registry.register("inbox_age_seconds", "Age of the oldest pending event", age);
    prometheus_client::encoding::prometheus_text::encode(&mut text, &registry)
        .map_err(|error| Refusal::Unavailable(error.to_string()))?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

/// A backup of the whole store, as JSON lines
#[utoipa::path(get, path = "/backup", responses((status = 200, content_type = "application/x-ndjson", body = String)))]
async fn backup(State(world): Shared) -> impl IntoResponse {
    let mut lines = crate::store::backup::write(world.db.store().clone());
    let body = stream::poll_fn(move |context| lines.poll_recv(context))
        .ready_chunks(64)
        .map(|lines| Ok::<_, Infallible>(lines.concat()));
    ([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(body))
}
