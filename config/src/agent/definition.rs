//! An agent's definition, read from the YAML format. `veil` translates into that format.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use crate::read::section::{self, Findings, NamedSecrets, Section};
use crate::{
    Adapter, Budget, CustomTool, Decision, Habit, MailRules, ModelOptions, ModelRef, Network, Offer, OutputSchema,
    Permissions, Sandbox, Schedule, Settings, SourceSettings, StableHash, Workdir, Workspace, is_quiet_reply,
};

const MAX_SKILLS: usize = 200;

#[derive(Clone, Debug)]
pub struct Agent {
    pub name: String,
    pub description: String,
    /// Of its keys with the defaults laid under them. Comments, layout and order are no part of it.
    pub version: u32,
    pub daemon: bool,
    /// Its file is in VeilCLI's format.
    pub veil: bool,
    pub worker: Worker,
    pub system_prompt: String,
    pub schedule: Schedule,
    /// What a tick may do.
    pub tick: Arc<Profile>,
    /// What the other modes may do; `None` if the agent does not take that mode.
    pub task: Option<Arc<Profile>>,
    pub chat: Option<Arc<Profile>>,
    pub subagent: Option<Arc<Profile>>,
    pub budget: Budget,
    pub precheck: Option<Precheck>,
    pub postcheck: Option<Postcheck>,
    pub output: Option<Arc<OutputSchema>>,
    pub custom_tools: BTreeMap<String, CustomTool>,
    /// As they are written. The workspace has what they lead to.
    pub skills: Vec<String>,
    pub workdir: Option<Workdir>,
    pub sandbox: Sandbox,
    pub env: BTreeMap<String, String>,
    pub credentials: Vec<String>,
    pub inbox: InboxRules,
    pub alerts_to: Vec<String>,
    pub deliver_to: Vec<String>,
    /// A result that is one of the quiet words is not delivered.
    pub may_be_quiet: bool,
    /// Without it, `alerts_to`.
    pub approvals_to: Option<Vec<String>>,
    pub mail: Option<Box<MailRules>>,
    pub memory: MemoryRules,
    pub delegates: Vec<String>,
    pub share_credentials: bool,
    pub sources: Vec<SourceSettings>,
    /// Its sources'.
    pub(crate) named_secrets: Option<Box<NamedSecrets>>,
}

#[derive(Clone, Debug)]
pub enum Worker {
    Model(ModelOptions),
    /// A kind from the catalog.
    Outside(Adapter),
    /// Another program's agent, which takes a prompt as a model does. It is a kind from the catalog too.
    Guest(Adapter),
}

#[derive(Clone, Debug)]
pub struct Profile {
    pub limits: Limits,
    pub tools: Permissions,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_iterations: usize,
    pub max_duration: Duration,
    pub approval_timeout: Duration,
    /// Identical rounds that make a loop.
    pub repetition_threshold: usize,
    /// Rounds in a row of nothing but refused calls that make a loop.
    pub circuit_breaker_threshold: usize,
}

#[derive(Clone, Debug)]
pub struct Precheck {
    pub command: String,
    pub wake_on: WakeOn,
    pub timeout: Duration,
}

#[derive(Clone, Debug)]
pub struct Postcheck {
    pub command: String,
    pub timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WakeOn {
    Output,
    Change,
    Failure,
}

#[derive(Clone, Copy, Debug)]
pub struct InboxRules {
    pub max_attempts: u32,
    pub retry_delay: Duration,
    pub auto_archive: bool,
    /// How many events may be worked on at once, each in a tick of its own.
    pub parallel: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub struct MemoryRules {
    /// Whether notes and the last result go into each prompt.
    pub recall: bool,
    pub tools: Offer,
    pub retrieval_limit: usize,
    /// How many ticks of work make an extraction; `None` if there is none.
    pub extract_after: Option<usize>,
}

/// What a definition is read with, besides its own keys.
pub(crate) struct Context<'a> {
    pub settings: &'a Settings,
    pub model: Option<&'a ModelRef>,
    /// The name that the file's place gives.
    pub name: &'a str,
    pub veil: bool,
    pub root: &'a str,
}

impl Agent {
    pub fn model(&self) -> Option<&ModelOptions> {
        match &self.worker {
            Worker::Model(options) => Some(options),
            Worker::Outside(_) | Worker::Guest(_) => None,
        }
    }

    /// Whether its ticks get a prompt, and cost money.
    pub fn thinks(&self) -> bool {
        !matches!(self.worker, Worker::Outside(_))
    }

    /// Whether this result of a tick is not to be delivered.
    pub fn keeps_quiet(&self, result: &str) -> bool {
        self.may_be_quiet && is_quiet_reply(result)
    }

    /// Where its calls that wait for a person, and its questions, are sent.
    pub fn asks(&self) -> &[String] {
        self.approvals_to.as_ref().unwrap_or(&self.alerts_to)
    }

    /// Whether a custom tool or a source names this secret, which is then not for all the agent's commands.
    pub fn sets_aside(&self, secret: &str) -> bool {
        let of_tools = self.custom_tools.values().flat_map(|tool| &tool.credentials);
        let of_sources = self.named_secrets.iter().flat_map(|named| &named.variables);
        of_tools.chain(of_sources).any(|name| name == secret)
    }

    /// Whether its file asks for tools, and does not merely get those that every agent has.
    pub(crate) fn names_tools(&self, profile: &Profile) -> bool {
        let mut named = profile.tools.allow.iter().chain(&profile.tools.ask);
        named.any(|pattern| pattern.written != "fail")
            || !self.custom_tools.is_empty()
            || !self.delegates.is_empty()
            || !self.skills.is_empty()
    }

    /// Whether it would only seem to work if `model` were sent no tools. Someone who chooses a provider that is known
    /// to
    /// take none does not count on those that every agent has.
    pub fn needs_tools(&self, profile: &Profile, model: &ModelRef, workspace: &Workspace) -> bool {
        let mut usual = workspace.catalog.tools.iter().filter(|tool| tool.name != "fail");
        let has_any = usual.any(|tool| profile.tools.decide(tool.name, tool.group, Offer::ByDefault) != Decision::Deny);
        self.names_tools(profile) || (has_any && !model.habits(&workspace.settings).has(Habit::NoTools))
    }

    /// Stands in for an agent whose file is gone, so that what it left open can be closed.
    pub fn absent(name: &str, workspace: &Workspace) -> Self {
        let no_keys = Map::new();
        let findings = workspace.findings();
        let context = Context { settings: &workspace.settings, model: None, name, veil: false, root: "" };
        Self::read_keys(&mut Section::root(&no_keys, &findings), &context, Worker::Outside(Adapter::NONE))
    }

    /// `None` when it has no worker; `findings` then says why.
    pub(crate) fn read(map: &Map<String, Value>, context: &Context<'_>, findings: &Findings<'_>) -> Option<Self> {
        let mut s = Section::root(map, findings);
        let guest = findings.catalog.guests.iter().find_map(|kind| kind.read(&mut s));
        let plain = findings.catalog.workers.iter().find_map(|kind| kind.read(&mut s));
        let worker = match guest.map(Worker::Guest).or(plain.map(Worker::Outside)) {
            Some(worker) => {
                s.value("model");
                Some(worker)
            }
            None => ModelOptions::read(&mut s, context.settings, context.model).map(Worker::Model),
        };
        // The other keys are read even without a worker, so that one pass shows every mistake.
        let usable = worker.is_some();
        let agent = Self::read_keys(&mut s, context, worker.unwrap_or(Worker::Outside(Adapter::NONE)));
        let named =
            Some(findings.take_named_secrets()).filter(|named| !named.variables.is_empty() || !named.values.is_empty());
        let version = version_of(map, context);
        usable.then_some(Self { version, named_secrets: named.map(Box::new), ..agent })
    }

    fn read_keys(s: &mut Section<'_>, context: &Context<'_>, worker: Worker) -> Self {
        let name = s.text("name").map_or(context.name.into(), |name| name.trim().to_owned());
        if name.chars().count() > 50
            || name.contains(|c: char| c.is_control() || "/*".contains(c))
            || name.starts_with('.')
        {
            s.error(
                "name",
                format!("`{name}` cannot name an agent; use up to 50 characters, with no / or * and no leading dot"),
            );
        }
        let daemon = s.choice("type", &[("daemon", true), ("interactive", false), ("execution", false)]) == Some(true);
        let has_model = matches!(worker, Worker::Model(_));
        let system_prompt = match s.text("system_prompt") {
            None if has_model && !context.veil => s.required("system_prompt", "tell the model what its job is"),
            text => text.unwrap_or_else(|| format!("You are the agent {name}.")),
        };
        let mut sandbox = Sandbox::read(s.section("sandbox"));
        let mut env = std::mem::take(&mut sandbox.env);
        env.extend(s.text_map("env"));
        if let Some((name, _)) = env.iter().find(|(name, value)| name.contains(['=', '\0']) || value.contains('\0')) {
            s.error("env", format!("`{name}` cannot be a variable; remove the = or NUL"));
        }
        let tick = Profile::read(s, &sandbox);
        let other_mode = has_model.then(|| tick.clone());
        let mut delegation = s.section("delegation");
        delegation.inert(
            &["share_summary", "default_mode", "default_timeout"],
            "a delegate gets its task, and its caller's time",
        );
        let inbox = InboxRules::read(s.section("inbox"));
        let mut sources = SourceSettings::read_all(s);
        if !daemon && !sources.is_empty() {
            s.warn("sources", "are not looked at, because this agent is no daemon; add `type: daemon`");
        }
        let has_default_timer = !context.veil && sources.is_empty();
        let mut schedule =
            Schedule::read(s.section("schedule"), daemon, context.veil, has_default_timer, &context.settings.zone);
        if inbox.parallel.is_some() {
            schedule.wake_on_event = true;
            if s.value("schedule").is_some_and(|keys| keys["wake_on_event"] == false) {
                s.warn(
                    "schedule.wake_on_event",
                    "has no effect, because `inbox.parallel` gives each event a tick; remove one",
                );
            }
        }
        sources.extend(SourceSettings::implied(s));
        sources.shrink_to_fit();
        let mut deliver = s.section("deliver");
        let mut approvals = s.section("approvals");
        s.value("version");
        s.value("for_each");
        s.inert(&["will_create_tools"], "declare tools under `custom_tools`");
        s.inert(&["workspace"], "use `workdir`, `sandbox.read` and `sandbox.write`");
        s.inert(&["context"], "use `model.context_window`");
        s.inert(&["supervisor"], "use `limits.max_duration`");
        Self {
            description: s.text("description").unwrap_or_default(),
            system_prompt: system_prompt.replace("$PROJECT_ROOT", context.root),
            schedule,
            budget: Budget::read_agent(s.section("budget")),
            precheck: Precheck::read(s.section("precheck"), &tick.limits),
            postcheck: Postcheck::read(s.section("postcheck"), &tick.limits),
            workdir: Workdir::read(s),
            output: OutputSchema::read(s.section("output")),
            custom_tools: s.entries("custom_tools", CustomTool::read),
            skills: read_skills(s),
            credentials: read_credentials(s),
            inbox,
            alerts_to: s.section("alerts").texts("to"),
            deliver_to: deliver.texts("to"),
            may_be_quiet: deliver.flag("quiet").unwrap_or(false),
            approvals_to: approvals.value("to").map(|_| approvals.texts("to")),
            mail: MailRules::read(s),
            memory: MemoryRules::read(s.section("memory"), context.veil, &tick.tools),
            delegates: s.texts("delegates"),
            share_credentials: delegation.flag("share_credentials").unwrap_or(true),
            sources,
            named_secrets: None,
            version: 0,
            veil: context.veil,
            task: other_mode.clone(),
            chat: other_mode.clone(),
            subagent: other_mode,
            name,
            daemon,
            worker,
            tick,
            sandbox,
            env,
        }
    }
}

fn version_of(keys: &Map<String, Value>, context: &Context<'_>) -> u32 {
    let mut keys = Value::Object(keys.clone());
    keys.sort_all_objects();
    StableHash::default()
        .text(&keys.to_string())
        .text(&context.model.map(ModelRef::to_string).unwrap_or_default())
        .finish() as u32
}

fn read_skills(s: &mut Section<'_>) -> Vec<String> {
    let skills = Vec::from_iter(s.texts("skills").iter().map(|written| written.trim().to_owned()));
    if skills.len() > MAX_SKILLS {
        s.error("skills", format!("names over {MAX_SKILLS}, and each is in every prompt; name fewer"));
    }
    skills
}

/// Names, or supyagent's `{name: ...}` entries.
pub(crate) fn read_credentials(s: &mut Section<'_>) -> Vec<String> {
    let name = |item: &Value| section::text(item.get("name").unwrap_or(item));
    s.get("credentials", |list| section::items(list).iter().map(name).collect()).unwrap_or_default()
}

impl Profile {
    pub(crate) fn read(root: &mut Section<'_>, sandbox: &Sandbox) -> Arc<Self> {
        let mut s = root.section("limits");
        let rounds = s.count("max_tool_calls_per_turn", 0..=10_000);
        let limits = Limits {
            max_iterations: s.count("max_iterations", 1..=10_000).or(rounds.filter(|rounds| *rounds > 0)).unwrap_or(100)
                as usize,
            max_duration: s.positive_duration("max_duration").unwrap_or(Duration::from_secs(900)),
            approval_timeout: s.positive_duration("approval_timeout").unwrap_or(Duration::from_secs(3600)),
            repetition_threshold: s.count("repetition_threshold", 2..=10_000).unwrap_or(4) as usize,
            circuit_breaker_threshold: s.count("circuit_breaker_threshold", 1..=10_000).unwrap_or(3) as usize,
        };
        let mut tools = Permissions::read(root.section("tools"));
        if rounds == Some(0) {
            tools.forbid("*");
        }
        let is_execution = root
            .value("type")
            .and_then(Value::as_str)
            .is_some_and(|kind| kind.trim().eq_ignore_ascii_case("execution"));
        tools.empty_allows_none = is_execution && root.value("tools").is_some_and(|tools| tools.get("allow").is_some());
        if !sandbox.allow_shell {
            tools.forbid("shell");
        }
        if sandbox.network == Network::Closed {
            tools.forbid("web");
        }
        Arc::new(Self { limits, tools })
    }
}

fn timeout_of_check(s: &mut Section<'_>, limits: &Limits) -> Option<Duration> {
    let timeout = s.positive_duration("timeout")?;
    if timeout > limits.max_duration {
        s.warn("timeout", "is longer than the tick may take; raise `limits.max_duration` too");
    }
    Some(timeout)
}

impl Postcheck {
    fn read(mut s: Section<'_>, limits: &Limits) -> Option<Self> {
        let timeout = timeout_of_check(&mut s, limits);
        Some(Self { command: s.text("command")?, timeout })
    }
}

impl Precheck {
    fn read(mut s: Section<'_>, limits: &Limits) -> Option<Self> {
        let wake_on = s
            .choice("wake_on", &[("output", WakeOn::Output), ("change", WakeOn::Change), ("failure", WakeOn::Failure)]);
        if wake_on.is_some() && s.text("command").is_none() {
            s.warn("wake_on", "has no effect without `command`; add one");
        }
        let timeout = timeout_of_check(&mut s, limits).unwrap_or(Duration::from_secs(60));
        Some(Self { command: s.text("command")?, wake_on: wake_on.unwrap_or(WakeOn::Output), timeout })
    }
}

impl InboxRules {
    fn read(mut s: Section<'_>) -> Self {
        Self {
            max_attempts: s.count("max_attempts", 1..=100).unwrap_or(3),
            retry_delay: s.positive_duration("retry_delay").unwrap_or(Duration::from_secs(30)),
            auto_archive: s.flag("auto_archive").unwrap_or(true),
            parallel: s.count("parallel", 1..=100).map(|most| most as usize),
        }
    }
}

impl MemoryRules {
    fn read(mut s: Section<'_>, veil: bool, permissions: &Permissions) -> Self {
        let enabled = s.flag("enabled");
        let may_read = || permissions.decide("memory_read", "memory", Offer::ByDefault) == Decision::Allow;
        let recall = enabled.unwrap_or_else(|| !veil || may_read());
        let threshold = s.count("extraction_threshold", 1..=100).unwrap_or(5) as usize;
        Self {
            recall,
            tools: match enabled {
                Some(false) => Offer::IfNamed,
                _ if veil => Offer::ByDefault,
                _ => Offer::Always,
            },
            retrieval_limit: s.count("retrieval_limit", 0..=100).unwrap_or(10) as usize,
            extract_after: (s.flag("auto_extract").unwrap_or(!veil) && recall).then_some(threshold),
        }
    }
}
