//! The order in which a journal's entries come. A step that breaks it is never stored.
//!
//! ```text
//! journal = [Leased] [SourceFailed] [check]  (Prompt turn | check [check])      a tick
//!         | (Input Prompt turn)+                                                a task, chat or delegation
//!         | [Leased] [SourceFailed] [check]  Prompt (Guest [Asked Answered])* [check]   a guest's tick
//! turn    = (think | Notice | check)*
//! think   = Compacted | AttachmentsDropped | ReasoningDropped | Calling [Unanswered | Compacted | Reply call*]
//! call    = [Asked Answered] [Began(tool) | Delegated] Result                   one for each call of the reply
//! check   = Began(stage) Checked
//! ```
//!
//! A journal may stop anywhere, and a chat's next `Input` may follow anything. A `Calling` that nothing answers was cut
//! off by a crash, and counts at its estimate. A `Began` that nothing follows is never run again. `Lost`, `Exposed`,
//! `Cloned` and `Published` can stand anywhere. Format 1 gave a chat only its first `Prompt`.

use std::time::Duration;

use uuid::Uuid;

use crate::records::{Entry, GuestStep, Stage, Step};

/// Where a journal stands.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Position {
    #[default]
    Empty,
    /// Nothing is under way.
    Between,
    Calling,
    /// The last reply has `open` calls without a result, and the first of them is in this state.
    Acting {
        open: usize,
        state: CallState,
    },
    Checking(Stage),
}

#[derive(Clone, Debug, PartialEq)]
pub enum CallState {
    Fresh,
    Asked {
        approval: Uuid,
    },
    Approved,
    Denied {
        why: String,
    },
    /// It may have had its effect.
    Begun,
    /// `at` is how much of the time limit had been used.
    Delegated {
        session: Uuid,
        at: Duration,
    },
}

impl Position {
    pub fn of(steps: &[Step]) -> Self {
        steps.iter().fold(Self::Empty, Self::after)
    }

    pub fn after(self, step: &Step) -> Self {
        let open = if let Self::Acting { open, .. } = self { open } else { 0 };
        let acting = |open, state| if open == 0 { Self::Between } else { Self::Acting { open, state } };
        match &step.entry {
            Entry::Calling { .. } => Self::Calling,
            Entry::Reply(reply) => acting(reply.calls.len(), CallState::Fresh),
            Entry::Guest(GuestStep::Requested(_)) => acting(1, CallState::Fresh),
            Entry::Asked { approval } => acting(open, CallState::Asked { approval: *approval }),
            Entry::Answered { refusal: None, .. } => acting(open, CallState::Approved),
            Entry::Answered { refusal: Some(why), .. } => acting(open, CallState::Denied { why: why.clone() }),
            Entry::Began(Stage::Tool) => acting(open, CallState::Begun),
            Entry::Delegated { session } => {
                acting(open, CallState::Delegated { session: *session, at: Duration::from_millis(step.elapsed_ms) })
            }
            Entry::Result(_) => acting(open.saturating_sub(1), CallState::Fresh),
            Entry::Began(stage) => Self::Checking(*stage),
            Entry::Exposed(_) | Entry::Cloned { .. } | Entry::Published { .. } => self,
            Entry::Leased { .. }
            | Entry::SourceFailed { .. }
            | Entry::Input { .. }
            | Entry::Prompt { .. }
            | Entry::Notice { .. }
            | Entry::Unanswered { .. }
            | Entry::ReasoningDropped
            | Entry::AttachmentsDropped { .. }
            | Entry::Checked(_)
            | Entry::Guest(_)
            | Entry::Lost
            | Entry::Compacted { .. } => Self::Between,
        }
    }

    pub fn call_state(&self) -> Option<&CallState> {
        match self {
            Self::Acting { state, .. } => Some(state),
            _ => None,
        }
    }

    pub fn allows(&self, entry: &Entry) -> bool {
        let call = self.call_state();
        match entry {
            Entry::Leased { .. } => *self == Self::Empty,
            Entry::Reply(_) | Entry::Unanswered { .. } | Entry::Compacted { summary: Some(_), .. } => {
                *self == Self::Calling
            }
            Entry::Asked { .. } => call == Some(&CallState::Fresh),
            Entry::Answered { .. } => matches!(call, Some(CallState::Asked { .. })),
            Entry::Began(Stage::Tool) | Entry::Delegated { .. } => {
                matches!(call, Some(CallState::Fresh | CallState::Approved))
            }
            Entry::Result(_) => call.is_some_and(|state| !matches!(state, CallState::Asked { .. })),
            Entry::Checked(check) => *self == Self::Checking(check.stage),
            // The agent's file may have changed across a crash, so a check can begin whatever was under way.
            Entry::Began(stage) => *self != Self::Checking(*stage),
            Entry::Input { .. } | Entry::Exposed(_) | Entry::Cloned { .. } | Entry::Published { .. } => true,
            Entry::Guest(_) => !matches!(call, Some(CallState::Asked { .. })),
            Entry::Lost => false,
            Entry::SourceFailed { .. }
            | Entry::Prompt { .. }
            | Entry::Notice { .. }
            | Entry::Calling { .. }
            | Entry::ReasoningDropped
            | Entry::AttachmentsDropped { .. }
            | Entry::Compacted { .. } => call.is_none(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::{Call, Reply, ToolResult, Usage};

    fn entry(word: &str) -> Entry {
        let call = Call { id: "1".into(), name: "bash".into(), arguments: "{}".into() };
        match word {
            "leased" => Entry::Leased { events: Vec::new(), hops: 0 },
            "input" => Entry::Input { text: String::new() },
            "calling" => Entry::Calling { estimate: Usage::default() },
            "two-calls" => Entry::Reply(Reply { calls: vec![call; 2], ..Reply::broken_call(String::new()) }),
            "asked" => Entry::Asked { approval: Uuid::nil() },
            "approved" => Entry::Answered { refusal: None, expired: false, ruling: None },
            "denied" => Entry::Answered { refusal: Some(String::new()), expired: false, ruling: None },
            "began" => Entry::Began(Stage::Tool),
            "precheck" => Entry::Began(Stage::Precheck),
            _ => Entry::Result(ToolResult::default()),
        }
    }

    /// Where the words lead, or the first one that is not allowed.
    fn walk(words: &str) -> Result<Position, &str> {
        words.split(' ').try_fold(Position::Empty, |position, word| {
            let step =
                Step { session: Uuid::nil(), index: 0, at: Default::default(), elapsed_ms: 0, entry: entry(word) };
            if position.allows(&step.entry) { Ok(position.after(&step)) } else { Err(word) }
        })
    }

    #[test]
    fn each_result_belongs_to_the_first_open_call() {
        let acting = |open, state| Ok(Position::Acting { open, state });
        assert_eq!(walk("leased calling calling two-calls asked approved began"), acting(2, CallState::Begun));
        assert_eq!(walk("calling two-calls began result"), acting(1, CallState::Fresh));
        assert_eq!(walk("calling two-calls result asked denied result"), Ok(Position::Between));
        assert_eq!(walk("input calling two-calls began input"), Ok(Position::Between));
    }

    #[test]
    fn a_step_that_would_repeat_an_effect_or_dodge_a_person_or_a_charge_is_refused() {
        let cases = [
            ("calling two-calls began began", "began"),
            ("precheck precheck", "precheck"),
            ("calling two-calls asked began", "began"),
            ("calling two-calls asked denied began", "began"),
            ("calling two-calls asked result", "result"),
            ("input two-calls", "two-calls"),
            ("calling two-calls result calling", "calling"),
            ("calling two-calls result result result", "result"),
            ("input leased", "leased"),
        ];
        for (words, refused) in cases {
            assert_eq!(walk(words), Err(refused), "{words}");
        }
    }
}
