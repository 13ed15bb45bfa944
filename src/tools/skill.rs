//! `load_skill`, which an agent has exactly when it has skills.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tickd_actors::ports::{Definition, Effect, ToolOutput, lenient};
use tickd_config::Skill;

use super::built_in::{BuiltIn, Done, Surroundings};
use super::files::ReadFile;
use crate::sandbox::paths::{Access, Paths};

const MAX_LISTED: usize = 100;

#[derive(Deserialize, JsonSchema)]
pub struct LoadSkill {
    name: String,
    #[serde(default, deserialize_with = "lenient")]
    file: Option<String>,
    #[serde(default, deserialize_with = "lenient")]
    start_line: Option<usize>,
}

impl Definition for LoadSkill {
    const NAME: &str = "load_skill";
    const GROUP: &str = "skills";
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "Read a skill's instructions, or one of its other files.";
    const GIVES_WAY: bool = true;
}

#[async_trait]
impl BuiltIn for LoadSkill {
    async fn call(self, on: Surroundings<'_>) -> Done {
        let skills = Vec::from_iter(on.context.workspace.skills_of(&on.context.agent).flatten());
        let Some(skill) = skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(self.name.trim())) else {
            let names = Vec::from_iter(skills.iter().map(|skill| skill.name.as_str()));
            return Err(ToolOutput::error(format!("There is no such skill. You have: {}.", names.join(", "))));
        };
        let skill = (*skill).clone();
        on.with_files(move |paths| self.run(&skill, paths)).await
    }
}

impl LoadSkill {
    fn run(self, skill: &Skill, paths: &Paths) -> Done {
        let file = self.file.filter(|file| !file.trim().is_empty());
        let folder = skill.folder.canonicalize()?;
        let real = paths.check(file.as_ref().map_or(skill.file.clone(), |file| folder.join(file)), Access::Read)?;
        if file.is_some() && !real.starts_with(&folder) {
            return Err(ToolOutput::error("That is not a file of this skill."));
        }
        let read = ReadFile { path: real.to_string_lossy().into(), start_line: self.start_line, end_line: None };
        let text = read.run(paths)?;
        if file.is_some() || self.start_line.is_some_and(|line| line > 1) {
            return Ok(text);
        }
        let mut walk = ignore::WalkBuilder::new(&folder);
        let entries = walk.standard_filters(false).hidden(true).sort_by_file_name(Ord::cmp).build().flatten();
        let files = entries.map(ignore::DirEntry::into_path).filter(|path| path.is_file() && *path != real);
        let names =
            files.take(MAX_LISTED).filter_map(|path| Some(path.strip_prefix(&folder).ok()?.display().to_string()));
        let names = Vec::from_iter(names).join(", ");
        let others = if names.is_empty() { String::new() } else { format!(" It also holds: {names}") };
        Ok(format!("{text}\n[Its folder is {}, which is read-only.{others}]", folder.display()))
    }
}
