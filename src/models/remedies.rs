//! Learning a model's habits from its refusals.

use tickd_actors::{ports::ModelError, records::Reason};
use tickd_config::Habit;

use super::errors::says;

/// What a refusal says, and the habit that would explain it. The more telling signs come first.
const REMEDIES: &[(&[&str], Habit)] = &[
    (&["v1/responses", "responses api"], Habit::NeedsResponses),
    (&["thought_signature", "thought signature"], Habit::SignedCalls),
    (&["reasoning_content"], Habit::ReasonedCalls),
    (&["after role 'tool'"], Habit::ReplyAfterResults),
    (&["encrypted content is not supported", "reasoning.encrypted_content"], Habit::NoEncryptedReasoning),
    (&["adaptive thinking is not supported", "'adaptive'"], Habit::ThinkingBudget),
    (&["temperature"], Habit::NoTemperature),
    (&["max_tokens", "max_completion_tokens"], Habit::NewLimitName),
    (&["max_tokens", "max_completion_tokens"], Habit::OldLimitName),
    (&["stream_options"], Habit::NoStreamOptions),
    (&["stream"], Habit::NoStream),
    (&["cache_control"], Habit::NoCacheMarkers),
    (&["reasoning", "thinking", "effort", "output_config"], Habit::NoReasoning),
    (
        &["not support tool", "tool calling is not supported", "tools is not supported", "tools are not supported"],
        Habit::NoTools,
    ),
];

/// The habits that may explain an error, likeliest first.
pub fn suspects(error: &ModelError) -> Vec<Habit> {
    let words = error.failure.error.to_lowercase();
    let mut habits = Vec::new();
    if !matches!(error.failure.reason, Reason::ProviderRejected | Reason::ProviderNotFound) || error.stale_reasoning {
        return habits;
    }
    if error.failure.reason == Reason::ProviderNotFound {
        habits.push(Habit::LacksResponses);
    }
    habits.extend(REMEDIES.iter().filter(|(signs, _)| says(&words, signs)).map(|(_, habit)| *habit));
    habits
}
