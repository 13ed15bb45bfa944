//! `bash`.

use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tickd_actors::ports::{Command, Definition, Effect, Expected, ToolOutput, lenient};
use tickd_config::Agent;

use super::built_in::{BuiltIn, Done, Reads, Surroundings};
use crate::sandbox::{self, Level};

#[derive(Deserialize, JsonSchema)]
pub struct Bash {
    command: Expected<String>,
    /// In seconds.
    #[serde(default, deserialize_with = "lenient")]
    timeout: Option<u64>,
}

impl Definition for Bash {
    const NAME: &str = "bash";
    const GROUP: &str = "shell";
    const EFFECT: Effect = Effect::External;
    const DESCRIPTION: &str = "Run a command. Its background jobs end with it. timeout: seconds.";
}

#[async_trait]
impl BuiltIn for Bash {
    const READS: Reads = Reads::ACommand;

    async fn vet(self, on: Surroundings<'_>) -> Result<(), ToolOutput> {
        self.command()?;
        on.may_run()
    }

    fn caveat(agent: &Agent) -> Option<&'static str> {
        let sees_host = agent.sandbox.host_processes || sandbox::level(&agent.sandbox) != Level::Full;
        if sees_host { None } else { Some("ps cannot see the host.") }
    }

    async fn call(self, on: Surroundings<'_>) -> Done {
        on.run(self.command()?).await
    }
}

impl Bash {
    fn command(self) -> Result<Command, ToolOutput> {
        let script = self.command.0.ok_or(ToolOutput::bad_arguments("`command` must be given, as text"))?;
        let timeout = self.timeout.filter(|seconds| *seconds > 0).map(Duration::from_secs);
        Ok(Command { timeout, ..Command::shell(&script) })
    }
}
