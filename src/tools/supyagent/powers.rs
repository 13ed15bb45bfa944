//! The Python functions in `powers/`, found and run by the `supypowers` command in their agent's sandbox.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value};
use tickd_actors::ports::{CallContext, Code, Command, CommandExit, Effect, Host, Output, Tool, ToolOutput, ToolSpec};
use tickd_actors::util::text;
use tickd_actors::util::watched::Watched;
use tickd_config::{Agent, Offer, Permissions, Supyagent, Workspace, read_text};

use crate::sandbox::LocalHost;
use crate::sandbox::files::blocking;
use crate::tools::schema;

/// The first one installs the scripts' dependencies.
/// Linux allows one word of a command line 128 KiB.
const MAX_ARGUMENT_BYTES: usize = 120_000;
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(300);
/// A script may have failed only because a package could not be fetched.
const FAULTS_ARE_KEPT: Duration = Duration::from_secs(600);

/// The functions of supyagent's own scripts, whose work the built-in tools do.
const STOCK: [(&str, &str); 9] = [
    ("edit", "edit_replace insert_lines replace_lines multi_edit regex_replace"),
    (
        "files",
        "read_file read_file_lines write_file list_directory file_info delete_file create_directory copy_file move_file",
    ),
    ("find", "find_files recent_files directory_tree"),
    ("git", "git_status git_diff git_commit git_log git_branch"),
    ("patch", "apply_patch"),
    ("plan", "create_plan update_plan get_plan"),
    ("search", "search count_matches"),
    ("shell", "run_command run_script which get_env"),
    ("web", "fetch_url http_request"),
];

fn is_stock(script: &str, function: &str) -> bool {
    STOCK.iter().any(|(own, functions)| *own == script && functions.split(' ').any(|own| own == function))
}

/// A script that is not only the stock one, as it is now.
#[derive(Clone, PartialEq)]
struct Script {
    stem: String,
    bytes: u64,
    changed: (i64, i64),
}

/// It blocks.
fn own_scripts(root: &Path) -> Vec<Script> {
    let look = |stem: String| {
        let path = root.join(Supyagent::POWERS).join(format!("{stem}.py"));
        let is_own = |line: &str| {
            let function = line.strip_prefix("def ").and_then(|rest| rest.split_once('('));
            function.is_some_and(|(name, _)| !name.starts_with('_') && !is_stock(&stem, name))
        };
        let has_stock_name = STOCK.iter().any(|(own, _)| *own == stem);
        if stem == "__init__" || has_stock_name && !read_text(&path).ok()?.lines().any(is_own) {
            return None;
        }
        let about = path.metadata().ok()?;
        Some(Script { stem, bytes: about.len(), changed: (about.ctime(), about.ctime_nsec()) })
    };
    Supyagent::scripts_in(root).into_iter().filter_map(look).collect()
}

/// What `supypowers docs` says of a script.
#[derive(Deserialize)]
struct Documented {
    script: String,
    #[serde(default)]
    functions: Vec<Function>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    description: Option<String>,
    input_schema: Option<Map<String, Value>>,
}

struct Discovered {
    scripts: Vec<Script>,
    at: Instant,
    powers: Vec<Arc<Power>>,
    /// The scripts that could not be imported.
    broken: Vec<String>,
}

/// By agent, because importing a script needs that agent's secrets and network.
#[derive(Default)]
pub struct Discoveries(Watched<HashMap<String, Arc<Discovered>>>);

impl Discoveries {
    pub async fn tools(
        &self,
        host: &LocalHost,
        context: &CallContext,
        permissions: &Permissions,
    ) -> Result<Vec<Arc<dyn Tool>>, String> {
        let root = context.workspace.root.clone();
        let scripts = blocking(move || Ok(own_scripts(&root))).await.map_err(|error| error.to_string())?;
        let is_named = |stem: &str| permissions.reaches_server(stem);
        let is_wanted =
            |stem: &str| if context.agent.veil { is_named(stem) } else { permissions.may_reach(Some(stem)) };
        if !scripts.iter().any(|script| is_wanted(&script.stem)) {
            return Ok(Vec::new());
        }
        let is_fresh = |known: &Arc<Discovered>| {
            known.scripts == scripts && (known.broken.is_empty() || known.at.elapsed() < FAULTS_ARE_KEPT)
        };
        let found = match self.0.read(|all| all.get(&context.agent.name).cloned()).filter(is_fresh) {
            Some(known) => known,
            None => Arc::new(discover(host, context, scripts).await?),
        };
        if let Some(stem) = found.broken.iter().find(|stem| is_named(stem) || found.powers.is_empty()) {
            return Err(format!(
                "powers/{stem}.py cannot be imported, or uv cannot fetch its dependencies; `supypowers test {stem}:FUNCTION` \
                 shows the first, and the second needs pypi.org and files.pythonhosted.org in `sandbox.network`"
            ));
        }
        self.0.update(|all| all.insert(context.agent.name.clone(), found.clone()));
        Ok(found.powers.iter().map(|power| power.clone() as Arc<dyn Tool>).collect())
    }
}

/// With its secrets in the environment, where other users cannot read them.
fn supypowers(context: &CallContext, words: &[&str]) -> Command {
    let Workspace { root, settings, secrets, .. } = &*context.workspace;
    let keys = settings.supyagent.keys_of(&context.agent.name);
    let keys = keys.filter(|(_, variable)| settings.reserved_variables().all(|own| own != *variable));
    let mut env =
        Vec::from_iter(keys.filter_map(|(name, variable)| Some((name.clone(), secrets.get(variable)?.into()))));
    // Or else a json.py that the agent wrote would be imported in place of Python's.
    env.push(("PYTHONSAFEPATH".into(), "1".into()));
    let root = root.to_string_lossy();
    let argv = ["supypowers", words[0], "--root", &root].into_iter().chain(words[1..].iter().copied());
    Command {
        argv: argv.map(String::from).collect(),
        code: Code::Declared(vec![Supyagent::POWERS.into()]),
        cache: Some("UV_CACHE_DIR"),
        env,
        ..Command::default()
    }
}

fn missing_program(context: &CallContext) -> Option<String> {
    let path = context.agent.env.get("PATH").map(String::as_str).or(context.workspace.secrets.get("PATH"));
    let is_there =
        |program: &&str| std::env::split_paths(path.unwrap_or_default()).any(|folder| folder.join(program).is_file());
    let missing = ["supypowers", "uv"].into_iter().find(|program| !is_there(program))?;
    Some(format!(
        "the powers need `{missing}`, which is not on the server's PATH; `pipx install {missing}` installs it"
    ))
}

async fn discover(host: &LocalHost, context: &CallContext, scripts: Vec<Script>) -> Result<Discovered, String> {
    if let Some(missing) = missing_program(context) {
        return Err(missing);
    }
    let docs = supypowers(context, &["docs", "--format", "json"]);
    let output = host.run(context, Command { timeout: Some(DISCOVERY_TIMEOUT), in_workspace: true, ..docs }).await;
    let failed = |_| format!("`supypowers docs` did not list the powers: {}", text::cut(&output.report(), 1000));
    let all: Vec<Documented> = serde_json::from_str(&output.stdout).map_err(failed)?;
    let mut found = Discovered { scripts, at: Instant::now(), powers: Vec::new(), broken: Vec::new() };
    for Documented { script, functions, error } in all {
        let stem = Path::new(&script).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if found.scripts.iter().all(|own| own.stem != stem) {
            continue;
        }
        if let Some(error) = error {
            tracing::warn!(
                "powers/{stem}.py cannot be imported, so its tools are left out: {}",
                if error.trim().is_empty() {
                    format!("`python powers/{stem}.py` shows why")
                } else {
                    text::line(&error, 500)
                }
            );
            found.broken.push(stem.clone());
        }
        let own = functions.into_iter().filter(|function| !is_stock(&stem, &function.name));
        found.powers.extend(own.map(|function| Arc::new(Power::new(host, &context.agent, &stem, function))));
    }
    Ok(found)
}

struct Power {
    spec: ToolSpec,
    /// `SCRIPT:FUNCTION`.
    target: String,
    host: LocalHost,
}

impl Power {
    fn new(host: &LocalHost, agent: &Agent, script: &str, function: Function) -> Self {
        let spec = ToolSpec {
            name: schema::acceptable_name(&format!("{script}__{}", function.name)),
            group: script.into(),
            description: text::cut(&function.description.unwrap_or_default(), 1000),
            parameters: schema::acceptable(&function.input_schema.unwrap_or_default()),
            effect: Effect::External,
            offer: if agent.veil { Offer::IfNamed } else { Offer::ByDefault },
        };
        Self { spec, target: format!("{script}:{}", function.name), host: host.clone() }
    }
}

#[async_trait]
impl Tool for Power {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn exposes(&self, agent: &Agent) -> bool {
        self.host.has_network(agent)
    }

    async fn call(&self, context: &CallContext, arguments: &Value) -> ToolOutput {
        let arguments = arguments.to_string();
        if arguments.len() > MAX_ARGUMENT_BYTES {
            return ToolOutput::bad_arguments("a power takes at most 120 kB; pass the name of a file instead");
        }
        let run = supypowers(context, &["run", "--", &self.target, &arguments]);
        let output = self.host.run(context, Command { timeout: context.time_for_a_call, ..run }).await;
        ToolOutput { denial: output.denial.clone(), ..result_of(&output) }
    }
}

fn result_of(output: &Output) -> ToolOutput {
    let said: Value = serde_json::from_str(&output.stdout).unwrap_or_default();
    if output.exit == CommandExit::Code(0) && said["ok"] == true {
        let data = &said["data"];
        return ToolOutput {
            error: data["ok"] == false,
            ..ToolOutput::ok(data.as_str().map_or(data.to_string(), Into::into))
        };
    }
    // An exception's own message is inside what the runner printed.
    let inner: Value = serde_json::from_str(said["uv_stdout"].as_str().unwrap_or_default()).unwrap_or_default();
    ToolOutput::error(inner["error"].as_str().map_or_else(|| output.report(), Into::into))
}
