//! What a built-in tool is: the type of its arguments, with a [`Definition`] and a `call`.

use std::{marker::PhantomData, sync::Arc};

use async_trait::async_trait;
use serde_json::Value;
use tickd_actors::ports::{CallContext, Command, CommandExit, Definition, Host, Tool, ToolOutput, ToolSpec};
use tickd_config::{Agent, BuiltInTool};

use crate::sandbox::{
    self, LocalHost,
    paths::{Access, Paths},
};

/// The text of a call that went well and has nothing else to give, or the whole output of any other.
pub type Done = Result<String, ToolOutput>;

/// Where a tool's output comes from.
pub enum Reads {
    Files,
    ACommand,
    TheWeb,
}

#[async_trait]
pub trait BuiltIn: Definition {
    const READS: Reads = Reads::Files;

    /// What this agent has to be told, after the description.
    fn caveat(_agent: &Agent) -> Option<&'static str> {
        None
    }

    /// What `call` would refuse, beyond arguments of the wrong type.
    async fn vet(self, _on: Surroundings<'_>) -> Result<(), ToolOutput> {
        Ok(())
    }

    async fn call(self, on: Surroundings<'_>) -> Done;
}

#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub host: &'a LocalHost,
    pub context: &'a CallContext,
}

impl Surroundings<'_> {
    /// In the agent's sandbox.
    pub async fn run(self, command: Command) -> Done {
        let timeout = command.timeout.into_iter().chain(self.context.time_for_a_call).min();
        let output = self.host.run(self.context, Command { timeout, ..command }).await;
        let error = output.exit != CommandExit::Code(0);
        if error || output.denial.is_some() {
            return Err(ToolOutput { text: output.report(), error, denial: output.denial, attachments: Vec::new() });
        }
        Ok(output.report())
    }

    pub fn may_run(self) -> Result<(), ToolOutput> {
        sandbox::refusal(&self.context.agent.sandbox).map_or(Ok(()), |why| Err(ToolOutput::error(why)))
    }

    pub async fn may_reach(self, path: String, needed: Access) -> Result<(), ToolOutput> {
        self.with_files(move |paths| paths.check(&path, needed).map(|_| String::new())).await.map(drop)
    }

    /// On a thread that may block.
    pub async fn with_files(self, work: impl FnOnce(&Paths) -> Done + Send + 'static) -> Done {
        let host = self.host.clone();
        let context = self.context.clone();
        let done = tokio::task::spawn_blocking(move || work(&host.paths(&context)?)).await;
        done.map_err(|error| ToolOutput::error(error.to_string()))?
    }
}

pub fn output_of(done: Done) -> ToolOutput {
    done.map_or_else(|output| output, ToolOutput::ok)
}

/// Such bytes would cost many tokens and tell the model nothing. A log can have a NUL further on, after a crash.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().take(1024).any(|byte| *byte == 0)
}

/// A tool's line in the catalog.
pub struct Entry {
    pub listed: BuiltInTool,
    pub(super) spec: fn() -> ToolSpec,
    pub(super) caveat: fn(&Agent) -> Option<&'static str>,
    pub(super) make: fn(ToolSpec, LocalHost) -> Arc<dyn Tool>,
}

impl Entry {
    pub const fn of<T: BuiltIn>() -> Self {
        Self {
            listed: T::LISTED,
            spec: T::spec,
            caveat: T::caveat,
            make: |spec, host| Arc::new(Ready::<T> { spec, host, arguments: PhantomData }),
        }
    }
}

struct Ready<T> {
    spec: ToolSpec,
    host: LocalHost,
    arguments: PhantomData<fn() -> T>,
}

#[async_trait]
impl<T: BuiltIn> Tool for Ready<T> {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn exposes(&self, agent: &Agent) -> bool {
        match T::READS {
            Reads::Files => false,
            Reads::ACommand => self.host.has_network(agent),
            Reads::TheWeb => true,
        }
    }

    async fn vet(&self, context: &CallContext, arguments: &Value) -> Result<(), ToolOutput> {
        T::parse(arguments)?.vet(Surroundings { host: &self.host, context }).await
    }

    async fn call(&self, context: &CallContext, arguments: &Value) -> ToolOutput {
        match T::parse(arguments) {
            Ok(call) => output_of(call.call(Surroundings { host: &self.host, context }).await),
            Err(wrong) => wrong,
        }
    }
}
