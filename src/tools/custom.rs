//! A command that an agent's own file makes a tool of.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Map, Value, json};
use tickd_actors::ports::{CallContext, Command, Effect, Tool, ToolOutput, ToolSpec};
use tickd_config::{CustomTool, Offer};

use super::built_in::{Surroundings, output_of};
use crate::sandbox::LocalHost;

pub struct Custom {
    spec: ToolSpec,
    host: Arc<LocalHost>,
    definition: CustomTool,
}

impl Custom {
    pub fn new(host: Arc<LocalHost>, name: &str, definition: &CustomTool) -> Self {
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
}

#[async_trait]
impl Tool for Custom {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, context: &CallContext, arguments: &Value) -> ToolOutput {
        let argv = match self.definition.argv(arguments) {
            Ok(argv) => argv,
            Err(wrong) => return ToolOutput::bad_arguments(wrong),
        };
        let command = Command { argv, credentials: self.definition.credentials.clone(), ..Command::default() };
        output_of(Surroundings { host: &self.host, context }.run(command).await)
    }
}
