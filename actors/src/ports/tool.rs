//! A tool that the model may call.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};
use tickd_config::{Agent, BuiltInTool, Offer, Permissions, Workspace};
use uuid::Uuid;

use crate::records::NewAttachment;

/// What a crash in the middle of a call means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It changes nothing, so it runs again.
    Read,
    /// Its changes commit with its result, so it happens exactly once.
    Store,
    /// It may have happened, so it does not run again.
    External,
}

#[derive(Clone, Debug)]
pub struct ToolSpec {
    pub name: String,
    pub group: String,
    pub description: String,
    pub parameters: Value,
    pub effect: Effect,
    pub offer: Offer,
}

/// A built-in tool is the type of its arguments, with this. Its schema comes from its fields.
pub trait Definition: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &'static str;
    /// What selects it together with others in an agent's `tools`.
    const GROUP: &'static str;
    const EFFECT: Effect;
    const DESCRIPTION: &'static str;

    /// True for any tool that a release has been without.
    const GIVES_WAY: bool = false;
    const LISTED: BuiltInTool = BuiltInTool { name: Self::NAME, group: Self::GROUP, gives_way: Self::GIVES_WAY };

    fn spec() -> ToolSpec {
        ToolSpec {
            name: Self::NAME.into(),
            group: Self::GROUP.into(),
            description: Self::DESCRIPTION.into(),
            parameters: compact(schemars::schema_for!(Self).as_value()),
            effect: Self::EFFECT,
            offer: Offer::ByDefault,
        }
    }

    fn parse(arguments: &Value) -> Result<Self, ToolOutput> {
        Self::deserialize(arguments).map_err(ToolOutput::bad_arguments)
    }
}

/// Only the types, since every byte of a schema is paid for in every request.
fn compact(schema: &Value) -> Value {
    let not_null = schema["type"].as_array().and_then(|kinds| kinds.iter().find(|kind| *kind != "null"));
    let mut small = json!({"type": not_null.unwrap_or(&schema["type"])});
    if let Some(choices) = schema.get("enum") {
        small["enum"] = choices.clone();
    }
    if let Some(items) = schema.get("items") {
        small["items"] = compact(items);
    }
    if small["type"] == "object" && schema.get("additionalProperties").is_none() {
        let properties = schema["properties"].as_object().into_iter().flatten();
        small["properties"] = Map::from_iter(properties.map(|(name, field)| (name.clone(), compact(field)))).into();
    }
    if let Some(required) = schema.get("required") {
        small["required"] = required.clone();
    }
    small
}

/// For an optional argument that is better ignored than refused when a model gives it the wrong type.
pub fn lenient<'de, D: Deserializer<'de>, T: DeserializeOwned>(from: D) -> Result<Option<T>, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(from)?).ok())
}

/// An argument that the schema requires, and that the tool can do without if a model leaves it out.
pub struct Expected<T>(pub Option<T>);

impl<'de, T: DeserializeOwned> Deserialize<'de> for Expected<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let given = Option::<Value>::deserialize(from)?;
        Ok(Self(given.and_then(|value| serde_json::from_value(value).ok())))
    }
}

impl<T: JsonSchema> JsonSchema for Expected<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}

/// On whose behalf a tool or a command runs.
#[derive(Clone)]
pub struct CallContext {
    pub workspace: Arc<Workspace>,
    pub agent: Arc<Agent>,
    /// The session that its daemon opened. Delegates share it.
    pub scope: Uuid,
    /// The agent's own, which for a delegate is not the scope.
    pub session: Uuid,
    pub occasion: Occasion,
    /// Secrets that delegating agents have shared.
    pub inherited: Vec<String>,
    /// False for a delegate, which gets those of `--secrets` only through its caller.
    pub receives_given_secrets: bool,
    /// How long a call may take and still leave its model the time to hear of it.
    pub time_for_a_call: Option<Duration>,
}

/// What a session runs for. Its delegates share it.
#[derive(Clone, Debug, Default)]
pub struct Occasion {
    pub slot: Option<Timestamp>,
    /// When the last tick that succeeded began. In a backfill, the slot before.
    pub last_success: Option<Timestamp>,
    pub input: Option<String>,
}

impl CallContext {
    /// `scope` is a session's id, or any new one.
    pub fn new(workspace: Arc<Workspace>, agent: &Arc<Agent>, scope: Uuid, occasion: Occasion) -> Self {
        Self {
            workspace,
            agent: agent.clone(),
            scope,
            session: scope,
            occasion,
            inherited: Vec::new(),
            receives_given_secrets: true,
            time_for_a_call: None,
        }
    }

    /// What every command is told. One that has no value is empty, so that `set -u` does not trip.
    pub fn variables(&self) -> Vec<(String, String)> {
        let Occasion { slot, last_success, input } = &self.occasion;
        let time = |at: &Option<Timestamp>| at.map(|at| at.to_string()).unwrap_or_default();
        let all = [
            ("TICKD_AGENT", self.agent.name.clone()),
            ("TICKD_SESSION", self.session.to_string()),
            ("TICKD_SLOT", time(slot)),
            ("TICKD_LAST_SUCCESS", time(last_success)),
            ("TICKD_INPUT", input.clone().unwrap_or_default()),
        ];
        all.map(|(name, value)| (name.into(), value)).into()
    }

    /// The names of the secrets that all of this agent's commands get. One that a custom tool or a source names
    /// is its alone, unless the agent's own `credentials` name it too.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let given = self.workspace.secrets.given().filter(|_| self.receives_given_secrets);
        let unasked =
            given.chain(self.inherited.iter().map(String::as_str)).filter(|name| !self.agent.sets_aside(name));
        self.agent.credentials.iter().map(String::as_str).chain(unasked)
    }
}

#[derive(Clone, Debug, Default)]
pub struct ToolOutput {
    pub text: String,
    pub error: bool,
    /// What was refused, a line for each, with the key that would allow it.
    pub denial: Option<String>,
    pub attachments: Vec<NewAttachment>,
}

impl ToolOutput {
    pub fn ok(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { error: true, ..Self::ok(text) }
    }

    /// An image or a PDF, as a tool's whole output.
    pub fn showing(name: &str, bytes: &[u8]) -> Self {
        match NewAttachment::new(name, bytes) {
            Ok(file) => Self { attachments: vec![file], ..Self::ok("It is attached.") },
            Err(why) => Self::error(why),
        }
    }

    pub fn bad_arguments(why: impl std::fmt::Display) -> Self {
        Self::error(format!("Bad arguments: {why}"))
    }

    pub fn denied(text: String) -> Self {
        Self { denial: Some(text.clone()), ..Self::error(text) }
    }
}

impl From<std::io::Error> for ToolOutput {
    fn from(error: std::io::Error) -> Self {
        Self::error(error.to_string())
    }
}

#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> &ToolSpec;
    /// Whether its output may hold text from outside.
    fn exposes(&self, _agent: &Agent) -> bool {
        false
    }

    /// What `call` would refuse, as far as that is known without doing anything.
    async fn vet(&self, _context: &CallContext, _arguments: &Value) -> Result<(), ToolOutput> {
        Ok(())
    }

    async fn call(&self, context: &CallContext, arguments: &Value) -> ToolOutput;
}

#[async_trait]
pub trait Toolbox: Send + Sync {
    /// The tools outside the store that this agent could be given. The caller applies the permissions.
    async fn tools(&self, context: &CallContext, permissions: &Permissions) -> Result<Vec<Arc<dyn Tool>>, String>;

    /// Changes whenever a server says that its tools have.
    fn edition(&self) -> u64 {
        0
    }

    /// Looks after the servers that have been needed, and returns when it is time to do so again.
    async fn tend(&self, _workspace: Arc<Workspace>) {
        std::future::pending().await
    }

    /// The servers that have been needed, and are not working now.
    fn outages(&self) -> Vec<Outage> {
        Vec::new()
    }
}

pub struct Outage {
    pub server: String,
    pub error: String,
}
