//! What a provider's error means for a tick. Providers say the same things in different words, listed here.

use std::time::Duration;

use serde_json::Value;
use tickd_actors::{ports::ModelError, records::Reason};

use super::wire::{items, text};

const NO_CREDIT: &[&str] = &[
    "insufficient_quota",
    "exceeded_current_quota",
    "arrearage",
    "insufficient credits",
    "insufficient balance",
    "credit balance",
    "all available credits",
    "api usage limits",
    "spend_limit",
    "spend limit",
    "spending limit",
    "spending cap",
    "billing_hard_limit",
    "billing_not_active",
    "billing_error",
    "key limit exceeded",
    "budget has been exceeded",
];
const OVERFLOW: &[&str] = &[
    "context_length",
    "context length",
    "context size",
    "context_size",
    "context window",
    "context limit",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "input too long",
    "input token count",
    "input tokens exceed",
    "input length",
    "maximum prompt length",
    "prompt exceeds",
    "too many tokens",
    "too large for model",
    "model token limit",
    "maximum number of tokens",
    "maximum model length",
    "reduce the length",
    "max_new_tokens` must be",
];
const BAD_KEY: &[&str] =
    &["api key not valid", "api key expired", "api_key_invalid", "invalid_api_key", "incorrect api key"];
const NO_SUCH_MODEL: &[&str] = &[
    "model_not_found",
    "model_decommissioned",
    "invalid_model",
    "not a valid model",
    "model not exist",
    "model not found",
    "has been decommissioned",
    "has been retired",
    "no longer available",
];
/// The provider caught a call that the model got wrong.
const BROKEN_CALL: &[&str] = &[
    "tool_use_failed",
    "malformed_function_call",
    "unexpected_tool_call",
    "invalid_tool_generation",
    "error parsing tool call",
    "failed to parse tool call",
];
/// Reasoning is signed together with all that came before it.
const STALE_REASONING: &[&str] = &[
    "invalid `signature`",
    "invalid signature in thinking",
    "blocks in the latest assistant message cannot be modified",
    "invalid_encrypted_content",
    "items are not persisted",
    "corrupted thought signature",
    "thought signature is not valid",
];
/// The status that an error stands for when it comes inside a 200, by its type or code.
const STATUSES: [(u64, &[&str]); 4] = [
    (429, &["rate_limit"]),
    (503, &["overloaded", "api_error", "server_error", "timeout", "unavailable"]),
    (401, &["authentication_error", "permission_error"]),
    (400, &["invalid_request_error", "invalid_prompt"]),
];

/// Whether `words`, which are in lower case, hold a sign at the start of a word.
pub fn says(words: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| words.match_indices(sign).any(|(at, _)| !words[..at].ends_with(char::is_alphabetic)))
}

pub fn is_about_a_broken_call(words: &str) -> bool {
    says(&words.to_lowercase(), BROKEN_CALL)
}

pub fn classify(status: u16, body: &Value) -> ModelError {
    // Gemini wraps its error in a list.
    let body = body.get(0).unwrap_or(body);
    let error = body.get("error").unwrap_or(body);
    let words = error.to_string().to_lowercase();
    let status_meant = if status / 100 == 2 { status_inside(error) } else { status.into() };
    let reason = reason(status_meant, &words);
    ModelError {
        retry_after: wait_in(error),
        stale_reasoning: says(&words, STALE_REASONING),
        ..ModelError::new(reason, format!("HTTP {status}: {}", message(error)))
    }
}

fn reason(status: u64, words: &str) -> Reason {
    if is_about_a_broken_call(words) {
        return Reason::MalformedCall;
    }
    if says(words, NO_CREDIT) {
        return Reason::ProviderCredit;
    }
    match status {
        402 => Reason::ProviderCredit,
        401 | 403 => Reason::ProviderAuth,
        429 => Reason::RateLimited,
        413 => Reason::ContextOverflow,
        _ if says(words, OVERFLOW) => Reason::ContextOverflow,
        // A conversation can have outgrown a limit on one string, but a tool's description cannot.
        _ if says(words, &["string too long"]) && !words.contains("tools[") => Reason::ContextOverflow,
        404 | 405 | 410 | 501 | 300..=399 => Reason::ProviderNotFound,
        408 | 409 | 500..=599 => Reason::ProviderUnavailable,
        _ if says(words, BAD_KEY) => Reason::ProviderAuth,
        _ if says(words, NO_SUCH_MODEL) => Reason::ProviderNotFound,
        400..=499 => Reason::ProviderRejected,
        _ => Reason::ProviderError,
    }
}

fn status_inside(error: &Value) -> u64 {
    let kind = format!("{} {}", text(&error["type"]), text(&error["code"]));
    let by_kind = STATUSES.iter().find(|(_, signs)| says(&kind, signs)).map(|(status, _)| *status);
    error["code"].as_u64().or(by_kind).unwrap_or(200)
}

/// With the cause that a gateway has from the provider behind it, and the parameter at fault.
fn message(error: &Value) -> String {
    let mut message = error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), String::from);
    let cause = &error["metadata"]["raw"];
    if !cause.is_null() {
        let cause = serde_json::from_str(text(cause)).unwrap_or_else(|_| cause.clone());
        message += &format!(": {}", self::message(cause.get("error").unwrap_or(&cause)));
    }
    let parameter = text(&error["param"]);
    if !message.contains(parameter) {
        message += &format!(" ({parameter})");
    }
    message
}

/// Gemini puts its wait in the body, as in `"retryDelay": "34s"`.
fn wait_in(error: &Value) -> Option<Duration> {
    let seconds =
        items(&error["details"]).iter().find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s'))?;
    Duration::try_from_secs_f64(seconds.parse::<f64>().ok()?.min(7.0 * 86_400.0)).ok()
}
