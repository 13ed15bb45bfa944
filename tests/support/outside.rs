//! Everything outside the tree, simulated. It runs on tokio's paused clock.

use std::{
    io,
    path::Path,
    sync::{
        Arc, LazyLock, Mutex, MutexGuard,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tickd_actors::{
    ports::*,
    records::{Call, Delivery, Reason, Reply, Stop, Usage},
};
use tickd_config::{Offer, Permissions, Workspace};
use tokio::time::Instant;
use uuid::Uuid;

#[derive(Default)]
pub struct Facts {
    /// How far the wall clock has been stepped.
    pub step: SignedDuration,
    pub provider_down: bool,
    pub sink_down: bool,
    /// The sink answers 403 to whatever this agent sends.
    pub sink_refuses: Option<&'static str>,
    /// The next this many model calls panic.
    pub model_panics: u32,
    /// Calls for any model to make first, one a turn. `ID` in their arguments stands for the prompt's first event.
    pub calls: std::collections::VecDeque<(&'static str, Value)>,
    pub extraction_panics: u32,
    /// The next this many commands panic after their effect.
    pub command_panics: u32,
    /// The first message of each model call.
    pub prompts: Vec<String>,
    /// The session of each command that began.
    pub effects: Vec<Uuid>,
    /// The agents that have a command running.
    running: Vec<String>,
    pub most_at_once: usize,
    /// The agents that began a command while another of their own was running.
    pub overlapped: Vec<String>,
    pub sent: Vec<Delivery>,
    pub sink_attempts: u32,
    pub listens: u32,
    /// For the source's next look.
    pub rejects: Vec<Reject>,
}

#[derive(Clone)]
pub struct Outside {
    facts: Arc<Mutex<Facts>>,
    began: Instant,
    pub watch_period: Duration,
    random: Arc<Mutex<fastrand::Rng>>,
    ids_made: Arc<AtomicU64>,
    /// When the lease of this handle's server ends.
    lease: Arc<Mutex<Option<Instant>>>,
}

pub const EPOCH: Timestamp = Timestamp::constant(1_767_225_600, 0);

impl Default for Outside {
    /// It is a second into 2026.
    fn default() -> Self {
        Self {
            facts: Arc::default(),
            began: Instant::now(),
            watch_period: Duration::from_secs(2),
            random: Arc::new(Mutex::new(fastrand::Rng::with_seed(0))),
            ids_made: Arc::default(),
            lease: Arc::default(),
        }
    }
}

impl Outside {
    /// The same world, as a new process has it.
    pub fn for_a_process(&self) -> Self {
        Self { lease: Arc::default(), ..self.clone() }
    }

    pub fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock().unwrap()
    }
}

fn spend(count: &mut u32) -> bool {
    std::mem::replace(count, count.saturating_sub(1)) > 0
}

impl Clock for Outside {
    fn now(&self) -> Timestamp {
        EPOCH + Duration::from_secs(1) + self.began.elapsed() + self.facts().step
    }

    fn new_id(&self) -> Uuid {
        let made = self.ids_made.fetch_add(1, Ordering::Relaxed);
        Uuid::from_u64_pair(made, self.random.lock().unwrap().u64(..))
    }

    fn new_secret(&self) -> Uuid {
        self.new_id()
    }

    fn random(&self) -> f64 {
        self.random.lock().unwrap().f64()
    }

    fn watch_period(&self) -> Duration {
        self.watch_period
    }
}

/// The model's name says what it does: `hang`; `junk`; `work-N`, which runs a command of N seconds, writes a note and
/// answers; `defer`; `waker`, which asks to be woken in 90 s unless it has just been; `boss`, which delegates to `aide`; and any other, which answers at once.
#[async_trait]
impl Model for Outside {
    async fn complete(&self, _: &Workspace, request: Request<'_>) -> Result<Reply, ModelError> {
        let Message::User(prompt) = &request.messages[0] else { panic!("a conversation starts with the user") };
        self.facts().prompts.push(prompt.to_string());
        let is_extraction = prompt.starts_with("Known:");
        if is_extraction && spend(&mut self.facts().extraction_panics) || spend(&mut self.facts().model_panics) {
            std::panic::resume_unwind(Box::new("an injected panic"));
        }
        if self.facts().provider_down {
            return Err(ModelError::new(Reason::ProviderUnavailable, "HTTP 503"));
        }
        let turn = request.messages.iter().filter(|message| matches!(message, Message::Assistant(_))).count();
        let first_event = prompt.split_once(r#"{"id":""#).and_then(|(_, rest)| rest.split('"').next());
        let ordered = self.facts().calls.pop_front();
        let call = match (request.model.name.strip_prefix("work-"), turn) {
            _ if let Some((tool, arguments)) = ordered => {
                Some((tool, arguments.to_string().replace("ID", first_event.unwrap_or_default()).parse().unwrap()))
            }
            (None, 0) if request.model.name == "waker" && !prompt.contains("wake_me") => {
                let key = (self.random() < 0.5).then_some("again");
                Some(("wake_me", json!({"in": "90s", "note": "Look again.", "key": key})))
            }
            _ if request.model.name == "hang" => std::future::pending().await,
            _ if request.model.name == "junk" => return Err(ModelError::new(Reason::BadReply, "no message")),
            (Some(seconds), 0) => Some(("bash", json!({"command": seconds}))),
            (Some(_), 1) => Some(("memory_write", json!({"content": "worked"}))),
            (None, 0) if request.model.name == "boss" => Some(("delegate_to_aide", json!({"task": "Help."}))),
            (None, 0) if request.model.name == "defer" => {
                let id = first_event.unwrap();
                // Under both names, as some models send it.
                Some(("inbox_defer", json!({"id": id, "ids": [id], "reason": "later"})))
            }
            _ => None,
        };
        let calls = call.map(|(name, arguments)| Call {
            id: format!("c{turn}"),
            name: name.into(),
            arguments: arguments.to_string(),
        });
        let usage = Usage { input_tokens: 100, output_tokens: 10, ..Usage::default() };
        Ok(Reply {
            model: request.model.to_string(),
            text: "done".into(),
            calls: calls.into_iter().collect(),
            stop: Stop::Finished,
            usage,
            raw: Value::Null,
        })
    }
}

struct Running<'a>(&'a Outside, &'a str);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let mut facts = self.0.facts();
        let index = facts.running.iter().position(|agent| agent == self.1).unwrap();
        facts.running.remove(index);
    }
}

/// A command is a number of seconds, and prints nothing.
#[async_trait]
impl Host for Outside {
    fn name(&self) -> String {
        "simulated".into()
    }

    async fn read(&self, _: &Path) -> io::Result<Option<String>> {
        Ok(None)
    }

    async fn read_as(&self, _: &CallContext, _: &Path, _: usize) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::NotFound.into())
    }

    async fn text_of_pdf(&self, _: Vec<u8>) -> io::Result<String> {
        Err(io::ErrorKind::Unsupported.into())
    }

    async fn run(&self, context: &CallContext, command: Command) -> Output {
        let _running = Running(self, &context.agent.name);
        let panics = {
            let mut facts = self.facts();
            if facts.running.contains(&context.agent.name) {
                facts.overlapped.push(context.agent.name.clone());
            }
            facts.running.push(context.agent.name.clone());
            facts.most_at_once = facts.most_at_once.max(facts.running.len());
            facts.effects.push(context.scope);
            spend(&mut facts.command_panics)
        };
        if panics {
            std::panic::resume_unwind(Box::new("an injected panic"));
        }
        let end = Instant::now() + Duration::from_secs(command.argv[2].parse().unwrap());
        loop {
            let lease = self.lease.lock().unwrap().unwrap_or(end);
            if Instant::now() >= end {
                return Output::of(CommandExit::Code(0));
            }
            if Instant::now() >= lease {
                return Output::of(CommandExit::CutOff);
            }
            tokio::time::sleep_until(end.min(lease)).await;
        }
    }

    fn printed(&self, _: Uuid) -> Option<String> {
        None
    }

    async fn wait_until_gone(&self, _: Uuid) {}

    async fn release(&self, _: Uuid) {}

    fn extend_lease(&self, remaining: Duration) {
        *self.lease.lock().unwrap() = Some(Instant::now() + remaining);
    }
}

#[async_trait]
impl Tool for Outside {
    fn spec(&self) -> &ToolSpec {
        static BASH: LazyLock<ToolSpec> = LazyLock::new(|| ToolSpec {
            name: "bash".into(),
            group: "shell".into(),
            description: String::new(),
            parameters: json!({"type": "object", "properties": {}}),
            effect: Effect::External,
            offer: Offer::ByDefault,
        });
        &BASH
    }

    async fn call(&self, context: &CallContext, arguments: &Value) -> ToolOutput {
        ToolOutput::ok(Host::run(self, context, Command::shell(arguments["command"].as_str().unwrap())).await.report())
    }
}

#[async_trait]
impl Toolbox for Outside {
    async fn tools(&self, _: &CallContext, _: &Permissions) -> Result<Vec<Arc<dyn Tool>>, String> {
        Ok(vec![Arc::new(self.clone())])
    }
}

#[async_trait]
impl Sink for Outside {
    fn text_limit(&self) -> usize {
        256 << 10
    }

    async fn send(&self, Outgoing { delivery, .. }: &Outgoing<'_>) -> Result<Option<String>, SinkError> {
        self.facts().sink_attempts += 1;
        if self.facts().sink_down {
            return Err(SinkError::passing("HTTP 503"));
        }
        if self.facts().sink_refuses == Some(&delivery.notification.agent) {
            return Err(SinkError::passing("HTTP 403"));
        }
        self.facts().sent.push((*delivery).clone());
        Ok(None)
    }

    async fn reach(&self) -> Result<String, String> {
        unreachable!("the tree never asks")
    }
}

/// It has a new item every ten seconds, whose summary is its number. Each look gives the last two before its cursor again.
#[async_trait]
impl Source for Outside {
    fn usual_pause(&self) -> Duration {
        Duration::from_secs(25)
    }

    async fn look(&self, intake: &mut dyn Intake) -> Result<(), String> {
        let start = intake.cursor().as_u64().unwrap_or(0).saturating_sub(2);
        let end = self.began.elapsed().as_secs() / 10;
        let items = (start..end).map(|n| Item { id: n.to_string(), summary: n.to_string(), ..Item::default() });
        let rejects = std::mem::take(&mut self.facts().rejects);
        intake
            .take(Batch { items: items.collect(), rejects, cursor: Some(end.into()), ..Batch::default() })
            .await
            .map(drop)
    }
}

#[async_trait]
impl Service for Outside {
    fn name(&self) -> &'static str {
        "gateway"
    }

    async fn run(&self) -> io::Error {
        self.facts().listens += 1;
        std::future::pending().await
    }
}
