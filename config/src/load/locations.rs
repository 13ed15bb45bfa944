//! Finding the files that define agents.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use super::layout::{AGENTS, VEIL_AGENTS};
use super::settling::Change;
use crate::Problem;

/// Where an agent is defined.
pub(super) struct Location {
    pub file: String,
    pub name: String,
    pub veil: bool,
}

impl Location {
    pub fn written(&self, root: &Path, rows_file: Option<&str>, digest: u64) -> Change {
        let mut files = vec![root.join(&self.file)];
        files.extend(rows_file.map(|file| root.join(file)));
        if self.veil {
            files.push(files[0].with_file_name("AGENT.md"));
        }
        Change::Written {
            digest,
            modified: files.iter().filter_map(|file| file.metadata().ok()?.modified().ok()).collect(),
        }
    }
}

fn yaml_stem(file: &str) -> Option<&str> {
    let (stem, ending) = file.rsplit_once('.')?;
    ["yaml", "yml"].contains(&ending.to_lowercase().as_str()).then_some(stem)
}

pub(super) fn find(root: &Path, problems: &mut Vec<Problem>) -> Vec<Location> {
    let mut list = |folder: &str| -> Vec<String> {
        match fs::read_dir(root.join(folder)) {
            Ok(entries) => {
                let names = entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
                names.filter(|name| !name.starts_with(['.', '#'])).collect::<BTreeSet<_>>().into_iter().collect()
            }
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
            Err(error) => {
                problems.push(Problem::error(folder, format!("cannot be listed: {error}")));
                Vec::new()
            }
        }
    };
    let files = list(AGENTS);
    let folders = list(VEIL_AGENTS);
    for name in files.iter().filter(|name| !name.contains('.')) {
        let mut inside = fs::read_dir(root.join(AGENTS).join(name)).into_iter().flatten().flatten();
        if inside.any(|entry| yaml_stem(&entry.file_name().to_string_lossy()).is_some()) {
            let message = "is a folder, and no agent in it is read; move their files up into agents/";
            problems.push(Problem::warning(&format!("{AGENTS}/{name}"), message));
        }
    }
    let yaml = files.into_iter().filter_map(|file| {
        let name = yaml_stem(&file)?;
        Some(Location { name: name.into(), file: format!("agents/{file}"), veil: false })
    });
    let veil =
        folders.into_iter().map(|name| Location { file: format!(".veil/agents/{name}/agent.json"), name, veil: true });
    let (veil, bare): (Vec<_>, Vec<_>) = veil.partition(|place| root.join(&place.file).exists());
    for place in bare.iter().filter(|place| root.join(&place.file).with_file_name("AGENT.md").exists()) {
        problems.push(Problem::warning(&place.file, "is missing, so this folder is no agent; create it"));
    }
    yaml.chain(veil).collect()
}
