//! What the model table has to say about the models that a workspace uses.

use std::collections::BTreeSet;

use jiff::ToSpan;
use jiff::civil::Date;

use super::Habit;
use crate::{Problem, Severity, Workspace};

const NOTICE_DAYS: i32 = 60;

impl Workspace {
    /// A warning for each model that is retired or soon will be, and a note for each option that is not sent.
    pub fn model_advice(&self, today: Date) -> Vec<Problem> {
        let mut found = Vec::new();
        let mut seen = BTreeSet::new();
        for (name, entry) in self.entries.iter().filter(|(_, entry)| seen.insert(&entry.file)) {
            let Some(options) = entry.agent.as_ref().and_then(|agent| agent.model()) else { continue };
            let mut add = |severity, key: &str, message| {
                found.push(Problem { severity, file: entry.file.clone(), line: None, key: Some(key.into()), message });
            };
            for model in options.chain() {
                let listing = model.listing(&self.settings);
                if let Some(date) = listing.retires.filter(|date| *date <= today.saturating_add(NOTICE_DAYS.days())) {
                    let fix = match listing.successor {
                        Some(successor) => {
                            let successor = format!("{}/{successor}", model.provider);
                            format!("its successor is {successor}, which `tickd eval {name} --model {successor}` tries")
                        }
                        None => "choose another".into(),
                    };
                    let retires = if date <= today { "was retired" } else { "retires" };
                    add(Severity::Warning, "model", format!("{model} {retires} on {date}; {fix}"));
                }
                if options.temperature.is_some() && listing.habits.has(Habit::NoTemperature) {
                    add(Severity::Note, "model.temperature", format!("is left out, because {model} takes none"));
                }
            }
        }
        found
    }
}
