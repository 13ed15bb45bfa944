//! The real tree, on a simulated clock, store and world.

use std::{
    fs,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use tempfile::TempDir;
use tickd_actors::{
    Handle, Ports, Role, Tree,
    ports::{Sink, Source},
    records::{
        Alert, AlertKind, Backfill, DaemonRequest, Group, NewEvent, Record, RequestError, Session, Status, Triggered,
    },
    rules::backfill::{Plan, Range},
};
use tickd_config::{Kind, Overrides, Settling, Workspace, duration};
use uuid::Uuid;

use super::{
    audit::Audit,
    disk::{Connection, Disk},
    outside::Outside,
};

pub struct Sim {
    folder: TempDir,
    pub disk: Disk,
    pub outside: Outside,
    /// The servers, by their seat. Only a shared store has a second one.
    processes: [Option<Process>; 2],
    /// The one that is started, stopped and spoken to.
    pub seat: usize,
}

struct Process {
    handle: Handle,
    tree: Tree,
    connection: Arc<Connection>,
}

/// Lets this much simulated time go by.
pub async fn pass(time: &str) {
    tokio::time::sleep(duration::parse(time).unwrap()).await;
}

impl Sim {
    /// Each agent is a name and its own keys. All are daemons with an instruction, and alert the sink `oncall`.
    pub fn new(settings: &str, agents: &[(&str, &str)]) -> Self {
        let sim = Self {
            folder: tempfile::tempdir().unwrap(),
            disk: Disk::default(),
            outside: Outside::default(),
            processes: [None, None],
            seat: 0,
        };
        let defaults = "type: daemon, model: openai/quick, system_prompt: Work., schedule: {interval: off, prompt: \
                        Go.}, \
                        memory: {auto_extract: false, retrieval_limit: 0}, alerts: {to: oncall}";
        let common = format!("timezone: UTC\nsinks: {{oncall: {{format: simulated}}}}\ndefaults: {{{defaults}}}\n");
        fs::write(sim.folder.path().join("tickd.yaml"), common + settings).unwrap();
        fs::create_dir(sim.folder.path().join("agents")).unwrap();
        agents.iter().for_each(|(name, keys)| sim.define(name, Some(keys)));
        sim
    }

    pub async fn start(settings: &str, agents: &[(&str, &str)]) -> Self {
        let mut sim = Self::new(settings, agents);
        sim.boot().await;
        sim
    }

    /// Writes an agent's file, or with `None` removes it.
    pub fn define(&self, name: &str, keys: Option<&str>) {
        let path = self.folder.path().join(format!("agents/{name}.yaml"));
        keys.map_or_else(|| fs::remove_file(&path), |keys| fs::write(&path, format!("name: {name}\n{keys}"))).unwrap();
    }

    /// Kills the process if there is one, and starts another.
    pub async fn boot(&mut self) {
        self.kill().await;
        let outside = self.outside.for_a_process();
        let mut catalog = tickd::catalog();
        let sink = outside.clone();
        catalog.sinks = vec![Kind::new("simulated", move |_| Some(Box::new(sink.clone()) as Box<dyn Sink>))];
        let source = outside.clone();
        catalog.sources =
            vec![Kind::new("counter", move |s| s.flag("counter").map(|_| Box::new(source.clone()) as Box<dyn Source>))];
        let workspace = Workspace::load(self.folder.path(), catalog.into(), Overrides::default()).unwrap();
        assert!(!workspace.all_problems().iter().any(|problem| problem.is_error()), "{:?}", workspace.all_problems());
        let port = || Arc::new(outside.clone());
        let connection = self.disk.connect();
        let ports = Ports { store: connection.clone(), clock: port(), model: port(), host: port(), toolbox: port() };
        let handle = Handle::new(ports, workspace, Role::Server);
        let tree = handle.start(vec![port()]).await.unwrap();
        self.processes[self.seat] = Some(Process { handle, tree, connection });
    }

    pub async fn kill(&mut self) {
        if let Some(process) = self.processes[self.seat].take() {
            process.connection.cut();
            drop(process);
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    pub async fn stop(&mut self) {
        self.tree().shut_down();
        self.tree().ended().await.unwrap();
        self.processes[self.seat] = None;
    }

    pub async fn reload(&self) {
        let workspace = self.handle().workspace();
        let mut settling = Settling::new(Instant::now());
        workspace.reload_agents(&mut settling);
        let mut much_later = settling.at(Instant::now() + Duration::from_secs(60));
        self.handle().reload(workspace.reload_agents(&mut much_later)).await;
    }

    pub fn handle(&self) -> &Handle {
        &self.processes[self.seat].as_ref().unwrap().handle
    }

    pub fn tree(&self) -> &Tree {
        &self.processes[self.seat].as_ref().unwrap().tree
    }

    pub async fn trigger(&self, agent: &str) -> (Triggered, Uuid) {
        let opened = self.handle().requests().open(agent, DaemonRequest::Trigger).await.unwrap();
        (opened.how, opened.session)
    }

    pub async fn order(&self, agent: &str, request: DaemonRequest) {
        self.handle().requests().send(agent, request).await.unwrap();
    }

    pub async fn send(&self, agent: &str) -> Result<Uuid, RequestError> {
        let event = NewEvent { summary: "news".into(), wakes: true, ..NewEvent::default() };
        self.handle().requests().accept_event(agent, event).await
    }

    pub async fn send_for(&self, agent: &str, time: Timestamp) -> Result<Uuid, RequestError> {
        let event = NewEvent { summary: "later".into(), not_before: Some(time), ..NewEvent::default() };
        self.handle().requests().accept_event(agent, event).await
    }

    /// With a wait of 30 s.
    pub async fn send_in_group(&self, agent: &str, key: &str, cooldown: Duration) -> Result<Uuid, RequestError> {
        let group = Some(Group { key: key.into(), wait: Duration::from_secs(30), cooldown });
        self.handle()
            .requests()
            .accept_event(agent, NewEvent { summary: "alarm".into(), group, ..NewEvent::default() })
            .await
    }

    /// Starts one, if there is anything to run.
    pub async fn backfill(&self, agent: &str, range: Range, force: bool) -> Result<Plan, RequestError> {
        let handle = self.handle();
        let plan = handle.ledger().plan_backfill(handle.workspace().agent(agent).unwrap(), range, force).await?;
        if !plan.slots.is_empty() {
            let backfill = Backfill { agent: agent.into(), slots: plan.slots.clone(), deliver: false };
            handle.requests().send(agent, DaemonRequest::Backfill(backfill)).await?;
        }
        Ok(plan)
    }

    pub async fn all<R: Record>(&self) -> Vec<R> {
        self.audit().await.all().await
    }

    pub async fn audit(&self) -> Audit {
        Audit::of(self.disk.peek()).await
    }

    /// Oldest first.
    pub async fn sessions(&self, agent: &str) -> Vec<Session> {
        self.audit().await.sessions.into_iter().filter(|session| session.agent == agent).collect()
    }

    /// Each record's status and count.
    pub async fn history(&self, agent: &str) -> Vec<(Status, u64)> {
        self.sessions(agent).await.iter().map(|session| (session.status(), session.count)).collect()
    }

    pub async fn alerts(&self) -> Vec<(String, AlertKind)> {
        self.all::<Alert>().await.into_iter().map(|alert| (alert.key.to_string(), alert.kind)).collect()
    }
}
