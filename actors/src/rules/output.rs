//! Holding a result to `output.schema`.

use tickd_config::{Agent, OutputSchema};

use crate::{
    records::{Entry, Mode, Outcome, Reason, Step},
    util::text,
};

const CORRECTION: &str = "That reply does not fit the schema";

/// A chat is with a person, and has no result.
pub fn schema(agent: &Agent, mode: Mode) -> Option<&OutputSchema> {
    agent.output.as_deref().filter(|_| mode != Mode::Chat)
}

pub fn correction(fault: &str) -> String {
    format!(
        "{CORRECTION}: {}\nDo no work again. Reply with the JSON alone; you have one more go.",
        text::cut(fault, 2000)
    )
}

pub fn is_correction(step: &Step) -> bool {
    matches!(&step.entry, Entry::Notice { text } if text.starts_with(CORRECTION))
}

/// Whether the model has just been told to correct its reply.
pub fn is_being_corrected(steps: &[Step]) -> bool {
    steps.iter().rfind(|step| matches!(step.entry, Entry::Notice { .. } | Entry::Reply(_))).is_some_and(is_correction)
}

pub fn misfit(fault: &str) -> Outcome {
    Outcome::ended(Reason::BadOutput, format!("the result does not fit `output.schema`: {}", text::line(fault, 500)))
}

/// For a worker that cannot be corrected.
pub fn checked(outcome: Outcome, schema: Option<&OutputSchema>) -> Outcome {
    match (&outcome, schema) {
        (Outcome::Succeeded(result), Some(schema)) => {
            schema.check(result).map_or_else(|fault| misfit(&fault), |json| Outcome::Succeeded(json.into()))
        }
        _ => outcome,
    }
}
