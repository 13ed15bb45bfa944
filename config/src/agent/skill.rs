//! Agent Skills: a folder with a `SKILL.md`, whose front matter names and describes it.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::read::section;
use crate::{read_text, yaml};

/// Where a bare name is looked up, in this order.
const FOLDERS: [&str; 3] = ["skills", ".agents/skills", ".claude/skills"];
const FILES: [&str; 2] = ["SKILL.md", "skill.md"];
const FIELDS: [&str; 6] = ["name", "description", "license", "allowed-tools", "metadata", "compatibility"];
const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 1024;
const MAX_COMPATIBILITY: usize = 500;

#[derive(Clone, Debug)]
pub struct Skill {
    pub name: String,
    /// On one line.
    pub description: String,
    pub folder: PathBuf,
    pub file: PathBuf,
    /// Where it breaks the specification in a way that published skills do.
    pub(crate) flaws: Vec<String>,
}

fn is_a_bare_name(written: &str) -> bool {
    !written.contains('/') && !written.starts_with(['.', '~'])
}

impl Skill {
    /// The files that could define it, in the order in which they are tried.
    pub(crate) fn candidates(root: &Path, home: Option<&Path>, written: &str) -> Vec<PathBuf> {
        let folders = if is_a_bare_name(written) {
            FOLDERS.map(|folder| root.join(folder).join(written)).into()
        } else {
            let folder = FILES.iter().find_map(|file| written.strip_suffix(file)).unwrap_or(written);
            let in_home = home.zip(folder.strip_prefix("~/")).map(|(home, rest)| home.join(rest));
            vec![in_home.unwrap_or_else(|| root.join(folder))]
        };
        folders.iter().flat_map(|folder| FILES.map(|file| folder.join(file))).collect()
    }

    /// The folders that are looked in for it, up to the one that has it.
    pub(crate) fn searched_for(root: &Path, written: &str) -> Vec<PathBuf> {
        let mut searched = Vec::new();
        for folder in FOLDERS.iter().filter(|_| is_a_bare_name(written)).map(|folder| root.join(folder)) {
            let has_it = FILES.iter().any(|file| folder.join(written).join(file).exists());
            searched.push(folder);
            if has_it {
                break;
            }
        }
        searched
    }

    pub(crate) fn find(root: &Path, home: Option<&Path>, written: &str) -> Result<Self, String> {
        let Some(file) = Self::candidates(root, home, written).into_iter().find(|file| file.exists()) else {
            let places = if is_a_bare_name(written) { format!(" in {}", FOLDERS.join(", ")) } else { String::new() };
            return Err(format!("there is no skill `{written}`{places}; a skill is a folder with a SKILL.md"));
        };
        let shown = file.strip_prefix(root).unwrap_or(&file).display().to_string();
        let text = read_text(&file).map_err(|error| format!("{shown} cannot be read: {error}"))?;
        let mut skill = Self::parse(file, &text).map_err(|why| format!("{shown} {why}"))?;
        skill.flaws = skill.flaws.iter().map(|flaw| format!("{shown} is loaded, though {flaw}")).collect();
        Ok(skill)
    }

    fn parse(file: PathBuf, text: &str) -> Result<Self, String> {
        let folder = file.parent().unwrap_or(&file).to_owned();
        let folder_name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut flaws = Vec::new();
        let fields = front_matter(text, &mut flaws)?;
        let text_of = |key: &str| section::text(fields.get(key)?).ok().filter(|text| !text.trim().is_empty());
        let description = text_of("description").ok_or("has no `description`; say in it when the skill is of use")?;
        let name = text_of("name").map(|name| name.trim().to_owned());
        match &name {
            None => flaws.push("it has no `name`".into()),
            Some(name) if !is_a_proper_name(name) => {
                flaws.push(format!(
                    "its `name` should be up to {MAX_NAME} small letters, digits and single inner hyphens"
                ));
            }
            Some(name) if *name != folder_name => flaws.push("its `name` should be that of its folder".into()),
            Some(_) => {}
        }
        for (key, most) in [("description", MAX_DESCRIPTION), ("compatibility", MAX_COMPATIBILITY)] {
            if text_of(key).is_some_and(|text| text.chars().count() > most) {
                flaws.push(format!("its `{key}` should be at most {most} characters"));
            }
        }
        let unknown = Vec::from_iter(fields.keys().map(String::as_str).filter(|key| !FIELDS.contains(key)));
        if !unknown.is_empty() {
            flaws.push(format!("these keys have no effect, and belong under `metadata`: {}", unknown.join(", ")));
        }
        let one_line =
            |text: &str, most| Vec::from_iter(text.split_whitespace()).join(" ").chars().take(most).collect();
        let name = one_line(&name.unwrap_or(folder_name), MAX_NAME);
        Ok(Self { name, description: one_line(&description, 2 * MAX_DESCRIPTION), folder, file, flaws })
    }
}

fn is_a_proper_name(name: &str) -> bool {
    let is_a_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() && !c.is_uppercase());
    name.chars().count() <= MAX_NAME && name.split('-').all(is_a_word)
}

fn front_matter(text: &str, flaws: &mut Vec<String>) -> Result<Map<String, Value>, String> {
    let rest = text
        .trim_start()
        .strip_prefix("---")
        .ok_or("has no front matter; begin it with `name` and `description` between lines of ---")?;
    let (matter, _) = rest.split_once("\n---").ok_or("has front matter with no end; close it with a line of ---")?;
    let parsed = yaml::parse(matter).or_else(|error| {
        flaws.push("a value in its front matter needs quotes".into());
        yaml::parse(&with_values_quoted(matter)).map_err(|_| format!("has front matter that is {error}"))
    })?;
    match parsed {
        Value::Object(fields) => Ok(fields),
        _ => Err("has front matter without keys; give it `name` and `description`".into()),
    }
}

/// Many a published `description` holds ": ", and many an `argument-hint` is "[a] [b]".
fn with_values_quoted(matter: &str) -> String {
    let lines = Vec::from_iter(matter.lines());
    let quoted = |lines: &[&str]| {
        let field = lines.join("\n") + "\n";
        match field.split_once(':') {
            Some((key, value)) if yaml::parse(&field).is_err() => format!("{key}: {}\n", Value::from(value.trim())),
            _ => field,
        }
    };
    lines.chunk_by(|_, next| next.is_empty() || next.starts_with([' ', '\t', '-'])).map(quoted).collect()
}
