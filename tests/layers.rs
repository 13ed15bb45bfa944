//! Who may import whom. docs/architecture.md gives the reasons.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

const ACTORS: [&str; 9] = ["util", "records", "ports", "rules", "ledger", "messages", "agent", "tree", "handle"];
const SHARED: [&str; 3] = ["logging", "net", "sandbox"];
const FAMILIES: [&str; 7] = ["hooks", "models", "sinks", "sources", "stores", "tools", "workers"];
const WAYS_IN: [&str; 5] = ["catalog", "dashboard", "api", "server", "cli"];

/// Such as `["tree", "daemon", "timer"]`.
type ModulePath = Vec<String>;

struct Module {
    file: PathBuf,
    path: ModulePath,
    /// Without comments and unit tests.
    code: String,
}

fn modules(source: &str) -> Vec<Module> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join(source);
    let files = ignore::Walk::new(&top).map(|entry| entry.unwrap().into_path());
    let mut modules = Vec::new();
    for file in files.filter(|file| file.extension().is_some_and(|ending| ending == "rs")) {
        let relative = file.strip_prefix(&top).unwrap().with_extension("");
        let path: ModulePath =
            relative.iter().map(|name| name.to_string_lossy().into()).filter(|name| name != "mod").collect();
        let text = fs::read_to_string(&file).unwrap();
        let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
        let code = Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with("//"))).join("\n");
        if path != ["lib"] && path != ["main"] {
            modules.push(Module { file, path, code });
        }
    }
    assert!(modules.len() > 20);
    modules
}

impl Module {
    fn layer(&self) -> &str {
        &self.path[0]
    }

    /// Every path that starts with `root::`, with the braces of a `use` multiplied out.
    fn paths_from(&self, root: &str) -> Vec<ModulePath> {
        let mut found = Vec::new();
        for (at, _) in self.code.match_indices(&format!("{root}::")) {
            if !self.code[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == ':') {
                expand(Vec::new(), &self.code[at..], &mut found);
            }
        }
        found
    }

    /// What it names in its own crate, from the crate's root.
    fn imports(&self) -> Vec<ModulePath> {
        let written = ["crate", "super", "self"].into_iter().flat_map(|root| self.paths_from(root));
        written
            .map(|written| {
                let mut path = self.path.clone();
                for name in written {
                    match name.as_str() {
                        "crate" => path.clear(),
                        "super" => drop(path.pop()),
                        "self" => {}
                        _ => path.push(name),
                    }
                }
                path
            })
            .filter(|path| !path.is_empty())
            .collect()
    }

    #[track_caller]
    fn require(&self, holds: bool, rule: &str) {
        assert!(holds, "{}: {rule}", self.file.display());
    }
}

/// Reads one path or group from the start of `text`, and returns the rest.
fn expand<'a>(mut prefix: ModulePath, text: &'a str, found: &mut Vec<ModulePath>) -> &'a str {
    let text = text.trim_start();
    if let Some(mut rest) = text.strip_prefix('{') {
        loop {
            if let Some(after) = rest.trim_start().strip_prefix('}') {
                return after;
            }
            rest = expand(prefix.clone(), rest, found)
                .trim_start_matches(|c| c != ',' && c != '}')
                .trim_start_matches(',');
        }
    }
    let (name, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
    prefix.push(name.into());
    match rest.strip_prefix("::") {
        Some(rest) => expand(prefix, rest, found),
        None => {
            found.push(prefix);
            rest
        }
    }
}

fn rank(layers: &[&str], name: &str) -> usize {
    layers
        .iter()
        .position(|layer| *layer == name)
        .unwrap_or_else(|| panic!("`{name}` is in no layer; add it to this test"))
}

#[test]
fn imports_are_read_in_every_form() {
    let code = "use crate::{a::{self, B as C}, d};\nuse super::super::e;\nfn f() { crate::g::h(); }".into();
    let module = Module { file: PathBuf::new(), path: vec!["x".into(), "y".into(), "z".into()], code };
    assert_eq!(Vec::from_iter(module.imports().iter().map(|path| path.join("::"))), ["a", "a::B", "d", "g::h", "x::e"]);
}

#[test]
fn a_layer_of_the_actors_imports_only_those_below_it() {
    for module in modules("actors/src") {
        for import in module.imports() {
            let is_below = rank(&ACTORS, &import[0]) <= rank(&ACTORS, module.layer());
            module.require(is_below, &format!("`{}` is above it", import.join("::")));
        }
        let names = |word: &str| module.code.contains(word);
        let is_in = |layers: &[&str]| layers.contains(&module.layer());
        module.require(!names("ractor") || is_in(&["messages", "tree"]), "only messages and tree know ractor");
        module.require(!names("async ") || !is_in(&["rules", "records"]), "rules and records do no waiting");
        let builds_keys = names("Scan::") || names("keys::") || names("Counters");
        module.require(!builds_keys || is_in(&["records", "ports", "ledger"]), "only the ledger builds keys and scans");
    }
}

#[test]
fn only_the_root_imports_another_actor() {
    for module in modules("actors/src").iter().filter(|module| module.layer() == "tree" && module.path.len() > 1) {
        for import in module.imports().iter().filter(|import| import[0] == "tree") {
            let is_allowed = module.path[1] == "root" || import[1] == module.path[1];
            module.require(is_allowed, &format!("`{}` is its sibling; send it a message", import.join("::")));
        }
    }
}

#[test]
fn an_adapter_imports_only_ports_records_and_what_adapters_share() {
    let order = [&SHARED[..], &FAMILIES, &WAYS_IN].concat();
    for module in modules("src") {
        let is_adapter = !WAYS_IN.contains(&module.layer());
        for import in module.imports() {
            let layer = import[0].as_str();
            let is_below = rank(&order, layer) <= rank(&order, module.layer());
            let is_allowed = is_below && (!is_adapter || layer == module.layer() || SHARED.contains(&layer));
            module.require(is_allowed, &format!("it may not import `{}`", import.join("::")));
        }
        for import in module.paths_from("tickd_actors") {
            let is_for_adapters = ["ports", "records", "util"].contains(&import[1].as_str());
            module.require(!is_adapter || is_for_adapters, &format!("it may not import `{}`", import.join("::")));
        }
        let builds_keys = module.code.contains("Scan::") || module.code.contains("keys::");
        module.require(!builds_keys || module.layer() == "stores", "ask the ledger, which builds keys and scans");
    }
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    for source in ["config/src", "actors/src", "src"] {
        let all = modules(source);
        let known: BTreeSet<_> = all.iter().map(|module| &module.path).collect();
        // An import is an arrow between two modules of one folder: those at which the two paths part.
        let mut arrows: BTreeMap<ModulePath, BTreeSet<ModulePath>> = BTreeMap::new();
        for module in &all {
            for import in module.imports() {
                if let Some(parting) = module.path.iter().zip(&import).position(|(own, other)| own != other)
                    && known.contains(&import[..=parting].to_vec())
                {
                    arrows.entry(module.path[..=parting].to_vec()).or_default().insert(import[..=parting].to_vec());
                }
            }
        }
        // A module that leads nowhere, or that nothing leads to, is in no circle.
        let is_outside = |from: &ModulePath, arrows: &BTreeMap<_, BTreeSet<_>>| {
            !arrows[from].iter().any(|to| arrows.contains_key(to))
                || !arrows.values().any(|targets| targets.contains(from))
        };
        while let Some(outside) = arrows.keys().find(|from| is_outside(from, &arrows)).cloned() {
            arrows.remove(&outside);
        }
        let circles = arrows.iter().map(|(from, targets)| {
            let inside = targets.iter().filter(|to| arrows.contains_key(*to)).map(|to| to.join("::"));
            format!("\n{} imports {}", from.join("::"), Vec::from_iter(inside).join(", "))
        });
        assert!(arrows.is_empty(), "{source}: {}", circles.collect::<String>());
    }
}
