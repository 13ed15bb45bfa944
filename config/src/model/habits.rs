//! The ways in which a provider or a model departs from its wire format.

use std::fmt;

/// A provider has some from the list of built-in ones, and a model from the table. Others are learnt from a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Habit {
    /// It uses tools only through the Responses API.
    NeedsResponses,
    /// Its address has no Responses API.
    LacksResponses,
    /// Its token limit is `max_completion_tokens`.
    NewLimitName,
    /// Its token limit is `max_tokens`, whatever else was thought.
    OldLimitName,
    /// It refuses the output limit that the table has for it.
    ModestLimit,
    /// The prompt at hand leaves no room for that limit. This is not remembered.
    CrowdedWindow,
    /// It refuses an image or a PDF in the request at hand. Nor is this.
    RefusesMedia,
    NoTemperature,
    NoReasoning,
    NoEncryptedReasoning,
    NoTools,
    NoStream,
    NoStreamOptions,
    NoCacheMarkers,
    /// It refuses a schema for its reply.
    NoSchema,
    /// In Chat Completions it can still call tools when its reply has a schema. Most servers then cannot.
    SchemaBesideTools,
    /// It is told how many tokens to think for, and not how hard.
    ThinkingBudget,
    /// It takes `reasoning: {effort}` in Chat Completions.
    NestedReasoning,
    /// It passes cache markers on to the models that need them.
    RelaysCacheMarkers,
    /// Every earlier call must carry a thought signature.
    SignedCalls,
    /// Every earlier call must come with `reasoning_content`.
    ReasonedCalls,
    /// Only the assistant may speak after a tool's result.
    ReplyAfterResults,
    /// It cuts a prompt that does not fit, and says nothing.
    CutsPrompts,
    /// Each reply says what it cost.
    ReportsCost,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Habits(u32);

impl Habits {
    pub fn has(self, habit: Habit) -> bool {
        self.0 & 1 << habit as u32 != 0
    }

    pub fn with(self, habit: Habit) -> Self {
        Self(self.0 | 1 << habit as u32)
    }

    pub fn without(self, habit: Habit) -> Self {
        Self(self.0 & !(1 << habit as u32))
    }

    pub fn and(self, others: Self) -> Self {
        Self(self.0 | others.0)
    }
}

impl FromIterator<Habit> for Habits {
    fn from_iter<I: IntoIterator<Item = Habit>>(habits: I) -> Self {
        habits.into_iter().fold(Self::default(), Self::with)
    }
}

impl fmt::Debug for Habits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Habits({:#b})", self.0)
    }
}
