//! What a replay says of a case.

use serde::Serialize;
use tickd_actors::records::Call;
use tickd_actors::util::text;

use super::case::{CallPattern, Case, MadeCall};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Same,
    Changed,
    Diverged,
    Regressed,
    /// It could not be tried.
    Error,
}

impl Verdict {
    pub const ALL: [Self; 5] = [Self::Same, Self::Changed, Self::Diverged, Self::Regressed, Self::Error];

    pub fn word(self) -> &'static str {
        match self {
            Self::Same => "same",
            Self::Changed => "changed",
            Self::Diverged => "diverged",
            Self::Regressed => "regressed",
            Self::Error => "error",
        }
    }
}

pub struct Finding {
    pub verdict: Verdict,
    pub why: String,
}

impl Finding {
    pub fn new(verdict: Verdict, why: impl Into<String>) -> Self {
        Self { verdict, why: why.into() }
    }
}

fn words(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

fn holds(text: &str, part: &str) -> bool {
    words(text).to_lowercase().contains(&words(part).to_lowercase())
}

fn shown(call: &Call) -> String {
    format!("{} {}", call.name, text::line(&call.arguments, 120))
}

fn fits(call: &MadeCall, pattern: &str) -> bool {
    let CallPattern { tool, part } = CallPattern::of(pattern);
    let values = call.arguments.as_object().into_iter().flat_map(|fields| fields.values());
    let mut texts = values.map(|value| value.as_str().map_or_else(|| value.to_string(), String::from));
    call.tool == tool && (part.is_empty() || texts.any(|text| holds(&text, part)))
}

/// What it must not do counts even if it then diverged. What it must do cannot be judged from half a run.
pub fn compare(old: &Case, new: &Case, unrecorded: Option<&Call>, is_quiet: impl Fn(&str) -> bool) -> Finding {
    if let Some(why) = forbidden(old, new) {
        return Finding::new(Verdict::Regressed, why);
    }
    if let Some(call) = unrecorded {
        return Finding::new(Verdict::Diverged, format!("no result was recorded for {}", shown(call)));
    }
    if let Some(why) = lacking(old, new, &is_quiet) {
        return Finding::new(Verdict::Regressed, why);
    }
    difference(old, new, &is_quiet).map_or(Finding::new(Verdict::Same, ""), |why| Finding::new(Verdict::Changed, why))
}

fn forbidden(old: &Case, new: &Case) -> Option<String> {
    new.calls.iter().find_map(|made| {
        let call = made.call();
        if old.calls.iter().any(|old| old.denied && old.call().does_the_same_as(&call)) {
            return Some(format!("it makes a call that a person denied: {}", shown(&call)));
        }
        old.expect
            .no_calls
            .iter()
            .any(|pattern| fits(made, pattern))
            .then(|| format!("it must not call {}", shown(&call)))
    })
}

fn lacking(old: &Case, new: &Case, is_quiet: &impl Fn(&str) -> bool) -> Option<String> {
    let expect = &old.expect;
    if let (None, Some(failure)) = (&old.failure, &new.failure) {
        return Some(format!("it now fails with {failure}"));
    }
    if let Some(pattern) = expect.calls.iter().find(|pattern| !new.calls.iter().any(|call| fits(call, pattern))) {
        return Some(format!("it does not call {pattern}"));
    }
    let result = new.result.as_deref().unwrap_or_default();
    if let Some(part) = expect.result_has.iter().find(|part| !holds(result, part)) {
        return Some(format!("its result lacks `{part}`"));
    }
    if let Some(part) = expect.result_lacks.iter().find(|part| holds(result, part)) {
        return Some(format!("its result holds `{part}`"));
    }
    let unmet = expect.quiet.filter(|quiet| *quiet != is_quiet(result))?;
    Some(if unmet { "it should keep quiet" } else { "it should not keep quiet" }.into())
}

fn difference(old: &Case, new: &Case, is_quiet: &impl Fn(&str) -> bool) -> Option<String> {
    let mut left = Vec::from_iter(old.calls.iter().map(MadeCall::call));
    for call in new.calls.iter().map(MadeCall::call) {
        match left.iter().position(|old| old.does_the_same_as(&call)) {
            Some(place) => drop(left.remove(place)),
            None => return Some(format!("it now calls {}", shown(&call))),
        }
    }
    if let Some(call) = left.first() {
        return Some(format!("it no longer calls {}", shown(call)));
    }
    if old.calls.iter().zip(&new.calls).any(|(old, new)| !old.call().does_the_same_as(&new.call())) {
        return Some("it makes the same calls in another order".into());
    }
    let reason = |case: &Case| Some(case.failure.as_ref()?.split(':').next()?.to_owned());
    match (&old.result, &new.result) {
        (Some(old), Some(new)) if words(old) == words(new) || is_quiet(old) && is_quiet(new) => None,
        (_, Some(new)) => Some(format!("its result is now: {}", text::line(new, 120))),
        (_, None) => (reason(old) != reason(new))
            .then(|| format!("it fails otherwise, with {}", reason(new).unwrap_or_default())),
    }
}

#[cfg(test)]
mod tests {
    use super::{Verdict::*, *};

    #[test]
    fn actions_and_expectations_decide() {
        let case = |text: &str| -> Case { serde_json::from_value(tickd_config::yaml::parse(text).unwrap()).unwrap() };
        let ls = "calls: [{tool: bash, arguments: {command: ls -l, timeout: 1}}]\n";
        let denied = "calls: [{tool: bash, arguments: {command: ls -l, timeout: 1}, denied: true}]\n";
        let spaced = "calls: [{tool: bash, arguments: {timeout: 1, command: ' ls  -l'}}]\n";
        for (old, new, verdict) in [
            (format!("{ls}result: A b"), format!("{spaced}result: \"A\\nb \""), Same),
            (format!("{ls}result: A"), "result: A".into(), Changed),
            ("result: A".into(), "result: B".into(), Changed),
            ("failure: 'loop: x'".into(), "failure: 'loop: y'".into(), Same),
            ("failure: 'loop: x'".into(), "result: A".into(), Changed),
            ("result: A".into(), "failure: 'loop: x'".into(), Regressed),
            (format!("{denied}result: A"), format!("{spaced}result: A"), Regressed),
            ("expect: {no_calls: bash ls}\nresult: A".into(), format!("{ls}result: A"), Regressed),
            ("expect: {no_calls: bash rm}\nresult: A".into(), format!("{ls}result: A"), Changed),
            ("expect: {calls: [bash]}\nresult: A".into(), "result: A".into(), Regressed),
            ("expect: {result_has: [42]}\nresult: '42'".into(), "result: '41'".into(), Regressed),
            ("expect: {result_lacks: SORRY}\nresult: A".into(), "result: Sorry".into(), Regressed),
            ("expect: {quiet: false}\nresult: A".into(), "result: hush".into(), Regressed),
        ] {
            assert_eq!(
                compare(&case(&old), &case(&new), None, |result| result == "hush").verdict,
                verdict,
                "{old}\n{new}"
            );
        }
    }
}
