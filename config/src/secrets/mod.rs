//! Where variables come from, and which of them are secrets.

mod dotenv;
mod mask;
mod plain;
mod shapes;

use std::{collections::BTreeMap, fmt, path::Path};

pub use mask::Mask;

use self::dotenv::{BadLine, Fault};
use crate::{Problem, load::layout::DOT_ENV, read::file_text::FileText, read::section::Section, read_text};

/// The value that a name has in each place. A later field wins over an earlier one.
#[derive(Clone, Default)]
struct Variable {
    dot_env: Option<String>,
    environment: Option<String>,
    command_line: Option<String>,
}

#[derive(Clone, Default)]
pub struct Secrets(BTreeMap<String, Variable>);

/// `secrets` in `tickd.yaml`, which overrules what a variable's name and value suggest.
#[derive(Clone, Debug, Default)]
pub(crate) struct MaskRules {
    pub plain: Vec<String>,
    pub masked: Vec<String>,
}

impl MaskRules {
    pub fn read(mut s: Section<'_>) -> Self {
        let rules = Self { plain: s.texts("plain"), masked: s.texts("masked") };
        for name in &rules.masked {
            if rules.plain.contains(name) {
                s.error("plain", format!("{name} is under `masked` too; keep it in one list"));
            } else if s.secrets().get(name).is_some_and(|value| !can_be_masked(value)) {
                s.warn("masked", format!("{name} is under six characters, so it cannot be masked; make it longer"));
            }
        }
        rules
    }
}

fn can_be_masked(value: &str) -> bool {
    value.trim().len() >= shapes::SHORTEST
}

fn problem(file: &str, bad: BadLine) -> Problem {
    Problem { line: Some(bad.line), ..Problem::error(file, bad.fault.message()) }
}

fn read_dot_env(root: &Path, environment: &[(String, String)]) -> Result<Vec<(String, String)>, Problem> {
    let text = FileText::read_optional(root, DOT_ENV)?.unwrap_or_default().text;
    let mut pairs: Vec<(String, String)> = Vec::new();
    for line in dotenv::parse(&text) {
        let binding = line.map_err(|bad| problem(DOT_ENV, bad))?;
        let lookup = |name: &str| {
            let mut known = environment.iter().chain(pairs.iter().rev());
            known.find(|(other, _)| other == name).map(|(_, value)| value.as_str())
        };
        let value = binding.expanded(lookup);
        pairs.push((binding.name, value));
    }
    Ok(pairs)
}

/// Each argument is `KEY=VALUE`, or a file of such lines. Nothing in them is expanded.
fn read_arguments(arguments: &[String]) -> Result<Vec<(String, String)>, Problem> {
    let mut pairs = Vec::new();
    for argument in arguments {
        if let Some((name, value)) = argument.split_once('=') {
            pairs.push((name.trim().into(), value.into()));
            continue;
        }
        // The argument is not repeated: it may be a secret whose name was forgotten.
        let text = read_text(Path::new(argument)).map_err(|error| {
            Problem::error("--secrets", format!("takes KEY=VALUE or a file, and the file cannot be read: {error}"))
        })?;
        for line in dotenv::parse(&text) {
            match line {
                Ok(binding) => pairs.push((binding.name.clone(), binding.literal())),
                Err(BadLine { fault: Fault::NoEqualsSign, .. }) => {}
                Err(bad) => return Err(problem(argument, bad)),
            }
        }
    }
    Ok(pairs)
}

impl Secrets {
    pub fn load(root: &Path, environment: &[(String, String)], arguments: &[String]) -> Result<Self, Problem> {
        let mut secrets = Self::of_environment(environment);
        secrets.set(&read_arguments(arguments)?, |variable| &mut variable.command_line);
        secrets.set(&read_dot_env(root, environment)?, |variable| &mut variable.dot_env);
        Ok(secrets)
    }

    pub fn of_environment(environment: &[(String, String)]) -> Self {
        let mut secrets = Self::default();
        secrets.set(environment, |variable| &mut variable.environment);
        secrets
    }

    /// An empty value counts as none.
    fn set(&mut self, pairs: &[(String, String)], place: fn(&mut Variable) -> &mut Option<String>) {
        for (name, value) in pairs.iter().filter(|(_, value)| !value.is_empty()) {
            *place(self.0.entry(name.clone()).or_default()) = Some(value.clone());
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values(name).next()
    }

    /// The value in force, and then those that it hides.
    pub(crate) fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        let places = self.0.get(name).into_iter().flat_map(|v| [&v.command_line, &v.environment, &v.dot_env]);
        places.filter_map(Option::as_deref)
    }

    /// The names given by `--secrets`.
    pub fn given(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, variable)| variable.command_line.is_some()).map(|(name, _)| name.as_str())
    }

    /// The names whose values are masked, in order. `is_credential` says whether some file names one as such.
    pub(crate) fn masked_names(&self, rules: &MaskRules, is_credential: impl Fn(&str) -> bool) -> Vec<String> {
        let is_secret = |name: &String, variable: &Variable| {
            if rules.masked.contains(name) || rules.plain.contains(name) {
                return rules.masked.contains(name);
            }
            let is_an_address = ["_BASE_URL", "_API_BASE", "_SERVICE_URL"].iter().any(|end| name.ends_with(end));
            let looks_secret = variable.dot_env.is_some() && self.values(name).any(|v| !plain::is_plain(name, v));
            is_credential(name) || !is_an_address && (variable.command_line.is_some() || looks_secret)
        };
        let secret = self.0.iter().filter(|(name, variable)| is_secret(name, variable));
        secret.map(|(name, _)| name.clone()).filter(|name| self.values(name).any(can_be_masked)).collect()
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secrets")
    }
}
