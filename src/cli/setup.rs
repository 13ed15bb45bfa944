//! `init`, `open` and `service`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tickd_config::Secrets;
use tickd_config::examples::{self, ExampleFile};

use super::output::done;
use super::{Exit, Global, Invocation, Running, schema};
use crate::net;
use crate::server::state_dir::Claim;

/// A file to write, by its path in the workspace.
struct NewFile {
    path: PathBuf,
    content: Vec<u8>,
}

impl From<ExampleFile> for NewFile {
    fn from(file: ExampleFile) -> Self {
        let modeline = schema::Of::file(file.path).map(schema::Of::modeline).unwrap_or_default();
        Self { path: file.path.into(), content: [modeline.as_bytes(), file.content].concat() }
    }
}

/// Empty if there is no such example.
fn files_of(example: &str) -> Vec<NewFile> {
    examples::files(example).into_iter().map(NewFile::from).collect()
}

/// Never over a file that is there. Returns the names that it wrote.
fn write(root: &Path, files: &[NewFile]) -> Result<Vec<String>> {
    let mut written = Vec::new();
    for file in files.iter().filter(|file| !root.join(&file.path).exists()) {
        let path = root.join(&file.path);
        let create = || {
            fs::create_dir_all(path.parent().unwrap_or(root))?;
            // Half a file would be taken for the user's own by the next try.
            fs::File::create_new(&path)?.write_all(&file.content).inspect_err(|_| drop(fs::remove_file(&path)))
        };
        create().with_context(|| format!("cannot write {}", path.display()))?;
        written.push(file.path.display().to_string());
    }
    Ok(written)
}

pub fn write_demo(root: &Path) -> Result<()> {
    write(root, &files_of("demo")).map(drop)
}

pub fn init(global: &Global, name: Option<&str>) -> Exit {
    let mut files = files_of(&name.unwrap_or("starter").to_lowercase());
    if files.is_empty() {
        let lines = String::from_iter(examples::ALL.map(|(name, what)| format!("\n  {name:18}{what}")));
        bail!("there is no example `{}`; choose one of these:{lines}", name.unwrap_or_default());
    }
    // A workspace that has agents does not want one more that spends money, unless it is asked for.
    let has_agents = ["agents", ".veil/agents"]
        .iter()
        .any(|name| fs::read_dir(global.dir.join(name)).is_ok_and(|mut entries| entries.next().is_some()));
    if has_agents && name.is_none() {
        files.retain(|file| !file.path.starts_with("agents"));
    }
    let differs =
        |file: &&NewFile| name.is_some() && fs::read(global.dir.join(&file.path)).is_ok_and(|own| own != file.content);
    let kept = Vec::from_iter(files.iter().filter(differs).map(|file| file.path.display().to_string()));
    files.push(NewFile { path: ".gitignore".into(), content: ".env\n".into() });
    for of in schema::Of::ALL {
        files.push(NewFile { path: of.path().into(), content: of.json()?.into() });
    }
    let written = write(&global.dir, &files)?;
    let next = match name {
        Some(_) => "do what the first lines of its tickd.yaml say",
        None => "put your provider's key in .env (ANTHROPIC_API_KEY=...)",
    };
    let mut words = if written.is_empty() {
        "This is a workspace already, so nothing was written.".into()
    } else {
        format!("Wrote {}.\nNext: {next}, then run `tickd check --live` and `tickd start`.", written.join(", "))
    };
    if !kept.is_empty() {
        words += &format!(
            "\nYour own {} stayed, and may lack what the example needs; `tickd check` says.",
            kept.join(" and ")
        );
        if let Some(settings) = files.iter().find(|file| differs(file) && file.path == Path::new("tickd.yaml")) {
            words +=
                &format!("\nThe example's tickd.yaml is:\n\n{}", String::from_utf8_lossy(&settings.content).trim_end());
        }
    }
    let ignored = fs::read_to_string(global.dir.join(".gitignore")).is_ok_and(|patterns| patterns.contains(".env"));
    let words = if ignored { words } else { format!("{words}\nAdd .env to .gitignore, so that no key is committed.") };
    done(global, &serde_json::json!({"written": written}), &words)
}

/// The token is in the fragment, which a browser sends to no server, so it reaches no log.
pub fn sign_in_link(url: &str, token: &str) -> String {
    format!("{url}/#token={}", form_urlencoded::byte_serialize(token.as_bytes()).collect::<String>())
}

pub async fn open(global: &Global) -> Exit {
    let invocation = Invocation::new(global, &Running::default())?;
    let token = invocation.token()?;
    let Claim::Server(running) = invocation.state.claim().await? else {
        bail!("no server is running here; run `tickd start`")
    };
    let link = sign_in_link(&running.url, &token);
    // The link is not handed to a browser, because other users can read a process's arguments.
    done(global, &serde_json::json!({"url": link}), &link)
}

/// What of this shell's environment the server needs, as `NAME=VALUE`. Everybody can read a unit, so it gets no secret.
fn inherited(invocation: &Invocation) -> Vec<String> {
    let shell = Secrets::of_environment(&invocation.overrides.environment);
    let proxies = net::Proxies::read(&shell);
    if proxies.has_password() {
        eprintln!("The proxy's address holds a password, so it is not in the unit; put it in .env.");
    }
    let path = shell.get("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin");
    let authorities = net::AUTHORITY_VARIABLES.iter().filter_map(|name| Some(format!("{name}={}", shell.get(name)?)));
    let proxies = proxies.for_commands().into_iter().map(|(name, value)| format!("{name}={value}"));
    [format!("PATH={path}")].into_iter().chain(proxies).chain(authorities).collect()
}

pub fn service(global: &Global, user: Option<String>) -> Exit {
    let invocation = Invocation::new(global, &Running::default())?;
    invocation.require_workspace()?;
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%").replace('\n', "\\n"))
    };
    let argument =
        |path: &Path| std::path::absolute(path).map(|path| quoted(&path.to_string_lossy()).replace('$', "$$"));
    let state =
        global.state.as_deref().map(argument).transpose()?.map(|dir| format!(" --state {dir}")).unwrap_or_default();
    let (account, target) = user.map_or((String::new(), "default"), |user| (format!("User={user}\n"), "multi-user"));
    let environment =
        Vec::from_iter(inherited(&invocation).iter().map(|pair| format!("Environment={}\n", quoted(pair)))).concat();
    say!(
        "[Unit]
Description=tickd
Wants=network-online.target
After=network-online.target

[Service]
Type=notify
{account}ExecStart={} -C {}{state} start
ExecReload=/bin/kill -HUP $MAINPID
{environment}\
Restart=on-failure
RestartSec=5
WatchdogSec=60
# Only the server gets SIGTERM, so that running ticks finish. One that takes longer resumes at the next start.
KillMode=mixed
TimeoutStopSec=15min
# Each command gets a cgroup for its `sandbox.limits`, and one that runs out of memory does not stop the server.
Delegate=yes
OOMPolicy=continue

[Install]
WantedBy={target}.target",
        argument(&std::env::current_exe()?)?,
        argument(&invocation.root.canonicalize()?)?,
    );
    Ok(true)
}
