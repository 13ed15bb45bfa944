//! The tools of supyagent's cloud service.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::{Map, Value};
use tickd_actors::ports::{CallContext, Effect, Source, Tool, ToolOutput, ToolSpec};
use tickd_actors::records::Attachment;
use tickd_actors::util::digest::digest;
use tickd_actors::util::text;
use tickd_config::{Network, Offer, Permissions, Workspace, cloud_group};
use tokio::sync::Mutex;

use crate::net::{self, supyagent};
use crate::tools::schema;

const LIST_IS_KEPT: Duration = Duration::from_secs(600);
const CALL_TIMEOUT: Duration = Duration::from_secs(180);

#[derive(Clone, Deserialize)]
struct Listed {
    function: Function,
    metadata: Route,
}

#[derive(Clone, Deserialize)]
struct Function {
    name: String,
    description: Option<String>,
    parameters: Option<Map<String, Value>>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Route {
    #[serde(default)]
    provider: String,
    #[serde(default)]
    service: String,
    method: Option<String>,
    path: String,
    body_defaults: Option<Map<String, Value>>,
    connected: Option<bool>,
}

struct List {
    /// Of the address and the key.
    account: String,
    at: Instant,
    tools: Vec<Listed>,
}

#[derive(Default)]
pub struct Discovery(Mutex<Option<List>>);

impl Discovery {
    pub async fn tools(&self, context: &CallContext, permissions: &Permissions) -> Result<Vec<Arc<dyn Tool>>, String> {
        let CallContext { workspace, agent, .. } = context;
        let mut sources = agent.sources.iter().filter_map(|source| source.adapter.port::<dyn Source>());
        if !sources.any(|source| source.is_an_inbox() && source.serves(agent, workspace))
            || !permissions.may_reach(None)
        {
            return Ok(Vec::new());
        }
        let account =
            digest(&[supyagent::address(workspace), workspace.secrets.get(supyagent::KEY).unwrap_or_default()]);
        let mut known = self.0.lock().await;
        known.take_if(|list| list.account != account);
        if known.as_ref().is_none_or(|list| list.at.elapsed() > LIST_IS_KEPT) {
            let tools = match (fetch(workspace).await, known.take()) {
                (Ok(tools), _) | (Err(_), Some(List { tools, .. })) => tools,
                (Err(why), None) => return Err(format!("the cloud tools cannot be listed: {why}")),
            };
            *known = Some(List { account, at: Instant::now(), tools });
        }
        // They are a way out, which an agent whose network is limited has to ask for.
        let offer = if agent.sandbox.network == Network::Open { Offer::ByDefault } else { Offer::IfNamed };
        let all = known.iter().flat_map(|list| &list.tools).filter_map(|listed| CloudTool::new(listed.clone(), offer));
        Ok(all.map(|tool| Arc::new(tool) as Arc<dyn Tool>).collect())
    }
}

async fn fetch(workspace: &Workspace) -> Result<Vec<Listed>, String> {
    let request = supyagent::request(workspace, Method::GET, &["api", "v1", "tools"])?;
    let body: Value =
        serde_json::from_slice(&net::call(request).await.map_err(|error| error.message)?).unwrap_or_default();
    let all = body.get("data").unwrap_or(&body)["tools"].as_array().ok_or("its reply is not a list of tools")?;
    // The cloud's events are in the agent's own inbox, which has tools of the same names.
    let is_usable = |tool: &Listed| tool.metadata.connected != Some(false) && !tool.function.name.starts_with("inbox_");
    Ok(all.iter().filter_map(|tool| Listed::deserialize(tool).ok()).filter(is_usable).collect())
}

struct CloudTool {
    spec: ToolSpec,
    method: Method,
    route: Route,
}

/// As it stands in a path or a query.
fn plain(value: &Value) -> String {
    value.as_str().map_or(value.to_string(), Into::into)
}

impl CloudTool {
    fn new(Listed { function, metadata: route }: Listed, offer: Offer) -> Option<Self> {
        let method: Method = route.method.as_deref().unwrap_or("GET").to_uppercase().parse().ok()?;
        let spec = ToolSpec {
            name: schema::acceptable_name(&function.name),
            group: cloud_group(&route.provider, &route.service),
            description: text::cut(&function.description.unwrap_or_default(), 1000),
            parameters: schema::acceptable(&function.parameters.unwrap_or_default()),
            effect: if method == Method::GET { Effect::Read } else { Effect::External },
            offer,
        };
        Some(Self { spec, method, route })
    }

    fn request(&self, workspace: &Workspace, arguments: &Value) -> Result<RequestBuilder, String> {
        let mut rest = arguments.as_object().cloned().unwrap_or_default();
        let (path, fixed_query) = self.route.path.split_once('?').unwrap_or((&self.route.path, ""));
        let mut steps = Vec::new();
        for step in path.split('/').filter(|step| !step.is_empty()) {
            let mut pieces = step.split('{');
            let mut filled = pieces.next().unwrap_or_default().to_owned();
            for (name, after) in pieces.filter_map(|piece| piece.split_once('}')) {
                filled += &(plain(&rest.shift_remove(name).ok_or(format!("`{name}` must be given"))?) + after);
            }
            if filled.trim_matches('.').is_empty() {
                return Err(format!("`{filled}` cannot stand for {step}"));
            }
            steps.push(filled);
        }
        let steps = Vec::from_iter(steps.iter().map(String::as_str));
        let mut request = supyagent::request(workspace, self.method.clone(), &steps)?;
        request = request.query(&Vec::from_iter(form_urlencoded::parse(fixed_query.as_bytes())));
        if ![Method::GET, Method::DELETE].contains(&self.method) {
            let mut body = self.route.body_defaults.clone().unwrap_or_default();
            body.extend(rest);
            return Ok(request.json(&body));
        }
        for (name, value) in rest.iter().filter(|(_, value)| !value.is_null()) {
            for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                request = request.query(&[(name, plain(item))]);
            }
        }
        Ok(request)
    }

    async fn send(&self, request: RequestBuilder) -> reqwest::Result<ToolOutput> {
        let response = request.send().await?;
        let status = response.status();
        let (body, _) = net::body(response, Attachment::MAX_BYTES + 1).await?;
        Ok(match str::from_utf8(&body) {
            Ok(said) if status.is_success() => ToolOutput::ok(said),
            Err(_) if status.is_success() => ToolOutput::showing(&self.spec.name, &body),
            said => {
                ToolOutput::error(format!("HTTP {}: {}", status.as_u16(), text::line(said.unwrap_or_default(), 1000)))
            }
        })
    }
}

#[async_trait]
impl Tool for CloudTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn exposes(&self, _: &tickd_config::Agent) -> bool {
        true
    }

    async fn vet(&self, context: &CallContext, arguments: &Value) -> Result<(), ToolOutput> {
        self.request(&context.workspace, arguments).map(drop).map_err(ToolOutput::bad_arguments)
    }

    async fn call(&self, context: &CallContext, arguments: &Value) -> ToolOutput {
        let request = match self.request(&context.workspace, arguments) {
            Ok(request) => request.timeout(context.time_for_a_call.unwrap_or(CALL_TIMEOUT).min(CALL_TIMEOUT)),
            Err(why) => return ToolOutput::bad_arguments(why),
        };
        self.send(request).await.unwrap_or_else(|error| {
            let is_unknown = self.spec.effect == Effect::External && !error.is_connect();
            let warning = if is_unknown { " Its effect is unknown: check before you repeat it." } else { "" };
            ToolOutput::error(format!("The service did not answer: {}.{warning}", net::describe(error)))
        })
    }
}
