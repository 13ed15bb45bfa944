//! supyagent's encrypted key stores, and what of them goes into `.env`.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use tickd_config::{Secrets, Supyagent, Workspace};

pub struct Key {
    /// An agent, or [`Supyagent::EVERYONE`].
    pub owner: String,
    /// As its powers know it.
    pub name: String,
    /// In `.env`. It is the name, unless that would mix up an agent's key with another.
    pub variable: String,
    pub value: String,
}

fn decrypt(store: &Path) -> Result<BTreeMap<String, String>> {
    if !store.exists() {
        return Ok(BTreeMap::new());
    }
    let read = || {
        let key = fs::read_to_string(store.with_file_name(".key")).ok()?;
        let plain = fernet::Fernet::new(key.trim())?.decrypt(fs::read_to_string(store).ok()?.trim()).ok()?;
        serde_json::from_slice(&plain).ok()
    };
    let fix = "put back the .key that belongs beside it, or move it away";
    read().with_context(|| format!("{} cannot be decrypted, and nothing was changed; {fix}", store.display()))
}

/// As in supyagent, a global key hides an agent's own of that name.
pub fn read(workspace: &Workspace, home: &Path) -> Result<Vec<Key>> {
    let of_agents = workspace
        .entries
        .keys()
        .map(|name| (name.as_str(), workspace.root.join(format!(".supyagent/credentials/{name}.enc"))));
    let present = Secrets::load(&workspace.root, &[], &[])?;
    let mut keys: Vec<Key> = Vec::new();
    for (owner, store) in [(Supyagent::EVERYONE, home.join("config/keys.enc"))].into_iter().chain(of_agents) {
        for (name, value) in decrypt(&store)? {
            let is_a_variable = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if !is_a_variable || value.is_empty() {
                eprintln!("The key {name:?} of {} is left out: it is empty, or cannot be a variable.", store.display());
                continue;
            }
            let mut alike = keys.iter().filter(|other| other.name == name);
            let is_given = workspace.settings.supyagent.keys.get(owner).is_some_and(|given| given.contains_key(&name));
            if alike.clone().any(|other| other.owner == Supyagent::EVERYONE) || is_given && owner != Supyagent::EVERYONE
            {
                continue;
            }
            // An agent's key never takes a variable that holds another value, or that all agents would use.
            let is_taken = alike.any(|other| other.variable == name && other.value != value)
                || present.get(&name).is_some_and(|own| own != value);
            let is_apart = owner != Supyagent::EVERYONE && (is_taken || is_the_servers(workspace, &name));
            let variable = if is_apart { format!("{name}_{}", as_suffix(owner)) } else { name.clone() };
            if is_apart && present.get(&variable).is_some_and(|own| own != value) {
                eprintln!("The key {name} of {owner} is left out, because {variable} has another value in .env.");
                continue;
            }
            if is_apart && is_the_servers(workspace, &name) {
                eprintln!(
                    "The key {name} was {owner}'s alone, so it becomes {variable}; rename that for all agents to use it."
                );
            }
            keys.push(Key { owner: owner.into(), name, variable, value });
        }
    }
    Ok(keys)
}

pub fn is_the_servers(workspace: &Workspace, name: &str) -> bool {
    name == "SUPYAGENT_SERVICE_URL" || workspace.settings.reserved_variables().any(|own| own == name)
}

/// No two agents' names give the same text.
fn as_suffix(agent: &str) -> String {
    let spell = |byte: u8| if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("_{byte:02X}") };
    agent.bytes().map(spell).collect()
}

/// The variables that `.env` lacks, with their values.
pub fn missing<'a>(root: &Path, keys: &'a [Key]) -> Result<BTreeMap<&'a str, &'a str>> {
    let present = Secrets::load(root, &[], &[])?;
    let new = keys.iter().filter(|key| present.get(&key.variable).is_none());
    Ok(new.map(|key| (key.variable.as_str(), key.value.as_str())).collect())
}

pub fn append(root: &Path, variables: &BTreeMap<&str, &str>) -> Result<()> {
    let mut lines = String::from(if variables.is_empty() { "" } else { "\n# From supyagent\n" });
    for (name, value) in variables {
        let escaped = value.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "\\$");
        lines += &format!("{name}=\"{}\"\n", escaped.replace('\n', "\\n").replace('\r', "\\r"));
    }
    let mut file = fs::File::options().create(true).append(true).mode(0o600).open(root.join(".env"))?;
    file.set_permissions(fs::Permissions::from_mode(0o600))?;
    file.write_all(lines.as_bytes())?;
    Ok(file.sync_all()?)
}
