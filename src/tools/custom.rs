//! A command that an agent's own file makes a tool of.

use async_trait::async_trait;
use serde_json::{Map, Value, json};
use tickd_actors::ports::{CallContext, Code, Command, Effect, Host, Tool, ToolOutput, ToolSpec};
use tickd_config::{Agent, CustomTool, Offer};

use super::built_in::{Surroundings, output_of};
use crate::sandbox::LocalHost;

pub struct Custom {
    spec: ToolSpec,
    host: LocalHost,
    definition: CustomTool,
}

impl Custom {
    pub fn new(host: LocalHost, name: &str, definition: &CustomTool) -> Self {
        let mut properties = Map::new();
        for (parameter, about) in &definition.parameters {
            let mut schema = json!({"type": "string"});
            if !about.is_empty() {
                schema["description"] = about.as_str().into();
            }
            properties.insert(parameter.clone(), schema);
        }
        let required = Vec::from_iter(definition.parameters.keys());
        let spec = ToolSpec {
            name: name.into(),
            group: "custom".into(),
            description: definition.description.clone(),
            parameters: json!({"type": "object", "properties": properties, "required": required}),
            effect: Effect::External,
            offer: Offer::Always,
        };
        Self { spec, host, definition: definition.clone() }
    }

    fn command(&self, arguments: &Value) -> Result<Command, ToolOutput> {
        Ok(Command {
            argv: self.definition.argv(arguments).map_err(ToolOutput::bad_arguments)?,
            stdin: self.definition.stdin(arguments).map_err(ToolOutput::bad_arguments)?,
            credentials: self.definition.credentials.clone(),
            code: Code::new(self.definition.code.clone(), &self.definition.fixed_words()),
            ..Command::default()
        })
    }
}

#[async_trait]
impl Tool for Custom {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn exposes(&self, agent: &Agent) -> bool {
        self.host.has_network(agent)
    }

    async fn vet(&self, context: &CallContext, arguments: &Value) -> Result<(), ToolOutput> {
        self.command(arguments)?;
        Surroundings { host: &self.host, context }.may_run()
    }

    async fn call(&self, context: &CallContext, arguments: &Value) -> ToolOutput {
        match self.command(arguments) {
            Ok(command) => output_of(Surroundings { host: &self.host, context }.run(command).await),
            Err(wrong) => wrong,
        }
    }
}
