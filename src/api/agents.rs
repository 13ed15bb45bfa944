//! Agents and daemons.

use std::ops::Bound;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::State;
use axum::{Extension, Json};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tickd_actors::ledger::Page;
use tickd_actors::ports::sources_of;
use tickd_actors::records::{Daemon, DaemonRequest, RequestError, Session, Status, Triggered};
use tickd_actors::rules::slots;
use tickd_actors::{Handle, Role};
use tickd_config::{Agent, AgentFile, Problem, Workspace};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;
use uuid::Uuid;

use super::access::{self, Tokenless};
use super::backfill::{BackfillView, backfill_view};
use super::extract::{self, Paging, Path, Query, require_daemon};
use super::views::{Paged, SessionView, Spend, Time};
use super::{Accepted, Answer, ApiError, Routes, Shared, accepted};
use crate::sandbox::limits::Limiter;
use crate::sandbox::{self, Level};

pub fn routes() -> Routes {
    let all = Routes::new()
        .routes(routes!(list_agents))
        .routes(routes!(get_agent))
        .routes(routes!(get_definition))
        .routes(routes!(list_daemons))
        .routes(routes!(get_daemon));
    all.routes(routes!(start_daemon)).routes(routes!(stop_daemon)).routes(routes!(trigger_daemon))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Agent)]
pub struct AgentView {
    pub name: String,
    pub file: String,
    /// Under `for_each`, the name that it shares with the other rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub family: Option<String>,
    /// It has a definition in force, which after a broken edit is the last good one.
    pub loaded: bool,
    pub daemon: bool,
    pub description: Option<String>,
    pub model: Option<String>,
    pub scripted: bool,
    pub schedule: Option<String>,
    /// What is enforced on its commands on this host.
    pub sandbox: Option<Level>,
    /// What holds its commands to their limits on memory and processes, if it has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<Limiter>,
    /// The names of those that its file has under `sources`, or implies.
    pub sources: Vec<String>,
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

fn agent_view(workspace: &Workspace, name: &str, entry: &AgentFile) -> AgentView {
    let agent = entry.agent.as_deref();
    let model = agent.and_then(Agent::model).map(|options| &options.primary);
    let said =
        |errors| entry.problems.iter().filter(move |problem| problem.is_error() == errors).map(Problem::to_string);
    AgentView {
        name: name.into(),
        file: entry.file.clone(),
        family: entry.family.as_deref().map(String::from),
        loaded: agent.is_some(),
        daemon: agent.is_some_and(|agent| agent.daemon),
        description: agent.map(|agent| agent.description.clone()),
        model: model.map(ToString::to_string),
        scripted: model.is_some_and(|model| model.is_scripted()),
        schedule: agent.and_then(|agent| Some(agent.schedule.timing.as_ref()?.text())),
        sandbox: agent.map(|agent| sandbox::level(&agent.sandbox)),
        limits: agent.and_then(|agent| Limiter::of(&agent.sandbox)),
        sources: agent
            .into_iter()
            .flat_map(|agent| sources_of(agent, workspace))
            .map(|source| source.settings.name.clone())
            .collect(),
        errors: said(true).chain(agent.and_then(|agent| sandbox::refusal(&agent.sandbox))).collect(),
        warnings: said(false).collect(),
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Search {
    /// Only names that hold this text, or that this glob matches.
    q: Option<String>,
}

pub fn search_for(workspace: &Workspace, text: &str) -> impl Fn(&str) -> bool + use<> {
    let glob = workspace.glob(text);
    let text = text.to_lowercase();
    move |name| glob.as_ref().map_or_else(|| name.to_lowercase().contains(&text), |glob| glob.matches(name))
}

type Named<'a> = Vec<(&'a String, &'a AgentFile)>;

fn page<'a>(
    workspace: &'a Workspace,
    paging: &Paging,
    search: Search,
    wanted: impl Fn(&AgentFile) -> bool,
) -> Result<(Named<'a>, Option<String>), ApiError> {
    let limit = paging.limit_or(1000)?;
    let is_meant = search_for(workspace, &search.q.unwrap_or_default());
    let rest =
        workspace.entries.range((paging.cursor.clone().map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
    let mut matching = rest.filter(|(name, entry)| wanted(entry) && is_meant(name));
    let page: Vec<_> = matching.by_ref().take(limit).collect();
    let next = matching.next().and(page.last()).map(|(name, _)| name.to_string());
    Ok((page, next))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Agents {
    agents: Vec<AgentView>,
    next_cursor: Option<String>,
}

impl Paged for Agents {
    type Item = AgentView;

    fn into_page(self) -> Page<AgentView> {
        Page { records: self.agents, next: self.next_cursor }
    }
}

/// List agents, with their load errors and warnings
#[utoipa::path(get, path = "/agents", params(Paging, Search), responses((status = 200, body = Agents)))]
async fn list_agents(
    State(handle): Shared,
    Query(paging): Query<Paging>,
    Query(search): Query<Search>,
) -> Answer<Agents> {
    let workspace = handle.workspace();
    let (entries, next_cursor) = page(&workspace, &paging, search, |_| true)?;
    Ok(Json(Agents {
        agents: entries.into_iter().map(|(name, entry)| agent_view(&workspace, name, entry)).collect(),
        next_cursor,
    }))
}

/// Show an agent
#[utoipa::path(
    get,
    path = "/agents/{name}",
    params(("name" = String, Path)),
    responses((status = 200, body = AgentView)),
)]
async fn get_agent(State(handle): Shared, Path(name): Path<String>) -> Answer<AgentView> {
    let workspace = handle.workspace();
    let name = extract::known_name(&handle, &name).await?;
    let entry =
        workspace.entries.get(&name).ok_or(RequestError::NotFound(format!("the agent `{name}` has been removed")))?;
    Ok(Json(agent_view(&workspace, &name, entry)))
}

#[derive(Serialize, ToSchema)]
struct Definition {
    file: String,
    text: String,
}

/// Show an agent's file as it is now, masked
#[utoipa::path(get, path = "/agents/{name}/definition", params(("name" = String, Path)), responses((status = 200, body = Definition)))]
async fn get_definition(State(handle): Shared, Path(name): Path<String>) -> Answer<Definition> {
    let workspace = handle.workspace();
    let gone = |why: String| RequestError::NotFound(format!("`{name}` has no file that can be read{why}"));
    let file = workspace.entries.get(&name).ok_or_else(|| gone(String::new()))?.file.clone();
    let path = workspace.root.join(&file);
    let read = tokio::task::spawn_blocking(move || tickd_config::read_text(&path)).await.map_err(std::io::Error::other);
    let text = read.flatten().map_err(|error| gone(format!(": {error}")))?;
    Ok(Json(Definition { file, text: workspace.mask.text(&text).into() }))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Daemon)]
pub struct DaemonView {
    pub name: String,
    /// Neither stopped nor parked.
    pub active: bool,
    pub parked: bool,
    /// Its one-off times are all past.
    pub done: bool,
    pub running: bool,
    /// Those that are open under `inbox.parallel`.
    pub event_ticks: usize,
    pub queued: usize,
    pub backfill: Option<BackfillView>,
    pub schedule: Option<String>,
    pub schedule_in_words: String,
    pub conflict_policy: String,
    /// Null while nothing would start it: it is stopped or parked, or no server keeps its schedule.
    pub next_tick_at: Option<Time>,
    /// The schedule's next slot, without jitter, whether or not it will run.
    pub next_slot_at: Option<Time>,
    pub current_session: Option<SessionView>,
    /// The latest tick that did work and has ended.
    pub last_session: Option<SessionView>,
    /// How its latest records ended, oldest first.
    pub recent: Vec<Status>,
    pub today: Spend,
    pub pending_events: i64,
    pub dead_events: i64,
    pub restarts: u32,
    /// On a shared store, the server that runs it.
    pub owner: Option<String>,
}

pub async fn daemon_view(handle: &Handle, agent: &Agent) -> Result<DaemonView, ApiError> {
    let ledger = handle.ledger();
    let ownership = handle.ownership();
    let name = &agent.name;
    let timing = agent.schedule.timing.as_ref();
    let record = ledger.get::<Daemon>(name).await?.unwrap_or_default();
    let session = async |id: Option<Uuid>| match id {
        Some(id) => ledger.get::<Session>(id).await.map(|session| session.as_ref().map(SessionView::listed)),
        None => Ok(None),
    };
    let actor = handle.daemon_actor(name);
    let parked = actor.as_ref().is_some_and(|actor| actor.parked);
    let active = !record.stopped && !parked;
    let inbox = ledger.inbox_load(name).await?;
    let next_slot = match timing {
        Some(timing) if record.timing.as_deref() == Some(timing) => record.next_slot(),
        Some(timing) => timing.next_after(ledger.now(), record.cursor.unwrap_or(ledger.now())),
        None => None,
    };
    let next_to_run =
        next_slot.and_then(|slot| agent.schedule.slots_after(slot - Duration::from_millis(1), slot).next());
    let is_served_elsewhere = ownership.role == Role::Offline && !ownership.cluster().members.is_empty();
    let kept = ownership.schedules(name) || is_served_elsewhere;
    Ok(DaemonView {
        name: name.clone(),
        active,
        parked,
        done: agent.schedule.is_one_off() && next_slot.is_none() && record.tick.is_none(),
        backfill: backfill_view(handle, agent, &record).await?,
        running: record.ticks().next().is_some(),
        event_ticks: record.event_ticks.len(),
        queued: record.queue.len(),
        schedule: timing.map(|timing| timing.text()),
        schedule_in_words: agent.schedule.in_words(),
        conflict_policy: agent.schedule.conflict_policy.word().into(),
        next_slot_at: next_slot.map(Time),
        next_tick_at: next_to_run
            .filter(|_| active && kept)
            .map(|slot| Time(slots::fire_time(&record, slot, agent.schedule.jitter))),
        current_session: session(record.ticks().next()).await?,
        last_session: session(record.last_session).await?,
        today: ledger.spent_today(name).await?.into(),
        pending_events: inbox.alive(),
        dead_events: inbox.dead,
        restarts: actor.map_or(0, |actor| actor.restarts),
        owner: record.owner.and_then(|id| Some(ownership.cluster().member(id)?.lease.name.clone())),
        recent: record.recent.clone(),
    })
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Daemons {
    pub daemons: Vec<DaemonView>,
    pub next_cursor: Option<String>,
}

impl Paged for Daemons {
    type Item = DaemonView;

    fn into_page(self) -> Page<DaemonView> {
        Page { records: self.daemons, next: self.next_cursor }
    }
}

/// List daemons
#[utoipa::path(get, path = "/daemons", params(Paging, Search), responses((status = 200, body = Daemons)))]
async fn list_daemons(
    State(handle): Shared,
    Query(paging): Query<Paging>,
    Query(search): Query<Search>,
) -> Answer<Daemons> {
    let workspace = handle.workspace();
    let (entries, next_cursor) =
        page(&workspace, &paging, search, |entry| entry.agent.as_ref().is_some_and(|agent| agent.daemon))?;
    let views: Vec<_> = entries
        .into_iter()
        .filter_map(|(_, entry)| entry.agent.as_deref())
        .map(|agent| daemon_view(&handle, agent))
        .collect();
    Ok(Json(Daemons { daemons: stream::iter(views).buffered(8).try_collect().await?, next_cursor }))
}

/// Show an agent's daemon
#[utoipa::path(
    get,
    path = "/agents/{name}/daemon",
    params(("name" = String, Path)),
    responses((status = 200, body = DaemonView)),
)]
async fn get_daemon(State(handle): Shared, Path(name): Path<String>) -> Answer<DaemonView> {
    daemon_view(&handle, &*extract::agent(&handle, &name)?).await.map(Json)
}

async fn control(handle: &Handle, name: &str, request: DaemonRequest) -> Answer<DaemonView> {
    let agent = extract::agent(handle, name)?;
    handle.requests().send(&agent.name, request).await?;
    daemon_view(handle, &agent).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(rename_all = "camelCase")]
struct Start {
    /// Brings back a slot cursor that a wrong clock has left in the future.
    reset_cursor: Option<bool>,
}

/// Start scheduling, and revive a parked daemon
#[utoipa::path(
    post,
    path = "/agents/{name}/daemon/start",
    params(("name" = String, Path), Start),
    responses((status = 200, body = DaemonView)),
)]
async fn start_daemon(
    State(handle): Shared,
    Path(name): Path<String>,
    Query(start): Query<Start>,
) -> Answer<DaemonView> {
    control(&handle, &name, DaemonRequest::Start { reset_cursor: start.reset_cursor == Some(true) }).await
}

/// Stop scheduling; a running tick goes on
#[utoipa::path(
    post,
    path = "/agents/{name}/daemon/stop",
    params(("name" = String, Path)),
    responses((status = 200, body = DaemonView)),
)]
async fn stop_daemon(State(handle): Shared, Path(name): Path<String>) -> Answer<DaemonView> {
    require_daemon(&*extract::agent(&handle, &name)?)?;
    control(&handle, &name, DaemonRequest::Stop).await
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TriggerReply {
    pub outcome: Triggered,
    pub session_id: Uuid,
}

const MAX_INPUT_BYTES: usize = 64 << 10;

#[derive(Default, Deserialize, ToSchema)]
struct TriggerBody {
    /// Text or JSON, for the prompt and for TICKD_INPUT. It needs the token.
    input: Option<Value>,
}

/// This route has always ignored its body, so only one that is meant to hold input can be wrong.
fn input_of(body: &[u8]) -> Result<Option<String>, ApiError> {
    let body = String::from_utf8_lossy(body);
    let given = match serde_json::from_str::<TriggerBody>(body.trim_start_matches('\u{feff}')) {
        Err(error) if body.contains("input") => {
            return Err(extract::invalid(format!("the body is not JSON such as {{\"input\": \"text\"}}: {error}")));
        }
        parsed => parsed.unwrap_or_default().input,
    };
    let input = match given {
        Some(Value::String(text)) => text,
        other => other.map(|json| json.to_string()).unwrap_or_default(),
    };
    if input.len() > MAX_INPUT_BYTES {
        return Err(
            RequestError::TooLarge("a trigger's input holds at most 64 KiB; send more as an event".into()).into()
        );
    }
    if input.contains('\0') {
        return Err(extract::invalid("a trigger's input is text, and cannot hold a NUL"));
    }
    Ok(Some(input).filter(|input| !input.trim().is_empty()))
}

/// Run a tick now, under the conflict policy
#[utoipa::path(
    post,
    path = "/agents/{name}/daemon/trigger",
    params(("name" = String, Path)),
    request_body = Option<TriggerBody>,
    responses((status = 202, body = TriggerReply)),
)]
async fn trigger_daemon(
    State(handle): Shared,
    Path(name): Path<String>,
    tokenless: Option<Extension<Tokenless>>,
    body: Bytes,
) -> Accepted<TriggerReply> {
    let agent = extract::agent(&handle, &name)?;
    require_daemon(&agent)?;
    let request = match input_of(&body)? {
        None => DaemonRequest::Trigger,
        // Any command with a network can reach this route, and input is an instruction.
        Some(_) if tokenless.is_some() => return Err(access::token_needed()),
        Some(input) => DaemonRequest::TriggerWith { input },
    };
    let opened = handle.requests().open(&agent.name, request).await?;
    accepted(TriggerReply { outcome: opened.how, session_id: opened.session })
}
