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
    /// In `.env`. It is the name, unless two agents have different values under that.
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
    let mut keys: Vec<Key> = Vec::new();
    for (owner, store) in [(Supyagent::EVERYONE, home.join("config/keys.enc"))].into_iter().chain(of_agents) {
        for (name, value) in decrypt(&store)? {
            let is_a_variable = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let variable = match keys.iter().find(|other| other.name == name) {
                _ if !is_a_variable || value.is_empty() => {
                    eprintln!(
                        "The key {name:?} of {} is left out: it is empty, or cannot be a variable.",
                        store.display()
                    );
                    continue;
                }
                Some(global) if global.owner == Supyagent::EVERYONE => continue,
                Some(other) if other.value != value => format!("{name}_{}", as_suffix(owner)),
                _ => name.clone(),
            };
            keys.push(Key { owner: owner.into(), name, variable, value });
        }
    }
    Ok(keys)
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
    let mut lines = String::from("\n# From supyagent\n");
    for (name, value) in variables {
        let escaped = value.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "\\$");
        lines += &format!("{name}=\"{}\"\n", escaped.replace('\n', "\\n").replace('\r', "\\r"));
    }
    let mut file = fs::File::options().create(true).append(true).mode(0o600).open(root.join(".env"))?;
    file.set_permissions(fs::Permissions::from_mode(0o600))?;
    file.write_all(lines.as_bytes())?;
    Ok(file.sync_all()?)
}
