//! The tools of MCP servers.

mod connection;
mod http;
mod servers;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::ServiceError;
use rmcp::model::CallToolRequestParams;
use serde_json::{Value, json};
use tickd_actors::ports::{CallContext, Effect, Tool, ToolOutput, ToolSpec};
use tickd_actors::records::{Attachment, NewAttachment};
use tickd_actors::util::text;
use tickd_config::{Agent, Offer, Workspace};

use self::connection::{Connection, without_address};

pub use self::servers::Servers;

impl Servers {
    pub async fn tools(&self, workspace: &Arc<Workspace>, server: &str) -> Result<Vec<Arc<dyn Tool>>, String> {
        let tools = match self.connection(workspace, server).await?.tools().await {
            Ok(tools) => tools,
            // That connection has been given up, and a new one lists its tools as it opens.
            Err(_) => self.connection(workspace, server).await?.tools().await.unwrap_or_default(),
        };
        let wrap = |tool: rmcp::model::Tool| -> Arc<dyn Tool> {
            let name = super::schema::acceptable_name(&format!("{server}__{}", tool.name));
            let spec = ToolSpec {
                name,
                group: server.into(),
                description: text::cut(tool.description.as_deref().unwrap_or_default(), 1000),
                parameters: super::schema::acceptable(&tool.input_schema),
                // A server's own claim that a tool only reads is not trusted to make a repeat safe.
                effect: Effect::External,
                offer: Offer::IfNamed,
            };
            Arc::new(McpTool { spec, own_name: tool.name.into(), servers: self.clone() })
        };
        Ok(tools.into_iter().map(wrap).collect())
    }
}

struct McpTool {
    spec: ToolSpec,
    own_name: String,
    servers: Servers,
}

/// A call whose tick ends under it may have hung the server, and the next caller must not find that out by waiting.
struct Pending<'a>(Option<&'a Connection>);

impl Pending<'_> {
    fn settle(mut self) {
        self.0 = None;
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if let Some(connection) = self.0 {
            connection.give_up("a call was still unanswered when its tick ended");
        }
    }
}

impl McpTool {
    async fn ask(&self, context: &CallContext, arguments: &Value) -> Result<Value, String> {
        let name = &self.spec.group;
        let connection = self.servers.connection(&context.workspace, name).await?;
        let server = context.workspace.settings.mcp.get(name).ok_or("Its MCP server is gone.")?;
        let mut request = CallToolRequestParams::new(self.own_name.clone());
        request.arguments = arguments.as_object().cloned();
        let limit = server.timeout.into_iter().chain(context.time_for_a_call).min();
        let pending = Pending(Some(&connection));
        let answer = tokio::time::timeout(limit.unwrap_or(Duration::MAX), connection.peer().call_tool(request)).await;
        pending.settle();
        match answer {
            Ok(Ok(result)) => Ok(json!(result)),
            Ok(Err(ServiceError::McpError(error))) => Err(error.message.into()),
            Ok(Err(ServiceError::UnexpectedResponse)) => {
                Err("The call was made, but its result has a form that is not known.".into())
            }
            Ok(Err(lost)) => {
                let lost = without_address(lost, server);
                connection.give_up(&lost);
                Err(format!("The MCP server was lost during this call ({lost}), so its effect is unknown."))
            }
            Err(_) => {
                connection.give_up("a call got no answer in time");
                Err("The MCP server did not answer in time, so this call's effect is unknown.".into())
            }
        }
    }
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn exposes(&self, _: &Agent) -> bool {
        true
    }

    async fn call(&self, context: &CallContext, arguments: &Value) -> ToolOutput {
        match self.ask(context, arguments).await {
            Ok(result) => tokio::task::spawn_blocking(move || output_of(&result))
                .await
                .unwrap_or_else(|panic| ToolOutput::error(panic.to_string())),
            Err(why) => ToolOutput::error(why),
        }
    }
}

fn output_of(result: &Value) -> ToolOutput {
    let mut texts = Vec::new();
    let mut attachments = Vec::new();
    for block in result["content"].as_array().into_iter().flatten() {
        let places = [&block["text"], &block["resource"]["text"], &block["resource"]["uri"], &block["uri"]];
        let text = places.into_iter().find_map(Value::as_str);
        texts.push(text.map_or(format!("[{} content]", block["type"]), String::from));
        let data = block["data"].as_str().or(block["resource"]["blob"].as_str());
        let Some(bytes) = data.and_then(|data| BASE64_STANDARD.decode(data).ok()) else { continue };
        let held: u64 = attachments.iter().map(|file: &NewAttachment| file.about.bytes).sum();
        if attachments.len() >= Attachment::MAX_COUNT || held as usize + bytes.len() > Attachment::MAX_TOTAL_BYTES {
            texts.push("[that is left out: a result has at most 20 attachments, of 25 MiB in all]".into());
            continue;
        }
        match NewAttachment::new(text.or(block["type"].as_str()).unwrap_or_default(), &bytes) {
            Ok(file) => attachments.push(file),
            Err(why) => texts.push(format!("[{why}]")),
        }
    }
    if texts.is_empty() {
        texts.extend(result.get("structuredContent").map(Value::to_string));
    }
    ToolOutput { text: texts.join("\n"), error: result["isError"] == true, denial: None, attachments }
}
