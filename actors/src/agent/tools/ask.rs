//! `ask_person`, by which a model waits for an answer as it would for an approval.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tickd_config::{Agent, Offer};

use super::{Answered, StoreTool, ToolError, done, told};
use crate::{
    agent::{approve::Preview, run::Run},
    ledger::Tx,
    ports::{Definition, Effect},
    records::Question,
    rules::{approvals::visible, journal},
    util::text,
};

const MAX_QUESTION_BYTES: usize = 2000;
const MAX_CHOICES: usize = 10;
/// So that it fits on a button.
const MAX_CHOICE_CHARS: usize = 60;

#[derive(Deserialize, JsonSchema)]
pub(super) struct AskPerson {
    question: String,
    choices: Option<Vec<String>>,
}

impl Definition for AskPerson {
    const NAME: &str = "ask_person";
    const GROUP: &str = "ask_person";
    const EFFECT: Effect = Effect::Store;
    const GIVES_WAY: bool = true;
    const DESCRIPTION: &str = "Ask a person, and wait for the answer. Give short choices if there are few answers.";
}

#[async_trait]
impl StoreTool for AskPerson {
    fn offer(_: &Agent, _: bool) -> Offer {
        Offer::IfSpeltOut
    }

    async fn vet(self, run: &Run<'_>) -> Result<Preview, ToolError> {
        let mask = &run.ledger().workspace().mask;
        let text = mask.text(self.question.trim()).into_owned();
        let label = |choice: &String| visible(&text::line(&mask.text(choice), usize::MAX));
        let choices = Vec::from_iter(self.choices.iter().flatten().map(label).filter(|choice| !choice.is_empty()));
        if text.is_empty() || text.len() > MAX_QUESTION_BYTES {
            return Err(told(format!("Nobody was asked: a question has 1 to {MAX_QUESTION_BYTES} bytes.")));
        }
        if choices.len() > MAX_CHOICES || choices.iter().any(|choice| choice.chars().count() > MAX_CHOICE_CHARS) {
            return Err(told(format!(
                "Nobody was asked: give at most {MAX_CHOICES} choices, of up to {MAX_CHOICE_CHARS} characters each."
            )));
        }
        Ok(Preview { question: Some(Question { text, choices }), note: None })
    }

    async fn call(self, run: &Run<'_>, _: &mut Tx) -> Answered {
        let answer = journal::ruling(&run.steps).and_then(|ruling| ruling.answer.as_ref());
        done(format!("They answered: {}", answer.ok_or(told("Nobody answered."))?))
    }
}
