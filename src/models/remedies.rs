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
    (&["response_format", "text.format", "output_config", "output format", "schema"], Habit::NoSchema),
    (&["image", "pdf", "document", "file", "media", "multimodal", "too large"], Habit::RefusesMedia),
    (&["temperature"], Habit::NoTemperature),
    (&["max_tokens", "max_completion_tokens"], Habit::NewLimitName),
    (&["max_tokens", "max_completion_tokens"], Habit::OldLimitName),
    (&["max_tokens"], Habit::ModestLimit),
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
    let by_its_words = REMEDIES.iter().filter(|(signs, _)| says(&words, signs)).map(|(_, habit)| *habit);
    // An address that lacks an API may say so with almost any status.
    match error.failure.reason {
        _ if error.stale_reasoning || error.maybe_billed || error.retry_after.is_some() => Vec::new(),
        Reason::ProviderNotFound => [Habit::LacksResponses].into_iter().chain(by_its_words).collect(),
        Reason::ProviderRejected => by_its_words.chain([Habit::LacksResponses]).collect(),
        Reason::ProviderAuth | Reason::ProviderUnavailable => vec![Habit::LacksResponses],
        Reason::ContextOverflow if says(&words, &["max_tokens"]) => vec![Habit::CrowdedWindow],
        _ => Vec::new(),
    }
}
